package responses

import (
	"cmp"
	"context"
	"slices"

	"simmer/server/internal/archive"
	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

const notStored = "was not found: it was not stored, has been deleted or evicted, or belongs to another API key or cache_salt"

// caller is who a response belongs to. Reading and deleting it take the key, and continuing it the salt as well.
type caller struct{ key, keyAndSalt, share string }

func callerOf(ctx context.Context, salt string) caller {
	owner := archive.Owner{Tenant: tenant.Name(ctx), IsGuest: tenant.IsGuest(ctx)}
	return caller{key: owner.Tenant, keyAndSalt: tenant.Salted(ctx, salt), share: owner.Share()}
}

// exchange is what one request adds to a conversation. Instructions and tools are not carried over.
type exchange[Output any] struct {
	Input  []item   `json:"input"`
	Output []Output `json:"output"`
}

// history is the conversation that a request continues.
type history struct {
	// id is that of the previous response.
	id    string
	last  *link
	items []item
}

// recall finds the request's previous response, and replaces its references with the items that they name.
func (a *API) recall(ctx context.Context, who caller, q *request) (past history, err error) {
	if err := a.resolveReferences(ctx, who, q.Input); err != nil {
		return past, err
	}
	if q.PreviousResponseID == nil || *q.PreviousResponseID == "" {
		return past, nil
	}
	past.id = *q.PreviousResponseID
	if past.last, err = a.lastLink(who, past.id); past.last == nil {
		return past, cmp.Or(err, fault.Invalid("previous_response_id %q %s", past.id, notStored))
	}
	links := past.last.chain()
	if err := claimLinks(ctx, links...); err != nil {
		return past, err
	}
	for _, l := range links {
		var e exchange[item]
		if err := wire.Unmarshal(l.exchange, &e); err != nil {
			return past, err
		}
		past.items = append(append(past.items, e.Input...), e.Output...)
	}
	return past, nil
}

func (a *API) resolveReferences(ctx context.Context, who caller, items []item) error {
	outputs := map[*link][]item{}
	resolved := map[string]bool{}
	for i, reference := range items {
		if !reference.isReference() {
			continue
		}
		// Repeats would let a small request grow without bound.
		if resolved[reference.ID] {
			return fault.Invalid("input[%d].id %q is referred to twice", i, reference.ID)
		}
		l, err := a.lastLink(who, responseIDOf(reference.ID))
		if err != nil {
			return err
		}
		if _, read := outputs[l]; l != nil && !read {
			if err := claimLinks(ctx, l); err != nil {
				return err
			}
			var e exchange[item]
			if err := wire.Unmarshal(l.exchange, &e); err != nil {
				return err
			}
			outputs[l] = e.Output
		}
		at := slices.IndexFunc(outputs[l], func(it item) bool { return it.ID == reference.ID })
		if at < 0 {
			return fault.Invalid("input[%d].id %q %s", i, reference.ID, notStored)
		}
		items[i], resolved[reference.ID] = outputs[l][at], true
	}
	return nil
}

// claimLinks counts stored exchanges as a part of the request that reads them, whose own body may be tiny.
func claimLinks(ctx context.Context, links ...*link) error {
	var held, work int64
	for _, l := range links {
		held += int64(len(l.exchange))
		work += inflight.WorkFor(l.exchange)
	}
	return inflight.Of(ctx).Add(ctx, held, work)
}

// lastLink returns nil unless the caller may continue from the response.
func (a *API) lastLink(who caller, responseID string) (*link, error) {
	stored, found, err := a.find(who, responseID)
	if found && stored.owner == who {
		return stored.last, nil
	}
	return nil, err
}

// newRecord keeps the output as it was sent, so that it is read back just as if the client had returned it.
func newRecord(who caller, past history, input []item, r response) (record, error) {
	body, err := wire.Marshal(r)
	if err != nil {
		return record{}, err
	}
	added, err := wire.Marshal(exchange[wire.Object]{input, r.Output})
	return record{id: r.ID, owner: who, body: body, last: &link{previous: past.last, exchange: added}, follows: past.id}, err
}
