package plan

import (
	"cmp"
	"slices"
	"time"
)

func (w *World) freeCells() int { return w.shape.PoolCells - w.sequences.cells() }

// canMakeRoom is false when one request, or a task, has the pool to itself.
func (w *World) canMakeRoom() bool {
	return w.sequences.cheapestIdle(holdsState) != nil || len(w.running) > 1 || len(w.running) == 1 && len(w.tasks) > 0
}

// makeRoom frees cells that are needed now: idle work goes first, then idle sequences, then the newest request of the busiest tenant.
func (p *planner) makeRoom() bool {
	victim := p.sequences.cheapestIdle(holdsState)
	switch idleWork := p.runningIdleWork(); {
	case !p.canMakeRoom():
		return false
	case idleWork != nil && (victim == nil || len(p.running) > 1 || idleWork.yieldsTo(victim)):
		return p.do(drop{idleWork})
	case victim != nil:
		p.evict(victim, streamTimeout)
		return true
	}
	newest := slices.MaxFunc(p.running, func(a, b *Job) int { return cmp.Or(byLoad(a, b), a.ID-b.ID) })
	return p.do(preempt{job: newest})
}

// evict empties an idle sequence, or else goes on saving it.
func (p *planner) evict(s *sequence, timeout time.Duration) bool {
	return p.isSaved(s, timeout) && p.do(Evict{s.id})
}

// evictDearCells empties the idle sequences that the cache has, if attention spans the whole pool and so they slow all others.
func (p *planner) evictDearCells() bool {
	if p.shape.Sliced || len(p.running) == 0 {
		return false
	}
	victim := p.sequences.cheapestIdle(func(s *sequence) bool {
		return s.stored && !s.unsaved && !s.reusesChunks && len(s.tokens) > slices.Max(s.shared)
	})
	return victim != nil && p.do(Evict{victim.id})
}

func (op Evict) commit(w *World, _ Outcome, _ time.Time) {
	w.evicted(w.sequences[op.Seq])
	w.overflowed = false
}

func (w *World) evicted(s *sequence) {
	if holdsState(s) && !s.superseded {
		w.counters.PoolEvictions++
	}
	w.sequences.clear(s)
}
