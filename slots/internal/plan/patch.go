package plan

import (
	"slices"
	"time"
)

// awaitsPatches reports whether a job has computed its base as far as it goes.
func (j *Job) awaitsPatches() bool {
	s := j.sequence
	return j.overlay != nil && s.restore == nil && !s.isPatched() && len(s.tokens) == j.overlay.forkAt
}

// exactEnd is how many of the job's tokens its sequence is to have exact state for, at most.
func (j *Job) exactEnd() int {
	if j.overlay != nil {
		return j.overlay.forkAt
	}
	return j.PromptTokens
}

// PromptDone is how many tokens of the request's prompt need no more computing, when the job's sequence has so many.
func (j *Job) PromptDone(held int) int {
	o := j.overlay
	if o == nil {
		return held
	}
	left := j.PromptTokens - held
	if held <= o.forkAt {
		left += o.patchTokens
	}
	return max(0, len(o.prompt)-left)
}

// applyPatches forks a job off its base. Another sequence keeps that, or else the cache does. Streams get a batch between two.
func (p *planner) applyPatches() bool {
	i := slices.IndexFunc(p.running, func(j *Job) bool { return j.awaitsPatches() && !j.sequence.atCheckpoint() })
	if i < 0 || p.turns.tookPatches && slices.ContainsFunc(p.running, func(j *Job) bool { return j.State == Decoding }) {
		return false
	}
	j, s := p.running[i], p.running[i].sequence
	if j.overlay.patchTokens > p.freeCells() && p.makeRoom() {
		return true
	}
	op := ApplyPatches{Job: j, Seq: s.id, At: len(s.tokens), Base: NoSequence, Patches: j.overlay.patches}
	base := p.sequences.cheapestIdle(func(other *sequence) bool {
		return len(other.exact().Tokens) == op.At && other.shared[s.id] == op.At && other.resumesAt(op.At)
	})
	switch spare := p.sequences.cheapestIdle(func(*sequence) bool { return true }); {
	case base != nil:
		op.Base = base.id
	case spare == nil:
		return p.isSaved(s, streamTimeout) && p.do(op)
	case holdsState(spare):
		return p.evict(spare, streamTimeout)
	default:
		op.Base, op.Forks = spare.id, true
	}
	return p.do(op)
}

func (op ApplyPatches) commit(w *World, outcome Outcome, now time.Time) {
	j, s := op.Job, w.sequences[op.Seq]
	if outcome.Status != OK {
		w.discard(s)
		if op.Forks {
			w.discard(w.sequences[op.Base])
		}
		w.dropOverlay(j, now)
		return
	}
	if op.Base != NoSequence {
		base := w.sequences[op.Base]
		if op.Forks {
			w.keepAsSnapshot(s, base, op.At, now)
		}
		base.conversation, j.overlay.base = s.conversation, base
		base.idleSince = now
	}
	s.shiftedFrom, s.patched, j.overlay.sequence = 0, j.overlay, s
	w.countBatch(j, true, outcome.Elapsed, now)
	w.countPrefill(j, j.overlay.patchTokens)
	w.turns.tookPatches = true
}

// patchedSequence returns the job's, or nil. A preempted job goes on in that, unless it has been evicted.
func (j *Job) patchedSequence() *sequence {
	if o := j.overlay; o != nil && o.sequence != nil && o.sequence.patched == o {
		return o.sequence
	}
	return nil
}

// discardPatched leaves the base to stand for a job that no longer runs.
func (w *World) discardPatched(j *Job) {
	s := j.patchedSequence()
	if s == nil {
		return
	}
	if slot := w.slotShowing(s); slot != nil {
		slot.sequence = j.overlay.base
	}
	w.discard(s)
}

func (op dropOverlay) commit(w *World, _ Outcome, now time.Time) { w.dropOverlay(op.job, now) }

// dropOverlay has a job go on from its own prompt, computed exactly.
func (w *World) dropOverlay(j *Job, now time.Time) {
	if j.sequence != nil {
		w.requeue(j, Queued, now)
	}
	w.discardPatched(j)
	o := j.overlay
	if j.Generated == 0 {
		j.Result.Cached, j.Result.Stored, j.Result.Patched = 0, 0, 0
	}
	j.Tokens = slices.Concat(o.prompt, j.Tokens[j.PromptTokens:])
	j.PromptTokens, j.Marks = len(o.prompt), o.marks
	j.overlay, j.furthest = nil, 0
}

// describeOverlay puts the result of a job that is ending in terms of its own prompt.
func (j *Job) describeOverlay() {
	o, r := j.overlay, &j.Result
	held := len(r.Tokens)
	r.Base, r.Computed = j.Tokens[:j.PromptTokens], j.PromptDone(min(held, o.forkAt))
	r.Tokens = slices.Concat(o.prompt, j.Tokens[j.PromptTokens:])[:j.PromptDone(held)]
}
