package llama

// #include "shim.h"
import "C"

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"
)

// sectionBytes keeps the cost of a call into the engine small beside that of its text.
const sectionBytes = 4096

// wordGap is what a tokenizer allows at a single space between two ASCII letters.
type wordGap int

const (
	gapJoins wordGap = iota
	gapOpensSection
	// gapIsImplied is for tokenizers that put a space before any text themselves.
	gapIsImplied
)

// Sections cuts a text so that the tokens of the sections, one after another, are those of the whole under any
// TokenizeOptions but AddSpecial. More text at the end changes only the last section, so the others are worth remembering.
func (v *Vocab) Sections(text string) iter.Seq[string] { return v.sections(text, sectionBytes) }

func (v *Vocab) sections(text string, shortest int) iter.Seq[string] {
	return func(yield func(string) bool) {
		rest := text
		for at := shortest; v.gap != gapJoins && at < len(rest)-1; at++ {
			if rest[at] != ' ' || !isGap(rest, at) {
				continue
			}
			if !yield(rest[:at]) {
				return
			}
			if v.gap == gapIsImplied {
				at++
			}
			rest, at = rest[at:], shortest-1
		}
		yield(rest)
	}
}

// isGap also asks for ASCII before a space, since SentencePiece takes three more bytes into a broken character, whatever they are.
func isGap(text string, space int) bool {
	return isLetter(text[space-1]) && isLetter(text[space+1]) && text[max(0, space-2)]|text[max(0, space-3)] < utf8.RuneSelf
}

func isLetter(char byte) bool { return 'a' <= char|0x20 && char|0x20 <= 'z' }

// findGap relies on how these three tokenizers work: they only ever join neighbours into tokens of the
// vocabulary, and what they do in a word does not depend on the words around it. Unigram weighs the whole text.
func (v *Vocab) findGap(tokenizer tokenizerName) wordGap {
	if tokenizer.readsDNA() || !slices.Contains([]int{C.LLAMA_VOCAB_TYPE_BPE, C.LLAMA_VOCAB_TYPE_SPM, C.LLAMA_VOCAB_TYPE_WPM}, v.Type()) {
		return gapJoins
	}
	for token := range Token(v.Size()) {
		if v.touchesGap(token) {
			return gapJoins
		}
	}
	var failed bool
	tokenize := func(text string) []Token {
		tokens, err := v.tokenizeAtOnce(text, TokenizeOptions{})
		failed = failed || err != nil
		return tokens
	}
	switch whole, first, spaced, bare := tokenize("a b"), tokenize("a"), tokenize(" b"), tokenize("b"); {
	case failed:
	case slices.Equal(whole, slices.Concat(first, spaced)):
		return gapOpensSection
	case slices.Equal(whole, slices.Concat(first, bare)):
		return gapIsImplied
	}
	return gapJoins
}

// touchesGap reports whether a token spans a gap, or is a special one that could stand beside it. Those
// are found before all else, and may swallow a space or have one put after them.
func (v *Vocab) touchesGap(token Token) bool {
	piece, special := v.Piece(token), v.IsControl(token) || v.IsUserDefined(token)
	for i := 1; i < len(piece); i++ {
		if isLetter(piece[i-1]) && (piece[i] == ' ' || !special && strings.HasPrefix(piece[i:], "▁")) {
			return true
		}
	}
	if !special || piece == "" {
		return false
	}
	word := strings.TrimPrefix(piece, " ")
	return word == "" || isLetter(word[0]) || isLetter(word[len(word)-1])
}
