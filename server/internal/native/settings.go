package native

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/generate"
)

// generationSettings is how llama-server shows a request's parameters.
type generationSettings struct {
	llama.Sampling
	Samplers           []string        `json:"samplers"`
	LogitBias          []tokenBias     `json:"logit_bias"`
	Stop               []string        `json:"stop"`
	MaxTokens          int             `json:"max_tokens"`
	NPredict           int             `json:"n_predict"`
	Keep               int             `json:"n_keep"`
	Discard            int             `json:"n_discard"`
	LoRA               []adapter.Scale `json:"lora"`
	NProbs             int             `json:"n_probs"`
	PostSampling       bool            `json:"post_sampling_probs"`
	Stream             bool            `json:"stream"`
	TimingsPerToken    bool            `json:"timings_per_token"`
	ReasoningFormat    string          `json:"reasoning_format"`
	ReasoningInContent bool            `json:"reasoning_in_content"`

	// These describe means that Simmer does not use, and say so.
	ChatFormat       string      `json:"chat_format"`
	GenerationPrompt string      `json:"generation_prompt"`
	GrammarLazy      bool        `json:"grammar_lazy"`
	GrammarTriggers  [0]struct{} `json:"grammar_triggers"`
	PreservedTokens  [0]struct{} `json:"preserved_tokens"`
	Speculation      string      `json:"speculative.types"`
	BackendSampling  bool        `json:"backend_sampling"`
}

type tokenBias struct {
	Token llama.Token `json:"token"`
	// Bias is nil for a ban, since JSON has no infinity.
	Bias *float32 `json:"bias"`
}

func settings(p generate.Params) generationSettings {
	s := generationSettings{
		Sampling: p.Sampling, Stop: p.Stop, MaxTokens: p.MaxTokens, NPredict: p.MaxTokens, Keep: p.Keep, Discard: p.Discard, LoRA: p.LoRA,
		NProbs: p.TopLogprobs, PostSampling: p.PostSampling, Stream: p.Stream, TimingsPerToken: p.TimingsPerToken,
		ReasoningFormat: cmp.Or(p.ReasoningFormat, "deepseek"), ReasoningInContent: p.Stream && p.ReasoningFormat == "deepseek-legacy",
		ChatFormat: "Content-only", Speculation: cmp.Or(p.DraftTypes, "none"),
	}
	s.Seed = int64(uint32(p.Seed))
	s.Samplers, _ = llama.ParseSamplers(p.Samplers)
	for _, token := range slices.Sorted(maps.Keys(p.LogitBias)) {
		entry := tokenBias{Token: token}
		if bias := p.LogitBias[token]; !math.IsInf(float64(bias), 0) {
			entry.Bias = &bias
		}
		s.LogitBias = append(s.LogitBias, entry)
	}
	return s
}

// banningEnds lists the tokens that ignore_eos bans, as llama-server does.
func (s generationSettings) banningEnds(vocab *llama.Vocab) generationSettings {
	for token := llama.Token(0); s.IgnoreEOS && int(token) < vocab.Size(); token++ {
		if vocab.EndsGeneration(token) {
			s.LogitBias = append(s.LogitBias, tokenBias{Token: token})
		}
	}
	return s
}

// within spells out the windows that span the whole context.
func (s generationSettings) within(contextSize int) generationSettings {
	for _, lastN := range []*int32{&s.RepeatLastN, &s.DryPenaltyLastN} {
		if *lastN < 0 {
			*lastN = int32(contextSize)
		}
	}
	return s
}

// withoutText leaves out what llama-server's status routes do.
func (s generationSettings) withoutText() generationSettings {
	s.Grammar, s.DryBreakers, s.Stop, s.LogitBias = "", nil, nil, nil
	return s
}
