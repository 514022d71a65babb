// Package flags reads llama-server's flags, their variables, the files that they name and presets into one Config.
package flags

import (
	"cmp"

	"simmer/llama"
	"simmer/server"
)

// Config is what the flags ask for.
type Config struct {
	Help, Version, Completion bool
	// Notices say which flags and variables have no effect.
	Notices []string
	Log     LogConfig

	sourceConfig
	engineConfig
	cacheConfig
	Draft    draftConfig
	Adapters adapterConfig
	Media    mediaConfig
	Models   modelsConfig

	listenConfig
	Keys    KeySources
	Server  server.Options
	Serving server.Model
	// sampling is applied over the model's own defaults, once those are known.
	sampling []func(*llama.Sampling) error
	// ownBreakers is set once a flag has replaced DRY's default sequence breakers.
	ownBreakers bool
	noEscape    bool
}

func defaultConfig() *Config {
	return &Config{Log: defaultLogConfig, listenConfig: defaultListenConfig, engineConfig: defaultEngineConfig(), Draft: defaultDraftConfig()}
}

// finish resolves what depends on several flags, whatever their order.
func (c *Config) finish() error {
	for i, stop := range c.Serving.Stop {
		c.Serving.Stop[i] = c.unescape(stop)
	}
	return cmp.Or(c.checkSource(), c.settle(), c.settleDraft(), c.settleMedia(), c.Keys.check())
}

func (c *Config) ApplySampling(s llama.Sampling) (llama.Sampling, error) {
	for _, apply := range c.sampling {
		if err := apply(&s); err != nil {
			return s, err
		}
	}
	return s, s.Validate()
}
