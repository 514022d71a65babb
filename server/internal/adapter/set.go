package adapter

import (
	"fmt"
	"slices"

	"simmer/llama"
	"simmer/server/internal/fault"
)

// Placement is the part of the parameters that says where, and under which adapters, a prompt is computed.
type Placement struct {
	// Once resolved, LoRA and ControlVectors list every adapter of their kind.
	LoRA           []Scale `json:"lora"`
	ControlVectors []Scale `json:"control_vectors"`
	// SlotID is the slot under which the request is remembered for saving and erasing. It is negative for whichever it runs in.
	SlotID  int `json:"id_slot"`
	Keep    int `json:"n_keep"`
	Discard int `json:"n_discard"`
}

// Variant is what the adapters of a resolved placement add to the model's name.
func (p Placement) Variant() string {
	return describeScales("lora", p.LoRA) + describeScales("control vector", p.ControlVectors)
}

func describeScales(kind string, scales []Scale) (text string) {
	for _, a := range scales {
		if a.Scale != 0 {
			text += fmt.Sprintf(" + %s %d at %g", kind, a.ID, a.Scale)
		}
	}
	return text
}

// Set is all the adapters of a model.
type Set struct{ LoRA, ControlVectors Group }

// Group is the adapters of one kind, by id.
type Group struct {
	Loaded []Adapter
	Scales *Scales
}

// Resolve checks a request's placement, and gives it a scale for every adapter.
func (s Set) Resolve(p *Placement) (err error) {
	if p.Discard < 0 {
		return fault.Invalid("n_discard must not be negative")
	}
	if p.LoRA, err = s.LoRA.Scales.resolve("lora", p.LoRA); err != nil {
		return err
	}
	p.ControlVectors, err = s.ControlVectors.Scales.resolve("control_vectors", p.ControlVectors)
	return err
}

// Applied returns the adapters that a resolved placement turns on.
func (s Set) Applied(p Placement) []llama.ScaledAdapter {
	return slices.Concat(s.LoRA.scaled(p.LoRA), s.ControlVectors.scaled(p.ControlVectors))
}

func (g Group) scaled(scales []Scale) (applied []llama.ScaledAdapter) {
	for _, a := range scales {
		if a.Scale != 0 {
			applied = append(applied, llama.ScaledAdapter{Adapter: g.Loaded[a.ID].Adapter, Scale: a.Scale})
		}
	}
	return applied
}
