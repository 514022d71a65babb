package llama

// #include "shim.h"
import "C"

import (
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

// The CPU's flash attention has a tiled kernel, several times as fast per token, that it uses only for
// batches of tileTokens or more. A short question on a long conversation, which is what a warm
// cache leaves, is therefore quicker with filler tokens in the scratch sequence.
const tileTokens = 64

// kernelCosts are attention's for one token, cell, layer and channel, where a weight costs 1 per token.
type kernelCosts struct{ row, tiled float64 }

// kernelCostsWith returns those measured on an engine with AVX2, or on one that converts halves in software.
func kernelCostsWith(cpuFeatures []string) kernelCosts {
	if slices.Contains(cpuFeatures, "F16C") {
		return kernelCosts{row: 17, tiled: 5.4}
	}
	return kernelCosts{row: 80, tiled: 7.5}
}

var filler [tileTokens]Token

// padding decides when a batch is worth filling up. The zero value never does.
type padding struct {
	// channels are those of the layers that attend to the whole context.
	weights, channels float64
	// evenly is set where the engine keeps sequences in one batch only as far as they are equally long.
	evenly bool
	costs  kernelCosts
}

// Only the engine's log counts the layers of each cache. That for the whole context comes before a window's.
var cacheMessage = regexp.MustCompile(`(?m)^llama_kv_cache: size = .* cells, +(\d+) layers`)

func (m *Model) newPadding(o ContextOptions, shape Shape, log string) padding {
	roomy := shape.BatchSize >= 2*tileTokens || shape.BatchSize >= tileTokens && !shape.Recurrent
	tiles := o.FlashAttention != "off" && o.KeyType == "f16" && o.ValueType == "f16" && roomy
	cache := cacheMessage.FindStringSubmatch(log)
	if !tiles || shape.WholeState || len(m.gpus) > 0 || runtime.GOARCH != "amd64" || cache == nil {
		return padding{}
	}
	layers, _ := strconv.ParseFloat(cache[1], 64)
	return padding{
		weights: float64(C.llama_model_n_params(m.c)), channels: layers * float64(C.llama_model_n_embd(m.c)),
		evenly: shape.Recurrent, costs: kernelCostsWith(cpuFeatures()),
	}
}

// tokens returns how many to add to a batch.
func (p padding) tokens(spans []Span) int {
	size, saved := 0, 0.0
	for _, span := range spans {
		size += span.size()
		saved += float64(span.Pos) * p.channels * (p.costs.row*float64(span.size()) - p.costs.tiled*tileTokens)
	}
	added := tileTokens - size
	if p.evenly {
		if len(spans) > 1 || 2*size < tileTokens {
			return 0
		}
		added = size
	}
	if size >= tileTokens || saved <= float64(added)*p.weights {
		return 0
	}
	return added
}
