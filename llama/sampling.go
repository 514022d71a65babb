package llama

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// RandomSeed asks for a different seed each time.
const RandomSeed = math.MaxUint32

// Sampling sets up llama.cpp's samplers. The JSON names are llama-server's.
type Sampling struct {
	// Seed is taken modulo 2³², so -1 is RandomSeed.
	Seed             int64    `json:"seed"`
	Temperature      float32  `json:"temperature"`
	DynatempRange    float32  `json:"dynatemp_range"`
	DynatempExponent float32  `json:"dynatemp_exponent"`
	TopK             int32    `json:"top_k"`
	TopP             float32  `json:"top_p"`
	MinP             float32  `json:"min_p"`
	TopNSigma        float32  `json:"top_n_sigma"`
	XTCProbability   float32  `json:"xtc_probability"`
	XTCThreshold     float32  `json:"xtc_threshold"`
	TypicalP         float32  `json:"typical_p"`
	RepeatLastN      int32    `json:"repeat_last_n"`
	RepeatPenalty    float32  `json:"repeat_penalty"`
	PresencePenalty  float32  `json:"presence_penalty"`
	FrequencyPenalty float32  `json:"frequency_penalty"`
	DryMultiplier    float32  `json:"dry_multiplier"`
	DryBase          float32  `json:"dry_base"`
	DryAllowedLength int32    `json:"dry_allowed_length"`
	DryPenaltyLastN  int32    `json:"dry_penalty_last_n"`
	DryBreakers      []string `json:"dry_sequence_breakers"`
	AdaptiveTarget   float32  `json:"adaptive_target"`
	AdaptiveDecay    float32  `json:"adaptive_decay"`
	Mirostat         int32    `json:"mirostat"`
	MirostatTau      float32  `json:"mirostat_tau"`
	MirostatEta      float32  `json:"mirostat_eta"`
	MinKeep          int32    `json:"min_keep"`
	IgnoreEOS        bool     `json:"ignore_eos"`
	// Grammar is GBNF with a root rule, which the reply must match. It is empty for none.
	Grammar string `json:"grammar"`
	// Samplers names the samplers in the order that they run.
	Samplers []string `json:"-"`
	// LogitBias is added to the logits of tokens; negative infinity bans one.
	LogitBias map[Token]float32 `json:"-"`
}

const defaultDryBase = 1.75

// DefaultSampling returns llama-server's defaults.
func DefaultSampling() Sampling {
	return Sampling{
		Seed: RandomSeed, Temperature: 0.8, DynatempExponent: 1,
		TopK: 40, TopP: 0.95, MinP: 0.05, TopNSigma: -1, XTCThreshold: 0.1, TypicalP: 1,
		RepeatLastN: 64, RepeatPenalty: 1,
		DryBase: defaultDryBase, DryAllowedLength: 2, DryPenaltyLastN: 64, DryBreakers: []string{"\n", ":", `"`, "*"},
		AdaptiveTarget: -1, AdaptiveDecay: 0.9, MirostatTau: 5, MirostatEta: 0.1,
		Samplers: []string{"penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"},
	}
}

// Sampling returns the defaults, with those that the model's header recommends.
func (m *Model) Sampling() Sampling {
	s := DefaultSampling()
	for key, field := range map[string]*float32{
		"temp": &s.Temperature, "top_p": &s.TopP, "min_p": &s.MinP,
		"xtc_probability": &s.XTCProbability, "xtc_threshold": &s.XTCThreshold,
		"penalty_repeat": &s.RepeatPenalty, "mirostat_tau": &s.MirostatTau, "mirostat_eta": &s.MirostatEta,
	} {
		if value, err := strconv.ParseFloat(m.metadata("general.sampling."+key), 32); err == nil {
			*field = float32(value)
		}
	}
	for key, field := range map[string]*int32{"top_k": &s.TopK, "penalty_last_n": &s.RepeatLastN, "mirostat": &s.Mirostat} {
		if value, err := strconv.ParseInt(m.metadata("general.sampling."+key), 10, 32); err == nil {
			*field = int32(value)
		}
	}
	if sequence := m.metadata("general.sampling.sequence"); sequence != "" {
		if names, err := ParseSamplers(strings.Split(sequence, ";")); err == nil {
			s.Samplers = names
		}
	}
	return s
}

// Clone returns a copy that shares no memory with s.
func (s Sampling) Clone() Sampling {
	s.DryBreakers, s.Samplers, s.LogitBias = slices.Clone(s.DryBreakers), slices.Clone(s.Samplers), maps.Clone(s.LogitBias)
	return s
}

// maxDryBreakers is the engine's limit: each breaker costs a scan of the vocabulary.
const maxDryBreakers = 64

// These keep every logit a number: the samplers sort them, which is undefined for a NaN.
const (
	maxFactor = 1e6
	// maxBias already decides the pick, so a larger one counts as this. The engine's sort misplaces logits of over 3e8.
	maxBias = 1e8
	// minTemperature is as good as greedy, so a lower one counts as 0.
	minTemperature = 1e-10
)

// Validate names the first setting that the samplers cannot take.
func (s Sampling) Validate() error {
	for _, factor := range []struct {
		name         string
		value, least float32
	}{
		{"temperature", s.Temperature, -maxFactor}, {"dynatemp_range", s.DynatempRange, -maxFactor}, {"dynatemp_exponent", s.DynatempExponent, 0},
		{"top_n_sigma", s.TopNSigma, -maxFactor}, {"typical_p", s.TypicalP, -maxFactor},
		{"xtc_probability", s.XTCProbability, -maxFactor}, {"xtc_threshold", s.XTCThreshold, -maxFactor},
		{"presence_penalty", s.PresencePenalty, -maxFactor}, {"frequency_penalty", s.FrequencyPenalty, -maxFactor},
		{"dry_multiplier", s.DryMultiplier, 0}, {"dry_base", s.DryBase, -maxFactor},
		{"adaptive_target", s.AdaptiveTarget, -maxFactor}, {"adaptive_decay", s.AdaptiveDecay, -maxFactor},
		{"mirostat_tau", s.MirostatTau, -maxFactor}, {"mirostat_eta", s.MirostatEta, -maxFactor},
	} {
		if inRange := factor.value >= factor.least && factor.value <= maxFactor; !inRange {
			return fmt.Errorf("%s must be between %.0f and %.0f", factor.name, factor.least, maxFactor)
		}
	}
	for _, rule := range []struct {
		holds bool
		text  string
	}{
		{s.RepeatLastN >= -1, "repeat_last_n must be -1 or more"},
		{s.DryPenaltyLastN >= -1, "dry_penalty_last_n must be -1 or more"},
		{s.RepeatPenalty > 0, "repeat_penalty must be more than 0"},
		{s.RepeatPenalty >= 1/maxFactor && s.RepeatPenalty <= maxFactor, "repeat_penalty must be between 0.000001 and 1000000"},
		{s.DryAllowedLength >= 0, "dry_allowed_length must not be negative"},
		{s.Mirostat >= 0 && s.Mirostat <= 2, "mirostat must be 0, 1 or 2"},
		{s.MinKeep >= 0, "min_keep must not be negative"},
		{s.TopP >= 0 && s.TopP <= 1, "top_p must be between 0 and 1"},
		{s.MinP >= 0 && s.MinP <= 1, "min_p must be between 0 and 1"},
		{len(s.DryBreakers) <= maxDryBreakers, "dry_sequence_breakers has more than 64 entries"},
		{!slices.ContainsFunc(s.DryBreakers, func(b string) bool { return len(b) > 1024 }), "dry_sequence_breakers has an entry of over 1024 bytes"},
	} {
		if !rule.holds {
			return errors.New(rule.text)
		}
	}
	names, err := ParseSamplers(s.Samplers)
	if at := slices.Index(names, "infill"); at >= 0 && s.Mirostat == 0 {
		return s.validateInfill(names[:at])
	}
	return err
}

// maxInfillTopK bounds the work of the infill sampler, which compares each token that it is shown with every other.
const maxInfillTopK = 256

func (s Sampling) validateInfill(earlierSamplers []string) error {
	if !slices.Contains(earlierSamplers, "top_k") || s.TopK < 1 || s.TopK > maxInfillTopK {
		return fmt.Errorf("the infill sampler must come after top_k, with a top_k between 1 and %d", maxInfillTopK)
	}
	if s.Grammar != "" {
		return errors.New("the infill sampler cannot be used with a grammar, since it may end the reply anywhere")
	}
	return nil
}

var samplerAliases = map[string]string{
	"e": "penalties", "d": "dry", "s": "top_n_sigma", "k": "top_k", "y": "typ_p", "p": "top_p", "m": "min_p",
	"x": "xtc", "t": "temperature", "a": "adaptive_p", "i": "infill",
	"topk": "top_k", "topp": "top_p", "minp": "min_p", "typp": "typ_p", "topnsigma": "top_n_sigma", "adaptivep": "adaptive_p",
	"temp": "temperature", "nucleus": "top_p", "typ": "typ_p", "typical": "typ_p", "typical_p": "typ_p",
}

// ParseSamplers turns llama-server's names and one-letter codes for samplers into their usual names.
func ParseSamplers(names []string) ([]string, error) {
	parsed := make([]string, 0, len(names))
	for _, given := range names {
		name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(given)), "-", "_")
		if full, ok := samplerAliases[name]; ok {
			name = full
		}
		switch _, known := samplerStages[name]; {
		case known && !slices.Contains(parsed, name):
			parsed = append(parsed, name)
		case !known && name != "":
			return nil, fmt.Errorf("unknown sampler %q: use %s", given, strings.Join(slices.Sorted(maps.Keys(samplerStages)), ", "))
		}
	}
	return parsed, nil
}

// HasSeed reports whether the same settings are to give the same draws.
func (s Sampling) HasSeed() bool { return uint32(s.Seed) != RandomSeed }
