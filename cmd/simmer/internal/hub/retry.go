package hub

import (
	"context"
	"errors"
	"time"
)

// transient marks a failure that another attempt may not meet.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// pauseAsked is a refusal that says when to come back.
type pauseAsked struct {
	error
	pause time.Duration
	// isRateLimit means that the server works, so that the refusal is no failure.
	isRateLimit bool
}

// backoff counts failures in a row.
type backoff struct {
	first    time.Duration
	attempts int
	// mostPaused, unless 0, bounds the sum of the pauses that the server asks for.
	mostPaused time.Duration
	report     reporter

	failures int
	// paused is the time that went to those pauses.
	paused time.Duration
}

func (f fetcher) newBackoff() *backoff {
	b := &backoff{first: f.limits.firstBackoff, attempts: f.limits.attempts, report: f.report}
	if f.hasFallback {
		b.mostPaused = f.limits.cachedPause
	}
	return b
}

// again waits for the next attempt, and reports whether err deserves one.
func (b *backoff) again(ctx context.Context, err error) bool {
	wait := b.first << b.failures
	asked, isAsked := errors.AsType[pauseAsked](err)
	if !asked.isRateLimit {
		b.failures++
	}
	if _, ok := errors.AsType[transient](err); !ok || b.failures >= b.attempts {
		return false
	}
	if isAsked {
		if b.mostPaused > 0 && b.paused+asked.pause > b.mostPaused {
			return false
		}
		b.report.line("waiting: %v", err)
		wait += asked.pause
		b.paused += wait
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(wait):
		return true
	}
}
