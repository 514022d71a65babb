package llama

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"
)

// Token is an index into a vocabulary.
type Token = int32

// NoToken stands for a special token that the vocabulary lacks.
const NoToken Token = -1

// Vocab turns text into tokens and back. It is safe for concurrent use.
type Vocab struct {
	c *C.struct_llama_vocab
	// Copied once, so that a generated token costs no call into C.
	entries []vocabEntry
	// suppressed are the tokens that the model's header forbids it to write.
	suppressed []Token
	specials   *specialFinder
	cutter     cutter
	gap        wordGap
}

// tokenizerName is how the model's header names its tokenizer and pre-tokenizer.
type tokenizerName struct{ model, pre string }

// readsDNA reports whether text between tags, spaces included, is read as one sequence of bases.
func (n tokenizerName) readsDNA() bool { return n.model == "hybriddna" }

type vocabEntry struct {
	piece          string
	attributes     C.enum_llama_token_attr
	endsGeneration bool
}

func newVocab(m *Model) *Vocab {
	c := C.llama_model_get_vocab(m.c)
	v := &Vocab{c: c, entries: make([]vocabEntry, C.llama_vocab_n_tokens(c))}
	buffer := make([]C.char, 256)
	for i := range v.entries {
		token := C.llama_token(i)
		n := C.shim_piece(c, token, &buffer[0], C.int32_t(len(buffer)))
		if n < 0 {
			buffer = make([]C.char, -n)
			n = C.shim_piece(c, token, &buffer[0], -n)
		}
		v.entries[i] = vocabEntry{
			piece:          C.GoStringN(&buffer[0], n),
			attributes:     C.llama_vocab_get_attr(c, token),
			endsGeneration: bool(C.llama_vocab_is_eog(c, token)),
		}
	}
	var count C.int32_t
	suppressed := C.llama_vocab_get_suppress_tokens(c, &count)
	v.suppressed = slices.Clone(unsafe.Slice((*Token)(suppressed), count))
	tokenizer := tokenizerName{m.metadata("tokenizer.ggml.model"), m.metadata("tokenizer.ggml.pre")}
	v.specials, v.cutter, v.gap = newSpecialFinder(v), newCutter(v, tokenizer), v.findGap(tokenizer)
	return v
}

// Size is the number of tokens.
func (v *Vocab) Size() int { return len(v.entries) }

// Type is llama.cpp's number for the kind of tokenizer.
func (v *Vocab) Type() int { return int(C.llama_vocab_type(v.c)) }

// BOS is the token that begins a sequence, or NoToken.
func (v *Vocab) BOS() Token { return Token(C.llama_vocab_bos(v.c)) }

// EOS is the token that ends a sequence, or NoToken.
func (v *Vocab) EOS() Token { return Token(C.llama_vocab_eos(v.c)) }

// InfillTokens are those that a model knows for filling in the middle. Any may be NoToken.
type InfillTokens struct{ Prefix, Suffix, Middle, Repository, FileSeparator Token }

// Infill returns the model's tokens for filling in the middle.
func (v *Vocab) Infill() InfillTokens {
	return InfillTokens{
		Prefix: Token(C.llama_vocab_fim_pre(v.c)), Suffix: Token(C.llama_vocab_fim_suf(v.c)), Middle: Token(C.llama_vocab_fim_mid(v.c)),
		Repository: Token(C.llama_vocab_fim_rep(v.c)), FileSeparator: Token(C.llama_vocab_fim_sep(v.c)),
	}
}

// AddsBOS reports whether the model expects every prompt to start with BOS.
func (v *Vocab) AddsBOS() bool { return bool(C.llama_vocab_get_add_bos(v.c)) }

// Check returns an error for the first token that is not in the vocabulary.
func (v *Vocab) Check(tokens []Token) error {
	for _, token := range tokens {
		if token < 0 || int(token) >= len(v.entries) {
			return fmt.Errorf("token id %d is out of range: the model has ids 0 to %d", token, len(v.entries)-1)
		}
	}
	return nil
}

func (v *Vocab) entry(token Token) vocabEntry {
	if token < 0 || int(token) >= len(v.entries) {
		return vocabEntry{}
	}
	return v.entries[token]
}

// Piece returns a token's bytes, which may be part of a character. Control tokens are spelled out.
func (v *Vocab) Piece(token Token) string { return v.entry(token).piece }

// Text joins the pieces of tokens. Negative ones, which stand for images, have none.
func (v *Vocab) Text(tokens []Token) string {
	var text strings.Builder
	for _, token := range tokens {
		text.WriteString(v.Piece(token))
	}
	return text.String()
}

// EndsGeneration reports whether the model ends its turn with this token.
func (v *Vocab) EndsGeneration(token Token) bool { return v.entry(token).endsGeneration }

// IsControl reports whether only TokenizeOptions.ParseControl makes this token from its spelling.
func (v *Vocab) IsControl(token Token) bool {
	return v.entry(token).attributes&(C.LLAMA_TOKEN_ATTR_CONTROL|C.LLAMA_TOKEN_ATTR_UNKNOWN) != 0
}

// IsUserDefined reports whether a token is made from its spelling whatever the TokenizeOptions.
func (v *Vocab) IsUserDefined(token Token) bool {
	return v.entry(token).attributes&C.LLAMA_TOKEN_ATTR_USER_DEFINED != 0
}

// Strips reports on which sides a control token swallows the white space next to it.
func (v *Vocab) Strips(token Token) (left, right bool) {
	attributes := v.entry(token).attributes
	return attributes&C.LLAMA_TOKEN_ATTR_LSTRIP != 0, attributes&C.LLAMA_TOKEN_ATTR_RSTRIP != 0
}

// TokenizeOptions says what to do about special tokens.
type TokenizeOptions struct {
	// AddSpecial adds BOS and EOS where the model expects them.
	AddSpecial bool
	// ParseControl turns the spelling of a control token into that token.
	ParseControl bool
}

// Tokenize turns text into tokens.
func (v *Vocab) Tokenize(text string, options TokenizeOptions) ([]Token, error) {
	if len(text) > math.MaxInt32/4 {
		return nil, errors.New("the text is too long to tokenize")
	}
	if len(text) <= portionBytes {
		return v.tokenizeAtOnce(text, options)
	}
	var tokens []Token
	for portion := range v.portions(text, options.ParseControl) {
		more, err := v.tokenizePortion(portion, options.ParseControl)
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, more...)
	}
	frame, err := v.tokenizeAtOnce("", options)
	opening := 0
	// WordPiece opens with BOS whatever the header says.
	if len(frame) > 0 && (v.AddsBOS() || v.Type() == C.LLAMA_VOCAB_TYPE_WPM) {
		opening = 1
	}
	return slices.Concat(frame[:opening], tokens, frame[opening:]), err
}

func (v *Vocab) tokenizeAtOnce(text string, options TokenizeOptions) ([]Token, error) {
	tokens := make([]Token, len(text)+8)
	for {
		n := C.shim_tokenize(v.c, (*C.char)(unsafe.Pointer(unsafe.StringData(text))), C.int32_t(len(text)),
			cTokens(tokens), C.int32_t(len(tokens)), C.bool(options.AddSpecial), C.bool(options.ParseControl))
		switch {
		case n == math.MinInt32:
			return nil, fmt.Errorf("cannot tokenize the text: %w", takeEngineError())
		case n >= 0:
			return tokens[:n:n], nil
		}
		tokens = make([]Token, -n)
	}
}

func cTokens(tokens []Token) *C.llama_token { return (*C.llama_token)(unsafe.SliceData(tokens)) }
