package llama

// #include "shortlist.h"
import "C"

import (
	"math"
	"slices"
)

// draftPicker takes the likeliest token from the logits of a draft model or a head.
type draftPicker struct {
	// shared is how many tokens both vocabularies have, and suppressed are those of them that either model must not write.
	shared     int
	suppressed []Token
	minChance  float64
	peaks      []float32
}

func newDraftPicker(draft, target *Vocab, minChance float64) draftPicker {
	shared := min(draft.Size(), target.Size())
	return draftPicker{
		shared: shared, minChance: minChance, peaks: make([]float32, (shared+C.SHORTLIST_BLOCK-1)/C.SHORTLIST_BLOCK),
		suppressed: slices.DeleteFunc(slices.Concat(draft.suppressed, target.suppressed), func(t Token) bool { return int(t) >= shared }),
	}
}

// pick returns NoToken if the best one has less than minChance, or the logits are no numbers.
func (p *draftPicker) pick(logits []float32) Token {
	for _, token := range p.suppressed {
		logits[token] = ban
	}
	start, n, peaks := (*C.float)(&logits[0]), C.int32_t(p.shared), (*C.float)(&p.peaks[0])
	top := C.logits_survey(start, n, peaks)
	block := slices.Index(p.peaks, float32(top))
	if block < 0 || math.IsInf(float64(top), 0) || p.minChance > 0 && math.Exp(float64(top-C.logits_log_total(start, n, peaks, top))) < p.minChance {
		return NoToken
	}
	return Token(block*C.SHORTLIST_BLOCK + slices.Index(logits[block*C.SHORTLIST_BLOCK:], float32(top)))
}

// known replaces an image, or a token that the draft model lacks.
func (p *draftPicker) known(token Token) Token {
	if token < 0 || int(token) >= p.shared {
		return 0
	}
	return token
}
