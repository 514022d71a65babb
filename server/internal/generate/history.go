package generate

import (
	"context"
	"fmt"
	"time"

	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/tenant"
)

// History is what the record of a request needs to know of the model that ran it.
type History struct {
	Archive *archive.Archive
	// ModelHash is described at archive.Owner.
	ModelHash func() string
	// Weights stands for the model's file, and Load for this time that it is in memory.
	Weights, Load string
	// Setup has what is the same for all requests.
	Setup explain.Setup
}

// Owner says whose the records of a request are. Those of one that is not cached are not written.
func (r *Runner) Owner(ctx context.Context, p Params) archive.Owner {
	owner := archive.Owner{Tenant: tenant.Name(ctx), Namespace: tenant.Namespace(ctx, p.CacheSalt), IsGuest: tenant.IsGuest(ctx)}
	if p.caches(ctx) {
		owner.ModelHash = r.History.ModelHash
	}
	return owner
}

// explain logs a request, given what is particular to a chat. One that never got a slot has nothing to explain,
// and a prompt counts once however many choices it has.
func (r *Runner) explain(ctx context.Context, entry explain.Request, prompt chat.Prompt, p Params, s Summary) {
	if !s.begun || p.repeat {
		return
	}
	stats := r.Scheduler.Stats()
	entry.Owner, entry.Model, entry.Weights = r.Owner(ctx, p), r.Name()+p.Variant(), r.History.Weights
	entry.Person = tenant.PersonOf(ctx).Name
	for _, a := range r.Adapters.Applied(p.Placement) {
		entry.Weights += fmt.Sprintf(" %s at %g", a.Adapter.ID(), a.Scale)
	}
	entry.Load, entry.Layout, entry.Setup = r.History.Load, r.Shape.Layout+" "+r.Shape.Format, r.History.Setup
	entry.DiskBytes, entry.DiskBudget = stats.DiskBytes, stats.DiskBudget
	entry.Tokens, entry.Stable, entry.Text = prompt.Tokens, prompt.Marks[len(prompt.Marks)-1], r.Vocab.Text
	entry.NoCache, entry.Tier = !p.caches(ctx), string(s.Tier)
	entry.Cached, entry.Stored, entry.Computed, entry.Generated = s.cachedPositions, s.Stored, s.Computed, s.Generated
	entry.Moved, entry.Patched, entry.Base = s.Moved, s.Patched, s.Base
	if s.Cached == 0 {
		entry.Tier = "none"
	}
	entry.At, entry.QueueTime, entry.PromptTime, entry.SecondsPerToken = time.Now(), s.QueueTime, s.PromptTime, stats.SecondsPerToken
	entry.Admitted = entry.At.Add(-s.PromptTime - s.GenerateTime)
	r.Explanations.Add(entry)
}
