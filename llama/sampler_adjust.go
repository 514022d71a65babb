package llama

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
)

var ban = float32(math.Inf(-1))

// adjuster applies biases and penalties to the few logits that they can change, in place.
type adjuster struct {
	// penalties are stages that change only the logits of tokens that they have been shown.
	penalties []stage
	// touched has each token that has a bias, or has been shown to the penalties, and isTouched says which those are.
	touched   []adjustment
	isTouched []bool
	// applied is how many of them the last apply knew.
	applied int
}

type adjustment struct {
	token          Token
	bias, original float32
}

func newAdjuster(biases map[Token]float32, penalties []stage, vocabSize int) adjuster {
	a := adjuster{penalties: penalties}
	for token, bias := range biases {
		a.touched = append(a.touched, adjustment{token: token, bias: bias})
	}
	if len(penalties) > 0 {
		a.isTouched = make([]bool, vocabSize)
		for token := range biases {
			a.isTouched[token] = true
		}
	}
	return a
}

func (a *adjuster) remember(tokens []Token) {
	if len(a.penalties) == 0 {
		return
	}
	for _, token := range tokens {
		if !a.isTouched[token] {
			a.isTouched[token], a.touched = true, append(a.touched, adjustment{token: token})
		}
	}
}

// apply reports whether the engine did its part. If not, nothing has changed.
func (a *adjuster) apply(logits []float32, room []candidate) bool {
	for i := range a.touched {
		t := &a.touched[i]
		t.original = logits[t.token]
		room[i] = candidate{id: C.llama_token(t.token), logit: C.float(t.original + t.bias)}
	}
	for _, penalty := range a.penalties {
		if !C.shim_apply(penalty, &room[0], C.size_t(len(a.touched))) {
			return false
		}
	}
	for _, c := range room[:len(a.touched)] {
		logits[c.id] = float32(c.logit)
	}
	a.applied = len(a.touched)
	return true
}

// keepUnbanned takes back infinite penalties, which DRY can reach: a grammar may leave no other token.
func (a *adjuster) keepUnbanned(logits []float32) {
	for _, t := range a.touched {
		if logits[t.token] == ban && t.original+t.bias != ban {
			logits[t.token] = -maxBias
		}
	}
}

func (a *adjuster) undo(logits []float32) {
	for _, t := range a.touched[:a.applied] {
		logits[t.token] = t.original
	}
}

func (v *Vocab) biases(s Sampling) (map[Token]float32, error) {
	biases := map[Token]float32{}
	for token, bias := range s.LogitBias {
		if err := v.Check([]Token{token}); err != nil {
			return nil, fmt.Errorf("logit_bias: %w", err)
		}
		if math.IsNaN(float64(bias)) || bias == -ban {
			return nil, fmt.Errorf("logit_bias: the bias of token %d is not a finite number", token)
		}
		if biases[token] = bias; bias != ban {
			biases[token] = max(-maxBias, min(bias, maxBias))
		}
	}
	for token := 0; s.IgnoreEOS && token < v.Size(); token++ {
		if v.entries[token].endsGeneration {
			biases[Token(token)] = ban
		}
	}
	for _, token := range v.suppressed {
		biases[token] = ban
	}
	banned := 0
	for _, bias := range biases {
		if bias == ban {
			banned++
		}
	}
	if banned == v.Size() {
		return nil, errors.New("logit_bias bans every token that the model may write")
	}
	return biases, nil
}
