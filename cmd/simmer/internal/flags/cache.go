package flags

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"simmer/slots"
)

type cacheConfig struct {
	cacheDir string
	Remote   slots.Remote
	// RAMMiB and DiskMiB are nil for a size that suits the machine, and -1 for no limit.
	RAMMiB, DiskMiB   *int
	CheckpointSpacing int
	// PinMiB is as RAMMiB.
	PinMiB   *int
	PinFiles []TextFile
}

var cacheFlags = flagGroup{"Prompt cache", []flag{
	{"--cache-prompt | --no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", "use the cache for requests that do not say (default: on)", toggle(func(c *Config) *bool { return &c.Serving.NoCachePrompt }, false)},
	{"--cache-reuse", "N", "LLAMA_ARG_CACHE_REUSE", "keep cached chunks of N tokens or more after a change in the prompt; approximate (default: 0, off)", integer(0, func(c *Config) *int { return &c.Serving.CacheReuse })},
	{"--stabilize", "WHAT", "SIMMER_STABILIZE", "change prompts to keep their prefix: tools, volatile, or both comma-separated", setStabilize},
	{"-cram --cache-ram", "MiB", "LLAMA_ARG_CACHE_RAM", "RAM tier; 0 is off, -1 no limit (default: a quarter of the memory)", limit(func(c *Config) **int { return &c.RAMMiB })},
	{"--cache-disk", "MiB", "SIMMER_CACHE_DISK", "disk tier; 0 is off, -1 no limit (default: a quarter of the free space, up to 32 GiB or 16 times the pool)", limit(func(c *Config) **int { return &c.DiskMiB })},
	{"--cache-dir", "DIR", "SIMMER_CACHE_DIR", "folder of the disk tier (default: simmer in the user's cache folder)", path(func(c *Config) *string { return &c.cacheDir })},
	{"--cache-remote", "URL", "SIMMER_CACHE_REMOTE", "remote tier at s3://BUCKET/PREFIX, shared by replicas; takes the AWS_* variables and files", setRemote},
	{"--pin", "FILE", "SIMMER_PIN", "keep the system prompt and tools of the chat request in this file cached, for all keys; may be repeated", addPin},
	{"--pin-ram", "MiB", "SIMMER_PIN_RAM", "most memory for a model's pins, beside --cache-ram; -1 is no limit (default: an eighth of the memory)", limit(func(c *Config) **int { return &c.PinMiB })},
	{"--whole-state", "", "SIMMER_WHOLE_STATE", "give each slot a KV buffer of its own and cache only whole sequences, as for an unknown architecture", toggle(func(c *Config) *bool { return &c.Context.WholeState }, true)},
	{"-cms --checkpoint-min-step", "N", "LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "fewest tokens between a prompt's checkpoints, on hybrid and sliding-window models; its last message always gets one (default: 0, as many as the tiers have room for)", integer(0, func(c *Config) *int { return &c.CheckpointSpacing })},
	{"--no-idle-prefill", "", "SIMMER_NO_IDLE_PREFILL", "do not prefill ahead of requests", toggle(func(c *Config) *bool { return &c.Serving.NoIdlePrefill }, true)},
}}

// TextFile is a file that has been read.
type TextFile struct{ Path, Text string }

func addPin(c *Config, path string) error {
	text, err := ReadText(path)
	if err != nil {
		return err
	}
	c.PinFiles = append(c.PinFiles, TextFile{path, text})
	return checkJSON(text)
}

func setRemote(c *Config, url string) (err error) {
	if c.Remote = (slots.Remote{}); url != "" {
		c.Remote, err = slots.OpenRemote(url)
	}
	return err
}

func setStabilize(c *Config, value string) error {
	for what := range strings.SplitSeq(value, ",") {
		switch strings.TrimSpace(what) {
		case "tools":
			c.Serving.StabilizeTools = true
		case "volatile":
			c.Serving.StabilizeVolatile = true
		default:
			return errors.New("must be tools, volatile or tools,volatile")
		}
	}
	return nil
}

func (c *Config) HasRemote() bool { return c.Remote != slots.Remote{} }

func (c *Config) ResolveCacheDir() (string, error) {
	if c.cacheDir != "" {
		return c.cacheDir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w: give --cache-dir", err)
	}
	return filepath.Join(dir, "simmer"), nil
}

// Budget turns a flag in MiB into bytes.
func Budget(mib *int, byDefault func() int64) int64 {
	const unlimited = 1 << 60
	switch {
	case mib == nil:
		return byDefault()
	case *mib < 0:
		return unlimited
	default:
		return int64(min(*mib, unlimited>>20)) << 20
	}
}
