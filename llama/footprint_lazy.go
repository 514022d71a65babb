package llama

import "slices"

// The engine can leave a large lookup table on disk, and read its rows as tokens need them.
// A dry run does not tell which tensor that is, so these follow the engine's source.
const (
	lazyTensor = "per_layer_token_embd.weight"
	// largestEagerTensor is the size up to which the mode "auto" reads it whole.
	largestEagerTensor = 4 << 30
)

var lazyArchitectures = []string{"deepseek41", "gemma4", "qwen4exp"}

// lazyBytes returns how much of a model's tensors stays on disk, under a value of ModelOptions.LazyMode.
func lazyBytes(architecture, mode string, sizes map[string]int64) int64 {
	size := sizes[lazyTensor]
	if !slices.Contains(lazyArchitectures, architecture) || mode == "off" || mode != "on" && size <= largestEagerTensor {
		return 0
	}
	return size
}
