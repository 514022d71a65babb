package generate

import (
	"cmp"
	"context"
	"slices"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/fault"
	"simmer/server/internal/input"
	"simmer/server/internal/tenant"
)

// Completer continues plain prompts.
type Completer struct {
	*Runner
	// SPMInfill and InfillSize are described at server.Model.
	SPMInfill  bool
	InfillSize int
}

// PlainPrompts tokenizes the prompts of a completion whose parameters are resolved.
func (c *Completer) PlainPrompts(ctx context.Context, inputs input.Prompts, p Params) ([]chat.Prompt, error) {
	if len(inputs) == 0 {
		return nil, fault.Invalid("prompt is required, and must not be an empty array")
	}
	if len(inputs)*p.Choices > maxReplies {
		return nil, fault.Invalid("%d prompts with %d choices each are more than %d replies", len(inputs), p.Choices, maxReplies)
	}
	// One prompt that is too much is an overflow, below.
	if len(inputs) > 1 {
		if err := input.CheckText(c.Vocab, inputs.Texts()...); err != nil {
			return nil, err
		}
	}
	namespace, reader := tenant.Namespace(ctx, p.CacheSalt), c.ImageSources.NewReader()
	remembering := func(text string, options llama.TokenizeOptions) ([]llama.Token, error) {
		return c.Template.TokenizePlain(namespace, text, options)
	}
	prompts, tokens := make([]chat.Prompt, len(inputs)), 0
	for i, in := range inputs {
		prompt := &prompts[i]
		err := chat.CheckText(c.Vocab, c.ContextSize(), input.Prompts{in}.Texts()...)
		switch {
		case err != nil:
		case in.HasImages():
			*prompt, err = in.ImagePrompt(ctx, c.Model, namespace, reader)
		default:
			prompt.Tokens, err = in.TokenizeWith(remembering, c.Vocab, llama.TokenizeOptions{AddSpecial: true, ParseControl: true})
		}
		if err != nil {
			return nil, err
		}
		// A stream must not begin if a later prompt will be refused.
		tokens += prompt.Size()
		if err := cmp.Or(c.checkPrompt(*prompt), input.CheckTokenCount(c.Model, tokens)); err != nil {
			return nil, err
		}
		// The same prompt again must decode only its last token, on any kind of model.
		prompt.Marks = slices.Compact(append(c.Template.Marks(prompt.Tokens), max(0, len(prompt.Tokens)-1)))
	}
	return prompts, nil
}

// GenerateAll continues each prompt p.Choices times, and calls emit with one event at a time. An error from emit cancels all.
func (c *Completer) GenerateAll(ctx context.Context, prompts []chat.Prompt, p Params, emit func(Event) error) ([]Choice, error) {
	if err := p.compileSchema(); err != nil {
		return nil, err
	}
	return c.fanOut(ctx, len(prompts), p, emit, func(ctx context.Context, prompt int, p Params, emit func(Event) error) (Choice, error) {
		defer c.Saved.Track(ctx, p.SlotID, prompts[prompt].Tokens)()
		check := schemaCheck{validator: p.validator, vocab: c.Vocab}
		summary, err := c.generate(ctx, prompts[prompt], p, nil, check.recording(emit))
		if err == nil {
			err = check.checkCompletion(summary)
		}
		c.explain(ctx, explain.Request{}, prompts[prompt], p, summary)
		return Choice{Summary: summary}, err
	})
}
