package infer

import (
	"context"
	"math"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// Placement is the part of the parameters that says where, and under which adapters, a prompt is computed.
type Placement struct {
	// Once resolved, LoRA and ControlVectors list every adapter of their kind.
	LoRA           []AdapterScale `json:"lora"`
	ControlVectors []AdapterScale `json:"control_vectors"`
	// SlotID is the slot under which the request is remembered for saving. It is negative for whichever it runs in.
	SlotID  int `json:"id_slot"`
	Keep    int `json:"n_keep"`
	Discard int `json:"n_discard"`
}

func (b *Backend) resolvePlacement(p *Placement) (err error) {
	if p.Discard < 0 {
		return wire.Invalid("n_discard must not be negative")
	}
	if p.LoRA, err = b.Retained.LoRA.resolve("lora", p.LoRA); err != nil {
		return err
	}
	p.ControlVectors, err = b.Retained.ControlVectors.resolve("control_vectors", p.ControlVectors)
	return err
}

func (b *Backend) request(ctx context.Context, prompt chat.Prompt, p Params) slots.Request {
	request := slots.Request{
		Namespace: Namespace(ctx, p.CacheSalt), Prompt: prompt.Tokens, Images: prompt.Images, Marks: prompt.Marks,
		NoCache: !p.CachePrompt, Adapters: b.adapters(p.Placement), MaxTokens: p.MaxTokens,
	}
	if p.CacheReuse > 0 {
		request.ReuseChunk = max(p.CacheReuse, len(prompt.Tokens)/maxReusedChunks)
	}
	if b.ContextShift {
		request.Shift = &slots.Shift{Keep: min(p.Keep, b.ContextSize()), Discard: p.Discard}
		if p.Keep < 0 {
			request.Shift.Keep = len(prompt.Tokens)
		}
		if len(prompt.Tokens) > 0 && prompt.Tokens[0] == b.Vocab.BOS() {
			request.Shift.Keep++
		}
	}
	return request
}

// schedule runs a request, and remembers what its slot then holds.
func (b *Backend) schedule(ctx context.Context, request slots.Request, p Params, g slots.Generator) (slots.Result, error) {
	result, err := b.Scheduler.Run(ctx, request, g)
	if p.SlotID >= 0 {
		result.Slot = b.slotNumber(p.SlotID)
	}
	if len(result.Tokens) > 0 {
		b.Retained.hold(slotKey{Tenant(ctx), result.Slot}, Held{result.Tokens, request.Marks, request.Prompt, request.Namespace, p.Placement})
	}
	return result, err
}

// room is how many tokens may follow a prompt.
func (b *Backend) room(prompt int) int {
	if b.ContextShift {
		return math.MaxInt
	}
	return b.ContextSize() - prompt
}
