package output

import (
	"slices"
	"strings"
)

const whiteSpace = " \t\r\n"

// maxLabelBytes bounds names, keys and headers, which are held back until they end.
const maxLabelBytes = 320

// input is the text so far, and the steps that read it.
type input struct {
	text string
	at   int
	// ended means that the model has ended the reply.
	ended bool
}

func (in *input) rest() string { return in.text[in.at:] }

// match says whether a marker stands at the position, without reading it.
func (in *input) match(marker string) status {
	switch rest := in.rest(); {
	case strings.HasPrefix(rest, marker):
		return done
	case strings.HasPrefix(marker, rest):
		return waiting
	}
	return failed
}

func (in *input) skipSpace() status {
	rest := strings.TrimLeft(in.rest(), whiteSpace)
	in.at = len(in.text) - len(rest)
	if rest == "" {
		return waiting
	}
	return done
}

// A branch is what to do at a marker.
type branch struct {
	marker string
	// length is how much of the marker is read.
	length int
	then   step
}

func on(marker string, then ...step) branch     { return branch{marker, len(marker), sequence(then...)} }
func before(marker string, then ...step) branch { return branch{marker, 0, sequence(then...)} }
func otherwise(then ...step) branch             { return on("", then...) }

// chooseHere takes the first branch whose marker stands at the position.
func (in *input) chooseHere(branches ...branch) step {
	var chosen step
	return func() status {
		for i := 0; chosen == nil; i++ {
			if i == len(branches) {
				return failed
			}
			switch in.match(branches[i].marker) {
			case waiting:
				return waiting
			case done:
				in.at += branches[i].length
				chosen = branches[i].then
			}
		}
		return chosen()
	}
}

// choose, expect and optional all skip white space first.
func (in *input) choose(branches ...branch) step {
	return sequence(in.skipSpace, in.chooseHere(branches...))
}

func (in *input) expect(marker string) step   { return in.choose(on(marker)) }
func (in *input) optional(marker string) step { return in.choose(on(marker), otherwise()) }

// advance moves to the first place before limit where a stop stands, or may yet.
func (in *input) advance(limit int, stops []string) status {
	for ; in.at < limit; in.at++ {
		for _, stop := range stops {
			if stop[0] != in.text[in.at] {
				continue
			}
			if result := in.match(stop); result != failed {
				return result
			}
		}
	}
	return waiting
}

// until streams the text before the first stop, and leaves the stop unread.
func (in *input) until(sink func(string), stops ...string) step {
	return func() status {
		start := in.at
		result := in.advance(len(in.text), stops)
		sink(in.text[start:in.at])
		return result
	}
}

// label reads a short text before a stop, less white space around it.
// If there is none, or accept refuses it, it stays unread.
func (in *input) label(accept func(string) bool, stops ...string) step {
	return later(func() step {
		start := in.at
		limit := start + maxLabelBytes
		return func() status {
			result := in.advance(min(limit, len(in.text)), stops)
			if in.at == limit || result == done && !accept(strings.Trim(in.text[start:in.at], whiteSpace)) {
				in.at = start
				return failed
			}
			return result
		}
	})
}

// name is label, for a text that may be a listed one with a stop in it.
func (in *input) name(listed []string, accept func(string) bool, stops ...string) step {
	var names []string
	var ends [][]string
	for _, name := range listed {
		if slices.ContainsFunc(stops, func(stop string) bool { return strings.Contains(name, stop) }) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return len(b) - len(a) })
	for _, name := range names {
		for _, stop := range stops {
			ends = append(ends, []string{name + stop})
		}
	}
	return in.lookAhead(ends, func(which int) step {
		if which < 0 {
			return in.label(accept, stops...)
		}
		name := names[which/len(stops)]
		return sequence(check(func() bool { return accept(name) }), do(func() { in.at += len(name) }))
	})
}

// list reads items with commas between them, and the closing bracket.
func (in *input) list(closing string, item func() step) step {
	return repeat(func() step {
		return in.choose(on(closing, leave), otherwise(later(item), in.choose(on(","), on(closing, leave))))
	})
}
