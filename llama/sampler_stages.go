package llama

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"slices"
	"unsafe"
)

type stage = *C.struct_llama_sampler

// samplerStages builds each sampler that Sampling.Samplers can name.
var samplerStages = map[string]func(Sampling, *Vocab) stage{
	"penalties": func(s Sampling, v *Vocab) stage {
		return C.shim_penalties(C.int32_t(v.Size()), C.int32_t(s.RepeatLastN),
			C.float(s.RepeatPenalty), C.float(s.FrequencyPenalty), C.float(s.PresencePenalty))
	},
	"dry":         dryStage,
	"top_n_sigma": func(s Sampling, _ *Vocab) stage { return C.llama_sampler_init_top_n_sigma(C.float(s.TopNSigma)) },
	"top_k":       func(s Sampling, _ *Vocab) stage { return C.llama_sampler_init_top_k(C.int32_t(s.TopK)) },
	"typ_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_typical(C.float(s.TypicalP), C.size_t(s.MinKeep))
	},
	"top_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_top_p(C.float(s.TopP), C.size_t(s.MinKeep))
	},
	"min_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_min_p(C.float(s.MinP), C.size_t(s.MinKeep))
	},
	"xtc": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_xtc(C.float(s.XTCProbability), C.float(s.XTCThreshold), C.size_t(s.MinKeep), C.uint32_t(s.Seed))
	},
	"temperature": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_temp_ext(C.float(s.Temperature), C.float(s.DynatempRange), C.float(s.DynatempExponent))
	},
	"infill": func(_ Sampling, v *Vocab) stage { return C.llama_sampler_init_infill(v.c) },
	"adaptive_p": func(s Sampling, _ *Vocab) stage {
		return C.llama_sampler_init_adaptive_p(C.float(s.AdaptiveTarget), C.float(s.AdaptiveDecay), C.uint32_t(s.Seed))
	},
}

func dryStage(s Sampling, v *Vocab) stage {
	breakers := make([]*C.char, len(s.DryBreakers))
	for i, breaker := range s.DryBreakers {
		breakers[i] = C.CString(breaker)
		defer C.free(unsafe.Pointer(breakers[i]))
	}
	return C.shim_dry(v.c, C.float(s.DryMultiplier), C.float(s.DryBase), C.int32_t(s.DryAllowedLength),
		C.int32_t(s.DryPenaltyLastN), unsafe.SliceData(breakers), C.size_t(len(breakers)))
}

// stages ends with the one sampler that picks a token.
func (v *Vocab) stages(s Sampling) []stage {
	seed, tau, eta := C.uint32_t(s.Seed), C.float(s.MirostatTau), C.float(s.MirostatEta)
	switch s.Mirostat {
	case 1:
		const estimationTokens = 100
		return []stage{C.llama_sampler_init_temp(C.float(s.Temperature)), C.llama_sampler_init_mirostat(C.int32_t(v.Size()), seed, tau, eta, estimationTokens)}
	case 2:
		return []stage{C.llama_sampler_init_temp(C.float(s.Temperature)), C.llama_sampler_init_mirostat_v2(seed, tau, eta)}
	}
	var stages []stage
	for _, name := range shapingSamplers(s) {
		stages = append(stages, samplerStages[name](s, v))
	}
	if names, _ := ParseSamplers(s.Samplers); slices.Contains(names, "adaptive_p") {
		return append(stages, samplerStages["adaptive_p"](s, v))
	}
	return append(stages, C.llama_sampler_init_dist(seed))
}

// shapingSamplers names the stages before the last. Mirostat has its own.
func shapingSamplers(s Sampling) []string {
	if s.Mirostat != 0 {
		return nil
	}
	names, _ := ParseSamplers(s.Samplers)
	return slices.DeleteFunc(names, func(name string) bool { return name == "adaptive_p" })
}

// idleSamplers tells by name which of them these settings turn off.
func idleSamplers(s Sampling) map[string]bool {
	return map[string]bool{
		"penalties":   s.RepeatLastN == 0 || s.RepeatPenalty == 1 && s.FrequencyPenalty == 0 && s.PresencePenalty == 0,
		"dry":         s.DryMultiplier == 0,
		"top_n_sigma": s.TopNSigma <= 0,
		"top_k":       s.TopK <= 0,
		"typ_p":       s.TypicalP >= 1,
		"top_p":       s.TopP >= 1,
		"min_p":       s.MinP <= 0,
		"xtc":         s.XTCProbability <= 0,
		"temperature": s.Temperature == 1 && s.DynatempRange <= 0,
	}
}
