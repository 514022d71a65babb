package generate

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/grammar"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/saved"
	"simmer/server/internal/tenant"
)

// Params are the fields that llama-server takes on every route that generates. A request embeds them.
type Params struct {
	llama.Sampling
	adapter.Placement
	Stream bool `json:"stream"`
	// MaxTokens is negative for no limit. Resolve settles it from its three spellings.
	MaxTokens   int               `json:"max_tokens"`
	Stop        jsonvalue.Strings `json:"stop"`
	TopLogprobs int               `json:"n_probs"`
	// Logprobs asks for each token's own log-probability, even with TopLogprobs of 0.
	Logprobs bool `json:"-"`
	// PostSampling takes the probabilities from what the samplers left, not from the model.
	PostSampling    bool `json:"post_sampling_probs"`
	ReturnProgress  bool `json:"return_progress"`
	TimingsPerToken bool `json:"timings_per_token"`
	// Verbose adds the object that /completion would give to OpenAI's replies.
	Verbose bool `json:"verbose"`
	// PingSeconds replaces the server's longest silence of a stream. 0 or -1 means that there is no limit.
	PingSeconds *int32 `json:"sse_ping_interval"`
	// MinIndent and MaxGenerateMS end a reply between lines. See lineLimits.
	MinIndent     int     `json:"n_indent"`
	MaxGenerateMS float64 `json:"t_max_predict_ms"`

	CachePrompt bool   `json:"cache_prompt"`
	CacheReuse  int    `json:"n_cache_reuse"`
	CacheSalt   string `json:"cache_salt"`

	// JSONSchema is empty once resolved, unless there is one.
	JSONSchema        jsontext.Value `json:"json_schema"`
	TemplateVariables jsontext.Value `json:"chat_template_kwargs"`
	ReasoningFormat   string         `json:"reasoning_format"`
	// ReasoningBudget is the most tokens of reasoning, or negative for no limit. Resolve settles it from its two spellings.
	ReasoningBudget       int  `json:"thinking_budget_tokens"`
	ReasoningBudgetTokens *int `json:"reasoning_budget_tokens"`
	// DefaultEffort is for requests that name none.
	DefaultEffort string `json:"-"`
	// ContinueFinalMessage asks for assistant prefill, even where the server has it off.
	ContinueFinalMessage Continuation `json:"continue_final_message"`
	// NoReasoning turns reasoning off for requests that do not ask for it.
	NoReasoning bool `json:"-"`
	// ReasoningBudgetMessage is written before reasoning is cut off.
	ReasoningBudgetMessage string `json:"reasoning_budget_message"`

	MaxCompletionTokens *int        `json:"max_completion_tokens"`
	NPredict            *int        `json:"n_predict"`
	SamplerOrder        samplerList `json:"samplers"`
	Biases              biasList    `json:"logit_bias"`

	// Choices is how many replies each prompt gets. Resolve settles it from its two spellings.
	Choices     int `json:"n"`
	Completions int `json:"n_cmpl"`

	// StrictTools has the names of the tools whose calls must satisfy all of their schemas. The protocol sets it.
	StrictTools map[string]bool `json:"-"`

	// DraftTypes is the server's, for status routes.
	DraftTypes string `json:"-"`

	// HoldsCall, if the protocol sets it, picks the tools whose calls are passed on only once they are whole.
	HoldsCall func(name string) bool `json:"-"`

	// defaultConstraint means that Grammar or JSONSchema is the server's, which gives way to what a conversation brings.
	defaultConstraint bool
	// validator is that of the response schema, once it is compiled.
	validator *grammar.Validator
	// repeat marks each choice after a prompt's first.
	repeat bool
	// histories tell which earlier chat requests this one follows.
	histories []saved.Digest
	// gathered counts the entries of all choices, if they are held in memory.
	gathered *atomic.Int64
}

// caches is false if the request declines the cache, or if no later one could find its state there.
func (p *Params) caches(ctx context.Context) bool {
	return p.CachePrompt && tenant.CanCache(ctx, p.CacheSalt)
}

// Stop strings are searched for between two batches, so they are bounded.
const (
	maxStops     = 256
	maxStopBytes = 1024
)

const (
	// maxFieldBytes is for cache_salt, reasoning_budget_message and samplers as one string.
	maxFieldBytes    = 16 << 10
	maxBiasTextBytes = 256 << 10
)

// NewParams returns the defaults, for a request to be decoded over.
func (r *Runner) NewParams() Params {
	p := r.Defaults
	p.Sampling = p.Clone()
	// Resolve puts these back if the request has none.
	p.Stop, p.JSONSchema, p.Grammar = nil, nil, ""
	return p
}

// CheckDefaults returns why no request could use the defaults, or nil.
func (r *Runner) CheckDefaults() error {
	p := r.NewParams()
	if err := r.Resolve(&p); err != nil {
		return err
	}
	if p.DefaultEffort != "" && !r.Template.TakesEffort(p.DefaultEffort) {
		return fault.Invalid("the reasoning effort %q is not none, minimal, low, medium, high, xhigh or max, nor a word of the chat template", p.DefaultEffort)
	}
	if err := p.compileSchema(); err != nil {
		return err
	}
	sampler, err := r.Vocab.NewSampler(p.Sampling, nil, r.ContextSize())
	if err == nil {
		sampler.Close()
	}
	return err
}

// compileSchema makes the grammar and the validator of a plain completion from its JSON schema, if it has one.
func (p *Params) compileSchema() error {
	if len(p.JSONSchema) == 0 {
		return nil
	}
	builder := grammar.New()
	root, err := builder.Value(p.JSONSchema)
	if err == nil {
		p.validator, err = grammar.NewValidator(p.JSONSchema)
	}
	if err != nil {
		return fault.Invalid("json_schema cannot be used: %v", err)
	}
	p.Grammar = builder.GBNF(root)
	return nil
}

// Resolve settles and checks the parameters of a decoded request.
func (r *Runner) Resolve(p *Params) error {
	for _, limit := range []*int{p.MaxCompletionTokens, p.NPredict} {
		if limit != nil {
			p.MaxTokens = *limit
		}
	}
	if p.MaxTokens < 0 {
		p.MaxTokens = r.Defaults.MaxTokens
	}
	if p.ReasoningBudgetTokens != nil {
		p.ReasoningBudget = *p.ReasoningBudgetTokens
	}
	if p.SamplerOrder != nil {
		p.Samplers = p.SamplerOrder
	}
	if p.DryBreakers == nil {
		p.DryBreakers = r.Defaults.DryBreakers
	}
	if p.JSONSchema = grammar.Unwrap(p.JSONSchema); !jsonvalue.Given(p.JSONSchema) {
		p.JSONSchema = nil
	}
	if p.defaultConstraint = p.Grammar == "" && p.JSONSchema == nil; p.defaultConstraint {
		p.Grammar, p.JSONSchema = r.Defaults.Grammar, r.Defaults.JSONSchema
	}
	if len(p.Stop) == 0 {
		p.Stop = slices.Clone(r.Defaults.Stop)
	}
	p.Stop = slices.DeleteFunc(p.Stop, func(stop string) bool { return stop == "" })
	p.Choices = cmp.Or(p.Completions, p.Choices, 1)
	p.TopLogprobs = min(p.TopLogprobs, r.Vocab.Size())
	p.Logprobs = p.Logprobs || p.TopLogprobs > 0
	switch {
	case p.Choices < 1 || p.Choices > maxChoices:
		return fault.Invalid("n and n_cmpl must be between 1 and %d", maxChoices)
	case p.Grammar != "" && len(p.JSONSchema) > 0:
		return fault.Invalid("grammar and json_schema cannot both be given")
	case p.IgnoreEOS && len(p.JSONSchema) > 0 && !p.defaultConstraint:
		return fault.Invalid("ignore_eos and json_schema cannot both be given: no token could follow the end of the value")
	case p.ReasoningFormat != "" && !slices.Contains(reasoningFormats, p.ReasoningFormat):
		return fault.Invalid("reasoning_format must be one of %s", strings.Join(reasoningFormats, ", "))
	case p.TopLogprobs < 0:
		return fault.Invalid("n_probs and top_logprobs must not be negative")
	case p.PingSeconds != nil && *p.PingSeconds < -1:
		return fault.Invalid("sse_ping_interval must be a number of seconds, or -1 for no pings")
	case p.CacheReuse < 0:
		return fault.Invalid("n_cache_reuse must not be negative")
	case len(p.Stop) > maxStops || slices.ContainsFunc(p.Stop, func(stop string) bool { return len(stop) > maxStopBytes }):
		return fault.Invalid("stop takes at most %d strings of %d bytes", maxStops, maxStopBytes)
	case len(p.CacheSalt) > maxFieldBytes:
		return fault.Invalid("cache_salt is over %d KiB", maxFieldBytes>>10)
	case len(p.ReasoningBudgetMessage) > maxFieldBytes:
		return fault.Invalid("reasoning_budget_message is over %d KiB", maxFieldBytes>>10)
	case len(p.JSONSchema) > chat.MaxSchemaBytes:
		return fault.Invalid("json_schema is over %d MiB", chat.MaxSchemaBytes>>20)
	}
	if err := p.Validate(); err != nil {
		return fault.Invalid("%v", err)
	}
	if err := r.Adapters.Resolve(&p.Placement); err != nil {
		return err
	}
	return r.resolveBiases(p)
}

// samplerList is an array of names, or a string of one-letter codes.
type samplerList []string

func (s *samplerList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	codes := d.PeekKind() == '"'
	err := json.UnmarshalDecode(d, (*jsonvalue.Strings)(s))
	if err == nil && codes {
		if len((*s)[0]) > maxFieldBytes {
			return jsonvalue.Expected("a short string of codes, or an array of names")
		}
		*s = strings.Split((*s)[0], "")
	}
	return err
}

// biasList is OpenAI's object of ids, or llama-server's array of pairs. A bias
// is for a token id or for each token of a text, and false bans it.
type biasList [][2]any

func (l *biasList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '{' {
		return json.UnmarshalDecode(d, (*[][2]any)(l))
	}
	var biases map[string]any
	err := json.UnmarshalDecode(d, &biases)
	for _, key := range slices.Sorted(maps.Keys(biases)) {
		if id, err := strconv.Atoi(key); err == nil {
			*l = append(*l, [2]any{float64(id), biases[key]})
		} else {
			*l = append(*l, [2]any{key, biases[key]})
		}
	}
	return err
}

func (r *Runner) resolveBiases(p *Params) error {
	if len(p.Biases) > 0 {
		p.LogitBias = map[llama.Token]float32{}
	}
	textBytes := 0
	for _, pair := range p.Biases {
		bias, isNumber := pair[1].(float64)
		if pair[1] == false {
			bias = math.Inf(-1)
		} else if !isNumber {
			return fault.Invalid("logit_bias: a bias must be a number, or false to ban a token")
		}
		var tokens []llama.Token
		var err error
		switch target := pair[0].(type) {
		case string:
			if textBytes += len(target); textBytes > maxBiasTextBytes {
				return fault.Invalid("logit_bias has over %d KiB of text", maxBiasTextBytes>>10)
			}
			tokens, err = r.Vocab.Tokenize(target, llama.TokenizeOptions{})
		case float64:
			tokens = []llama.Token{llama.Token(max(math.MinInt32, min(target, math.MaxInt32)))}
		default:
			return fault.Invalid("logit_bias: each bias must be for a token id or a text")
		}
		if err != nil {
			return fault.Invalid("logit_bias: %v", err)
		}
		for _, token := range tokens {
			p.LogitBias[token] += float32(bias)
		}
	}
	p.Biases = nil
	return nil
}
