package cache

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// remoteTier is what the cache knows of the store that other servers share. The store keeps no node in the
// tree, so that is bounded by the local tiers and the running requests. Its methods need mu, unless they say that they take it.
type remoteTier struct {
	*tree
	// store is nil if the tier is off.
	store   *remote.Store
	buffers *buffers
	log     *slog.Logger
	// copies has each node's objects by position, its block's at 0.
	copies map[*prefix.Node]map[int]stored
	// disowned has the times of the objects that were found wanting. Only another one is believed.
	disowned *lru.Cache[disk.Name, int64]
	// sending has the items on their way up that have not been discarded since.
	sending map[*prefix.Item]bool
	// erasures tells a lookup that what it has read may have been erased since.
	erasures int
	reads    outage
	// lookupTime is a moving average.
	lookupTime time.Duration
	fetched    int64
	errors     int
}

type stored struct {
	remote.Copy
	// indexed means that the store's index lists the object.
	indexed bool
}

// outage keeps a failing store out of the way of requests, for longer each time that it fails again.
type outage struct {
	down  bool
	rest  time.Duration
	until time.Time
}

const longestRest = time.Minute

// begin reports whether the failure is news.
func (o *outage) begin() bool {
	if time.Since(o.until) > longestRest {
		o.rest = 0
	}
	news := !o.down
	o.down, o.rest = true, min(max(time.Second, 2*o.rest), longestRest)
	o.until = time.Now().Add(o.rest)
	return news
}

func newRemoteTier(t *tree, buffers *buffers, options Options) *remoteTier {
	disowned, _ := lru.New[disk.Name, int64](1 << 14)
	return &remoteTier{
		tree: t, store: options.Remote, buffers: buffers, log: options.Log, reads: outage{down: true},
		copies: map[*prefix.Node]map[int]stored{}, disowned: disowned, sending: map[*prefix.Item]bool{},
	}
}

// probe finds out when a store that is down is back, so that no request has to. It calls tried after each attempt, and takes mu.
func (r *remoteTier) probe(ctx context.Context, tried func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for first := true; ctx.Err() == nil; {
		if !r.reads.down {
			r.changed.Wait()
			continue
		}
		if r.waitUntil(r.reads.until) {
			continue
		}
		r.mu.Unlock()
		err := r.store.Probe(ctx)
		r.mu.Lock()
		switch {
		case ctx.Err() != nil:
		case err == nil:
			r.reads.down = false
			r.log.Info("the remote cache is on", "store", r.store)
		case first:
			r.reads.down = false
			r.readFailed(err)
		default:
			r.reads.begin()
		}
		first = false
		tried()
	}
}

func (r *remoteTier) readFailed(cause error) {
	if !r.reads.down {
		r.reads.begin()
		r.errors++
		r.log.Warn("cannot read the remote cache, going on without it", "store", r.store, "cause", cause)
		r.changed.Broadcast()
	}
}

func (r *remoteTier) copyOf(item *prefix.Item) stored { return r.copies[item.Node][item.Pos] }

func (r *remoteTier) setCopy(item *prefix.Item, object stored) {
	if r.copies[item.Node] == nil {
		r.copies[item.Node] = map[int]stored{}
	}
	r.copies[item.Node][item.Pos] = object
}

func (r *remoteTier) holds(item *prefix.Item) bool { return r.copyOf(item).Bytes > 0 }

func (r *remoteTier) cost(item *prefix.Item, costs prefix.Costs) float64 {
	return (costs.PerByteImport + costs.PerByteFetch) * float64(r.copyOf(item).Bytes)
}

// read returns remote.ErrLost only if that is news. If ctx ends with remote.ErrSlow, that counts as the store's failure.
func (r *remoteTier) read(ctx context.Context, item *prefix.Item) (Reference, error) {
	if r.reads.down {
		return Reference{}, ErrGone
	}
	name, reference := r.describe(item).Name, Reference{Remote: true}
	err := r.unlocked(func() error {
		return r.store.Fetch(ctx, name, func(size int) (_ []byte, err error) {
			if reference.buffer, err = r.buffers.take(size); err != nil {
				return nil, err
			}
			return reference.State, nil
		})
	})
	if err == nil {
		r.fetched += int64(len(reference.State))
		return reference, nil
	}
	reference.Release()
	switch {
	case errors.Is(err, context.Canceled):
	case !errors.Is(err, remote.ErrLost):
		r.readFailed(err)
	case r.holds(item):
		r.discard(item)
		return Reference{}, err
	}
	return Reference{}, ErrGone
}

// checkpointsAnywhere is match.Checkpoints with those of the store, whose items the tree does not keep.
func (r *remoteTier) checkpointsAnywhere(match prefix.Match) []*prefix.Item {
	found := match.Checkpoints()
	for _, span := range match {
		for pos := range r.copies[span.Node] {
			if pos > 0 && pos <= span.End && !span.Node.Checkpoint(pos).Held() {
				found = append(found, span.Node.Checkpoint(pos))
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *prefix.Item) int { return a.Pos - b.Pos })
	return found
}

// discard stops trusting the objects of items and of all that follows their blocks, which
// likely shares their fate. They are left to other servers, until state that is computed in their place is uploaded over them.
func (r *remoteTier) discard(items ...*prefix.Item) {
	drop := func(item *prefix.Item) {
		delete(r.sending, item)
		if object := r.copyOf(item); object.Bytes > 0 {
			r.disowned.Add(r.describe(item).Name, object.Stored)
			delete(r.copies[item.Node], item.Pos)
		}
	}
	lost := map[*prefix.Node]bool{}
	for _, item := range items {
		if drop(item); item.Pos == 0 {
			lost[item.Node] = true
		}
	}
	for node, copies := range r.copies {
		ancestor := node
		for ancestor != nil && !lost[ancestor] {
			ancestor = ancestor.Parent
		}
		if ancestor != nil {
			for pos := range copies {
				drop(itemAt(node, pos))
			}
		}
	}
}

// lookUp finds what the store has of a query's key beyond from, if that is worth the wait, and retains it. It lets go of mu meanwhile.
func (r *remoteTier) lookUp(ctx context.Context, q prefix.Query, from int) (retained []*prefix.Node) {
	if r.reads.down {
		return nil
	}
	// Most turns come to the server that had the last one, where a lookup only delays the prefill.
	const fewestTokens, leastGain = 32, 4
	missing := len(q.Tokens) - from
	if q.Costs.PerToken > 0 && q.Costs.Recompute(missing) < leastGain*r.lookupTime.Seconds() {
		r.lookupTime -= r.lookupTime / 32 // or it might never be measured again
		return nil
	}
	if missing < fewestTokens {
		return nil
	}
	start := time.Now()
	bounded, cancel := context.WithTimeoutCause(ctx, remote.Timeout, remote.ErrSlow)
	defer cancel()
	retained, err := r.find(bounded, q.Key, from)
	switch {
	case err == nil:
		r.lookupTime += (time.Since(start) - r.lookupTime) / 4
	case ctx.Err() == nil:
		r.readFailed(err)
	}
	return retained
}

func (r *remoteTier) prompt(key prefix.Key) remote.Prompt {
	return remote.Prompt{Scope: r.scope, Namespace: key.Namespace, Tokens: key.Tokens}
}

// find adds what the store has of a key to the tree, and retains it. It lets go of mu meanwhile.
func (r *remoteTier) find(ctx context.Context, key prefix.Key, from int) (retained []*prefix.Node, err error) {
	var found []remote.Found
	prompt, erasures := r.prompt(key), r.erasures
	err = r.unlocked(func() (err error) {
		found, err = r.store.Find(ctx, prompt, from)
		return err
	})
	if r.erasures != erasures {
		return nil, err
	}
	var items []*prefix.Item
	for _, f := range found {
		item := place(f.Entry, r.byName, r.root)
		if item == nil {
			continue
		}
		items = append(items, item)
		// Servers' clocks differ, so any other time than the disowned one counts as a new object.
		if disowned, is := r.disowned.Get(f.Name); f.Bytes > 0 && (!is || disowned != f.Stored) && f.Stored >= r.copyOf(item).Stored {
			r.setCopy(item, stored{Copy: f.Copy, indexed: true})
		}
	}
	return r.retain(items...), err
}
