package llama

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"unsafe"
)

// Sampler picks the tokens of one reply. One goroutine uses it at a time.
type Sampler struct {
	chain      *C.struct_llama_sampler
	candidates *C.llama_token_data
	// offered is how many candidates the last token was picked from, or 0 if it was forced.
	offered int
	vocab   *Vocab
	picked  [1]Token
	// grammar is nil if the reply is free.
	grammar *grammar
	// biases has one for each token, or is nil. The engine would search the candidates for each bias, once a grammar has filtered them.
	biases, biased []float32
	// learnsFromPicks is set for Mirostat, which would also learn from a pick that the grammar turns down.
	learnsFromPicks bool
}

type stage = *C.struct_llama_sampler

// samplerStages builds each sampler that Sampling.Samplers can name.
var samplerStages = map[string]func(Sampling, *Vocab) stage{
	"penalties": func(s Sampling, v *Vocab) stage {
		return C.shim_penalties(C.int32_t(v.Size()), C.int32_t(s.RepeatLastN),
			C.float(s.RepeatPenalty), C.float(s.FrequencyPenalty), C.float(s.PresencePenalty))
	},
	"dry":         dryStage,
	"top_n_sigma": func(s Sampling, _ *Vocab) stage { return C.llama_sampler_init_top_n_sigma(C.float(s.TopNSigma)) },
	"top_k":       func(s Sampling, _ *Vocab) stage { return C.llama_sampler_init_top_k(C.int32_t(s.TopK)) },
	"typ_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_typical(C.float(s.TypicalP), C.size_t(s.MinKeep))
	},
	"top_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_top_p(C.float(s.TopP), C.size_t(s.MinKeep))
	},
	"min_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_min_p(C.float(s.MinP), C.size_t(s.MinKeep))
	},
	"xtc": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_xtc(C.float(s.XTCProbability), C.float(s.XTCThreshold), C.size_t(s.MinKeep), C.uint32_t(s.Seed))
	},
	"temperature": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_temp_ext(C.float(s.Temperature), C.float(s.DynatempRange), C.float(s.DynatempExponent))
	},
	"adaptive_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_adaptive_p(C.float(s.AdaptiveTarget), C.float(s.AdaptiveDecay), C.uint32_t(s.Seed))
	},
}

func dryStage(s Sampling, v *Vocab) stage {
	breakers := make([]*C.char, len(s.DryBreakers))
	for i, breaker := range s.DryBreakers {
		breakers[i] = C.CString(breaker)
		defer C.free(unsafe.Pointer(breakers[i]))
	}
	return C.shim_dry(v.c, C.float(s.DryMultiplier), C.float(s.DryBase), C.int32_t(s.DryAllowedLength),
		C.int32_t(s.DryPenaltyLastN), unsafe.SliceData(breakers), C.size_t(len(breakers)))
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
	for _, lastN := range []*int32{&s.RepeatLastN, &s.DryPenaltyLastN} {
		if *lastN < 0 || int(*lastN) > contextSize {
			*lastN = int32(contextSize)
		}
	}
	if s.Temperature > 0 && s.Temperature < minTemperature {
		s.Temperature = 0
	}
	stages := v.stages(s)
	sampler := &Sampler{
		chain:      C.llama_sampler_chain_init(C.llama_sampler_chain_params{no_perf: true}),
		candidates: (*C.llama_token_data)(C.malloc(C.size_t(v.Size()) * C.sizeof_llama_token_data)),
		vocab:      v,
		biases:     biases,
		biased:     make([]float32, len(biases)),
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
	recent := prompt[max(0, len(prompt)-remembered):]
	if slices.Contains(stages, nil) || !bool(C.shim_accept(sampler.chain, cTokens(recent), C.size_t(len(recent)))) {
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

// stages ends with the one sampler that picks a token.
func (v *Vocab) stages(s Sampling) []stage {
	seed, tau, eta := C.uint32_t(s.Seed), C.float(s.MirostatTau), C.float(s.MirostatEta)
	switch s.Mirostat {
	case 1:
		const estimationTokens = 100
		return []stage{C.llama_sampler_init_temp(C.float(s.Temperature)), C.llama_sampler_init_mirostat(C.int32_t(v.Size()), seed, tau, eta, estimationTokens)}
	case 2:
		return []stage{C.llama_sampler_init_temp(C.float(s.Temperature)), C.llama_sampler_init_mirostat_v2(seed, tau, eta)}
	}
	names, _ := ParseSamplers(s.Samplers)
	var stages []stage
	for _, name := range names {
		if name != "adaptive_p" {
			stages = append(stages, samplerStages[name](s, v))
		}
	}
	if slices.Contains(names, "adaptive_p") {
		return append(stages, samplerStages["adaptive_p"](s, v))
	}
	return append(stages, C.llama_sampler_init_dist(seed))
}

var ban = float32(math.Inf(-1))

func (v *Vocab) biases(s Sampling) ([]float32, error) {
	if len(s.LogitBias) == 0 && !s.IgnoreEOS {
		return nil, nil
	}
	biases := make([]float32, v.Size())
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
	for token, entry := range v.entries {
		if s.IgnoreEOS && entry.endsGeneration {
			biases[token] = ban
		}
	}
	if slices.Max(biases) == ban {
		return nil, errors.New("logit_bias bans every token")
	}
	return biases, nil
}

// Sample picks the next token from the logits, and remembers it.
func (s *Sampler) Sample(logits []float32) (Token, error) {
	if len(logits) != s.vocab.Size() {
		return NoToken, fmt.Errorf("%d logits for a vocabulary of %d", len(logits), s.vocab.Size())
	}
	if s.biases != nil {
		for token, bias := range s.biases {
			s.biased[token] = logits[token] + bias
		}
		logits = s.biased
	}
	// A model mostly obeys by itself, and checking one token costs far less than checking all.
	if !s.learnsFromPicks {
		token := Token(C.shim_sample(s.chain, (*C.float)(&logits[0]), s.candidates, C.int32_t(len(logits))))
		if token < 0 || s.grammar == nil || s.grammar.check(token) == nil {
			s.offered = len(logits)
			return s.accept(token)
		}
	}
	candidates := unsafe.Slice(s.candidates, len(logits))[:0]
	for token, logit := range logits {
		// The samplers need a finite logit to choose by, so none that is banned is offered.
		if logit != ban {
			candidates = append(candidates, candidate{id: C.llama_token(token), logit: C.float(logit)})
		}
	}
	candidates, err := s.grammar.filter(candidates)
	if err != nil {
		return NoToken, fmt.Errorf("the grammar allows no token here: %w", err)
	}
	s.offered = len(candidates)
	return s.accept(Token(C.shim_pick(s.chain, &candidates[0], C.size_t(len(candidates)))))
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
		for _, c := range unsafe.Slice(s.candidates, s.offered) {
			if c.id < 0 || c.p > 0 && !yield(Token(c.id), float32(c.p)) {
				return
			}
		}
	}
}

// accept takes a token that the grammar allows, or the negative result of a failed pick.
func (s *Sampler) accept(token Token) (Token, error) {
	s.picked[0] = token
	if token < 0 || !C.shim_accept(s.chain, cTokens(s.picked[:]), 1) {
		return NoToken, fmt.Errorf("sampling failed: %w", takeEngineError())
	}
	if s.grammar != nil {
		if err := s.grammar.accept(token); err != nil {
			return NoToken, err
		}
	}
	return token, nil
}

// Close frees the sampler.
func (s *Sampler) Close() {
	if s.grammar != nil {
		s.grammar.close()
	}
	C.llama_sampler_free(s.chain)
	C.free(unsafe.Pointer(s.candidates))
}
