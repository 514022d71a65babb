package llama

// #include "shim.h"
import "C"

import "errors"

// ExpertCache keeps copies of the most used experts on the GPUs, for layers whose experts are in RAM.
type ExpertCache struct {
	// Bytes is its size over all GPUs; 0 is off.
	Bytes int64
	// CPUShare is the share of its misses that the CPU computes, once it is full, in place of uploading them.
	CPUShare float32
}

func (c ExpertCache) validate() error {
	if inRange := c.CPUShare >= 0 && c.CPUShare <= 1; !inRange {
		return errors.New("the CPU's share of the expert cache's misses must be between 0 and 1")
	}
	return nil
}

// checkModel comes before the engine's own refusal, which would be reported as a lack of memory.
func (c ExpertCache) checkModel(m *Model) error {
	switch {
	case c.Bytes == 0:
	case len(m.gpus) == 0:
		return errors.New("--moe-cache-mib needs layers on a GPU")
	case m.number("expert_count", 0) == 0:
		return errors.New("--moe-cache-mib needs a model with experts")
	}
	return nil
}

func (c ExpertCache) apply(params *C.struct_llama_context_params) {
	params.moe_cache_size, params.moe_cache_cpu_share = C.size_t(c.Bytes), C.float(c.CPUShare)
}
