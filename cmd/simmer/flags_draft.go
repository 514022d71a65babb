package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// draftConfig sets up speculative decoding.
type draftConfig struct {
	// types are those of --spec-type, or nil for the default.
	types []string
	// isHead means that the draft model was given as a head for the served one, and cannot run by itself.
	isHead    bool
	maxTokens int
	minTokens int
	minChance float32
	// model takes the flags of the draft model, as if it were the one to serve.
	model *config
}

var draftFlags = flagGroup{"Speculative decoding", []flag{
	{"--spec-type", "TYPES", "LLAMA_ARG_SPEC_TYPE", "none, or comma-separated: any of llama-server's ngram-* for drafts from the conversation, draft-simple for -md alone (default: both)", setDraftTypes},
	{"--spec-default", "", "", "short for --spec-type ngram-mod", func(c *config, _ string) error { return setDraftTypes(c, "ngram-mod") }},
	{"--spec-draft-n-max --draft --draft-n --draft-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX LLAMA_ARG_DRAFT_MAX", "most tokens in a draft; 0 is off (default: 63 from the conversation, 16 from a model)", integer(0, func(c *config) *int { return &c.draft.maxTokens })},
	{"--spec-draft-n-min --draft-min --draft-n-min", "N", "LLAMA_ARG_SPEC_DRAFT_N_MIN LLAMA_ARG_DRAFT_MIN", "a model's draft of fewer tokens is dropped (default: 0)", integer(0, func(c *config) *int { return &c.draft.minTokens })},
	{"--spec-draft-n-ubatch", "N", "LLAMA_ARG_SPEC_DRAFT_N_UBATCH", "-ub for the draft model (default: 0, as -ub)", integer(0, func(c *config) *int { return &c.draft.model.context.BatchSize })},
	{"--spec-draft-p-min --draft-p-min", "X", "LLAMA_ARG_SPEC_DRAFT_P_MIN", "a model's draft ends before a token that it finds less likely (default: 0.75)", engineNumber(func(c *config) *float32 { return &c.draft.minChance })},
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
	model := &config{engineConfig: defaultEngineConfig()}
	model.context.BatchSize = 0 // that of the served model
	return draftConfig{maxTokens: -1, minChance: 0.75, model: model}
}

// forDraftModel returns a flag that does for the draft model what another does for the one that is served.
func forDraftModel(like, names, variable string) flag {
	flags := slices.Concat(sourceFlags.flags, engineFlags.flags)
	original := flags[slices.IndexFunc(flags, func(f flag) bool { return slices.Contains(f.spellings(), like) })]
	return flag{names, original.value, variable, like + " for the draft model", func(c *config, value string) error {
		return original.set(c.draft.model, value)
	}}
}

var draftTypes = []string{"none", "draft-simple", "ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod", "ngram-cache"}

var draftHeads = []string{"draft-eagle3", "draft-mtp", "draft-dflash", "draft-dflash2", "draft-dspark", "draft-lilicorr"}

func setDraftTypes(c *config, value string) (err error) {
	for _, name := range splitList(value) {
		switch {
		case name == "none":
			c.draft.types = []string{name}
		case slices.Contains(draftTypes, name):
			c.draft.types = append(c.draft.types, name)
		case slices.Contains(draftHeads, name):
			c.draft.isHead = true
			err = notice(name + " needs a draft head, which Simmer does not run")
		default:
			return errors.New("must be one or more of " + strings.Join(draftTypes, ", "))
		}
	}
	return err
}

func (d draftConfig) isOff() bool { return d.maxTokens == 0 || slices.Equal(d.types, []string{"none"}) }

func (d draftConfig) usesNGrams() bool {
	return !d.isOff() && (d.types == nil || slices.ContainsFunc(d.types, func(name string) bool { return strings.HasPrefix(name, "ngram-") }))
}

func (d draftConfig) usesModel() bool {
	return !d.isOff() && d.model.namesModel() && (!d.isHead || slices.Contains(d.types, "draft-simple"))
}

// settleDraft gives the draft model the settings of the served one where it has none of its own.
func (c *config) settleDraft() error {
	if slices.Contains(c.draft.types, "draft-simple") && !c.draft.model.namesModel() {
		return errors.New("--spec-type draft-simple needs a draft model: give -md or -hfd")
	}
	own, served := &c.draft.model.context, c.context
	c.draft.model.hubToken, c.draft.model.offline = c.hubToken, c.offline
	c.draft.model.loading, c.draft.model.logicalBatch = c.loading, c.logicalBatch
	if c.draft.model.weights.Devices == nil {
		c.draft.model.weights.Devices = c.weights.Devices
	}
	own.BatchThreads = cmp.Or(own.BatchThreads, own.Threads, served.BatchThreads)
	own.Threads, own.FlashAttention = cmp.Or(own.Threads, served.Threads), served.FlashAttention
	if own.Workers.CPUs == nil {
		own.Workers.CPUs = served.Workers.CPUs
	}
	own.Workers.Poll = cmp.Or(own.Workers.Poll, served.Workers.Poll)
	return aboutDraftModel(c.draft.model.settle())
}
