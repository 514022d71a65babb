package main

import (
	"errors"
	"strings"

	"simmer/slots"
)

type cacheConfig struct {
	cacheDir string
	remote   slots.Remote
	// ramMiB and diskMiB are nil for a size that suits the machine, and -1 for no limit.
	ramMiB, diskMiB   *int
	checkpointSpacing int
}

var cacheFlags = flagGroup{"Prompt cache", []flag{
	{"--cache-prompt | --no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", "use the cache for requests that do not say (default: on)", toggle(func(c *config) *bool { return &c.serving.NoCachePrompt }, false)},
	{"--cache-reuse", "N", "LLAMA_ARG_CACHE_REUSE", "move cached chunks of N tokens or more past a change; approximate (default: 0, off)", integer(0, func(c *config) *int { return &c.serving.CacheReuse })},
	{"--stabilize", "WHAT", "SIMMER_STABILIZE", "change prompts to keep their prefix: tools, volatile, or both comma-separated", setStabilize},
	{"-cram --cache-ram", "MiB", "LLAMA_ARG_CACHE_RAM", "RAM tier; 0 is off, -1 no limit (default: a quarter of the memory)", limit(func(c *config) **int { return &c.ramMiB })},
	{"--cache-disk", "MiB", "SIMMER_CACHE_DISK", "disk tier; 0 is off, -1 no limit (default: a quarter of the free space, up to 32 GiB)", limit(func(c *config) **int { return &c.diskMiB })},
	{"--cache-dir", "DIR", "SIMMER_CACHE_DIR", "folder of the disk tier (default: simmer in the user's cache folder)", path(func(c *config) *string { return &c.cacheDir })},
	{"--cache-remote", "URL", "SIMMER_CACHE_REMOTE", "remote tier at s3://BUCKET/PREFIX, shared by replicas; takes the AWS_* variables and files", setRemote},
	{"--whole-state", "", "SIMMER_WHOLE_STATE", "give each slot a KV buffer of its own and cache only whole sequences, as for an unknown architecture", toggle(func(c *config) *bool { return &c.context.WholeState }, true)},
	{"-cms --checkpoint-min-step", "N", "LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "fewest tokens between a prompt's checkpoints, on hybrid and sliding-window models; its last message always gets one (default: 0, as many as the tiers have room for)", integer(0, func(c *config) *int { return &c.checkpointSpacing })},
	{"--no-idle-prefill", "", "SIMMER_NO_IDLE_PREFILL", "do not prefill ahead of requests", toggle(func(c *config) *bool { return &c.serving.NoIdlePrefill }, true)},
}}

func setRemote(c *config, url string) (err error) {
	if c.remote = (slots.Remote{}); url != "" {
		c.remote, err = slots.OpenRemote(url)
	}
	return err
}

func setStabilize(c *config, value string) error {
	for what := range strings.SplitSeq(value, ",") {
		switch strings.TrimSpace(what) {
		case "tools":
			c.serving.StabilizeTools = true
		case "volatile":
			c.serving.StabilizeVolatile = true
		default:
			return errors.New("must be tools, volatile or tools,volatile")
		}
	}
	return nil
}
