package tiers

import (
	"context"
	"errors"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// LookUp asks the store for what the local tiers lack of a query's key, for at most remote.Patience, so it is
// not for the scheduler's goroutine. What it finds is in every plan until release is called.
func (c *Cache) LookUp(ctx context.Context, q Query) (release func()) {
	if c.options.Remote == nil || len(q.Tokens) < remote.Stride {
		return func() {}
	}
	<-c.remote.started
	c.mu.Lock()
	defer c.mu.Unlock()
	from, worthwhile := c.worthLookingUp(q)
	if !worthwhile {
		return func() {}
	}
	start := time.Now()
	bounded, cancel := context.WithTimeoutCause(ctx, remote.Patience, remote.ErrSlow)
	defer cancel()
	pinned, err := c.find(bounded, q.Key, from)
	switch {
	case err == nil:
		c.remote.lookupTime += (time.Since(start) - c.remote.lookupTime) / 4
	case ctx.Err() == nil:
		c.readFailed(err)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unpin(pinned)
	}
}

// worthLookingUp also returns where the local tiers could resume.
func (c *Cache) worthLookingUp(q Query) (from int, worthwhile bool) {
	if c.remote.reads.down {
		return 0, false
	}
	from = c.plan(Query{Key: q.Key, NeedsCheckpoint: q.NeedsCheckpoint}, false).End
	// Most turns come to the server that had the last one, where a lookup only delays the prefill.
	const fewestTokens, leastGain = 32, 4
	missing := len(q.Tokens) - from
	if q.Costs.PerToken > 0 && q.Costs.recompute(missing) < leastGain*c.remote.lookupTime.Seconds() {
		c.remote.lookupTime -= c.remote.lookupTime / 32 // or it might never be measured again
		return 0, false
	}
	return from, missing >= fewestTokens
}

func (c *Cache) prompt(key Key) remote.Prompt {
	return remote.Prompt{Scope: c.disk.scope, Namespace: key.Namespace, Tokens: key.Tokens}
}

// find adds what the store has of a key to the tree, and pins it. It lets go of the lock meanwhile.
func (c *Cache) find(ctx context.Context, key Key, from int) (pinned []*prefix.Item, err error) {
	var found []remote.Found
	prompt := c.prompt(key)
	err = c.unlocked(func() (err error) {
		found, err = c.options.Remote.Find(ctx, prompt, from)
		return err
	})
	for _, f := range found {
		item := place(f.Entry, c.disk.byName, c.root)
		if item == nil {
			continue
		}
		pinned = append(pinned, item)
		// Servers' clocks differ, so any other time than the disowned one counts as a new object.
		if disowned, is := c.remote.disowned.Get(f.Name); f.Bytes > 0 && (!is || disowned != f.Stored) && f.Stored >= c.copyOf(item).Stored {
			c.setCopy(item, stored{Copy: f.Copy, indexed: true})
		}
	}
	return c.pin(pinned), err
}

// pin keeps items in the tree, although no local tier may hold them.
func (c *Cache) pin(items []*prefix.Item) []*prefix.Item {
	for _, item := range items {
		item.Node.Pins++
	}
	return items
}

func (c *Cache) unpin(items []*prefix.Item) {
	// Parents go last, so that pruning stops at each of them.
	for _, item := range slices.Backward(items) {
		item.Node.Pins--
		c.prune(item.Node)
	}
}

// fetch borrows an item's state from the store. If ctx ends with remote.ErrSlow, that counts as the store's failure.
func (c *Cache) fetch(ctx context.Context, item *prefix.Item) (Loan, error) {
	c.mu.Lock()
	if c.copyOf(item).Bytes == 0 || c.remote.reads.down {
		c.mu.Unlock()
		return Loan{}, ErrGone
	}
	name := c.describe(item).Name
	c.mu.Unlock()

	var state *buffer
	err := c.options.Remote.Fetch(ctx, name, func(size int) (_ []byte, err error) {
		if state, err = newBuffer(size); err != nil {
			return nil, err
		}
		return state.data, nil
	})

	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.copyOf(item).Bytes > 0
	switch {
	case err == nil:
		c.remote.fetched += int64(len(state.data))
		if known {
			c.promote(itemAt(item.Node, item.Pos), state)
		}
		return Loan{State: state.data, Remote: true, buffer: state}, nil
	case errors.Is(err, context.Canceled):
	case !errors.Is(err, remote.ErrLost):
		c.readFailed(err)
	case known:
		c.remote.errors++
		c.options.Log.Warn("state in the remote cache will be recomputed", "cause", err)
		c.disown(item)
	}
	c.release(state)
	return Loan{}, ErrGone
}
