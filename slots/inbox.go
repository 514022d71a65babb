package slots

import (
	"context"
	"slices"
	"sync"

	"simmer/slots/internal/plan"
)

// inbox is all that the scheduler's goroutine shares with others.
type inbox struct {
	wake chan struct{}
	// open ends when the scheduler is told to stop.
	open    context.Context
	endOpen context.CancelFunc

	mu        sync.Mutex
	letters   []letter
	closeBy   context.Context
	published plan.Stats
}

// letter has a job, or a task that a change to the loop may precede.
type letter struct {
	job    *plan.Job
	change func(*loop)
	task   *plan.Task
}

func newInbox() *inbox {
	in := &inbox{wake: make(chan struct{}, 1)}
	in.open, in.endOpen = context.WithCancel(context.Background())
	return in
}

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// put reports false once the inbox is closed.
func (in *inbox) put(l letter) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closeBy != nil {
		return false
	}
	in.letters = append(in.letters, l)
	in.signal()
	return true
}

// close gives the scheduler until ctx ends to stop.
func (in *inbox) close(ctx context.Context) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closeBy = ctx
	in.endOpen()
	in.signal()
}

// take also returns close's context, once that was called.
func (in *inbox) take() (letters []letter, closeBy context.Context) {
	in.mu.Lock()
	defer in.mu.Unlock()
	letters, in.letters = in.letters, nil
	countJobs(&in.published, letters)
	return letters, in.closeBy
}

func (in *inbox) publish(world *plan.World) {
	in.mu.Lock()
	defer in.mu.Unlock()
	world.Describe(&in.published)
}

func (in *inbox) stats() plan.Stats {
	in.mu.Lock()
	defer in.mu.Unlock()
	stats := in.published
	stats.Slots = slices.Clone(stats.Slots)
	countJobs(&stats, in.letters)
	return stats
}

func countJobs(stats *plan.Stats, letters []letter) {
	for _, l := range letters {
		switch {
		case l.job == nil:
		case l.job.Idle:
			stats.IdleWork++
		default:
			stats.Waiting++
		}
	}
}
