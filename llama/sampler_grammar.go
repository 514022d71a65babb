package llama

// #include "shim.h"
import "C"

import "errors"

// firstGrammarBatch is how many tokens the grammar is asked about before any is passed over.
const firstGrammarBatch = 256

// pickAllowed is pick from the tokens that the grammar allows. As in llama-server, the others stay, with no chance.
func (s *Sampler) pickAllowed(logits []float32) (Token, error) {
	s.adjuster.keepUnbanned(logits)
	allowed, err := s.allowed(logits)
	if err != nil {
		return NoToken, err
	}
	if s.masked == nil {
		s.masked = make([]float32, len(logits))
	}
	for token := range s.masked {
		s.masked[token] = ban
	}
	for _, c := range allowed {
		s.masked[c.id] = float32(c.logit)
	}
	if !s.learnsFromPicks {
		if token := s.pick(s.masked); token < 0 || s.masked[token] != ban {
			return token, nil
		}
	}
	// Mirostat cannot reckon with tokens that have no chance, and XTC can leave nothing else.
	allowed = allowed[:0]
	for token, logit := range s.masked {
		if logit != ban {
			allowed = append(allowed, candidate{id: C.llama_token(token), logit: C.float(logit)})
		}
	}
	return s.pickFrom(allowed, false), nil
}

// allowed returns the tokens that the grammar allows, less some that top-k would pass over: asking the grammar is slow.
func (s *Sampler) allowed(logits []float32) ([]candidate, error) {
	allowed, floor, dead := s.candidates[:0], ban, s.grammar.deadFirstBytes()
	failure := errNotInGrammar
	for start := 0; start < len(logits); start = 2*start + firstGrammarBatch {
		end := min(2*start+firstGrammarBatch, len(logits))
		batch := allowed[len(allowed):]
		for token := start; token < end; token++ {
			if logits[token] > floor && !dead.starts(s.vocab.entries[token]) {
				batch = append(batch, candidate{id: C.llama_token(token), logit: C.float(logits[token])})
			}
		}
		batch, err := s.grammar.filter(batch)
		if err != nil && !errors.Is(err, errNotInGrammar) {
			failure = err
		}
		allowed = allowed[:len(allowed)+len(batch)]
		floor = s.shortlister.floor(allowed)
	}
	if len(allowed) == 0 || s.grammar.broken != nil {
		return nil, failure
	}
	return allowed, nil
}
