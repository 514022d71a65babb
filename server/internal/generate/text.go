package generate

import (
	"strings"
	"unicode/utf8"
)

// textFilter turns the pieces of tokens into whole characters, and ends at a stop string.
type textFilter struct {
	stops []string
	// all has every piece, so that none needs memory of its own. held is its end, which may still become a stop string, or a character.
	all  strings.Builder
	held string
	// exempt is how much of all can start no stop string.
	exempt int
}

// pass keeps the first n bytes of the next piece, and all before them, from starting a stop string.
func (f *textFilter) pass(n int) {
	if n > 0 {
		f.exempt = f.all.Len() + n
	}
}

// push returns the text that is now certain, and the stop string if one was reached.
func (f *textFilter) push(piece string) (text, stop string) {
	f.all.WriteString(piece)
	f.held = f.all.String()[f.all.Len()-len(f.held)-len(piece):]
	first, from := len(f.held), max(0, f.exempt-f.all.Len()+len(f.held))
	for _, candidate := range f.stops {
		if at := strings.Index(f.held[from:], candidate); at >= 0 && from+at < first {
			first, stop = from+at, candidate
		}
	}
	if stop != "" {
		f.held = f.held[:first]
		return f.flush(), stop
	}
	certain := wholeCharacters(f.held)
	for _, candidate := range f.stops {
		for at := max(from, len(f.held)-len(candidate)+1); at < certain; at++ {
			if strings.HasPrefix(candidate, f.held[at:]) {
				certain = at
			}
		}
	}
	text, f.held = f.held[:certain], f.held[certain:]
	return strings.ToValidUTF8(text, "\uFFFD"), ""
}

// betweenCharacters reports whether the text so far ends with a whole character.
func (f *textFilter) betweenCharacters() bool { return wholeCharacters(f.held) == len(f.held) }

// flush returns what was held back, less a character that was cut off.
func (f *textFilter) flush() string {
	text := f.held[:wholeCharacters(f.held)]
	f.held = ""
	return strings.ToValidUTF8(text, "\uFFFD")
}

// wholeCharacters is the length of text without the first bytes of a character at its end.
func wholeCharacters(text string) int {
	for at := len(text) - 1; at >= max(0, len(text)-utf8.UTFMax+1); at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRuneInString(text[at:]) {
			return at
		}
	}
	return len(text)
}
