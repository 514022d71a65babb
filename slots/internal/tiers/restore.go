package tiers

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"simmer/slots/internal/prefix"
)

// Query asks how to bring a sequence up to as much of a key as pays.
type Query struct {
	Key
	// Pooled is how many leading tokens' blocks the pool already has.
	Pooled int
	// Live is how many tokens can be resumed from the pool alone.
	Live            int
	NeedsCheckpoint bool
	Costs           Costs
}

// Costs are measured seconds. Zero means not measured yet.
type Costs struct {
	PerToken      float64
	PerByteImport float64
	PerByteRead   float64
	PerByteFetch  float64
}

// Restore is the way to resume at End: keep the pool's blocks up to the first
// piece, import the pieces, and then restore the checkpoint, if there is one.
type Restore struct {
	End        int
	Pieces     []prefix.Piece
	Checkpoint *prefix.Item
	// Reach is how far the blocks go, with or without a checkpoint. It is End if more was Declined.
	Reach int
	// Declined means that more was stored, but recomputing it is faster.
	Declined bool
	// Remote means that some of the items are only in the remote store. Without it, End would be LocalEnd.
	Remote   bool
	LocalEnd int
}

// Items lists what the restore reads, in order.
func (r Restore) Items() []*prefix.Item {
	items := make([]*prefix.Item, 0, len(r.Pieces)+1)
	for _, piece := range r.Pieces {
		items = append(items, piece.Block)
	}
	if r.Checkpoint != nil {
		items = append(items, r.Checkpoint)
	}
	return items
}

// worthRecomputing is the least time that recomputing must save. It keeps noise in the rates from deciding.
const worthRecomputing = 0.05

// Plan picks the quickest way to all of the query's tokens. Its End is Live if the tiers add nothing.
func (c *Cache) Plan(q Query) Restore {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.plan(q, len(c.remote.copies) > 0 && !c.remote.reads.down)
}

func (c *Cache) plan(q Query, withRemote bool) Restore {
	match := c.match(q.Key)
	pieces := match.Cover(q.Pooled, (*prefix.Item).Held)
	if withRemote {
		// The store only goes on from the local blocks, so that declining it leaves those.
		from := q.Pooled
		if len(pieces) > 0 {
			from = pieces[len(pieces)-1].To
		}
		pieces = append(pieces, match.Cover(from, c.heldAnywhere)...)
	}

	best, least := Restore{End: q.Live}, q.Costs.recompute(len(q.Tokens)-q.Live)
	consider := func(option Restore, seconds float64) {
		seconds += q.Costs.recompute(len(q.Tokens) - option.End)
		switch {
		case option.End <= best.End:
		case q.Costs.PerToken == 0 || seconds < least+worthRecomputing:
			best, least = option, min(least, seconds)
		default:
			best.Declined = true
		}
	}
	var checkpoints []*prefix.Item
	if q.NeedsCheckpoint && withRemote {
		checkpoints = c.checkpointsAnywhere(match)
	} else if q.NeedsCheckpoint {
		checkpoints = match.Checkpoints()
	}
	seconds, reach := 0.0, q.Pooled
	for taken := 0; ; taken++ {
		if !q.NeedsCheckpoint {
			consider(Restore{End: reach, Pieces: pieces[:taken]}, seconds)
		}
		for ; len(checkpoints) > 0 && checkpoints[0].Pos <= reach; checkpoints = checkpoints[1:] {
			checkpoint := checkpoints[0]
			consider(Restore{End: checkpoint.Pos, Pieces: pieces[:taken], Checkpoint: checkpoint}, seconds+c.restoreTime(q.Costs, checkpoint))
		}
		if taken == len(pieces) {
			break
		}
		seconds, reach = seconds+c.restoreTime(q.Costs, pieces[taken].Block), pieces[taken].To
	}
	if best.Reach = reach; best.Declined {
		best.Reach = best.End
	}
	if n := len(best.Pieces); n > 0 {
		best.Pieces[n-1].To = best.End
	}
	best.Remote = withRemote && slices.ContainsFunc(best.Items(), func(item *prefix.Item) bool { return !item.Held() })
	if best.Remote {
		best.LocalEnd = c.plan(q, false).End
	}
	return best
}

func (c Costs) recompute(tokens int) float64 { return c.PerToken * float64(tokens) }

func (c *Cache) restoreTime(costs Costs, item *prefix.Item) float64 {
	switch {
	case item.InRAM:
		return costs.PerByteImport * float64(item.Bytes)
	case item.OnDisk:
		return (costs.PerByteImport + costs.PerByteRead) * float64(item.Bytes)
	}
	return (costs.PerByteImport + costs.PerByteFetch) * float64(c.copyOf(item).Bytes)
}

// ErrGone means that an item was evicted or found damaged. It is no longer in any plan.
var ErrGone = errors.New("the cached state is gone")

// Loan is an item's verified state, valid until it is returned.
type Loan struct {
	State []byte
	// DiskTime is how long the disk took, or 0 if the state came from elsewhere.
	DiskTime time.Duration
	Remote   bool
	buffer   *buffer
}

// Borrow returns an item's state from the fastest tier that has it. Only the remote store heeds ctx.
func (c *Cache) Borrow(ctx context.Context, item *prefix.Item) (Loan, error) {
	if loan, held := c.borrowLocal(item, true); held {
		return loan, nil
	}
	return c.fetch(ctx, item)
}

func (c *Cache) borrowLocal(item *prefix.Item, promote bool) (loan Loan, held bool) {
	c.mu.Lock()
	if state := c.ram.buffers[item]; state != nil {
		state.refs++
		c.mu.Unlock()
		return Loan{State: state.data, buffer: state}, true
	}
	onDisk, name, size := item.OnDisk, item.Name, item.Bytes
	c.mu.Unlock()
	if !onDisk {
		return Loan{}, false
	}

	start := time.Now()
	state, err := newBuffer(int(size))
	if err == nil {
		err = c.disk.folder.Read(name, state.data)
	}
	elapsed := time.Since(start)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.release(state)
		if errors.Is(err, ErrFull) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			// The machine is short of memory or handles, and the file may well be sound.
			item.OnDisk = false
			c.prune(item.Node)
		} else {
			c.discard(item, err)
		}
		return Loan{}, false
	}
	if promote && item.OnDisk {
		c.promote(item, state)
	}
	return Loan{State: state.data, DiskTime: max(elapsed, 1), buffer: state}, true
}

// Return ends a loan.
func (c *Cache) Return(loan Loan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.release(loan.buffer)
}

// Discard removes state that the engine refused.
func (c *Cache) Discard(item *prefix.Item, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disown(item)
	c.discard(item, cause)
}

func (c *Cache) discard(item *prefix.Item, cause error) {
	switch {
	case !item.Held():
	case errors.Is(cause, fs.ErrNotExist): // as when an eviction overtakes a restore
		c.options.Log.Info("cached state was removed and will be recomputed", "cause", cause)
	default:
		c.options.Log.Warn("cached state is damaged and will be recomputed", "cause", cause)
	}
	c.remove(item)
}

// Erase removes the state of every path that begins with key, and of what only leads to those.
func (c *Cache) Erase(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeEverywhere(c.match(key).Exclusive(len(key.Tokens)))
}

// DiscardPath removes all state that a request for key could use.
func (c *Cache) DiscardPath(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	match := c.match(key)
	items := match.Checkpoints()
	for _, span := range match {
		items = append(items, &span.Node.Block)
	}
	c.removeEverywhere(items)
}

// removeEverywhere leaves the store's objects to other servers, but does not take them back.
func (c *Cache) removeEverywhere(items []*prefix.Item) {
	c.disown(items...)
	for _, item := range items {
		c.remove(item)
	}
}

func (c *Cache) remove(item *prefix.Item) {
	if item.OnDisk {
		item.OnDisk = false
		c.disk.discarded = append(c.disk.discarded, item.Name)
		c.changed.Broadcast()
	}
	c.dropFromRAM(item)
	c.prune(item.Node)
}
