package generate

import (
	"context"
	"math"
	"slices"

	"simmer/server/internal/chat"
	"simmer/server/internal/tenant"
	"simmer/slots"
)

func (r *Runner) request(ctx context.Context, prompt chat.Prompt, p Params) slots.Request {
	request := slots.Request{
		Namespace: tenant.Namespace(ctx, p.CacheSalt), Tenant: tenant.Name(ctx), Prompt: prompt.Tokens, Images: prompt.Images, Marks: prompt.Marks,
		NoCache: !p.caches(ctx), Adapters: r.Adapters.Applied(p.Placement), MaxTokens: p.MaxTokens, Repeatable: p.HasSeed(),
	}
	person := tenant.PersonOf(ctx)
	request.Share = slots.Share{Person: person.Name, Weight: person.Weight}
	request.IsGuest = tenant.IsGuest(ctx)
	if p.CacheReuse > 0 {
		request.ReuseChunk = max(p.CacheReuse, len(prompt.Tokens)/maxReusedChunks)
		if question, reply, _ := r.Template.FirstTurns(prompt.Tokens); reply >= 0 {
			request.FirstQuestion = slots.Range{From: question, To: reply}
		}
	}
	if r.ContextShift {
		request.Shift = &slots.Shift{Keep: min(p.Keep, r.ContextSize()), Discard: p.Discard}
		if p.Keep < 0 {
			request.Shift.Keep = len(prompt.Tokens)
		}
		if len(prompt.Tokens) > 0 && prompt.Tokens[0] == r.Vocab.BOS() {
			request.Shift.Keep++
		}
	}
	return request
}

// schedule runs a request, and remembers what its slot then holds.
func (r *Runner) schedule(ctx context.Context, request slots.Request, p Params, g slots.Generator) (slots.Result, error) {
	if r.BeforeRun != nil {
		r.BeforeRun(ctx)
	}
	result, err := r.Scheduler.Run(ctx, request, g)
	if p.SlotID >= 0 {
		result.Slot = r.Saved.Number(p.SlotID)
	}
	// An erase finds a request's records by tokens that the cache has. The opening is enough for that, and shorter.
	if opening := r.Template.Opening(result.Base); opening != nil {
		result.Base = opening
	}
	result.Base = slices.Clone(result.Base)
	r.Saved.Hold(ctx, request, result, p.SlotID >= 0, p.histories)
	return result, err
}

// room is how many tokens may follow a prompt.
func (r *Runner) room(prompt int) int {
	if r.ContextShift {
		return math.MaxInt
	}
	return r.ContextSize() - prompt
}
