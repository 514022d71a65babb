package llama

// The engine cannot be given every text in one call:
//   - Many of its BPE tokenizers find words with std::regex, which recurses for each character of a match. A word, a rule
//     of dashes, a gap, or for some a phrase, of 32,000 characters overflows the C stack.
//   - SentencePiece copies all tokens so far at each character that the vocabulary lacks, such as Llama 2's line break.
//   - Every tokenizer walks past all earlier special tokens at each one.
//
// So such a text is cut into portions, at places that leave its tokens as they are wherever it has any.

// #include "shim.h"
import "C"

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// portionBytes needs under 2 MiB of stack in one match.
	portionBytes = 2048
	// seamContextBytes is how much text, on each side, the engine is shown to tell whether a cut changes the tokens.
	seamContextBytes = 128
	// seamTries is how many places of each kind are put to that test for one cut.
	seamTries = 6
)

// portion is what the engine is given in one call.
type portion struct {
	text string
	// continues means that it starts neither the text nor with a special token.
	continues bool
}

// cutter knows how a vocabulary's texts are cut.
type cutter struct {
	// firstCut takes text without special tokens, and returns how much of it the engine may have in one call.
	firstCut func(text string) int
	// lead is set if the tokenizer puts a space before any text. It is a character that joins no other, and takes that
	// space in front of a portion that continues. Its leadTokens are then dropped.
	lead       string
	leadTokens int
}

func newCutter(v *Vocab, tokenizer tokenizerName) cutter {
	var c cutter
	switch {
	case tokenizer.readsDNA() && tokenizer.pre == "qwen2":
		c.firstCut = cutAfterDNA
	case v.Type() == C.LLAMA_VOCAB_TYPE_BPE:
		c.firstCut = v.cutLongStretch
	case v.Type() == C.LLAMA_VOCAB_TYPE_SPM:
		c.firstCut = v.knownCharacters().cutAtUnknown
	default:
		return cutter{firstCut: func(text string) int { return len(text) }}
	}
	lead := v.loneCharacter()
	once, _ := v.tokenizeAtOnce(lead, TokenizeOptions{})
	if twice, _ := v.tokenizeAtOnce(lead+lead, TokenizeOptions{}); len(twice) < 2*len(once) {
		c.lead, c.leadTokens = lead, len(once)
	}
	return c
}

// loneCharacter returns a control character that is in no longer token, or "" if there is none.
func (v *Vocab) loneCharacter() string {
	var joins [256]bool
	for _, entry := range v.entries {
		for i := 0; len(entry.piece) > 1 && i < len(entry.piece); i++ {
			joins[entry.piece[i]] = true
		}
	}
	if lone := slices.Index(joins[1:'\t'], false); lone >= 0 {
		return string(rune(1 + lone))
	}
	return ""
}

// portions cuts a text. The engine tokenizes what lies between special tokens apart, so a cut before one changes nothing.
func (v *Vocab) portions(text string, parseControl bool) iter.Seq[portion] {
	return func(yield func(portion) bool) {
		start, continues, plain := 0, false, 0
		cutAt := func(at int, nextContinues bool) bool {
			more := yield(portion{text[start:at], continues})
			start, continues = at, nextContinues
			return more
		}
		for _, special := range append(v.findSpecials(text, parseControl), byteRange{len(text), len(text)}) {
			for {
				if plain += v.cutter.firstCut(text[plain:special.start]); plain == special.start {
					break
				}
				if !cutAt(plain, true) {
					return
				}
			}
			if (special.start-start >= portionBytes || special.start == len(text)) && !cutAt(special.start, false) {
				return
			}
			plain = special.end
		}
	}
}

func (v *Vocab) tokenizePortion(p portion, parseControl bool) ([]Token, error) {
	options := TokenizeOptions{ParseControl: parseControl}
	if !p.continues {
		return v.tokenizeAtOnce(p.text, options)
	}
	tokens, err := v.tokenizeAtOnce(v.cutter.lead+p.text, options)
	return tokens[min(v.cutter.leadTokens, len(tokens)):], err
}

// cutLongStretch cuts the first stretch of portionBytes that one match of a pre-tokenizer could cover.
func (v *Vocab) cutLongStretch(text string) int {
	stretch, previous := 0, ' '
	for at, char := range text {
		// No pattern matches across these. One does across a space between letters: exaone-moe's.
		if char == ' ' && !unicode.IsSpace(previous) && !isInWord(previous) || char == '\n' && (isInWord(previous) || unicode.IsNumber(previous)) {
			stretch = at
		}
		if at-stretch >= portionBytes {
			return v.findSeam(text, at)
		}
		previous = char
	}
	return len(text)
}

// findSeam returns a place shortly before limit at which a cut leaves the tokens as they are, or else limit.
func (v *Vocab) findSeam(text string, limit int) int {
	differ := func(last, next rune) bool { return last != next && !unicode.IsNumber(last) }
	for _, isLikely := range []func(last, next rune) bool{endsWord, differ} {
		next, _ := utf8.DecodeRuneInString(text[limit:])
		for at, tries := limit, 0; at > limit-portionBytes/2 && tries < seamTries; {
			last, size := utf8.DecodeLastRuneInString(text[:at])
			if isLikely(last, next) {
				if tries++; v.isSeam(text, at) {
					return at
				}
			}
			at, next = at-size, last
		}
	}
	return limit
}

func isInWord(char rune) bool { return unicode.IsLetter(char) || unicode.IsMark(char) }

func endsWord(last, next rune) bool {
	if unicode.IsNumber(last) {
		return !unicode.IsNumber(next)
	}
	return isInWord(last) && !isInWord(next) && next != '\''
}

// isSeam asks the engine, since that depends on the pre-tokenizer as much as on the vocabulary.
func (v *Vocab) isSeam(text string, at int) bool {
	boundary := func(near int) int {
		for end := min(near+utf8.UTFMax-1, len(text)); near < end && !utf8.RuneStart(text[near]); {
			near++
		}
		return near
	}
	from, to := boundary(at-seamContextBytes), boundary(min(at+seamContextBytes, len(text)))
	whole, wholeErr := v.tokenizePortion(portion{text: text[from:to]}, false)
	left, leftErr := v.tokenizePortion(portion{text: text[from:at]}, false)
	right, rightErr := v.tokenizePortion(portion{text[at:to], true}, false)
	return wholeErr == nil && leftErr == nil && rightErr == nil && slices.Equal(whole, slices.Concat(left, right))
}

// cutAfterDNA leaves a sequence of bases whole, since it is read in sixes from its start. Its pre-tokenizer needs no std::regex.
func cutAfterDNA(text string) int {
	const closing = "</dna>"
	skipped := min(portionBytes, len(text))
	if at := strings.Index(text[skipped:], closing); at >= 0 {
		return skipped + at + len(closing)
	}
	return len(text)
}

// characterSet has a bit for each character.
type characterSet [(unicode.MaxRune + 1) / 64]uint64

// knownCharacters returns those that SentencePiece can join to others.
func (v *Vocab) knownCharacters() *characterSet {
	known := new(characterSet)
	for token, entry := range v.entries {
		if entry.attributes&C.LLAMA_TOKEN_ATTR_BYTE == 0 {
			for _, char := range " " + v.spelling(Token(token)) {
				known[char/64] |= 1 << (char % 64)
			}
		}
	}
	return known
}

// cutAtUnknown cuts before a character that is in no token, which no token can therefore span.
func (known *characterSet) cutAtUnknown(text string) int {
	for at, char := range text {
		if at >= portionBytes && (known[char/64]>>(char%64)&1 == 0 || char == utf8.RuneError && !strings.HasPrefix(text[at:], "\uFFFD")) {
			return at
		}
	}
	return len(text)
}
