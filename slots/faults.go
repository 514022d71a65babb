package slots

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/tiers"
)

// defaultHangTime is far above one batch of the largest model on a slow CPU.
const defaultHangTime = 15 * time.Minute

var errNotFinite = errors.New("the model's output is not a number: its file, an adapter or a flag such as the KV type may be at fault")

// fail ends the jobs of slots whose state cannot be trusted, and finds out whether the engine still works.
func (s *Scheduler) fail(cause error, failed ...*slot) {
	s.options.Log.Error("a batch failed, and with it its requests", "cause", cause)
	for _, slot := range failed {
		s.clear(slot)
		s.finish(slot, cause)
	}
	if err := s.engine.Probe(); err != nil && !errors.Is(err, llama.ErrNoRoom) {
		s.loseDevice(err)
	}
}

// loseDevice stops the scheduler without reading anything more from the pool.
func (s *Scheduler) loseDevice(cause error) {
	for _, slot := range s.pool {
		slot.unsaved = false
	}
	s.stopBy(context.Background())
	s.reportLoss(fmt.Errorf("the device no longer computes: %w", cause))
}

func (s *Scheduler) reportLoss(cause error) {
	if s.options.OnDeviceLost != nil {
		s.options.OnDeviceLost(cause)
	}
}

// watch returns a stopped timer that reports a hang.
func (s *Scheduler) watch() *time.Timer {
	timer := time.AfterFunc(never, func() { s.reportLoss(fmt.Errorf("the device has not answered for %v", s.options.hangTime)) })
	timer.Stop()
	return timer
}

// next keeps a generator's faults to its own request.
func (s *Scheduler) next(j *job, logits []float32) (token llama.Token, more bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.options.Log.Error("a reply failed", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the reply failed: %v", cause)
		}
	}()
	// One such value in the last layer's output spreads to every logit.
	if math.IsNaN(float64(logits[0])) {
		return llama.NoToken, false, errNotFinite
	}
	return j.generator.Next(logits)
}

// purge starts the pool afresh after a NaN, which spreads even from freed and masked cells. It may
// have come from the tiers, or have reached them through any running job, so their paths go too.
// A job fails only if recomputing it gives another.
func (s *Scheduler) purge(spoiled []*slot) {
	s.options.Log.Error("emptying the pool", "cause", errNotFinite)
	var failed []*slot
	for _, slot := range s.pool {
		if j := slot.job; j != nil {
			s.cache.DiscardPath(tiers.Key{Namespace: j.Namespace, Tokens: j.tokens})
			j.result.Cached, j.result.Stored, j.result.Tier = 0, 0, TierPool
			if met := slices.Contains(spoiled, slot); met && j.metNaN {
				failed = append(failed, slot)
			} else {
				j.metNaN = j.metNaN || met
				s.requeue(s.vacate(slot))
			}
		}
		s.clear(slot)
	}
	s.engine.Wipe()
	s.congested = false
	for _, slot := range failed {
		s.finish(slot, errNotFinite)
	}
}
