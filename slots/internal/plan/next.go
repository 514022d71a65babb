package plan

import (
	"math"
	"time"
)

// Next plans a step. One that changes who has what does nothing else, and takes microseconds. Any other has at most
// one import, one export and one batch. It is valid until the next call.
func (w *World) Next(now time.Time) Step {
	if len(w.cleanups) > 0 {
		return Step{Ops: w.cleanups}
	}
	p := planner{World: w, now: now, step: Step{Ops: w.memory.ops[:0]}}
	if p.takeCheckpoint() || p.overflowed && p.makeRoom() || p.runTask() || p.shiftFullContext() || p.applyPatches() || p.admit() || p.evictDearCells() {
		return p.step
	}
	batch, cells := p.planBatch()
	if cells > p.freeCells() && p.makeRoom() {
		return p.step
	}
	p.importState(batch != nil)
	p.exportState()
	if batch != nil {
		p.do(batch)
	}
	return p.step
}

// planner builds one step. Those of its methods that return only a bool report whether the step is then whole.
type planner struct {
	*World
	now       time.Time
	step      Step
	hasExport bool
}

func (p *planner) do(op Op) bool {
	p.step.Ops = append(p.step.Ops, op)
	return true
}

// isDue reports whether a moment has come, and otherwise has the scheduler wake for it.
func (p *planner) isDue(at time.Time) bool {
	if at.After(p.now) && (p.step.WakeAt.IsZero() || at.Before(p.step.WakeAt)) {
		p.step.WakeAt = at
	}
	return !at.After(p.now)
}

// runTask alternates tasks with the batches and the imports of jobs.
func (p *planner) runTask() bool {
	if len(p.tasks) == 0 || p.turns.tookTask && len(p.running)+len(p.waiting) > 0 {
		return false
	}
	return p.tasks[0].Cells > p.freeCells() && p.makeRoom() || p.do(RunTask{p.tasks[0]})
}

func (op RunTask) commit(w *World, outcome Outcome, _ time.Time) {
	w.counters.Batches += min(outcome.Inputs, 1)
	w.counters.BatchSlots += outcome.Inputs
	w.counters.PromptTokens += outcome.Tokens
	if outcome.Status == NoRoom && w.canMakeRoom() {
		w.overflowed = true
		return
	}
	w.turns.tookTask = true
	w.endTask(outcome.Err)
}

// Commit takes in what came of the step that Next has just returned.
func (w *World) Commit(step Step, done Done) {
	if w.cleanups, w.memory.ops = nil, step.Ops; len(step.Ops) == 0 {
		w.memory = stepMemory{} // it points to jobs that have ended
	}
	if step.stalled {
		w.admitAtBatch = w.counters.Batches + quantum/4
	}
	for i, s := range w.sequences {
		if s.resumable = (Range{To: math.MaxInt}); len(done.Resumable) > 0 {
			s.resumable = done.Resumable[i]
		}
	}
	for i, op := range step.Ops {
		op.commit(w, done.Outcomes[i], done.At)
	}
}

func (Clear) commit(*World, Outcome, time.Time)        {}
func (Unpark) commit(*World, Outcome, time.Time)       {}
func (ForgetDrafts) commit(*World, Outcome, time.Time) {}
func (Distrust) commit(*World, Outcome, time.Time)     {}
func (Wipe) commit(*World, Outcome, time.Time)         {}

func (op Release) commit(w *World, outcome Outcome, _ time.Time) {
	if outcome.Status != OK {
		w.discard(w.sequences[op.Seq])
	}
}
