package main

import (
	"cmp"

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
	return cmp.Or(c.checkSource(), c.settle(), c.settleDraft())
}

func (c *config) applySampling(s llama.Sampling) (llama.Sampling, error) {
	for _, apply := range c.sampling {
		if err := apply(&s); err != nil {
			return s, err
		}
	}
	return s, s.Validate()
}
