package flags

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"

	"simmer/server"
)

type adapterConfig struct {
	LoRA, Vectors         []server.Adapter
	FirstLayer, LastLayer int
	LoRAOff               bool
}

var adapterFlags = flagGroup{"Adapters", []flag{
	{"--lora", "FILES", "", "LoRA adapters, comma-separated", addAdapters(loraList, false)},
	{"--lora-scaled", "FILE:SCALE,...", "", "LoRA adapters with their scales", addAdapters(loraList, true)},
	{"--lora-init-without-apply", "", "", "start with every LoRA adapter at scale 0", toggle(func(c *Config) *bool { return &c.Adapters.LoRAOff }, true)},
	{"--control-vector", "FILES", "", "control vectors, comma-separated", addAdapters(vectorList, false)},
	{"--control-vector-scaled", "FILE:SCALE,...", "", "control vectors with their scales", addAdapters(vectorList, true)},
	{"--control-vector-layer-range", "START END", "", "first and last layer that control vectors apply to (default: all)", setLayerRange},
}}

func loraList(c *Config) *[]server.Adapter   { return &c.Adapters.LoRA }
func vectorList(c *Config) *[]server.Adapter { return &c.Adapters.Vectors }

func addAdapters(list func(*Config) *[]server.Adapter, withScales bool) setter {
	return func(c *Config, value string) error {
		for path := range strings.SplitSeq(value, ",") {
			scale := 1.0
			if withScales {
				var number string
				var err error
				path, number, _ = strings.CutLast(path, ":")
				if scale, err = strconv.ParseFloat(strings.TrimSpace(number), 32); err != nil || math.IsNaN(scale) || math.IsInf(scale, 0) {
					return errors.New("must be a file, a colon and a number, such as style.gguf:0.5")
				}
			}
			*list(c) = append(*list(c), server.Adapter{Path: ExpandHome(strings.TrimSpace(path)), Scale: float32(scale)})
		}
		return nil
	}
}

func setLayerRange(c *Config, value string) error {
	first, last, _ := strings.Cut(value, " ")
	var firstErr, lastErr error
	c.Adapters.FirstLayer, firstErr = parseInteger(first, -1)
	c.Adapters.LastLayer, lastErr = parseInteger(last, -1)
	return cmp.Or(firstErr, lastErr)
}
