package flags

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// draftConfig sets up speculative decoding.
type draftConfig struct {
	// Types are those of --spec-type, or nil for the default.
	Types []string
	// namesUnbuiltHead means that the draft model may be a head of a kind that Simmer does not run.
	namesUnbuiltHead bool
	MaxTokens        int
	MinTokens        int
	// MinChance is negative if it was not given.
	MinChance float32
	// Model takes the flags of the draft model, as if it were the one to serve.
	Model *Config
}

var draftFlags = flagGroup{"Speculative decoding", []flag{
	{"--spec-type", "TYPES", "LLAMA_ARG_SPEC_TYPE", "none, or comma-separated: any of llama-server's ngram-* for drafts from the conversation; draft-mtp, draft-eagle3 or draft-dflash for a draft head beside those; draft-simple for a draft model alone (default: all that are at hand)", setDraftTypes},
	{"--spec-default", "", "", "short for --spec-type ngram-mod", func(c *Config, _ string) error { return setDraftTypes(c, "ngram-mod") }},
	{"--spec-draft-n-max --draft --draft-n --draft-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX LLAMA_ARG_DRAFT_MAX", "most tokens in a draft; 0 is off (default: 63 from the conversation, 16 from a model, 15 or its block from a head)", integer(0, func(c *Config) *int { return &c.Draft.MaxTokens })},
	{"--spec-draft-n-min --draft-min --draft-n-min", "N", "LLAMA_ARG_SPEC_DRAFT_N_MIN LLAMA_ARG_DRAFT_MIN", "a model's or head's draft of fewer tokens is dropped; equal to --spec-draft-n-max, it fixes their length (default: 0)", integer(0, func(c *Config) *int { return &c.Draft.MinTokens })},
	{"--spec-draft-n-ubatch", "N", "LLAMA_ARG_SPEC_DRAFT_N_UBATCH", "-ub for the draft model (default: 0, as -ub)", integer(0, func(c *Config) *int { return &c.Draft.Model.Context.BatchSize })},
	{"--spec-draft-p-min --draft-p-min", "X", "LLAMA_ARG_SPEC_DRAFT_P_MIN", "a draft ends before a token that its source finds less likely (default: 0.75 for a model, 0 for a head)", engineNumber(func(c *Config) *float32 { return &c.Draft.MinChance })},
	forDraftModel("-m", "--spec-draft-model -md --model-draft", "LLAMA_ARG_SPEC_DRAFT_MODEL"),
	forDraftModel("-hf", "--spec-draft-hf -hfd -hfrd --hf-repo-draft", "LLAMA_ARG_SPEC_DRAFT_HF_REPO"),
	forDraftModel("-ctk", "--spec-draft-type-k -ctkd --cache-type-k-draft", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K"),
	forDraftModel("-ctv", "--spec-draft-type-v -ctvd --cache-type-v-draft", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V"),
	forDraftModel("-ngl", "--spec-draft-ngl -ngld --gpu-layers-draft --n-gpu-layers-draft", "LLAMA_ARG_N_GPU_LAYERS_DRAFT"),
	forDraftModel("-dev", "--spec-draft-device -devd --device-draft", ""),
	forDraftModel("-ot", "--spec-draft-override-tensor -otd --override-tensor-draft", ""),
	forDraftModel("-cmoe", "--spec-draft-cpu-moe -cmoed --cpu-moe-draft", "LLAMA_ARG_SPEC_DRAFT_CPU_MOE"),
	forDraftModel("-ncmoe", "--spec-draft-n-cpu-moe --spec-draft-ncmoe -ncmoed --n-cpu-moe-draft", "LLAMA_ARG_SPEC_DRAFT_N_CPU_MOE"),
	forDraftModel("-t", "--spec-draft-threads -td --threads-draft", ""),
	forDraftModel("-tb", "--spec-draft-threads-batch -tbd --threads-batch-draft", ""),
	forDraftModel("-C", "--spec-draft-cpu-mask -Cd --cpu-mask-draft", ""),
	forDraftModel("-Cr", "--spec-draft-cpu-range -Crd --cpu-range-draft", ""),
	forDraftModel("--cpu-strict", "--spec-draft-cpu-strict --cpu-strict-draft", ""),
	forDraftModel("--prio", "--spec-draft-prio --prio-draft", ""),
	forDraftModel("--poll", "--spec-draft-poll --poll-draft", ""),
	forDraftModel("-Cb", "--spec-draft-cpu-mask-batch -Cbd --cpu-mask-batch-draft", ""),
	forDraftModel("--cpu-strict-batch", "--spec-draft-cpu-strict-batch --cpu-strict-batch-draft", ""),
	forDraftModel("--prio-batch", "--spec-draft-prio-batch --prio-batch-draft", ""),
	forDraftModel("--poll-batch", "--spec-draft-poll-batch --poll-batch-draft", ""),
}}

func defaultDraftConfig() draftConfig {
	model := &Config{engineConfig: defaultEngineConfig()}
	model.Context.BatchSize = 0 // that of the served model
	return draftConfig{MaxTokens: -1, MinChance: -1, Model: model}
}

// forDraftModel returns a flag that does for the draft model what another does for the one that is served.
func forDraftModel(like, names, variable string) flag {
	flags := slices.Concat(sourceFlags.flags, engineFlags.flags)
	original := flags[slices.IndexFunc(flags, func(f flag) bool { return slices.Contains(f.spellings(), like) })]
	return flag{names, original.value, variable, like + " for the draft model or head", func(c *Config, value string) error {
		return original.set(c.Draft.Model, value)
	}}
}

var draftTypes = []string{"none", "draft-simple", "draft-mtp", "draft-eagle3", "draft-dflash", "ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"}

var unbuiltHeads = []string{"draft-dflash2", "draft-dspark", "draft-lilicorr"}

func setDraftTypes(c *Config, value string) (err error) {
	for _, name := range splitList(value) {
		switch {
		case name == "none":
			c.Draft.Types = []string{name}
		case slices.Contains(draftTypes, name):
			c.Draft.Types = append(c.Draft.Types, name)
		case slices.Contains(unbuiltHeads, name):
			c.Draft.namesUnbuiltHead = true
			err = notice(name + " is a kind of draft head that Simmer does not run")
		default:
			return errors.New("must be one or more of " + strings.Join(draftTypes, ", "))
		}
	}
	return err
}

func (d draftConfig) isOff() bool { return d.MaxTokens == 0 || slices.Equal(d.Types, []string{"none"}) }

// UsesNGrams holds beside a head too: they cost nothing, and beat it wherever a reply copies.
func (d draftConfig) UsesNGrams() bool {
	isNamed := slices.ContainsFunc(d.Types, func(name string) bool { return strings.HasPrefix(name, "ngram-") })
	return !d.isOff() && (isNamed || !slices.Contains(d.Types, "draft-simple"))
}

// UsesFile reports whether -md or -hfd counts.
func (d draftConfig) UsesFile() bool {
	return !d.isOff() && d.Model.NamesModel() && (!d.namesUnbuiltHead || d.AsksForHead() || slices.Contains(d.Types, "draft-simple"))
}

// AsksForHead reports whether --spec-type names one.
func (d draftConfig) AsksForHead() bool { return d.Types != nil && len(d.HeadKinds()) > 0 }

// MinChanceOr returns --spec-draft-p-min, or a source's default.
func (d draftConfig) MinChanceOr(byDefault float64) float64 {
	if d.MinChance < 0 {
		return byDefault
	}
	return float64(d.MinChance)
}

// settleDraft gives the draft model the settings of the served one where it has none of its own.
func (c *Config) settleDraft() error {
	if slices.Contains(c.Draft.Types, "draft-simple") && !c.Draft.Model.NamesModel() {
		return errors.New("--spec-type draft-simple needs a draft model: give -md or -hfd")
	}
	own, served := &c.Draft.Model.Context, c.Context
	c.Draft.Model.hubToken, c.Draft.Model.Offline = c.hubToken, c.Offline
	c.Draft.Model.loading, c.Draft.Model.LogicalBatch = c.loading, c.LogicalBatch
	if c.Draft.Model.Weights.Devices == nil {
		c.Draft.Model.Weights.Devices = c.Weights.Devices
	}
	own.BatchThreads = cmp.Or(own.BatchThreads, own.Threads, served.BatchThreads)
	own.Threads, own.FlashAttention = cmp.Or(own.Threads, served.Threads), served.FlashAttention
	if own.Workers.CPUs == nil {
		own.Workers.CPUs = served.Workers.CPUs
	}
	own.Workers.Poll = cmp.Or(own.Workers.Poll, served.Workers.Poll)
	return AboutDraftModel(c.Draft.Model.settle())
}

func AboutDraftModel(err error) error {
	if err != nil {
		return fmt.Errorf("the draft model: %w", err)
	}
	return nil
}
