package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"maps"
	"slices"
)

// specialFinder finds special tokens in a text as the engine does, before it looks at anything else: the longest
// spellings first, each from the left. The engine's own search takes time with the square of their number.
type specialFinder struct {
	bySpelling map[string]Token
	// lengths are those of the spellings, longest first.
	lengths []spellingLength
	begins  [256]bool
}

// spellingLength says with which bytes the spellings of one length begin.
type spellingLength struct {
	bytes  int
	begins [256]bool
}

// byteRange is a part of a text.
type byteRange struct{ start, end int }

func newSpecialFinder(v *Vocab) *specialFinder {
	f, lengths := &specialFinder{bySpelling: map[string]Token{}}, map[int]spellingLength{}
	for token := range Token(v.Size()) {
		if !v.IsControl(token) && !v.IsUserDefined(token) {
			continue
		}
		if spelling := v.spelling(token); spelling != "" {
			length := lengths[len(spelling)]
			length.bytes, length.begins[spelling[0]] = len(spelling), true
			lengths[len(spelling)], f.bySpelling[spelling], f.begins[spelling[0]] = length, token, true
		}
	}
	f.lengths = slices.SortedFunc(maps.Values(lengths), func(a, b spellingLength) int { return cmp.Compare(b.bytes, a.bytes) })
	return f
}

// spelling is a token as the model's header has it, where a space may be "▁" or "Ġ".
func (v *Vocab) spelling(token Token) string {
	return C.GoString(C.llama_vocab_get_text(v.c, C.llama_token(token)))
}

// findSpecials returns, in order, where the special tokens of a text are, each with the white space that it swallows.
func (v *Vocab) findSpecials(text string, parseControl bool) []byteRange {
	var starts []int
	for at := range len(text) {
		if v.specials.begins[text[at]] {
			starts = append(starts, at)
		}
	}
	var found []byteRange
	taken := make([]bool, len(text))
	isFreeSpace := func(at int) bool {
		return at >= 0 && at < len(text) && !taken[at] && (text[at] == ' ' || '\t' <= text[at] && text[at] <= '\r')
	}
	for i := range v.specials.lengths {
		length := &v.specials.lengths[i]
		for _, start := range starts {
			// What is taken is at least as long, so it cannot lie between the two ends.
			end := start + length.bytes
			if !length.begins[text[start]] || end > len(text) || taken[start] || taken[end-1] {
				continue
			}
			token, known := v.specials.bySpelling[text[start:end]]
			if !known || !parseControl && v.IsControl(token) {
				continue
			}
			left, right := v.Strips(token)
			for left && isFreeSpace(start-1) {
				start--
			}
			for right && isFreeSpace(end) {
				end++
			}
			for at := start; at < end; at++ {
				taken[at] = true
			}
			found = append(found, byteRange{start, end})
		}
	}
	slices.SortFunc(found, func(a, b byteRange) int { return cmp.Compare(a.start, b.start) })
	return found
}
