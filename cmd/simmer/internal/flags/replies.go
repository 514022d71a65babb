package flags

import "time"

var replyFlags = flagGroup{"Reasoning in prompts, and streams", []flag{
	{"--reasoning-preserve | --no-reasoning-preserve", "", "LLAMA_ARG_REASONING_PRESERVE", "keep the reasoning of earlier turns in the prompt, where the template can; dropping it breaks the cached prefix (default: on)", toggle(func(c *Config) *bool { return &c.Serving.NoPreserveReasoning }, false)},
	{"--reasoning-effort", "LEVEL", "LLAMA_ARG_REASONING_EFFORT", "none, minimal, low, medium, high, xhigh or max, for requests that name no effort (default: default, the template's own)", setEffort},
	{"--sse-ping-interval", "N", "LLAMA_ARG_SSE_PING_INTERVAL", "most seconds that a stream stays silent; 0 or -1 sends no pings (default: 20)", setPingInterval},
}}

func setEffort(c *Config, value string) error {
	if c.Serving.ReasoningEffort = value; value == "default" {
		c.Serving.ReasoningEffort = ""
	}
	return nil
}

func setPingInterval(c *Config, value string) error {
	seconds, err := parseInteger(value, -1)
	if c.Serving.PingInterval = time.Duration(seconds) * time.Second; seconds == 0 {
		c.Serving.PingInterval = -1
	}
	return err
}

func setVerbose(c *Config, _ string) error {
	c.Log.Verbosity = DebugVerbosity
	c.Serving.Verbose = true
	return nil
}
