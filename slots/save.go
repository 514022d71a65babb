package slots

import (
	"errors"
	"math"
	"slices"
	"time"

	"simmer/slots/internal/tiers"
)

const (
	never = time.Duration(math.MaxInt64)
	// saveDelay leaves the engine to the work that follows a reply at once.
	saveDelay = 250 * time.Millisecond
	// saveSlice bounds how long saving in the background keeps a request waiting.
	saveSlice = 5 * time.Millisecond
	// diskPatience is the longest that state which must leave the pool waits for a full RAM tier to drain.
	diskPatience = time.Second
)

// patience is how long to wait for the disk. Other requests wait too, so with any running it is short.
func (s *Scheduler) patience(slot *slot) time.Duration {
	if running := s.pool.running(); running > 1 || running == 1 && slot.job == nil {
		return diskPatience / 10
	}
	return diskPatience
}

// saveNow saves all of an idle slot that is about to lose its state.
func (s *Scheduler) saveNow(slot *slot) { s.save(slot, s.patience(slot), never) }

var errSliceOver = errors.New("the time for saving is over")

// save offers an idle slot's state to the lower tiers, for about limit. The slot
// stays unsaved if trying again would store more.
func (s *Scheduler) save(slot *slot, patience, limit time.Duration) (sliceOver bool) {
	if !slot.unsaved {
		return false
	}
	start, exported := time.Now(), false
	deposit := tiers.Deposit{Key: slot.exact(), Score: slot.score, Patience: patience}
	err := s.cache.StoreBlocks(deposit, func(from, to int, allocate tiers.Allocator) error {
		if exported && time.Since(start) > limit {
			return errSliceOver
		}
		exported = true
		_, err := s.engine.Export(slot.id, from, to, allocate)
		return err
	})
	if err == nil && s.shape.NeedsCheckpoints() {
		err = s.storeCheckpoint(slot, len(slot.tokens), checkpointSlack, patience)
	}
	slot.unsaved = errors.Is(err, errSliceOver) || errors.Is(err, tiers.ErrBusy)
	if err != nil && !slot.unsaved && !errors.Is(err, tiers.ErrFull) {
		s.options.Log.Warn("cannot store a slot's state", "cause", err)
	}
	return errors.Is(err, errSliceOver)
}

// saveBesideStreams does for about the time of a step what placing a request would do all at once, so that
// running streams go on meanwhile. It reports whether more is left.
func (s *Scheduler) saveBesideStreams(r route) (more bool) {
	if !slices.ContainsFunc(s.pool, (*slot).streams) {
		return false
	}
	return slices.ContainsFunc(s.pool, func(slot *slot) bool {
		goesOn := slot == r.source && r.pooled == len(slot.tokens)
		return slot.job == nil && !goesOn && s.save(slot, 0, max(s.lastStep, saveSlice))
	})
}

// saveIdle saves a little of what the idle slots hold, and returns when to call it again.
func (s *Scheduler) saveIdle() time.Duration {
	next := never
	for _, slot := range s.pool {
		if slot.job != nil || !slot.unsaved {
			continue
		}
		if wait := saveDelay - time.Since(slot.idleSince); wait > 0 {
			next = min(next, wait)
			continue
		}
		patience := saveSlice
		if s.pool.running() > 0 {
			patience = 0
		}
		if s.save(slot, patience, saveSlice); slot.unsaved {
			next = time.Millisecond
		}
	}
	return next
}
