package slots

import (
	"context"
	"errors"
	"slices"

	"simmer/llama"
)

// errand is work that needs the engine but no slot. One runs after each batch.
type errand struct {
	ctx  context.Context
	work func() error
	done chan error
}

// between runs work on the scheduler's goroutine. If that returns llama.ErrNoRoom, room is made and it is run again.
func (s *Scheduler) between(ctx context.Context, work func() error) error {
	e := errand{ctx, work, make(chan error, 1)}
	s.mu.Lock()
	if s.closeBy != nil {
		s.mu.Unlock()
		return ErrClosed
	}
	s.errands = append(s.errands, e)
	s.mu.Unlock()
	s.signal()
	return <-e.done
}

// runErrand runs the oldest errand, and reports whether there was one.
func (s *Scheduler) runErrand() bool {
	s.mu.Lock()
	if len(s.errands) == 0 {
		s.mu.Unlock()
		return false
	}
	e := s.errands[0]
	s.errands = slices.Delete(s.errands, 0, 1)
	s.mu.Unlock()
	err := e.ctx.Err()
	if err == nil {
		err = e.work()
	}
	for errors.Is(err, llama.ErrNoRoom) && (s.evictIdle() || s.pauseNewest()) {
		err = e.work()
	}
	e.done <- err
	return true
}

func (s *Scheduler) dropErrands() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.errands {
		e.done <- ErrClosed
	}
	s.errands = nil
}
