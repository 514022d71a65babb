package flags

import (
	"strings"

	"simmer/llama"
)

// flagGroups is the one table of flags. Names and variables are spelled as llama-server spells them.
var flagGroups = []flagGroup{
	{"General", []flag{
		{"-h --help --usage", "", "", "print this help", toggle(func(c *Config) *bool { return &c.Help }, true)},
		{"--version", "", "", "print the commit, and the engine's build, backends and devices", toggle(func(c *Config) *bool { return &c.Version }, true)},
		{"--completion-bash", "", "", "print a completion script for bash", toggle(func(c *Config) *bool { return &c.Completion }, true)},
	}},
	sourceFlags,
	{"Chat", []flag{
		{"--chat-template", "JINJA", "LLAMA_ARG_CHAT_TEMPLATE", "chat template, or the name of one built into llama.cpp, such as chatml or llama3 (default: the model's)", setChatTemplate},
		{"--chat-template-file", "FILE", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "file with a Jinja chat template, or a tokenizer_config.json", fromFile(setChatTemplate)},
		{"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS LLAMA_CHAT_TEMPLATE_KWARGS", "object of further variables for the template", text(func(c *Config) *string { return &c.Serving.TemplateVariables })},
		{"--jinja | --no-jinja", "", "LLAMA_ARG_JINJA", "run the template as Jinja (default), or take the built-in one that it resembles", toggle(func(c *Config) *bool { return &c.Serving.NoJinja }, false)},
		{"--prefill-assistant | --no-prefill-assistant", "", "LLAMA_ARG_PREFILL_ASSISTANT", "continue a last message of the assistant (default: on)", toggle(func(c *Config) *bool { return &c.Serving.NoPrefillAssistant }, false)},
		{"--skip-chat-parsing | --no-skip-chat-parsing", "", "LLAMA_ARG_SKIP_CHAT_PARSING", "leave reasoning and tool calls in the reply's text (default: off)", toggle(func(c *Config) *bool { return &c.Serving.SkipChatParsing }, true)},
		{"-sp --special", "", "", "spell control tokens out in replies", toggle(func(c *Config) *bool { return &c.Serving.Special }, true)},
		{"--spm-infill", "", "", "put the suffix before the prefix in /infill", toggle(func(c *Config) *bool { return &c.Serving.SPMInfill }, true)},
	}},
	replyFlags,
	engineFlags,
	draftFlags,
	adapterFlags,
	mediaFlags,
	embeddingFlags,
	modelsFlags,
	stateFlags,
	listenFlags,
	logFlags,
	cacheFlags,
	{"Defaults for requests (a model's header may change those of sampling)", []flag{
		{"-n --predict --n-predict", "N", "LLAMA_ARG_N_PREDICT", "most tokens in a reply (default: -1, no limit)", integer(-2, func(c *Config) *int { return &c.Serving.MaxTokens })},
		{"-rea --reasoning", "[on|off|auto]", "LLAMA_ARG_REASONING", "whether a model that can reason does (default: auto, which is on)", setReasoning},
		{"--reasoning-format", "FORMAT", "LLAMA_ARG_THINK", "deepseek splits reasoning from the answer, none leaves it in, deepseek-legacy does both (default: deepseek)", text(func(c *Config) *string { return &c.Serving.ReasoningFormat })},
		{"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET", "most tokens of reasoning; 0 turns it off (default: -1, no limit)", limit(func(c *Config) **int { return &c.Serving.ReasoningBudget })},
		{"--reasoning-budget-message", "TEXT", "LLAMA_ARG_THINK_BUDGET_MESSAGE", "written at the end of reasoning that the budget cuts off", text(func(c *Config) *string { return &c.Serving.ReasoningBudgetMessage })},
		{"-r --reverse-prompt", "TEXT", "", "stop string; may be repeated", addStop},
		{"-e --escape | --no-escape", "", "", `read \n, \t, \x41 and the like in -r and --dry-sequence-breaker (default: on)`, toggle(func(c *Config) *bool { return &c.noEscape }, false)},
		{"--grammar", "GBNF", "", "grammar that replies must match", setGrammar},
		{"--grammar-file", "FILE", "", "file with such a grammar", fromFile(setGrammar)},
		{"-j --json-schema", "JSON", "", "JSON Schema that replies must match, alone or in a response_format's wrapper", setSchema},
		{"-jf --json-schema-file", "FILE", "", "file with such a schema", fromFile(setSchema)},
		{"-s --seed", "N", "", "seed (default: -1, random)", sampling(func(s *llama.Sampling) *int64 { return &s.Seed })},
		{"--samplers", "NAMES", "", "samplers in order, separated by ; (default: " + strings.Join(llama.DefaultSampling().Samplers, ";") + ")", samplerOrder(";")},
		{"--sampler-seq --sampling-seq", "LETTERS", "", "the same in letters (default: edskypmxt)", samplerOrder("")},
		{"--ignore-eos", "", "", "never end a reply by itself", setIgnoreEOS},
		{"--temp --temperature", "X", "LLAMA_ARG_TEMPERATURE", "temperature; 0 is greedy (default: 0.8)", sampling(func(s *llama.Sampling) *float32 { return &s.Temperature })},
		{"--top-k", "N", "LLAMA_ARG_TOP_K", "top-k; 0 is off (default: 40)", sampling(func(s *llama.Sampling) *int32 { return &s.TopK })},
		{"--top-p", "X", "LLAMA_ARG_TOP_P", "top-p; 1 is off (default: 0.95)", sampling(func(s *llama.Sampling) *float32 { return &s.TopP })},
		{"--min-p", "X", "LLAMA_ARG_MIN_P", "min-p; 0 is off (default: 0.05)", sampling(func(s *llama.Sampling) *float32 { return &s.MinP })},
		{"--top-nsigma --top-n-sigma", "X", "", "top-n-sigma (default: -1, off)", sampling(func(s *llama.Sampling) *float32 { return &s.TopNSigma })},
		{"--xtc-probability", "X", "", "XTC probability (default: 0, off)", sampling(func(s *llama.Sampling) *float32 { return &s.XTCProbability })},
		{"--xtc-threshold", "X", "", "XTC threshold (default: 0.1)", sampling(func(s *llama.Sampling) *float32 { return &s.XTCThreshold })},
		{"--typical --typical-p", "X", "", "locally typical sampling (default: 1, off)", sampling(func(s *llama.Sampling) *float32 { return &s.TypicalP })},
		{"--repeat-last-n", "N", "", "tokens that penalties look back on; -1 is all (default: 64)", sampling(func(s *llama.Sampling) *int32 { return &s.RepeatLastN })},
		{"--repeat-penalty", "X", "LLAMA_ARG_REPEAT_PENALTY", "repeat penalty (default: 1, off)", sampling(func(s *llama.Sampling) *float32 { return &s.RepeatPenalty })},
		{"--presence-penalty", "X", "LLAMA_ARG_PRESENCE_PENALTY", "presence penalty (default: 0, off)", sampling(func(s *llama.Sampling) *float32 { return &s.PresencePenalty })},
		{"--frequency-penalty", "X", "LLAMA_ARG_FREQUENCY_PENALTY", "frequency penalty (default: 0, off)", sampling(func(s *llama.Sampling) *float32 { return &s.FrequencyPenalty })},
		{"--dry-multiplier", "X", "", "DRY multiplier (default: 0, off)", sampling(func(s *llama.Sampling) *float32 { return &s.DryMultiplier })},
		{"--dry-base", "X", "", "DRY base (default: 1.75)", sampling(func(s *llama.Sampling) *float32 { return &s.DryBase })},
		{"--dry-allowed-length", "N", "", "longest repeat that DRY allows (default: 2)", sampling(func(s *llama.Sampling) *int32 { return &s.DryAllowedLength })},
		{"--dry-penalty-last-n", "N", "", "tokens that DRY looks back on, or -1 for all (default: 64)", sampling(func(s *llama.Sampling) *int32 { return &s.DryPenaltyLastN })},
		{"--dry-sequence-breaker", "TEXT", "", "a breaker in place of DRY's defaults, or none; may be repeated", addDryBreaker},
		{"--adaptive-target", "X", "", "adaptive-p target (default: -1, off)", sampling(func(s *llama.Sampling) *float32 { return &s.AdaptiveTarget })},
		{"--adaptive-decay", "X", "", "adaptive-p decay (default: 0.9)", sampling(func(s *llama.Sampling) *float32 { return &s.AdaptiveDecay })},
		{"--dynatemp-range", "X", "", "dynamic temperature range (default: 0, off)", sampling(func(s *llama.Sampling) *float32 { return &s.DynatempRange })},
		{"--dynatemp-exp", "X", "", "dynamic temperature exponent (default: 1)", sampling(func(s *llama.Sampling) *float32 { return &s.DynatempExponent })},
		{"--mirostat", "N", "", "Mirostat version (default: 0, off)", sampling(func(s *llama.Sampling) *int32 { return &s.Mirostat })},
		{"--mirostat-lr", "X", "", "Mirostat learning rate (default: 0.1)", sampling(func(s *llama.Sampling) *float32 { return &s.MirostatEta })},
		{"--mirostat-ent", "X", "", "Mirostat target entropy (default: 5)", sampling(func(s *llama.Sampling) *float32 { return &s.MirostatTau })},
		{"-l --logit-bias", "ID+X", "", "bias for a token, such as 15043+1 or 15043-inf; may be repeated", addLogitBias},
	}},
	presetFlags(),
}

func setReasoning(c *Config, value string) error {
	if value == "auto" {
		value = "on"
	}
	return toggle(func(c *Config) *bool { return &c.Serving.NoReasoning }, false)(c, value)
}
