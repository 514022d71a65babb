package plan

import (
	"slices"
	"time"
)

// isFull reports whether a job that may shift its context has to.
func (w *World) isFull(j *Job) bool { return len(j.Tokens) >= w.shape.SequenceTokens }

// shiftFullContext makes room in a full sequence, once that is saved. It moves the state where it can, which only
// approximates a cold run, and else has it recomputed.
func (p *planner) shiftFullContext() bool {
	const leastRoom = 4
	i := slices.IndexFunc(p.running, p.isFull)
	if i < 0 || !p.isSaved(p.running[i].sequence, streamTimeout) {
		return false
	}
	j, s := p.running[i], p.running[i].sequence
	held := len(j.Tokens) - 1
	keep := max(0, min(j.Shift.Keep, p.shape.SequenceTokens-leastRoom))
	discard := min(j.Shift.Discard, held-keep-1)
	if discard <= 0 {
		discard = max(1, (held-keep)/2)
	}
	op := Splice{Seq: s.id, Keep: keep, Chunk: Chunk{From: keep + discard, To: held, At: keep}}
	// A job that lost its sequence just as that became full has yet to get all of its state back.
	op.Moves = p.shape.CanShift && len(s.tokens) == held &&
		!slices.ContainsFunc(p.running, func(other *Job) bool { return s.shared[other.sequence.id] > op.Chunk.From })
	if sharer := p.sharerOfChunks(s, []Chunk{op.Chunk}); op.Moves && sharer != nil {
		return p.evict(sharer, streamTimeout)
	}
	return p.do(op)
}

func (op Splice) commit(w *World, outcome Outcome, now time.Time) {
	s := w.sequences[op.Seq]
	j := s.job
	j.Tokens = slices.Concat(j.Tokens[:op.Keep], j.Tokens[op.Chunk.From:])
	j.PromptTokens, j.Marks = len(j.Tokens)-1, []int{op.Keep}
	j.furthest, j.Result.Truncated = 0, true
	switch {
	case !op.Moves:
		w.requeue(j, Queued, now)
	case outcome.Status != OK:
		w.restart(j, op.Keep, now)
	default:
		w.sequences.truncate(s, op.Keep)
		s.parked = []Chunk{op.Chunk}
		w.unpark(s)
	}
}
