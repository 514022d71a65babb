// Package slots runs requests on one KV pool and keeps their state, so that each
// prefix is prefilled once. It knows tokens, and nothing of HTTP, JSON or chat.
//
// Invariants:
//   - One goroutine owns the engine, and repeats: admit, restore, decode one batch, save.
//   - A slot's tokens are those whose decode has succeeded.
//   - A sequence is decoded only from a position where its whole state is that of
//     a cold run, unless the request opted into ReuseChunk or Shift.
//   - State leaves the pool only after the lower tiers were offered it.
package slots

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"simmer/llama"
	"simmer/slots/internal/tiers"
)

// Scheduler serves requests from any number of goroutines.
type Scheduler struct {
	options Options
	engine  engine
	shape   llama.Shape
	cache   *tiers.Cache
	wake    chan struct{}
	stopped chan struct{}
	// readers are the goroutines that fetch state for restores.
	readers sync.WaitGroup

	// mu guards what other goroutines hand over or look at.
	mu       sync.Mutex
	arrived  []*job
	errands  []errand
	closeBy  context.Context
	snapshot Stats

	// The rest belongs to the scheduler's goroutine.
	pool pool
	// queue is the waiting requests, first due first; background is idle-time work, next first.
	queue      []*job
	background []*job
	// congested stops admissions from when the pool overflows until a request ends.
	congested bool
	jobs      int
	counters  Counters
	evictions int
	rates     rates
	spans     []llama.Span
	lastStep  time.Duration
	chunkCost chunkCost
	draftCost draftCost
	// guesses has one for each span, if the batch is one that could have drafts. draftingJobs tells their jobs from others.
	guesses      []*guess
	draftingJobs int
	// adapters are those of the next batch, since adaptedAt.
	adapters  []llama.ScaledAdapter
	adaptedAt time.Time
	// checkpointBytes is the size of the largest checkpoint so far.
	checkpointBytes int64
}

// Start takes over a context until Close.
func Start(context *llama.Context, options Options) (*Scheduler, error) {
	return start(context, options)
}

func start(engine engine, options Options) (*Scheduler, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	options.hangTime = cmp.Or(options.hangTime, defaultHangTime)
	shape := engine.Shape()
	s := &Scheduler{
		options: options, engine: engine, shape: shape, pool: newPool(shape.Sequences),
		wake: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	s.openTiers()
	s.publish()
	warmed := make(chan error)
	go func() {
		// The engine keeps a team of worker threads for each thread that calls it.
		runtime.LockOSThread()
		defer close(s.stopped)
		err := engine.Warm()
		warmed <- err
		if err == nil {
			s.loop()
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
	j, err := newJob(ctx, request, generator, s.shape)
	if err != nil {
		return Result{}, err
	}
	defer s.lookUp(j)()
	if !s.submit(j) {
		return Result{}, ErrClosed
	}
	defer context.AfterFunc(ctx, s.signal)()
	err = <-j.done
	return j.result, err
}

// Prepare prefills a prompt that is expected to come, whenever no request needs the engine.
// It is dropped if the prompt that it follows, which may be nil, has left the cache by then.
func (s *Scheduler) Prepare(request Request, follows []llama.Token) {
	if j, err := newJob(context.Background(), request, nil, s.shape); err == nil && !request.NoCache && !s.options.NoIdleWork {
		j.follows = follows
		s.submit(j)
	}
}

// Close fails the requests that are left, and stores what the pool holds, for as long as ctx lasts.
func (s *Scheduler) Close(ctx context.Context) error {
	s.stopBy(ctx)
	select {
	case <-s.stopped:
	case <-ctx.Done():
		select {
		case <-s.stopped:
		case <-time.After(lastBatchTime):
			return ErrStuck
		}
	}
	s.readers.Wait()
	return s.cache.Close(ctx)
}

// lastBatchTime is how long Close waits for the engine once its own time is up.
const lastBatchTime = time.Second

func (s *Scheduler) stopBy(ctx context.Context) {
	s.mu.Lock()
	s.closeBy = ctx
	s.mu.Unlock()
	s.signal()
}

func (s *Scheduler) submit(j *job) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closeBy != nil {
		return false
	}
	s.arrived = append(s.arrived, j)
	s.signal()
	return true
}

func (s *Scheduler) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *Scheduler) loop() {
	watchdog := s.watch()
	defer watchdog.Stop()
	for {
		watchdog.Reset(s.options.hangTime)
		if closeBy := s.receive(); closeBy != nil {
			s.shutDown(closeBy)
			return
		}
		s.dropCancelled()
		s.admit()
		s.publish()
		s.advanceRestores()
		s.step()
		watchdog.Stop() // an errand may be many batches
		moreErrands := s.runErrand()
		watchdog.Reset(s.options.hangTime)
		saveIn := s.saveIdle()
		s.publish()
		if moreErrands || s.pool.running()+len(s.queue)+len(s.background) > 0 || s.queueOutdated() {
			continue
		}
		watchdog.Stop()
		var saveDue <-chan time.Time
		if saveIn != never {
			saveDue = time.After(saveIn)
		}
		select {
		case <-s.wake:
		case <-saveDue:
		}
	}
}

// receive queues the jobs that have arrived. It returns Close's context once that was called.
func (s *Scheduler) receive() context.Context {
	s.mu.Lock()
	arrived, closeBy := s.arrived, s.closeBy
	s.arrived = nil
	for _, j := range arrived {
		s.snapshot.countWaiting(j)
	}
	s.mu.Unlock()
	for _, j := range arrived {
		s.jobs++
		j.id = s.jobs
		if j.isBackground() {
			s.queueBackground(j)
		} else {
			s.queueRequest(j)
		}
	}
	return closeBy
}

func (s *Scheduler) dropCancelled() {
	s.dropWaiting(func(j *job) error { return j.ctx.Err() })
	for _, slot := range s.pool {
		if slot.job != nil && slot.job.ctx.Err() != nil {
			s.finish(slot, slot.job.ctx.Err())
		}
	}
}

// dropWaiting fails the waiting requests for which reason returns an error.
func (s *Scheduler) dropWaiting(reason func(*job) error) {
	s.queue = slices.DeleteFunc(s.queue, func(j *job) bool {
		err := reason(j)
		if err != nil {
			j.done <- err
		}
		return err != nil
	})
}

// finish ends a slot's job.
func (s *Scheduler) finish(slot *slot, err error) {
	slot.job.result.Computed, slot.job.result.Tokens = len(slot.tokens), slot.job.tokens[:len(slot.tokens)]
	j := s.vacate(slot)
	s.congested = false
	if !j.firstTokenAt.IsZero() {
		j.result.GenerateTime = time.Since(j.firstTokenAt)
		s.counters.PromptTime += j.result.PromptTime
		s.counters.GenerateTime += j.result.GenerateTime
	}
	s.publish() // whoever is told that the job is done must find it counted
	j.done <- err
}

// vacate makes a slot idle, keeping its state, and returns the job that had it.
func (s *Scheduler) vacate(slot *slot) *job {
	j := slot.job
	if slot.restore != nil {
		s.stopRestore(slot)
	}
	s.engine.DropParked(slot.id)
	slot.job, j.slot, slot.checkpoints, slot.parked, slot.idleSince = nil, nil, nil, nil, time.Now()
	if j.NoCache {
		s.clear(slot)
		s.forgetDrafts(slot)
	}
	return j
}

func (s *Scheduler) clear(slot *slot) {
	s.engine.Clear(slot.id)
	s.pool.truncate(slot, 0)
	slot.unsaved = false
}

func (s *Scheduler) shutDown(ctx context.Context) {
	s.dropWaiting(func(*job) error { return ErrClosed })
	s.dropErrands()
	for _, slot := range s.pool {
		if slot.job != nil {
			s.finish(slot, ErrClosed)
		}
	}
	for _, slot := range s.pool {
		for s.options.outlives() && slot.unsaved && ctx.Err() == nil {
			s.saveNow(slot)
		}
	}
}
