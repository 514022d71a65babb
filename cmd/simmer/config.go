package main

import (
	"cmp"
	"os"
	"path/filepath"

	"simmer/llama"
	"simmer/server"
)

// config is what the flags ask for.
type config struct {
	help, version, completion bool
	// notices say which flags and variables have no effect.
	notices []string
	log     logConfig

	sourceConfig
	engineConfig
	cacheConfig
	draft    draftConfig
	adapters adapterConfig
	media    mediaConfig
	models   modelsConfig

	listenConfig
	server  server.Options
	serving server.Model
	// sampling is applied over the model's own defaults, once those are known.
	sampling []func(*llama.Sampling) error
	// ownBreakers is set once a flag has replaced DRY's default sequence breakers.
	ownBreakers bool
	noEscape    bool
}

func defaultConfig() *config {
	return &config{log: defaultLogConfig, listenConfig: defaultListenConfig, engineConfig: defaultEngineConfig(), draft: defaultDraftConfig()}
}

// finish resolves what depends on several flags, whatever their order.
func (c *config) finish() error {
	for i, stop := range c.serving.Stop {
		c.serving.Stop[i] = c.unescape(stop)
	}
	return cmp.Or(c.checkSource(), c.settle(), c.settleDraft(), c.settleMedia())
}

func (c *config) applySampling(s llama.Sampling) (llama.Sampling, error) {
	for _, apply := range c.sampling {
		if err := apply(&s); err != nil {
			return s, err
		}
	}
	return s, s.Validate()
}

// unreadConfigNotices names the files from which llama-server would take flags, since one may hold its API key.
func unreadConfigNotices(getenv func(string) string) (notices []string) {
	own := cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(getenv("HOME"), ".config"))
	for _, dir := range []string{"/etc", own} {
		file := filepath.Join(dir, "llama.cpp", "config.ini")
		if _, err := os.Stat(file); err == nil {
			notices = append(notices, file+" is not read: give its settings as flags or variables")
		}
	}
	return notices
}
