package plan

import (
	"cmp"
	"math"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

// admit starts the first waiting request that can, or else idle work.
func (p *planner) admit() bool {
	if p.counters.Batches < p.admitAtBatch {
		return false
	}
	if len(p.waiting) == 0 {
		return p.admitIdleWork()
	}
	hasSlot := len(p.running) < p.shape.Slots
	order, room := p.fairOrder(), p.unpromisedCells()
	// blocked is the first request that does not fit.
	var blocked *Job
	// Finding what a job shares takes long, so far down the queue it must fit without that.
	searches := 4
	for _, j := range order {
		if !hasSlot || p.isHeldBack(j) || blocked != nil && !p.mayPass(j, blocked) {
			continue
		}
		needed := j.Cells() + p.headroom(j)
		if needed <= room || searches > 0 && needed-p.commonWithRunning(j) <= room {
			r := p.route(j)
			if awaited, tokens := p.sharedPrefill(j, r); awaited != nil {
				return p.do(await{j, awaited, tokens})
			}
			// Old text that is no longer cached is not worth computing, and may have been erased.
			if j.overlay != nil && r.End <= j.overlay.end().From {
				return p.do(dropOverlay{j})
			}
			if needed-p.sharedWithRunning(r.source, r.pooled) <= room {
				return p.place(j, p.withMovedChunks(j, r))
			}
		}
		blocked, searches = cmp.Or(blocked, j), searches-1
	}
	if victim, favoured := p.choosePreemption(order, hasSlot); victim != nil {
		return p.do(preempt{victim, favoured})
	}
	p.step.stalled = true
	return false
}

// headroom is the cells that are kept for a job's reply, so that it is seldom preempted.
func (w *World) headroom(j *Job) int {
	const mostCells, poolShare = 2048, 64
	cells := min(mostCells, w.shape.PoolCells/poolShare)
	switch {
	case j.Idle:
		return 0
	case j.MaxTokens > 0:
		return min(cells, j.MaxTokens-j.Generated)
	}
	return cells
}

// unpromisedCells is the room beside the running jobs, for which idle sequences make way. A job that is alone always fits.
func (w *World) unpromisedCells() int {
	if len(w.running) == 0 {
		return math.MaxInt
	}
	cells := w.shape.PoolCells
	for i, j := range w.running {
		counted := 0
		for _, earlier := range w.running[:i] {
			counted = max(counted, j.sequence.shared[earlier.sequence.id])
		}
		cells -= j.Cells() + w.headroom(j) - counted
	}
	return cells
}

// commonWithRunning is the most cells that a job could come to share with a running one.
func (w *World) commonWithRunning(j *Job) (cells int) {
	for _, other := range w.running {
		if other.sequence.serves(j) {
			cells = max(cells, prefix.Common(other.Tokens, j.cacheable()))
		}
	}
	return cells
}

// sharedWithRunning is how many of the first n cells of a sequence, which may be nil, a running job holds too.
func (w *World) sharedWithRunning(s *sequence, n int) (cells int) {
	if s == nil || w.shape.WholeState {
		return 0
	}
	for _, other := range w.running {
		if other.sequence == s {
			return n
		}
		cells = max(cells, s.shared[other.sequence.id])
	}
	return min(cells, n)
}

// place starts a job that fits, or else takes the next step toward a sequence and cells for it.
func (p *planner) place(j *Job, r route) bool {
	mayGo := func(s *sequence) bool { return s != r.source && !j.yieldsTo(s) }
	target := r.source
	if !r.reusing && !p.goesOnInPlace(j, r) {
		target = p.sequences.cheapestIdle(mayGo)
	}
	victim := p.sequences.cheapestIdle(func(s *sequence) bool { return holdsState(s) && s != target && mayGo(s) })
	// With nothing else to evict, the source's own branch must go.
	if r.source != nil && r.source.job == nil && (target == nil || victim == nil && p.lackingCells(j, r, target) > p.spareCells(j, r)) {
		target, victim = r.source, p.sequences.cheapestIdle(func(s *sequence) bool { return holdsState(s) && mayGo(s) })
	}
	if j.Idle && !p.leavesNewerAlone(j, r, target, victim) {
		return p.do(drop{j})
	}
	if p.lackingCells(j, r, target) <= 0 {
		victim = nil
	}
	if victim = cmp.Or(p.sharerOfChunks(r.source, r.chunks), victim); victim != nil {
		return p.evict(victim, admissionTimeout)
	}
	if (target != r.source || losesBranch(j, r)) && !p.isSaved(target, admissionTimeout) {
		return false
	}
	op := Place{Job: j, Seq: target.id, Source: target.id, Keep: r.pooled, Chunks: r.chunks, Restore: r.Restore, Score: p.score(j, r), route: r}
	if r.source != nil {
		op.Source = r.source.id
	}
	op.FetchTime = p.costs.fetchAllowance(r.End - r.LocalEnd)
	return p.do(op)
}

// goesOnInPlace reports whether a job takes its source over. It cuts a reply off if that needs no export, or else another conversation would go.
func (w *World) goesOnInPlace(j *Job, r route) bool {
	s := r.source
	switch {
	case s == nil || s.job != nil:
		return false
	case !losesBranch(j, r):
		return true
	}
	hasSpare := w.sequences.cheapestIdle(func(other *sequence) bool { return other != s && (!holdsState(other) || other.superseded) }) != nil
	return s.shiftedFrom == notShifted && r.pooled >= s.lastMark && (s.stored && !s.unsaved || !hasSpare)
}

// losesBranch reports whether taking the source over would cut off what is worth saving.
func losesBranch(j *Job, r route) bool {
	// What replaces a reply in idle time is that reply, as it will come back.
	replacesReply := j.Idle && !r.reusing && r.source.shiftedFrom == notShifted && r.pooled >= r.source.lastMark
	return r.pooled < len(r.source.tokens) && !replacesReply
}

// spareCells are those that a job should have, but can start without.
func (w *World) spareCells(j *Job, r route) int {
	cells := w.headroom(j)
	if len(r.Pieces) > 0 {
		cells += prefix.BlockTokens // an import holds a whole block for a moment
	}
	return cells
}

// lackingCells is how many more the pool must have free for a job to start in target, and for the running ones to reach their first tokens.
func (w *World) lackingCells(j *Job, r route, target *sequence) int {
	needed := j.Cells() + w.spareCells(j, r)
	kept := slices.Max(target.shared)
	if target == r.source {
		kept = max(kept, r.pooled)
	}
	if needed -= len(target.tokens) - kept; target == r.source || !w.shape.WholeState {
		needed -= r.pooled
	}
	for _, other := range w.running {
		needed += other.remaining() - chunkTokens(other.sequence.parked)
	}
	return needed - w.freeCells()
}

func (p *planner) score(j *Job, r route) float64 {
	visit := prefix.Visit{At: p.now, Tokens: len(j.Tokens)}
	switch {
	case j.Score != 0:
		return j.Score
	case !j.Idle:
		visit.Cached = r.seen
	case r.source != nil && r.pooled >= r.source.lastMark:
		// Idle work is no sign that a conversation has come back: it is worth what its turn was.
		return max(visit.Score(), r.source.score)
	}
	return visit.Score()
}

func (op await) commit(w *World, _ Outcome, _ time.Time) {
	op.job.State, op.job.awaited, op.job.awaitedTokens = AwaitingPrefix, op.awaited, op.tokens
	w.addCheckpoint(op.awaited, op.tokens)
}
