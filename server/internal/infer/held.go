package infer

import (
	"context"
	"slices"
	"sync"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// Retained is what a model's clients have set. It outlives an unload, so it refers to nothing in the engine.
type Retained struct {
	LoRA, ControlVectors Scales

	mu    sync.Mutex
	slots map[slotKey]Held
}

// To a client a slot is the last conversation that ran under its number. The state is in the cache, wherever that keeps it.
type slotKey struct {
	tenant string
	id     int
}

// Held is what a slot holds.
type Held struct {
	Tokens []llama.Token
	Marks  []int

	// prompt is as it was sent, with its images and before any shift.
	prompt    []llama.Token
	namespace string
	scales    Placement
}

func (r *Retained) hold(key slotKey, held Held) {
	// An image cannot be computed again from its tokens.
	if image := slices.IndexFunc(held.Tokens, llama.IsImageToken); image >= 0 {
		held.Tokens = held.Tokens[:image]
	}
	within, _ := slices.BinarySearch(held.Marks, len(held.Tokens)+1)
	held.Marks = held.Marks[:within]
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.slots == nil {
		r.slots = map[slotKey]Held{}
	}
	r.slots[key] = held
}

// slotNumber wraps around, as llama-server does.
func (b *Backend) slotNumber(id int) int { return id % max(1, b.Scheduler.Shape().Sequences) }

func (b *Backend) slotKey(ctx context.Context, id int) slotKey {
	return slotKey{Tenant(ctx), b.slotNumber(id)}
}

// Held returns what the caller's slot holds.
func (b *Backend) Held(ctx context.Context, id int) Held {
	b.Retained.mu.Lock()
	defer b.Retained.mu.Unlock()
	return b.Retained.slots[b.slotKey(ctx, id)]
}

// Restore brings tokens into the caller's slot: from the cache where it has them, and else by computing them.
func (b *Backend) Restore(ctx context.Context, id int, held Held, salt string) error {
	p := b.NewParams()
	p.CachePrompt, p.CacheReuse, p.CacheSalt, p.SlotID = true, 0, salt, id
	if err := b.resolvePlacement(&p.Placement); err != nil {
		return err
	}
	switch n := len(held.Tokens); {
	case n == 0:
		b.Retained.hold(b.slotKey(ctx, id), Held{})
		return nil
	case n >= b.ContextSize():
		return wire.Invalid("it has %d tokens, and the context takes %d", n, b.ContextSize()-1)
	}
	if err := b.Vocab.Check(held.Tokens); err != nil {
		return wire.Invalid("it is damaged or from another model: %v", err)
	}
	_, err := b.schedule(ctx, b.request(ctx, chat.Prompt{Tokens: held.Tokens, Marks: held.Marks}, p), p, silence{})
	return err
}

// silence generates nothing.
type silence struct{}

func (silence) Begin(int)                                 {}
func (silence) Next([]float32) (llama.Token, bool, error) { return llama.NoToken, false, nil }

// Erase empties the caller's slot, and takes its conversation out of the cache. It returns how many tokens the slot held.
func (b *Backend) Erase(ctx context.Context, id int) (int, error) {
	held := b.Held(ctx, id)
	if len(held.prompt) == 0 {
		return 0, nil
	}
	// A conversation is all that shares its first two messages: a system prompt alone may well have other users.
	opening := held.prompt[:max(1, len(held.prompt)-1)]
	if marks := b.Template.Marks(held.prompt); len(marks) > 1 {
		opening = held.prompt[:marks[1]]
	}
	err := b.Scheduler.Erase(ctx, slots.Request{Namespace: held.namespace, Prompt: opening, Adapters: b.adapters(held.scales)})
	if err == nil {
		b.Retained.hold(b.slotKey(ctx, id), Held{})
	}
	return len(held.Tokens), err
}
