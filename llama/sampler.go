package llama

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"unsafe"
)

// Sampler picks the tokens of one reply, the same ones as the engine's samplers would from the whole vocabulary.
// It shows them only the tokens that can matter. One goroutine uses it at a time.
type Sampler struct {
	vocab *Vocab
	// chain has every stage. The adjuster stands in for the first, up to firstShaping.
	chain        stage
	firstShaping int
	adjuster     adjuster
	shortlister  shortlister
	// candidates has room for every token. It is the engine's memory, of which only what is used is ever mapped.
	candidates []candidate
	// offered is how many candidates the last token was picked from, or 0 if it was forced.
	offered int
	picked  [1]Token

	// grammar is nil if the reply is free.
	grammar *grammar
	// masked is the logits as the grammar leaves them, once that has been needed.
	masked []float32
	// learnsFromPicks is set for Mirostat, which would also learn from a pick that the grammar turns down.
	learnsFromPicks bool
}

// NewSampler returns a sampler for the reply to prompt, in a sequence of at most contextSize tokens.
// Images in the prompt are passed over.
func (v *Vocab) NewSampler(s Sampling, prompt []Token, contextSize int) (*Sampler, error) {
	if slices.ContainsFunc(prompt, IsImageToken) {
		prompt = slices.DeleteFunc(slices.Clone(prompt), IsImageToken)
	}
	biases, err := v.biases(s)
	if err := errors.Join(err, s.Validate(), v.Check(prompt)); err != nil {
		return nil, err
	}
	if slices.Contains(shapingSamplers(s), "infill") && v.EOS() == NoToken && C.llama_vocab_eot(v.c) == C.LLAMA_TOKEN_NULL {
		return nil, errors.New("the infill sampler needs a model with a token that ends the text")
	}
	for _, lastN := range []*int32{&s.RepeatLastN, &s.DryPenaltyLastN} {
		if *lastN < 0 || int(*lastN) > contextSize {
			*lastN = int32(contextSize)
		}
	}
	if s.Temperature > 0 && s.Temperature < minTemperature {
		s.Temperature = 0
	}
	// As in llama-server. The engine would take it to turn DRY off.
	if s.DryBase < 1 {
		s.DryBase = defaultDryBase
	}
	stages, names, idle := v.stages(s), shapingSamplers(s), idleSamplers(s)
	var penalties []stage
	first := 0
	for ; first < len(names) && (idle[names[first]] || names[first] == "penalties" || names[first] == "dry"); first++ {
		if !idle[names[first]] {
			penalties = append(penalties, stages[first])
		}
	}
	sampler := &Sampler{
		vocab: v, chain: C.llama_sampler_chain_init(C.llama_sampler_chain_params{no_perf: true}), firstShaping: first,
		adjuster: newAdjuster(biases, penalties, v.Size()), shortlister: newShortlister(s, names[first:], v.Size()),
		candidates: unsafe.Slice((*candidate)(C.malloc(C.size_t(v.Size())*C.sizeof_llama_token_data)), v.Size()),
	}
	for _, stage := range stages {
		if stage != nil {
			C.llama_sampler_chain_add(sampler.chain, stage)
		}
	}
	// As in llama-server, penalties count the prompt too.
	remembered := int(s.RepeatLastN)
	if s.DryMultiplier != 0 {
		remembered = max(remembered, int(s.DryPenaltyLastN))
	}
	if slices.Contains(stages, nil) || !sampler.remember(prompt[max(0, len(prompt)-remembered):]) {
		sampler.Close()
		return nil, fmt.Errorf("cannot set up sampling: %w", takeEngineError())
	}
	if s.Grammar != "" {
		if sampler.grammar, err = v.newGrammar(s.Grammar); err != nil {
			sampler.Close()
			return nil, fmt.Errorf("grammar: %w", err)
		}
		sampler.learnsFromPicks = s.Mirostat != 0
	}
	return sampler, nil
}

// Sample picks the next token from the logits, and remembers it. It changes some of them meanwhile, and leaves them as they were.
func (s *Sampler) Sample(logits []float32) (Token, error) {
	if len(logits) != s.vocab.Size() {
		return NoToken, fmt.Errorf("%d logits for a vocabulary of %d", len(logits), s.vocab.Size())
	}
	if !s.adjuster.apply(logits, s.candidates) {
		return s.accept(NoToken)
	}
	defer s.adjuster.undo(logits)
	// A model mostly obeys by itself, and checking one token costs far less than checking all.
	if !s.learnsFromPicks {
		if token := s.pick(logits); token < 0 || s.grammar == nil || s.grammar.check(token) == nil {
			return s.accept(token)
		}
	}
	token, err := s.pickAllowed(logits)
	if err != nil {
		return NoToken, fmt.Errorf("the grammar allows no token here: %w", err)
	}
	return s.accept(token)
}

// pick returns a negative number on failure.
func (s *Sampler) pick(logits []float32) Token {
	list, cutMade := s.shortlister.shortlist(logits, s.candidates)
	if len(list) == 0 {
		list = s.candidates
		for token, logit := range logits {
			list[token] = candidate{id: C.llama_token(token), logit: C.float(logit)}
		}
	}
	return s.pickFrom(list, cutMade)
}

// pickFrom takes the start of s.candidates.
func (s *Sampler) pickFrom(list []candidate, cutMade bool) Token {
	first := s.firstShaping
	if cutMade {
		first++
	}
	s.offered = len(list)
	return Token(C.shim_pick(s.chain, C.int32_t(first), &list[0], C.size_t(len(list)), C.bool(cutMade)))
}

// Force remembers a token as if Sample had picked it. If the grammar does not allow it, nothing changes.
func (s *Sampler) Force(token Token) error {
	if err := s.vocab.Check([]Token{token}); err != nil {
		return err
	}
	if s.grammar != nil {
		if err := s.grammar.check(token); err != nil {
			return fmt.Errorf("the grammar does not allow %q here: %w", s.vocab.Piece(token), err)
		}
	}
	s.offered = 0
	_, err := s.accept(token)
	return err
}

// Follow moves the grammar, if any, past tokens that end the prompt but count as the start of the reply.
func (s *Sampler) Follow(tokens []Token) error {
	if err := s.vocab.Check(tokens); err != nil || s.grammar == nil {
		return err
	}
	for _, token := range tokens {
		if err := s.grammar.check(token); err != nil {
			return fmt.Errorf("the grammar does not allow %q here: %w", s.vocab.Piece(token), err)
		}
		if err := s.grammar.accept(token); err != nil {
			return err
		}
	}
	return nil
}

// Chances yields each token that the samplers could have picked last, with its probability.
func (s *Sampler) Chances() iter.Seq2[Token, float32] {
	return func(yield func(Token, float32) bool) {
		if s.offered == 0 {
			yield(s.picked[0], 1)
		}
		for _, c := range s.candidates[:s.offered] {
			if c.id < 0 || c.p > 0 && !yield(Token(c.id), float32(c.p)) {
				return
			}
		}
	}
}

// Likeliest calls visit with the n tokens that have the highest logits, best first, and their log-probabilities
// before any sampler. It returns the log-probability of token. Chances must not follow it.
func (s *Sampler) Likeliest(logits []float32, token Token, n int, visit func(Token, float32)) float32 {
	best, logTotal := s.shortlister.likeliest(logits[:s.vocab.Size()], n, s.candidates)
	for _, c := range best {
		visit(Token(c.id), float32(c.logit)-logTotal)
	}
	return logits[token] - logTotal
}

// accept takes a token that the grammar allows, or the negative result of a failed pick.
func (s *Sampler) accept(token Token) (Token, error) {
	s.picked[0] = token
	if token < 0 || !s.remember(s.picked[:]) {
		return NoToken, fmt.Errorf("sampling failed: %w", takeEngineError())
	}
	if s.grammar != nil {
		if err := s.grammar.accept(token); err != nil {
			return NoToken, err
		}
	}
	return token, nil
}

func (s *Sampler) remember(tokens []Token) bool {
	s.adjuster.remember(tokens)
	return bool(C.shim_accept(s.chain, cTokens(tokens), C.size_t(len(tokens))))
}

// Close frees the sampler.
func (s *Sampler) Close() {
	if s.grammar != nil {
		s.grammar.close()
	}
	C.llama_sampler_free(s.chain)
	C.free(unsafe.Pointer(&s.candidates[0]))
}
