package flags

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

var loadingFlags = []flag{
	{"-lm --load-mode", "MODE", "LLAMA_ARG_LOAD_MODE", "how weights get into memory: mmap maps the file, none reads it, dio reads it past the page cache, and mlock and mmap+mlock keep them from being swapped out (default: auto, mmap where the devices allow)", setLoadMode},
	{"--mmap | --no-mmap", "", "LLAMA_ARG_MMAP", "map the model's file in place of reading it (default: as -lm)", toggle(func(c *Config) *bool { return &c.loading.noMmap }, false)},
	{"--mlock", "", "LLAMA_ARG_MLOCK", "keep the weights from being swapped out (default: as -lm)", toggle(func(c *Config) *bool { return &c.loading.mlock }, true)},
	{"-dio --direct-io | -ndio --no-direct-io", "", "LLAMA_ARG_DIO", "read the model past the page cache, where possible (default: as -lm)", toggle(func(c *Config) *bool { return &c.loading.directIO }, true)},
	{"-lzm --lazy-mode", "MODE", "LLAMA_ARG_LAZY_MODE", "read per-layer embeddings from the file as they are needed: on, off, or auto for those over 4 GiB (default: auto)", text(func(c *Config) *string { return &c.Weights.LazyMode })},
	{"--repack | -nr --no-repack", "", "LLAMA_ARG_REPACK", "rearrange weights for the CPU's kernels (default: on)", toggle(func(c *Config) *bool { return &c.Weights.NoRepack }, false)},
	{"--no-host", "", "LLAMA_ARG_NO_HOST", "keep weights in RAM out of a GPU's pinned memory, so that they can be repacked", toggle(func(c *Config) *bool { return &c.Weights.NoHost }, true)},
	{"--check-tensors", "", "", "refuse a model whose weights have invalid values", toggle(func(c *Config) *bool { return &c.Weights.CheckTensors }, true)},
	{"--override-kv", "KEY=TYPE:VALUE,...", "", "replace values of the model's header; TYPE is int, float, bool or str", list(func(c *Config) *[]string { return &c.Weights.Overrides })},
	{"--warmup | --no-warmup", "", "", "decode a token before serving (default: on)", toggle(func(c *Config) *bool { return &c.Context.NoWarmup }, false)},
}

// loadSwitches are the parts of a load mode. --load-mode sets them all, and --mmap, --mlock and --direct-io one each.
type loadSwitches struct{ noMmap, alwaysMmap, mlock, directIO bool }

var switchesOfMode = map[string]loadSwitches{
	"auto": {}, "none": {noMmap: true}, "mmap": {alwaysMmap: true},
	"mlock": {noMmap: true, mlock: true}, "mmap+mlock": {mlock: true}, "dio": {directIO: true},
}

func setLoadMode(c *Config, value string) error {
	var known bool
	if c.loading, known = switchesOfMode[value]; !known {
		return errors.New("must be one of " + strings.Join(slices.Sorted(maps.Keys(switchesOfMode)), " "))
	}
	return nil
}

func (s loadSwitches) mode() string {
	switch {
	case s.directIO:
		return "dio"
	case s.mlock && s.noMmap:
		return "mlock"
	case s.mlock:
		return "mmap+mlock"
	case s.noMmap:
		return "none"
	case s.alwaysMmap:
		return "mmap"
	}
	return "auto"
}
