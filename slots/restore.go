package slots

import (
	"context"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
	"simmer/slots/internal/tiers"
)

// restore is a slot's state on its way up from a lower tier. Goroutines read
// ahead, so that neither the disk nor the network holds up a batch for long.
type restore struct {
	tiers.Restore
	// reading has a loan to come for each item that is being read, in order. The unread ones follow.
	reading []chan loan
	unread  []*prefix.Item
	clock   fetchClock
	ctx     context.Context
	stop    context.CancelFunc
}

type loan struct {
	tiers.Loan
	item       *prefix.Item
	start, end time.Time
	err        error
}

func (s *Scheduler) startRestore(slot *slot, plan tiers.Restore) {
	r := &restore{Restore: plan, unread: plan.Items(), clock: s.newFetchClock(plan.End - plan.LocalEnd)}
	r.ctx, r.stop = context.WithCancel(context.Background())
	slot.restore = r
	s.readAhead(r)
}

func (s *Scheduler) readAhead(r *restore) {
	for len(r.unread) > 0 && (len(r.reading) == 0 || r.Remote && len(r.reading) < parallelFetches) {
		item, done := r.unread[0], make(chan loan, 1)
		r.unread, r.reading = r.unread[1:], append(r.reading, done)
		ctx, cancel := r.clock.bound(r.ctx)
		s.readers.Go(func() {
			defer cancel()
			start := time.Now()
			borrowed, err := s.cache.Borrow(ctx, item)
			done <- loan{borrowed, item, start, time.Now(), err}
		})
	}
}

// stopRestore leaves the slot with the state that is whole.
func (s *Scheduler) stopRestore(slot *slot) {
	slot.restore.stop()
	for _, done := range slot.restore.reading {
		s.readers.Go(func() { s.cache.Return((<-done).Loan) })
	}
	slot.restore = nil
	// The partial state that it has, if any, is not to be trusted.
	if s.shape.NeedsCheckpoints() && s.engine.Rewind(slot.id, len(slot.tokens)) != nil {
		s.clear(slot)
	}
}

// advanceRestores imports for about as long as a batch takes, so that restores and running streams share the engine.
func (s *Scheduler) advanceRestores() {
	const shortestTurn = 10 * time.Millisecond
	var timeUp <-chan time.Time
	// What is local goes first, and only that is worth holding up a batch for.
	for _, remote := range []bool{false, true} {
		for _, slot := range s.pool {
			for r := slot.restore; r != nil && r.Remote == remote; r = slot.restore {
				if timeUp == nil {
					timeUp = time.After(max(s.lastStep, shortestTurn))
				}
				giveWay := timeUp
				if remote && len(r.reading[0]) == 0 {
					if s.hasOtherWork() {
						break
					}
					giveWay = time.After(shortestTurn) // to requests that arrive meanwhile
				}
				select {
				case loan := <-r.reading[0]:
					r.reading = r.reading[1:]
					s.apply(slot, loan)
				case <-giveWay:
					return
				}
			}
		}
	}
}

// hasOtherWork reports whether some slot can decode, or has state to import.
func (s *Scheduler) hasOtherWork() bool {
	return slices.ContainsFunc(s.pool, func(slot *slot) bool {
		return slot.ready() || slot.restore != nil && len(slot.restore.reading[0]) > 0
	})
}

// apply puts the next item of a restore in place.
func (s *Scheduler) apply(slot *slot, loan loan) {
	defer s.cache.Return(loan.Loan)
	if loan.err != nil {
		s.requeue(s.vacate(slot))
		return
	}
	if loan.Remote {
		s.rates.fetches.add(len(loan.State), slot.restore.clock.count(loan.start, loan.end))
	}
	s.readAhead(slot.restore)
	err := s.load(slot, loan)
	for err != nil && (len(slot.restore.Pieces) > 0 || s.shape.WholeState) && s.evictIdle() {
		err = s.load(slot, loan)
	}
	if err != nil {
		s.refused(slot, loan.item, err)
		return
	}
	if j := slot.job; !j.begun {
		j.result.Tier = loan.slowest(j.result.Tier)
	}
	if r := slot.restore; len(r.Pieces) == 0 && r.Checkpoint == nil {
		r.stop()
		slot.restore = nil
		s.begin(slot)
	}
}

// slowest returns the loan's tier, unless other is slower.
func (l loan) slowest(other Tier) Tier {
	switch {
	case l.Remote || other == TierRemote:
		return TierRemote
	case l.DiskTime > 0 || other == TierDisk:
		return TierDisk
	}
	return TierRAM
}

func (s *Scheduler) load(slot *slot, loan loan) error {
	r, start := slot.restore, time.Now()
	if len(r.Pieces) > 0 {
		piece := r.Pieces[0]
		if err := s.engine.Import(slot.id, piece.From, piece.To, loan.State); err != nil {
			return err
		}
		slot.tokens, r.Pieces = append(slot.tokens, slot.job.tokens[piece.From:piece.To]...), r.Pieces[1:]
	} else {
		if err := s.engine.Restore(slot.id, loan.State); err != nil {
			return err
		}
		r.Checkpoint = nil
	}
	s.rates.restored(len(loan.State), time.Since(start), loan.DiskTime)
	return nil
}

// refused handles state that the engine would not take. It does not say whether for
// want of room, so the state is blamed only if the pool was free for it.
func (s *Scheduler) refused(slot *slot, item *prefix.Item, cause error) {
	alone := s.pool.running() == 1 && s.pool.cheapest(holdsState) == nil
	limit := len(slot.tokens)
	if alone && (item.Pos > 0 || len(slot.tokens)+len(item.Node.Tokens) <= s.shape.PoolSize) {
		s.cache.Discard(item, cause)
		limit = s.shape.SequenceSize
	}
	s.restart(slot, limit)
}
