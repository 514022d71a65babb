package llama

// #include "shim.h"
import "C"

import "runtime"

// The CPU's flash attention has a tiled kernel, three times as fast per token, that it uses only for
// batches of tileTokens or more. A short question on a long conversation, which is what a warm
// cache leaves, is therefore quicker with filler tokens in the scratch sequence.
const (
	tileTokens = 64
	// Attention's cost for one token, cell, layer and channel, where a weight costs 1 per token. Measured on AVX2.
	rowKernelCost   = 17
	tiledKernelCost = 5.4
)

var filler [tileTokens]Token

// padding decides when a batch is worth filling up. The zero value never does.
type padding struct{ weights, channels float64 }

func (m *Model) newPadding(o ContextOptions, shape Shape) padding {
	tiles := o.FlashAttention != "off" && o.KeyType == "f16" && o.ValueType == "f16" && shape.BatchSize >= tileTokens
	// The costs hold where every layer attends to the whole context.
	if !tiles || len(m.gpus) > 0 || runtime.GOARCH != "amd64" || shape.NeedsCheckpoints() || shape.EncoderOnly {
		return padding{}
	}
	return padding{float64(C.llama_model_n_params(m.c)), float64(C.llama_model_n_layer(m.c) * C.llama_model_n_embd(m.c))}
}

// tokens returns how many to add to a batch.
func (p padding) tokens(spans []Span) int {
	missing, saved := tileTokens, 0.0
	for _, span := range spans {
		missing -= span.size()
		saved += float64(span.Pos) * p.channels * (rowKernelCost*float64(span.size()) - tiledKernelCost*tileTokens)
	}
	if missing <= 0 || saved <= float64(missing)*p.weights {
		return 0
	}
	return missing
}
