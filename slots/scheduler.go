// Package slots runs requests on one KV pool and keeps their state, so that each
// prefix is prefilled once. It knows tokens, and nothing of HTTP, JSON or chat.
//
// One goroutine owns the engine and runs the loop in loop.go. All policy is in internal/plan.
package slots

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"time"

	"simmer/llama"
	"simmer/slots/internal/cache"
	"simmer/slots/internal/plan"
	"simmer/slots/internal/pool"
	"simmer/slots/internal/prefix"
)

// ErrClosed means that the scheduler stopped before a request was done.
var ErrClosed = errors.New("the server is shutting down")

// ErrStuck means that Close gave up on an engine that is still in use, and so must not be freed.
var ErrStuck = errors.New("the engine has not finished its batch")

// Scheduler serves requests from any number of goroutines.
type Scheduler struct {
	options Options
	engine  pool.Engine
	shape   llama.Shape
	cache   *cache.Cache
	inbox   *inbox
	pins    pinSet
	stopped chan struct{}
}

// Start takes over a context until Close.
func Start(context *llama.Context, options Options) (*Scheduler, error) {
	return start(context, options)
}

func start(engine pool.Engine, options Options) (*Scheduler, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	options.hangTime = cmp.Or(options.hangTime, defaultHangTime)
	s := &Scheduler{options: options, engine: engine, shape: engine.Shape(), inbox: newInbox(), stopped: make(chan struct{})}
	s.cache = options.openCache(s.shape, s.inbox.signal)
	l := newLoop(s)
	warmed := make(chan error)
	go func() {
		// The engine keeps a team of worker threads for each thread that calls it.
		runtime.LockOSThread()
		defer close(s.stopped)
		err := engine.Warm()
		warmed <- err
		if err == nil {
			l.run()
		}
	}()
	if err := <-warmed; err != nil {
		_ = s.cache.Close(context.Background())
		return nil, err
	}
	return s, nil
}

// Shape describes the pool.
func (s *Scheduler) Shape() llama.Shape { return s.shape }

// Run prefills the prompt and generates until the generator or the context size ends it.
// If ctx ends first, what was computed stays cached. The generator is not used after Run returns.
func (s *Scheduler) Run(ctx context.Context, request Request, generator Generator) (Result, error) {
	j, work, err := request.job(ctx, generator, s.shape)
	if err != nil {
		return Result{}, err
	}
	if s.cache.Refresh(); !j.NoCache {
		s.cache.Owners.Note(request.Namespace, cache.Owner{Tenant: request.Tenant, IsGuest: request.IsGuest})
		j.Pin = s.awaitPin(ctx, request, j)
	}
	return s.run(ctx, j, work)
}

func (s *Scheduler) run(ctx context.Context, j *plan.Job, work *pool.Work) (Result, error) {
	// What other servers have stored is looked up here, where waiting for it holds up no one else.
	if !j.NoCache {
		key := prefix.Key{Namespace: j.Namespace, Tokens: j.Tokens[:len(j.Tokens)-1]}
		costs := prefix.Costs{PerToken: s.inbox.stats().SecondsPerToken}
		defer s.cache.LookUp(ctx, prefix.Query{Key: key, NeedsCheckpoint: s.shape.NeedsCheckpoints(), Costs: costs})()
	}
	if !s.inbox.put(letter{job: j}) {
		return Result{}, ErrClosed
	}
	defer context.AfterFunc(ctx, s.inbox.signal)()
	notice := <-work.Ended
	return notice.Result, notice.Err
}

// Prepare prefills a prompt that is expected to come, with what time and room requests leave.
// It is dropped if the prompt that it follows, which may be nil, has left the cache by then.
func (s *Scheduler) Prepare(request Request, follows []llama.Token) {
	if j, _, err := request.job(context.Background(), nil, s.shape); err == nil && !request.NoCache && !s.options.NoIdleWork {
		j.Follows = follows
		s.inbox.put(letter{job: j})
	}
}

// runTask has the scheduler's goroutine do work between two batches, with so many cells free if it can. first may be nil.
func (s *Scheduler) runTask(ctx context.Context, cells int, first func(*loop), task func() (inputs, tokens int, err error)) error {
	work := &pool.Work{Context: ctx, Task: task, Ended: make(chan plan.Notice, 1)}
	if !s.inbox.put(letter{change: first, task: &plan.Task{Cells: cells, Owner: work}}) {
		return ErrClosed
	}
	return (<-work.Ended).Err
}

// inLoop has the scheduler's goroutine look at the loop, or change it, and returns once the engine has followed.
func (s *Scheduler) inLoop(ctx context.Context, do func(*loop)) error {
	return s.runTask(ctx, 0, do, func() (int, int, error) { return 0, 0, nil })
}

// Close fails the requests that are left, and stores what the pool holds, for as long as ctx lasts.
func (s *Scheduler) Close(ctx context.Context) error {
	// lastBatchTime is how long the engine gets once ctx has ended.
	const lastBatchTime = time.Second
	s.inbox.close(ctx)
	select {
	case <-s.stopped:
	case <-ctx.Done():
		select {
		case <-s.stopped:
		case <-time.After(lastBatchTime):
			return ErrStuck
		}
	}
	s.pins.close()
	return s.cache.Close(ctx)
}

// Stats is the scheduler at one moment. Unsaved also counts the items that have yet to reach the lowest tier.
type Stats struct {
	plan.Stats
	cache.Usage
}

// Stats returns the state after the latest step.
func (s *Scheduler) Stats() Stats {
	stats := Stats{s.inbox.stats(), s.cache.Usage()}
	stats.Unsaved += stats.Unwritten
	return stats
}
