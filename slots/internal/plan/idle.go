package plan

import (
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

// These bound the idle work that waits. The oldest is dropped.
const (
	maxIdleWork      = 64
	maxIdleWorkBytes = 128 << 20
)

// addIdleWork puts the newest first: its conversation is the likeliest to go on.
func (w *World) addIdleWork(j *Job) {
	for _, other := range slices.Concat(w.waiting, w.running) {
		if !other.Idle && other.covers(j) {
			return
		}
	}
	w.enqueue(j, Queued, j.ArrivedAt)
	kept, bytes := 0, 0
	for _, waiting := range w.idleWork[:min(len(w.idleWork), maxIdleWork)] {
		bytes += 4 * (len(waiting.Tokens) + len(waiting.Follows))
		for _, image := range waiting.Images {
			bytes += image.Bytes
		}
		if bytes <= maxIdleWorkBytes {
			kept++
		}
	}
	w.idleWork = slices.Delete(w.idleWork, kept, len(w.idleWork))
}

// covers reports whether j is the request that idle work was meant for.
func (j *Job) covers(idleWork *Job) bool {
	return !j.NoCache && j.Namespace == idleWork.Namespace && prefix.Common(j.Tokens, idleWork.Tokens) >= idleWork.lastMark()
}

// yieldsTo reports whether j is a guess at a next turn, and a sequence has later state.
func (j *Job) yieldsTo(s *sequence) bool {
	return j.Follows != nil && holdsState(s) && !s.superseded && s.idleSince.After(j.ArrivedAt)
}

// runningIdleWork returns the one job of that kind that may be running, or nil.
func (w *World) runningIdleWork() *Job {
	if i := slices.IndexFunc(w.running, func(j *Job) bool { return j.Idle }); i >= 0 {
		return w.running[i]
	}
	return nil
}

// preemptIdleWork keeps what that has computed.
func (w *World) preemptIdleWork(now time.Time) {
	if j := w.runningIdleWork(); j != nil {
		s := j.sequence
		w.requeue(j, Preempted, now)
		s.idleSince = j.ArrivedAt // or the job would yield to its own state
	}
}

// admitIdleWork starts the next, if all requests are streaming and leave room.
func (p *planner) admitIdleWork() bool {
	if len(p.idleWork) == 0 || len(p.running) == len(p.sequences) || slices.ContainsFunc(p.running, func(j *Job) bool { return j.State != Decoding }) {
		return false
	}
	j := p.idleWork[0]
	r := p.route(j)
	left := len(j.Tokens) - r.End
	// Restoring a conversation is not worth the few tokens after its last checkpoint, and neither is a batch beside streams.
	isWorthwhile := left > checkpointSlack || left > 0 && len(p.running) == 0 && (r.source != nil && len(r.Pieces) == 0 || r.End < j.lastMark())
	switch {
	case !isWorthwhile || p.hasForgotten(prefix.Key{Namespace: j.Namespace, Tokens: j.Follows}):
		return p.do(drop{j})
	case j.Cells()-p.sharedWithRunning(r.source, r.pooled) > p.unpromisedCells():
		p.step.stalled = true
		return false
	}
	return p.place(j, p.withMovedChunks(j, r))
}

// leavesNewerAlone reports whether idle work can start in target, which may be nil, without the loss of state that it yields to.
func (w *World) leavesNewerAlone(j *Job, r route, target, victim *sequence) bool {
	if target == nil || target == r.source && j.yieldsTo(target) && r.pooled < target.lastMark {
		return false
	}
	return victim != nil || w.lackingCells(j, r, target) <= w.spareCells(j, r)
}

// hasForgotten reports whether most of a prompt would have to be prefilled again, pushing out what took its place.
func (w *World) hasForgotten(prompt prefix.Key) bool {
	known := w.cache.Known(prompt)
	for _, s := range w.sequences {
		if s.namespace == prompt.Namespace {
			known = max(known, prefix.Common(s.tokens, prompt.Tokens))
		}
	}
	return known < len(prompt.Tokens)-max(checkpointSlack, len(prompt.Tokens)/10)
}

func (op drop) commit(w *World, _ Outcome, now time.Time) {
	w.end(op.job, nil, now)
	w.overflowed = false
}
