package cache

import (
	"context"
	"errors"
	"slices"

	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// LookUp asks the store for what the local tiers lack of a query's key, for at most remote.Timeout, so it is
// not for the scheduler's goroutine. What it finds is in every plan until release is called.
func (c *Cache) LookUp(ctx context.Context, q prefix.Query) (release func()) {
	if c.remote.store == nil || len(q.Tokens) < remote.Stride {
		return func() {}
	}
	<-c.uploader.started
	c.mu.Lock()
	defer c.mu.Unlock()
	local := c.plan(prefix.Query{Key: q.Key, NeedsCheckpoint: q.NeedsCheckpoint}, false)
	retained := c.remote.lookUp(ctx, q, local.End)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.release(retained)
	}
}

// Plan picks the quickest way to all of the query's tokens. Its End is Live if the tiers add nothing.
func (c *Cache) Plan(q prefix.Query) prefix.Restore {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plan(q, len(c.remote.copies) > 0 && !c.remote.reads.down)
}

// plan needs mu.
func (c *Cache) plan(q prefix.Query, withRemote bool) prefix.Restore {
	match := c.match(q.Key)
	if q.Pin != "" {
		match = match.Join(c.match(prefix.Key{Namespace: q.Pin, Tokens: q.Tokens}))
	}
	pieces := match.Cover(q.Pooled, (*prefix.Item).Held)
	if withRemote {
		// The store only goes on from the local blocks, so that declining it leaves those.
		from := q.Pooled
		if len(pieces) > 0 {
			from = pieces[len(pieces)-1].To
		}
		pieces = append(pieces, match.Cover(from, c.tiers.holds)...)
	}

	var checkpoints []*prefix.Item
	if q.NeedsCheckpoint && withRemote {
		checkpoints = c.remote.checkpointsAnywhere(match)
	} else if q.NeedsCheckpoint {
		checkpoints = match.Checkpoints()
	}
	best := q.Quickest(pieces, checkpoints, func(item *prefix.Item) float64 { return c.tiers.fastest(item).cost(item, q.Costs) })
	best.Remote = withRemote && slices.ContainsFunc(best.Items(), func(item *prefix.Item) bool { return !item.Held() })
	if best.Remote {
		best.LocalEnd = c.plan(q, false).End
	}
	return best
}

// Reader reads the items of one restore, on any number of goroutines.
type Reader struct {
	cache *Cache
	// hasLost makes one error of all that the store has lost of the restore, in whichever order the fetches end.
	hasLost bool
}

// NewReader begins a restore.
func (c *Cache) NewReader() *Reader { return &Reader{cache: c} }

// Read returns an item's verified state from the fastest tier that has it, or ErrGone. Only the remote store heeds ctx.
func (r *Reader) Read(ctx context.Context, item *prefix.Item) (Reference, error) {
	c := r.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	reference, from, err := c.tiers.read(ctx, item)
	if errors.Is(err, remote.ErrLost) && !r.hasLost {
		r.hasLost = true
		c.remote.errors++
		c.log.Warn("state in the remote cache will be recomputed", "cause", err)
	}
	if err != nil {
		return Reference{}, ErrGone
	}
	// What has been erased or discarded meanwhile must not come back.
	if from.holds(item) {
		c.ram.promote(itemAt(item.Node, item.Pos), reference.buffer)
	}
	return reference, nil
}
