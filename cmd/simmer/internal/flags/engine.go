package flags

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"simmer/llama"
)

type engineConfig struct {
	Weights      llama.ModelOptions
	Context      llama.ContextOptions
	LogicalBatch int
	loading      loadSwitches
	batchWorkers batchWorkerConfig
	Fit          llama.FitOptions
	NoFit        bool
	// wholeContext is set by -c 0, which --fit must leave as it is.
	wholeContext bool
	// SharesDevices is set for one model among several.
	SharesDevices bool
	ListDevices   bool
}

func defaultEngineConfig() engineConfig {
	return engineConfig{
		LogicalBatch: 2048, Weights: llama.ModelOptions{GPULayers: -1}, Context: llama.ContextOptions{BatchSize: 512},
		Fit: llama.FitOptions{Margins: []int64{1024 << 20}, LeastContext: 4096},
	}
}

// settle resolves the flags that depend on each other, and checks them.
func (c *engineConfig) settle() error {
	c.Context.BatchSize = min(c.Context.BatchSize, c.LogicalBatch)
	c.Weights.LoadMode = c.loading.mode()
	if c.Context.Size == 0 && !c.wholeContext {
		c.Context.Size = c.Context.SequenceLimit * cmp.Or(c.Context.Slots, llama.DefaultSlots)
	}
	c.Context.BatchWorkers = c.batchWorkers.over(c.Context.Workers)
	if c.wholeContext {
		c.Fit.LeastContext = math.MaxInt32
	}
	return cmp.Or(c.Context.Validate(), c.Weights.Validate())
}

var engineFlags = flagGroup{"Engine", slices.Concat(contextFlags, threadFlags, ropeFlags, loadingFlags, placementFlags)}

var contextFlags = []flag{
	{"-c --ctx-size", "N", "LLAMA_ARG_CTX_SIZE", "tokens in the pool that all slots share; 0 is the model's context (default: that, or less or on a GPU more, as memory allows)", setContextSize},
	{"-np --parallel", "N", "LLAMA_ARG_N_PARALLEL", "requests that run at once (default: 4, and up to 32 on a GPU with room for them)", automatic(func(c *Config) *int { return &c.Context.Slots })},
	{"--kv-unified-per-slot", "N", "LLAMA_ARG_KV_UNIFIED_PER_SLOT", "most tokens of one request; without -c, the pool has that many for each slot (default: 0, the whole pool)", integer(0, func(c *Config) *int { return &c.Context.SequenceLimit })},
	{"-b --batch-size", "N", "LLAMA_ARG_BATCH", "upper limit for -ub (default: 2048)", integer(1, func(c *Config) *int { return &c.LogicalBatch })},
	{"-ub --ubatch-size", "N", "LLAMA_ARG_UBATCH", "tokens in one step (default: 512)", integer(1, func(c *Config) *int { return &c.Context.BatchSize })},
	{"-fa --flash-attn", "[on|off|auto]", "LLAMA_ARG_FLASH_ATTN", "flash attention (default: auto)", setFlashAttention},
	{"-ctk --cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K", "type of the K cache: f32, f16, bf16, f8_e4m3, q8_0, q5_1, q5_0, q4_1, q4_0 or iq4_nl (default: f16)", text(func(c *Config) *string { return &c.Context.KeyType })},
	{"-ctv --cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", "type of the V cache, likewise (default: f16)", text(func(c *Config) *string { return &c.Context.ValueType })},
	{"--swa-full", "", "LLAMA_ARG_SWA_FULL", "give sliding-window layers as many cells as the pool", toggle(func(c *Config) *bool { return &c.Context.FullWindow }, true)},
}

var ropeFlags = []flag{
	{"--rope-scaling", "TYPE", "LLAMA_ARG_ROPE_SCALING_TYPE", "none, linear or yarn (default: the model's, or linear)", text(func(c *Config) *string { return &c.Context.Rope.Scaling })},
	{"--rope-scale", "X", "LLAMA_ARG_ROPE_SCALE", "stretch the context X times", setRopeScale},
	{"--rope-freq-base", "X", "LLAMA_ARG_ROPE_FREQ_BASE", "RoPE base frequency (default: 0, the model's)", engineNumber(func(c *Config) *float32 { return &c.Context.Rope.FreqBase })},
	{"--rope-freq-scale", "X", "LLAMA_ARG_ROPE_FREQ_SCALE", "stretch the context 1/X times (default: 0, the model's)", engineNumber(func(c *Config) *float32 { return &c.Context.Rope.FreqScale })},
	{"--yarn-orig-ctx", "N", "LLAMA_ARG_YARN_ORIG_CTX", "the context before stretching (default: 0, the model's)", integer(0, func(c *Config) *int { return &c.Context.Rope.YarnOriginalContext })},
	{"--yarn-ext-factor", "X", "LLAMA_ARG_YARN_EXT_FACTOR", "YaRN's share of extrapolation; 0 only interpolates (default: -1, the model's)", yarnNumber(func(c *Config) **float32 { return &c.Context.Rope.YarnExtFactor })},
	{"--yarn-attn-factor", "X", "LLAMA_ARG_YARN_ATTN_FACTOR", "YaRN's scale for attention (default: -1, the model's)", yarnNumber(func(c *Config) **float32 { return &c.Context.Rope.YarnAttnFactor })},
	{"--yarn-beta-slow", "X", "LLAMA_ARG_YARN_BETA_SLOW", "YaRN's high correction dimension (default: -1, the model's)", yarnNumber(func(c *Config) **float32 { return &c.Context.Rope.YarnBetaSlow })},
	{"--yarn-beta-fast", "X", "LLAMA_ARG_YARN_BETA_FAST", "YaRN's low correction dimension (default: -1, the model's)", yarnNumber(func(c *Config) **float32 { return &c.Context.Rope.YarnBetaFast })},
}

func setContextSize(c *Config, value string) (err error) {
	c.Context.Size, err = parseInteger(value, 0)
	c.wholeContext = c.Context.Size == 0
	return err
}

func setFlashAttention(c *Config, value string) error {
	if value == "auto" || value == "-1" {
		c.Context.FlashAttention = "auto"
		return nil
	}
	on, err := parseSwitch(value)
	c.Context.FlashAttention = map[bool]string{true: "on", false: "off"}[on]
	return err
}

func parseFinite(value string) (float32, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(value), 32)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, errors.New("must be a number")
	}
	return float32(x), nil
}

func engineNumber(field func(*Config) *float32) setter {
	return func(c *Config, value string) (err error) {
		*field(c), err = parseFinite(value)
		return err
	}
}

// yarnNumber takes a negative number for the model's own.
func yarnNumber(field func(*Config) **float32) setter {
	return func(c *Config, value string) error {
		x, err := parseFinite(value)
		if *field(c) = nil; x >= 0 {
			*field(c) = &x
		}
		return err
	}
}

func setRopeScale(c *Config, value string) error {
	factor, _ := parseFinite(value)
	if factor <= 0 {
		return errors.New("must be a number above 0")
	}
	c.Context.Rope.FreqScale = 1 / factor
	return nil
}
