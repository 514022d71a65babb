package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Rope changes how a model rotates positions. A zero or nil field leaves the model's own value.
type Rope struct {
	// Scaling is "none", "linear" or "yarn".
	Scaling  string
	FreqBase float32
	// FreqScale is the inverse of the factor by which the context is stretched.
	FreqScale           float32
	YarnOriginalContext int
	YarnExtFactor       *float32
	YarnAttnFactor      *float32
	YarnBetaFast        *float32
	YarnBetaSlow        *float32
}

var ropeScalings = map[string]C.enum_llama_rope_scaling_type{
	"none": C.LLAMA_ROPE_SCALING_TYPE_NONE, "linear": C.LLAMA_ROPE_SCALING_TYPE_LINEAR, "yarn": C.LLAMA_ROPE_SCALING_TYPE_YARN,
}

type ropeNumber struct {
	name  string
	value float32
	param *C.float
}

// numbers lists those that are set, each with its place in params.
func (r Rope) numbers(params *C.struct_llama_context_params) (set []ropeNumber) {
	add := func(name string, value *float32, param *C.float) {
		if value != nil {
			set = append(set, ropeNumber{name, *value, param})
		}
	}
	if r.FreqBase != 0 {
		add("rope-freq-base", &r.FreqBase, &params.rope_freq_base)
	}
	if r.FreqScale != 0 {
		add("rope-freq-scale", &r.FreqScale, &params.rope_freq_scale)
	}
	add("yarn-ext-factor", r.YarnExtFactor, &params.yarn_ext_factor)
	add("yarn-attn-factor", r.YarnAttnFactor, &params.yarn_attn_factor)
	add("yarn-beta-fast", r.YarnBetaFast, &params.yarn_beta_fast)
	add("yarn-beta-slow", r.YarnBetaSlow, &params.yarn_beta_slow)
	return set
}

func (r Rope) validate() error {
	for _, n := range r.numbers(new(C.struct_llama_context_params)) {
		if inRange := n.value >= 0 && n.value <= math.MaxFloat32; !inRange {
			return fmt.Errorf("%s must be finite and not negative", n.name)
		}
	}
	if r.YarnOriginalContext < 0 || r.YarnOriginalContext > math.MaxInt32 {
		return fmt.Errorf("yarn-orig-ctx must be between 0 and %d", math.MaxInt32)
	}
	return checkChoice("RoPE scaling", r.Scaling, ropeScalings)
}

func (r Rope) apply(params *C.struct_llama_context_params) {
	if r.Scaling != "" {
		params.rope_scaling_type = ropeScalings[r.Scaling]
	}
	params.yarn_orig_ctx = C.uint32_t(r.YarnOriginalContext)
	for _, n := range r.numbers(params) {
		*n.param = C.float(n.value)
	}
}

func (r Rope) layout() (layout string) {
	if r.Scaling != "" {
		layout += " rope-scaling=" + r.Scaling
	}
	if r.YarnOriginalContext != 0 {
		layout += fmt.Sprint(" yarn-orig-ctx=", r.YarnOriginalContext)
	}
	for _, n := range r.numbers(new(C.struct_llama_context_params)) {
		layout += fmt.Sprintf(" %s=%g", n.name, n.value)
	}
	return layout
}

// number returns a number that the header gives for the model's architecture.
func (m *Model) number(key string, absent float64) float64 {
	value, err := strconv.ParseFloat(m.metadata(m.architectureName()+"."+key), 64)
	if err != nil {
		return absent
	}
	return value
}

func (m *Model) ropeScaling() string {
	return m.metadata(m.architectureName() + ".rope.scaling.type")
}

// originalContext is the model's context before any scaling of RoPE.
func (m *Model) originalContext() float64 {
	return m.number("rope.scaling.original_context_length", float64(m.trainedContext))
}

// longestSequence is the trained context, or what r stretches the original one to.
func (m *Model) longestSequence(r Rope) int {
	// These look positions up in a table, and the engine aborts past its end.
	learned := slices.Contains([]string{"bert", "gpt2", "starcoder", "mpt"}, m.architectureName())
	if learned || r.FreqScale == 0 || cmp.Or(r.Scaling, m.ropeScaling()) == "none" {
		return m.trainedContext
	}
	stretched := cmp.Or(float64(r.YarnOriginalContext), m.originalContext()) / float64(r.FreqScale)
	return max(m.trainedContext, int(min(math.Round(stretched), math.MaxInt32)))
}

// usesLongRope reports whether a pool is larger than the model's original context. A LongRoPE
// model then rotates every position by other factors, so its state depends on the pool's size.
func (m *Model) usesLongRope(poolSize int) bool { return float64(poolSize) > m.originalContext() }

// scalesKeys reports whether a rotation may also change a key's length.
func (m *Model) scalesKeys(r Rope) bool {
	return cmp.Or(r.Scaling, m.ropeScaling()) == "yarn" || m.ropeScaling() == "longrope" || m.number("rope.scaling.attn_factor", 1) != 1 ||
		r.YarnExtFactor != nil && *r.YarnExtFactor != 0 || r.YarnAttnFactor != nil && *r.YarnAttnFactor != 1
}

// canShift is false where the engine offers to shift keys, and then does harm.
func (m *Model) canShift(o ContextOptions) bool {
	headSize := m.number("attention.key_length", float64(C.llama_model_n_embd(m.c)/max(1, C.llama_model_n_head(m.c))))
	switch {
	case C.llama_model_rope_type(m.c) == C.LLAMA_ROPE_TYPE_NONE:
		return false // positions are baked into the state
	case m.scalesKeys(o.Rope):
		return false // a shift would scale every key in the pool again, those of other sequences too
	case o.KeyType == "bf16":
		return false // the CPU aborts when asked to rotate this type
	default:
		// The engine shifts quantized keys through a rotation that it builds only for such heads, and crashes without it.
		return !bool(C.ggml_is_quantized(kvTypes[o.KeyType])) || int(headSize)%64 == 0 && !unrotated(o)
	}
}
