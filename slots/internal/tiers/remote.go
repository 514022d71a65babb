package tiers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// remoteTier is the cache's view of the store that other servers share. The store keeps
// no node in the tree, so what is known of it is bounded by the local tiers and the running requests.
type remoteTier struct {
	// copies has each node's objects by position, its block's at 0.
	copies map[*prefix.Node]map[int]stored
	// disowned has the times of the objects that were found wanting. Only another one is believed.
	disowned *lru.Cache[disk.Name, int64]
	// tips are the ends of the paths to upload, oldest first. One stays until it is done.
	tips []*prefix.Node
	// sending has the items on their way up that have not been disowned since.
	sending map[*prefix.Item]bool
	// A store may serve reads and refuse writes.
	reads, writes outage
	// lookupTime is a moving average.
	lookupTime time.Duration

	uploaded, fetched int64
	errors            int

	// started is closed once the model's hash is known and the store was tried, or after remote.Patience.
	started <-chan struct{}
	closing bool
	stop    context.CancelFunc
	workers sync.WaitGroup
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

func (c *Cache) openRemote() {
	if c.options.Remote == nil {
		return
	}
	r := &c.remote
	ctx, stop := context.WithCancel(context.Background())
	starting, started := context.WithTimeout(ctx, remote.Patience)
	r.copies, r.stop, r.started, r.reads.down = map[*prefix.Node]map[int]stored{}, stop, starting.Done(), true
	r.sending = map[*prefix.Item]bool{}
	r.disowned, _ = lru.New[disk.Name, int64](1 << 14)
	context.AfterFunc(ctx, c.broadcast)
	r.workers.Go(func() {
		defer started()
		if err := c.awaitScope(ctx); err != nil {
			if ctx.Err() == nil {
				c.options.Log.Warn("the remote cache is off", "cause", err)
			}
			return
		}
		go c.probe(ctx, started)
		c.upload(ctx)
	})
}

// awaitScope returns once the model's hash is known. The disk tier finds it, if there is one.
func (c *Cache) awaitScope(ctx context.Context) error {
	var hash string
	var err error
	if c.disk.folder == nil {
		hash, err = c.options.Model.Hash(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if hash != "" {
		c.disk.scope = c.scope(hash)
	}
	for c.disk.scope.Model == "" && err == nil {
		if c.disk.closing || ctx.Err() != nil {
			err = errors.New("the model has no hash")
		} else {
			c.changed.Wait()
		}
	}
	if err != nil {
		c.remote.closing, c.remote.tips = true, nil
	}
	return err
}

// probe finds out when a store that is down is back, so that no request has to. It calls tried after each attempt.
func (c *Cache) probe(ctx context.Context, tried func()) {
	r := &c.remote
	c.mu.Lock()
	defer c.mu.Unlock()
	for first := true; ctx.Err() == nil; {
		if !r.reads.down {
			c.changed.Wait()
			continue
		}
		if c.waitUntil(r.reads.until) {
			continue
		}
		c.mu.Unlock()
		err := c.options.Remote.Probe(ctx)
		c.mu.Lock()
		switch {
		case ctx.Err() != nil:
		case err == nil:
			r.reads.down = false
			c.options.Log.Info("the remote cache is on", "store", c.options.Remote)
		case first:
			r.reads.down = false
			c.readFailed(err)
		default:
			r.reads.begin()
		}
		first = false
		tried()
	}
}

func (c *Cache) readFailed(cause error) {
	if r := &c.remote; !r.reads.down {
		r.reads.begin()
		r.errors++
		c.options.Log.Warn("cannot read the remote cache, going on without it", "store", c.options.Remote, "cause", cause)
		c.changed.Broadcast()
	}
}

func (c *Cache) copyOf(item *prefix.Item) stored { return c.remote.copies[item.Node][item.Pos] }

func (c *Cache) setCopy(item *prefix.Item, object stored) {
	if c.remote.copies[item.Node] == nil {
		c.remote.copies[item.Node] = map[int]stored{}
	}
	c.remote.copies[item.Node][item.Pos] = object
}

func (c *Cache) heldAnywhere(item *prefix.Item) bool { return item.Held() || c.copyOf(item).Bytes > 0 }

// checkpointsAnywhere is match.Checkpoints with those of the store, whose items the tree does not keep.
func (c *Cache) checkpointsAnywhere(match prefix.Match) []*prefix.Item {
	found := match.Checkpoints()
	for _, span := range match {
		for pos := range c.remote.copies[span.Node] {
			if pos > 0 && pos <= span.End && !span.Node.Checkpoint(pos).Held() {
				found = append(found, span.Node.Checkpoint(pos))
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *prefix.Item) int { return a.Pos - b.Pos })
	return found
}

// disown stops trusting the objects of items and of all that follows their blocks, which
// likely shares their fate. State that is computed in their place is uploaded over them.
func (c *Cache) disown(items ...*prefix.Item) {
	drop := func(item *prefix.Item) {
		delete(c.remote.sending, item)
		if object := c.copyOf(item); object.Bytes > 0 {
			c.remote.disowned.Add(c.describe(item).Name, object.Stored)
			delete(c.remote.copies[item.Node], item.Pos)
		}
	}
	lost := map[*prefix.Node]bool{}
	for _, item := range items {
		if drop(item); item.Pos == 0 {
			lost[item.Node] = true
		}
	}
	for node, copies := range c.remote.copies {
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

func itemAt(node *prefix.Node, pos int) *prefix.Item {
	if pos == 0 {
		return &node.Block
	}
	return node.Checkpoint(pos)
}

// closeRemote uploads what is waiting, unless the store fails. It leaves half of ctx's time to the disk.
func (c *Cache) closeRemote(ctx context.Context) {
	r := &c.remote
	if r.stop == nil {
		return
	}
	defer r.stop()
	defer context.AfterFunc(ctx, r.stop)()
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)/2, r.stop).Stop()
	}
	c.mu.Lock()
	if r.closing = true; len(r.tips) == 0 {
		r.stop()
	}
	c.changed.Broadcast()
	c.mu.Unlock()
	r.workers.Wait()
}
