// Package inflight bounds by bytes the memory of the requests in flight.
//
// A request holds about its body's size from its upload to its end, and is refused if there is no room for that.
// While it is parsed, rendered and tokenized it needs many times more. That is its work, for which it waits its turn.
//
// Invariant: a request has no turn while it waits for a client, a download, a model or the scheduler.
// So every wait for a turn ends, and needs no timeout.
package inflight

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"simmer/server/internal/fault"
	"simmer/server/internal/wire"
)

// Limits are in bytes.
type Limits struct {
	// Held is for the bodies of all requests, what they have fetched or recalled, and their unsent replies.
	Held int64
	// Work is for those that are being prepared, and one that needs more runs alone.
	// Light work, of at most a sixteenth of that, has half as much again to itself, so that it never waits behind heavy work.
	Work int64
}

// DefaultLimits hold over a hundred prompts of a million tokens.
var DefaultLimits = Limits{Held: 4 * wire.MaxBodyBytes, Work: 256 << 20}

// Budget is shared by all requests of a server.
type Budget struct {
	limits       Limits
	light, heavy *semaphore.Weighted

	mu   sync.Mutex
	held int64
	// uploads are the claims whose bodies are still arriving, oldest first.
	uploads []*Claim
}

// NewBudget returns a budget of which nothing is used.
func NewBudget(limits Limits) *Budget {
	return &Budget{limits: limits, light: semaphore.NewWeighted(limits.Work / 2), heavy: semaphore.NewWeighted(limits.Work)}
}

// Held returns the bytes that requests hold.
func (b *Budget) Held() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held
}

func (b *Budget) errFull() error {
	return fault.Overloaded("the requests in flight have %d MiB of bodies", b.limits.Held>>20)
}

func (b *Budget) lane(work int64) *semaphore.Weighted {
	if work <= b.limits.Work/16 {
		return b.light
	}
	return b.heavy
}

// Claim is one request's share of a budget. A nil Claim has no limits.
type Claim struct {
	budget *Budget
	// request is the claim that this one retains, if any.
	request *Claim
	// These three belong to budget.mu. A dropped upload has given way to another request.
	held     int64
	unclosed int
	dropped  bool
	upload   upload
	// work is what the request needs for a turn, and working what it has of that now.
	work    int64
	working atomic.Int64
}

type claimKey struct{}

// Open returns an empty claim, which must be closed, and a context that carries it.
func (b *Budget) Open(ctx context.Context) (context.Context, *Claim) {
	c := &Claim{budget: b, unclosed: 1}
	return context.WithValue(ctx, claimKey{}, c), c
}

// Of returns the claim of a request's context, or nil.
func Of(ctx context.Context) *Claim {
	c, _ := ctx.Value(claimKey{}).(*Claim)
	return c
}

// hold takes room, if need be from the uploads that began before c's. Those are the slow and the stalled ones.
func (c *Claim) hold(bytes int64) error {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	earlier := b.uploads
	if at := slices.Index(earlier, c); at >= 0 {
		earlier = earlier[:at]
	}
	var victims []*Claim
	lacking := b.held + bytes - b.limits.Held
	for _, other := range earlier {
		if lacking > 0 && other.held > 0 {
			victims, lacking = append(victims, other), lacking-other.held
		}
	}
	if c.dropped || bytes > 0 && lacking > 0 {
		return b.errFull()
	}
	for _, victim := range victims {
		victim.dropped = true
		victim.upload.discard()
		victim.release()
	}
	c.held += bytes
	b.held += bytes
	return nil
}

// release needs budget.mu.
func (c *Claim) release() {
	c.budget.held -= c.held
	c.held = 0
}

// BeginWork waits for the request's turn to be prepared.
func (c *Claim) BeginWork(ctx context.Context) error {
	if c == nil || c.work == 0 {
		return nil
	}
	work := min(c.work, c.budget.limits.Work)
	if err := c.budget.lane(work).Acquire(ctx, work); err != nil {
		return err
	}
	c.working.Store(work)
	return nil
}

// EndWork ends the request's turn, if it has one. Any of its goroutines may call it.
func (c *Claim) EndWork() {
	if c == nil {
		return
	}
	if work := c.working.Swap(0); work > 0 {
		c.budget.lane(work).Release(work)
	}
}

// Add counts what a request has brought in beside its body, and waits for a turn that covers the added work too.
func (c *Claim) Add(ctx context.Context, held, work int64) error {
	if c == nil {
		return nil
	}
	c.EndWork()
	if err := c.hold(held); err != nil {
		return err
	}
	c.work += work
	return c.BeginWork(ctx)
}

// HoldReply ends the request's turn, and counts a reply that its client may be slow to read. That exists, so it is never refused.
func (c *Claim) HoldReply(bytes int) {
	c.EndWork()
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.held += int64(bytes)
	c.budget.held += int64(bytes)
}

// Retain returns a claim for work that outlives the request. What the request holds stays counted until both are closed.
func (c *Claim) Retain() *Claim {
	if c == nil {
		return nil
	}
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	c.unclosed++
	return &Claim{budget: c.budget, request: c, work: c.work}
}

// Close gives back all that the claim has.
func (c *Claim) Close() {
	if c == nil {
		return
	}
	c.EndWork()
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	request := cmp.Or(c.request, c)
	if request.unclosed--; request.unclosed == 0 {
		request.release()
	}
}
