package main

import (
	"errors"
	"os"

	"simmer/server"
)

type modelsConfig struct {
	dir, presets string
	// max is nil for the default.
	max          *int
	sleepSeconds int
	memoryMargin int64
	// These describe one model among several. args are its preset as a command line.
	args   []string
	origin server.Origin
	presetOptions
}

const defaultMaxModels = 4

var modelsFlags = flagGroup{"Several models, and routes", []flag{
	{"--models-dir", "DIR", "LLAMA_ARG_MODELS_DIR", "serve each GGUF file and each folder in DIR as a model, loaded on demand", path(func(c *config) *string { return &c.models.dir })},
	{"--models-preset", "FILE", "LLAMA_ARG_MODELS_PRESET", "INI file with a section of flags for each model", path(func(c *config) *string { return &c.models.presets })},
	{"--models-max", "N", "LLAMA_ARG_MODELS_MAX", "most models loaded at once; 0 is no limit (default: 4)", limit(func(c *config) **int { return &c.models.max })},
	{"--models-memory-margin", "MiB", "LLAMA_ARG_MODELS_MEMORY_MARGIN", "unload models until the next one fits on the GPUs with this much left free on each (default: 0, off)", mebibytes(func(c *config) *int64 { return &c.models.memoryMargin })},
	{"--models-autoload | --no-models-autoload", "", "LLAMA_ARG_MODELS_AUTOLOAD", "load a model when a request names it (default: on)", toggle(func(c *config) *bool { return &c.server.NoAutoload }, false)},
	{"--sleep-idle-seconds", "N", "", "free a model's memory after N seconds without a request (default: -1, never)", setSleep},
	{"--api-prefix", "PREFIX", "LLAMA_ARG_API_PREFIX", "path before every route, such as /llm", text(func(c *config) *string { return &c.server.Prefix })},
	{"--path", "DIR", "LLAMA_ARG_STATIC_PATH", "static files to serve at / in place of the chat page", setStaticDir},
	{"--ui --webui | --no-ui --no-webui", "", "LLAMA_ARG_UI LLAMA_ARG_WEBUI", "serve the chat page, or the files of --path (default: on)", toggle(func(c *config) *bool { return &c.server.NoUI }, false)},
	{"--slots | --no-slots", "", "LLAMA_ARG_ENDPOINT_SLOTS", "serve GET /slots (default: on)", toggle(func(c *config) *bool { return &c.server.NoSlots }, false)},
	{"--props", "", "LLAMA_ARG_ENDPOINT_PROPS", "accept POST /props, which changes nothing", toggle(func(c *config) *bool { return &c.server.PostProps }, true)},
	{"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", "accepted: /metrics is always served", nothing},
}}

func setSleep(c *config, value string) (err error) {
	if c.models.sleepSeconds, err = parseInteger(value, -1); err == nil && c.models.sleepSeconds == 0 {
		return errors.New("must be at least 1, or -1 for never")
	}
	return err
}

func setStaticDir(c *config, value string) error {
	if c.server.StaticDir = expandHome(value); value == "" {
		return nil
	}
	_, err := os.ReadDir(c.server.StaticDir)
	return err
}
