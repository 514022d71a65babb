// Package roster decides which models are in memory. It knows nothing of what a model is.
//
// Invariants:
//   - A model is unloaded only while no request holds it.
//   - At most Max models have a place. A sleeping one keeps its place, so that waking displaces no other.
//   - One model loads at a time, and none while another is being freed: each finds the memory that it will have.
//   - The oldest request that needs a place gets the next one. The model that must go takes no newer requests.
package roster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Model is one of a roster's models. Its functions are never bound to a request.
type Model struct {
	// Check fetches and examines the model before any other has to make room for it. It may be nil.
	Check  func(context.Context) error
	Load   func(context.Context) error
	Unload func(context.Context)
	// Fits reports whether there is memory for the model beside those that are loaded. Alone, it is not asked. It may be nil.
	Fits func(context.Context) bool
	// Stop ends a loaded model's work when the roster closes. Requests may still hold it.
	Stop func(context.Context) error
	// Changed, which may be nil, is told each new status. It runs under the roster's lock, so it must not wait or call back.
	Changed func(status Status, failure error)
	// SleepAfter is how long the model stays in memory without a request; 0 or less means for ever.
	SleepAfter time.Duration

	phase phase
	// checked is set from a Check that passed until a Load that fails.
	checked bool
	// crowded is set from a Fits that failed until any model is unloaded.
	crowded bool
	// asleep means that the model keeps its place while it is not in memory.
	asleep bool
	// dismissed means that the model goes once its requests have ended. It is then closed.
	dismissed chan struct{}
	// retired means that it then leaves the roster.
	retired bool
	// reported is what Changed was last told, or empty.
	reported Status
	holders  int
	usedAt   time.Time
	alarm    *time.Timer
	failure  error
}

type phase int

const (
	absent phase = iota
	checking
	loading
	loaded
	unloading
)

// Status is a model's state in llama-server's words.
type Status string

// The statuses.
const (
	Unloaded Status = "unloaded"
	Loading  Status = "loading"
	Loaded   Status = "loaded"
	Sleeping Status = "sleeping"
)

// ErrClosed is the error of requests that the end of the server cuts off.
var ErrClosed = errors.New("the server is shutting down")

// ErrRetired is the error of requests for a model that has left the roster.
var ErrRetired = errors.New("it has just been changed or removed")

// Roster is safe for concurrent use.
type Roster struct {
	max int
	// Loads end as soon as the roster closes. Unloads have state to store, and get as long as Close.
	loads, unloads         context.Context
	stopLoads, stopUnloads context.CancelFunc
	leaving                sync.WaitGroup

	mu     sync.Mutex
	models []*Model
	// queue is the requests that wait, oldest first.
	queue  []*waiter
	closed bool
	// unloadCount is how many unloads have begun.
	unloadCount int
}

type waiter struct {
	model *Model
	// outcome gets nil once the request holds the model. It is nil itself if no request waits for the load.
	outcome chan error
}

// New returns a roster with nothing loaded. A max of 0 means no limit.
func New(max int, models []*Model) *Roster {
	r := &Roster{max: max, models: models}
	r.loads, r.stopLoads = context.WithCancel(context.Background())
	r.unloads, r.stopUnloads = context.WithCancel(context.Background())
	return r
}

// change runs f under the lock, and then starts whatever has become possible.
func (r *Roster) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	r.advance()
	for _, m := range r.models {
		if status, failure := r.status(m); m.Changed != nil && status != cmp.Or(m.reported, Unloaded) {
			m.reported = status
			m.Changed(status, failure)
		}
	}
	r.models = slices.DeleteFunc(r.models, func(m *Model) bool { return m.retired && m.phase == absent })
}

// Add makes a model one of the roster's.
func (r *Roster) Add(m *Model) { r.change(func() { r.models = append(r.models, m) }) }

// Retire fails the requests that wait for a model, and returns at once. The model leaves when those that hold it have ended.
func (r *Roster) Retire(m *Model) {
	r.change(func() {
		m.retired = true
		if m.dismissed == nil {
			m.dismissed = make(chan struct{})
		}
	})
}

// Hold waits until the model is in memory, and keeps it there until Release.
func (r *Roster) Hold(ctx context.Context, m *Model) error {
	w := &waiter{m, make(chan error, 1)}
	r.change(func() { r.queue = append(r.queue, w) })
	select {
	case err := <-w.outcome:
		return err
	case <-ctx.Done():
	}
	r.change(func() { r.queue = slices.DeleteFunc(r.queue, func(other *waiter) bool { return other == w }) })
	select {
	case err := <-w.outcome:
		return err
	default:
		return ctx.Err()
	}
}

// Release ends a Hold.
func (r *Roster) Release(m *Model) {
	r.change(func() {
		if m.holders--; m.holders == 0 {
			r.rest(m)
		}
	})
}

// Request has the model loaded in its turn, and returns at once.
func (r *Roster) Request(m *Model) { r.change(func() { r.queue = append(r.queue, &waiter{model: m}) }) }

// Dismiss unloads the model once the requests that have it or share its load have ended, and waits for that.
func (r *Roster) Dismiss(ctx context.Context, m *Model) error {
	var gone chan struct{}
	r.change(func() {
		r.queue = slices.DeleteFunc(r.queue, func(w *waiter) bool { return w.model == m && w.outcome == nil })
		if m.dismissed == nil {
			m.dismissed = make(chan struct{})
		}
		gone = m.dismissed
		if !slices.Contains(r.models, m) {
			close(gone)
			m.dismissed = nil
		}
	})
	select {
	case <-gone:
		return nil
	case <-r.loads.Done():
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Status also returns why the latest load failed, if it did.
func (r *Roster) Status(m *Model) (status Status, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status(m)
}

func (r *Roster) status(m *Model) (Status, error) {
	switch {
	case m.phase == loaded:
		return Loaded, nil
	case m.phase == checking, m.phase == loading, slices.ContainsFunc(r.queue, func(w *waiter) bool { return w.model == m }):
		return Loading, nil
	case m.asleep:
		return Sleeping, nil
	default:
		return Unloaded, m.failure
	}
}

// Close fails the requests that wait, and stops the models, for as long as ctx lasts.
func (r *Roster) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, r.stopUnloads)()
	var errs []error
	r.change(func() {
		errs = make([]error, len(r.models))
		for i, m := range r.models {
			if m.phase == loaded && !r.closed {
				r.leaving.Go(func() { errs[i] = m.Stop(ctx) })
			}
		}
		r.closed = true
		r.stopLoads()
	})
	r.leaving.Wait()
	return errors.Join(errs...)
}
