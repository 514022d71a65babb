package flags

import (
	"cmp"
	"errors"
	"os"

	"simmer/server"
)

type modelsConfig struct {
	Dir, Presets string
	// max is nil for the default.
	max          *int
	SleepSeconds int
	MemoryMargin int64
	// These describe one model among several. args are its preset as a command line.
	Args   []string
	Origin server.Origin
	presetOptions
}

const defaultMaxModels = 4

var modelsFlags = flagGroup{"Several models, and routes", []flag{
	{"--models-dir", "DIR", "LLAMA_ARG_MODELS_DIR", "serve each GGUF file and each folder in DIR as a model, loaded on demand", path(func(c *Config) *string { return &c.Models.Dir })},
	{"--models-preset", "FILE", "LLAMA_ARG_MODELS_PRESET", "INI file with a section of flags for each model", path(func(c *Config) *string { return &c.Models.Presets })},
	{"--models-max", "N", "LLAMA_ARG_MODELS_MAX", "most models loaded at once; 0 is no limit (default: 4)", limit(func(c *Config) **int { return &c.Models.max })},
	{"--models-memory-margin", "MiB", "LLAMA_ARG_MODELS_MEMORY_MARGIN", "unload models until the next one fits on the GPUs with this much left free on each (default: 0, off)", mebibytes(func(c *Config) *int64 { return &c.Models.MemoryMargin })},
	{"--models-autoload | --no-models-autoload", "", "LLAMA_ARG_MODELS_AUTOLOAD", "load a model when a request names it (default: on)", toggle(func(c *Config) *bool { return &c.Server.NoAutoload }, false)},
	{"--sleep-idle-seconds", "N", "", "free a model's memory after N seconds without a request (default: -1, never)", setSleep},
	{"--api-prefix", "PREFIX", "LLAMA_ARG_API_PREFIX", "path before every route, such as /llm", text(func(c *Config) *string { return &c.Server.Prefix })},
	{"--path", "DIR", "LLAMA_ARG_STATIC_PATH", "static files to serve at / in place of the chat page", setStaticDir},
	{"--ui --webui | --no-ui --no-webui", "", "LLAMA_ARG_UI LLAMA_ARG_WEBUI", "serve the chat page, or the files of --path (default: on)", toggle(func(c *Config) *bool { return &c.Server.NoUI }, false)},
	{"--slots | --no-slots", "", "LLAMA_ARG_ENDPOINT_SLOTS", "serve GET /slots (default: on)", toggle(func(c *Config) *bool { return &c.Server.NoSlots }, false)},
	{"--props", "", "LLAMA_ARG_ENDPOINT_PROPS", "accept POST /props, which changes nothing", toggle(func(c *Config) *bool { return &c.Server.PostProps }, true)},
	{"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", "accepted: /metrics is always served", nothing},
}}

func setSleep(c *Config, value string) (err error) {
	if c.Models.SleepSeconds, err = parseInteger(value, -1); err == nil && c.Models.SleepSeconds == 0 {
		return errors.New("must be at least 1, or -1 for never")
	}
	return err
}

func setStaticDir(c *Config, value string) error {
	if c.Server.StaticDir = ExpandHome(value); value == "" {
		return nil
	}
	_, err := os.ReadDir(c.Server.StaticDir)
	return err
}

// MaxModels is 0 for no limit.
func (c *Config) MaxModels() int { return max(0, *cmp.Or(c.Models.max, new(defaultMaxModels))) }
