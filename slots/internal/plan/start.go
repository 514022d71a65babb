package plan

import (
	"slices"
	"time"
)

const noSlot = -1

// slot is what clients see of a running request, and of the last one.
type slot struct {
	job      *Job
	sequence *sequence
	note     any
	// lastID is that of its latest job.
	lastID int
}

// slotShowing returns the slot whose last request left its state in a sequence, or nil.
func (w *World) slotShowing(s *sequence) *slot {
	if slot := &w.slots[s.slot]; slot.sequence == s {
		return slot
	}
	return nil
}

// chooseSlot keeps a conversation under its number, and otherwise takes the free one that was used longest ago.
func (w *World) chooseSlot(j *Job, r route) int {
	best := j.Result.Slot
	if best == noSlot && slices.Contains(r.passed, r.source) {
		best = r.source.slot
	}
	if best != noSlot && w.slots[best].job == nil {
		return best
	}
	best = noSlot
	for i, slot := range w.slots {
		if slot.job == nil && (best == noSlot || slot.lastID < w.slots[best].lastID) {
			best = i
		}
	}
	return best
}

func (op Place) commit(w *World, outcome Outcome, now time.Time) {
	j, s, r := op.Job, w.sequences[op.Seq], op.route
	source := w.sequences[op.Source]
	if s != r.source {
		w.evicted(s)
	}
	w.assign(j, s, r, now)
	j.Score, s.score = op.Score, op.Score
	if r.Declined {
		w.costs.doubtRestores()
	}
	switch {
	case outcome.Status != OK:
		w.restart(j, 0, now)
		return
	case source == s:
		w.sequences.truncate(s, op.Keep)
	case w.shape.WholeState:
		w.sequences.fork(source, s, op.Keep, 0)
	default:
		w.sequences.fork(source, s, op.Keep, op.Keep)
	}
	s.namespace, s.parked = j.Namespace, op.Chunks
	w.planCheckpoints(j, max(r.End, op.Keep), r.seen)
	// The checkpoint that a snapshot stands for must outlive it.
	if s.isSnapshot && s.unsaved && r.End == op.Keep && !slices.Contains(s.checkpoints, op.Keep) {
		s.checkpoints = slices.Insert(s.checkpoints, 0, op.Keep)
	}
	s.saving = saving{exported: s.exported}
	if len(r.Pieces) == 0 && r.Checkpoint == nil {
		w.begin(j, now)
		return
	}
	j.State, s.restore = Restoring, &r.Restore
}

// assign gives a job a sequence, and a request a slot too.
func (w *World) assign(j *Job, s *sequence, r route, now time.Time) {
	w.dequeue(j)
	w.running = append(w.running, j)
	j.sequence, s.job, j.sinceBatch = s, j, w.counters.Batches
	last := conversation{}
	if r.source != nil {
		last = r.source.conversation
	}
	if !j.Idle {
		last.slot, last.marks = w.chooseSlot(j, r), j.Marks
		for _, passed := range r.passed {
			passed.superseded = true
		}
		j.Result.Slot, w.slots[last.slot] = last.slot, slot{job: j, sequence: s, note: j.Note, lastID: j.ID}
		j.tenant.running++
	}
	s.conversation = conversation{lastMark: j.lastMark(), slot: last.slot, marks: last.marks, reusesChunks: j.ReuseChunk > 0 && w.shape.CanShift}
	if j.admittedAt.IsZero() {
		j.admittedAt, j.Result.QueueTime = now, now.Sub(j.ArrivedAt)
	}
	if !j.begun {
		j.Result.Tier, j.Result.Stored = TierPool, j.PromptDone(r.Reach)
	}
}

// begin lets a job decode, now that its state is in place.
func (w *World) begin(j *Job, now time.Time) {
	s := j.sequence
	// Other work on the pool may have recycled a window's old cells since the route was chosen.
	if !s.resumesAt(len(s.tokens)) {
		w.restart(j, len(s.tokens)-1, now)
		return
	}
	j.State, j.waitedForRoom, s.unsaved = Prefilling, false, !j.NoCache
	w.unpark(s)
	w.wakeAwaiting()
	switch {
	case j.Idle && j.remaining() == 0:
		w.end(j, nil, now)
	case !j.Idle && !j.begun:
		j.begun, j.Result.Cached = true, j.PromptDone(len(s.tokens))+chunkTokens(s.parked)
		j.Result.Moved = s.shiftedFrom != notShifted || len(s.parked) > 0
		if j.overlay != nil {
			j.Result.Patched = j.overlay.patchTokens + j.PromptTokens - j.overlay.forkAt
		}
		w.counters.countCached(j.Result.Tier, j.Result.Cached)
		w.notices = append(w.notices, Notice{Owner: j.Owner, Result: j.Result})
	}
}

// restart queues a job again whose state could not be put in place. The engine does not say whether that was for want of room.
// If it cannot have been, or waiting has not helped, the job next takes at most limit tokens from the cache.
func (w *World) restart(j *Job, limit int, now time.Time) {
	s, state := j.sequence, Queued
	switch {
	case w.sequences.cheapestIdle(holdsState) != nil:
		w.overflowed = true
	case len(w.running) > 1 && !j.waitedForRoom:
		state, j.waitedForRoom = Preempted, true
	default:
		j.resumeLimit = min(j.resumeLimit, limit)
	}
	w.requeue(j, state, now)
	w.discard(s)
	if j.Idle && state == Preempted {
		w.end(j, nil, now)
	}
}
