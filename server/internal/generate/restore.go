package generate

import (
	"context"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/saved"
)

// Restore brings tokens into the caller's slot: from the cache where it has them, and else by computing them.
func (r *Runner) Restore(ctx context.Context, id int, held saved.Held, salt string) error {
	p := r.NewParams()
	p.CachePrompt, p.CacheReuse, p.CacheSalt, p.SlotID = true, 0, salt, id
	if err := r.Adapters.Resolve(&p.Placement); err != nil {
		return err
	}
	switch n := len(held.Tokens); {
	case n == 0:
		return r.Saved.Empty(ctx, id)
	case n >= r.ContextSize():
		return fault.Invalid("it has %d tokens, and the context takes %d", n, r.ContextSize()-1)
	}
	if err := r.Vocab.Check(held.Tokens); err != nil {
		return fault.Invalid("it is damaged or from another model: %v", err)
	}
	prompt := chat.Prompt{Tokens: held.Tokens, Marks: held.Marks}
	defer r.Saved.Track(ctx, p.SlotID, prompt.Tokens)()
	_, err := r.schedule(ctx, r.request(ctx, prompt, p), p, silence{})
	return err
}

// silence generates nothing.
type silence struct{}

func (silence) Begin(int)                                 {}
func (silence) Next([]float32) (llama.Token, bool, error) { return llama.NoToken, false, nil }
