package llama

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
	"unsafe"
)

var (
	errTooAmbiguous = fmt.Errorf("the text can be read in too many ways at once: the limit is %d", maxReadings)
	errNotInGrammar = errors.New("no such text is in the grammar")
)

// grammar is the engine's grammar sampler, kept from the inputs on which it aborts or hangs.
type grammar struct {
	c     *C.struct_llama_sampler
	vocab *Vocab
	meter *meter
	// broken is set once the engine has failed, after which any call into it may abort.
	broken error
	// asked and taken hold the engine's arguments, which would otherwise be allocated for each token.
	asked [1]candidate
	taken [1]Token
}

type candidate = C.llama_token_data

func (v *Vocab) newGrammar(text string) (*grammar, error) {
	rules, err := v.parseGrammar(text)
	if err != nil {
		return nil, err
	}
	if err := rules.checkEntries(); err != nil {
		return nil, err
	}
	g := &grammar{vocab: v, meter: newMeter(rules)}
	if g.meter.now == unaffordable {
		return nil, errTooAmbiguous
	}
	cText := C.CString(text)
	defer C.free(unsafe.Pointer(cText))
	if g.c = C.shim_grammar(v.c, cText); g.c == nil {
		return nil, takeEngineError()
	}
	return g, nil
}

// filter drops the candidates that may not come next, in place. It fails if none is left.
func (g *grammar) filter(candidates []candidate) ([]candidate, error) {
	if g.broken != nil {
		return nil, g.broken
	}
	tooCostly := false
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool {
		token := Token(c.id)
		if g.vocab.EndsGeneration(token) {
			return g.meter.partial.n > 0
		}
		after, _ := g.meter.read(token, g.vocab.Piece(token))
		tooCostly = tooCostly || after == unaffordable
		return len(after.list) == 0
	})
	if len(candidates) > 0 && !C.shim_apply(g.c, &candidates[0], C.size_t(len(candidates))) {
		return nil, g.fail()
	}
	candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return math.IsInf(float64(c.logit), -1) })
	switch {
	case len(candidates) > 0:
		return candidates, nil
	case tooCostly:
		return nil, errTooAmbiguous
	}
	return nil, errNotInGrammar
}

// firstBytes is a set of the bytes that a token may start with.
type firstBytes [256]bool

func (b *firstBytes) starts(entry vocabEntry) bool {
	return entry.piece != "" && b[entry.piece[0]] && !entry.endsGeneration
}

// deadFirstBytes returns some with which no token may come next: a test far quicker than filter.
func (g *grammar) deadFirstBytes() (dead firstBytes) {
	if m := g.meter; m.partial.n == 0 && len(m.now.namedTokens) == 0 && len(m.now.list) > 0 {
		for char := range rune(utf8.RuneSelf) {
			dead[char] = m.step(m.now, char) == nowhere
		}
	}
	return dead
}

// check returns why a token may not come next, or nil.
func (g *grammar) check(token Token) error {
	g.asked[0] = candidate{id: C.llama_token(token)}
	_, err := g.filter(g.asked[:])
	return err
}

// accept takes a token that check or filter has let through.
func (g *grammar) accept(token Token) error {
	if g.vocab.EndsGeneration(token) {
		return nil
	}
	if g.taken[0] = token; !C.shim_accept(g.c, cTokens(g.taken[:]), 1) {
		return g.fail()
	}
	g.meter.accept(g.meter.read(token, g.vocab.Piece(token)))
	return nil
}

func (g *grammar) fail() error {
	g.broken = fmt.Errorf("the engine's grammar failed: %w", takeEngineError())
	return g.broken
}

func (g *grammar) close() { C.llama_sampler_free(g.c) }
