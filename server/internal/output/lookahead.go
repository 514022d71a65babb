package output

import (
	"strings"

	"simmer/server/internal/syntax"
)

const (
	// endOfReply is the word that only the end of the model's turn matches.
	endOfReply = "\x00"
	// maxGapBytes bounds what is held back, and read again with each token.
	maxGapBytes = 64
)

// ahead says whether the words stand at the position, without reading them. A hole matches a character that is no space.
func (in *input) ahead(words []string) status {
	rest := in.rest()
	for _, word := range words {
		switch {
		case word == syntax.Gap:
			head := rest[:min(len(rest), maxGapBytes)]
			rest = rest[len(head)-len(strings.TrimLeft(head, whiteSpace)):]
		case word == endOfReply && rest == "" && in.ended:
		case rest == "" || len(rest) < len(word) && strings.HasPrefix(word, rest):
			if in.ended {
				return failed
			}
			return waiting
		case word == syntax.Name || word == syntax.ID:
			if strings.IndexByte(whiteSpace, rest[0]) >= 0 {
				return failed
			}
			return done
		case word != endOfReply && strings.HasPrefix(rest, word):
			rest = rest[len(word):]
		default:
			return failed
		}
	}
	return done
}

// firstAhead returns which list of words stands at the position, or -1. An empty list never does.
func (in *input) firstAhead(lists [][]string) (int, status) {
	for i, words := range lists {
		if len(words) == 0 {
			continue
		}
		if result := in.ahead(words); result != failed {
			return i, result
		}
	}
	return -1, done
}

// lookAhead goes on with the step for the first of the lists that stands at the position, or for -1.
func (in *input) lookAhead(lists [][]string, then func(which int) step) step {
	var chosen step
	return func() status {
		if chosen == nil {
			which, result := in.firstAhead(lists)
			if result == waiting {
				return waiting
			}
			chosen = then(which)
		}
		return chosen()
	}
}

// untilAhead streams the text before the first place at which one of the lists stands.
func (in *input) untilAhead(sink func(string), lists [][]string) step {
	var starts [256]bool
	for _, words := range lists {
		starts[words[0][0]] = true
	}
	return func() status {
		start, result := in.at, waiting
		for ; in.at < len(in.text); in.at++ {
			if !starts[in.text[in.at]] {
				continue
			}
			if which, found := in.firstAhead(lists); which >= 0 {
				result = found
				break
			}
		}
		sink(in.text[start:in.at])
		return result
	}
}
