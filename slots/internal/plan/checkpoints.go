package plan

import (
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

const (
	// checkpointSlack is how many tokens are cheaper to prefill again than a checkpoint is to keep.
	checkpointSlack = 16
	// variableEnding is how much of a long opening message may be what varies: a date after the instructions, a question after a document.
	variableEnding = 256
)

// planCheckpoints chooses where a job that resumes at from takes checkpoints. fork is
// where its prompt leaves all known ones, which is where others are likely to as well.
func (w *World) planCheckpoints(j *Job, from, fork int) {
	s := j.sequence
	if s.checkpoints = nil; !w.shape.needsCheckpoints() || j.NoCache {
		return
	}
	marks := j.Marks
	if len(marks) == 0 {
		marks = []int{j.lastMark()}
	}
	for i, mark := range marks {
		isSpaced := len(s.checkpoints) == 0 || mark-s.checkpoints[len(s.checkpoints)-1] >= checkpointSlack
		if mark >= max(from, 1) && mark <= j.PromptTokens && (isSpaced && mark >= checkpointSlack || i == len(marks)-1) {
			s.checkpoints = append(s.checkpoints, mark)
		}
	}
	s.checkpoints = prefix.Thin(s.checkpoints, j.PromptTokens, w.mostCheckpoints(j.PromptTokens-from))
	start := 0
	for _, end := range marks[:min(2, len(marks))] {
		if end-start >= 4*variableEnding && end-variableEnding > from {
			w.addCheckpoint(j, end-variableEnding)
		}
		start = end
	}
	if fork >= from+checkpointSlack {
		w.addCheckpoint(j, fork)
	}
	s.checkpoints = spaceOut(s.checkpoints, w.shape.CheckpointSpacing)
}

// mostCheckpoints keeps a prefill of so many tokens to a part of the cache, and to about one for each batch, since each may end one.
func (w *World) mostCheckpoints(tokens int) int {
	// They are dense near the end, so with fewer a short history has none in its middle.
	const fewest, most, budgetShare, ofWholeState = 6, 32, 8, 4
	if w.shape.WholeState {
		return ofWholeState // each is a copy of all that comes before it
	}
	bytes := int64(w.costs.checkpointBytes)
	if bytes == 0 {
		bytes = 64 << 20 // typical of a real model
	}
	return max(fewest, min(most, tokens/w.shape.BatchTokens, int(w.shape.CacheBytes/budgetShare/bytes)))
}

// spaceOut keeps the last position however near it is, since the next turn resumes there.
func spaceOut(positions []int, spacing int) (kept []int) {
	for i, pos := range positions {
		if i == 0 || i == len(positions)-1 || pos-kept[len(kept)-1] >= spacing {
			kept = append(kept, pos)
		}
	}
	return kept
}

// addCheckpoint plans one more, if the job has yet to decode up to pos.
func (w *World) addCheckpoint(j *Job, pos int) {
	s, pos := j.sequence, j.outsideImages(pos)
	isAhead := pos > len(s.tokens) && (s.restore == nil || pos > s.restore.End)
	if at, isPlanned := slices.BinarySearch(s.checkpoints, pos); w.shape.needsCheckpoints() && isAhead && !isPlanned {
		s.checkpoints = slices.Insert(s.checkpoints, at, pos)
	}
}

// takeCheckpoint comes before all else, while a window still has the cells for every position of the last batch.
// Recurrent state forks for nothing, so a spare sequence keeps it, and nobody waits for the copy.
func (p *planner) takeCheckpoint() bool {
	for _, s := range p.sequences {
		if !s.atCheckpoint() || !p.isDue(s.retryAt) {
			continue
		}
		pos := s.checkpoints[0]
		spare := p.sequences.cheapestIdle(func(other *sequence) bool {
			return other != s && (!holdsState(other) || other.superseded && !other.unsaved)
		})
		switch {
		case spare == nil || p.shape.Window > 0 || p.shape.WholeState || !s.resumesAt(pos):
			return p.do(Checkpoint{Seq: s.id, Deposit: prefix.Deposit{Key: prefix.Key{Namespace: s.namespace, Tokens: s.tokens[:pos]}, Score: s.score}})
		case holdsState(spare):
			return p.do(Evict{spare.id})
		}
		return p.do(Snapshot{Seq: spare.id, Source: s.id, Pos: pos})
	}
	return false
}

func (op Checkpoint) commit(w *World, outcome Outcome, now time.Time) {
	s := w.sequences[op.Seq]
	for _, item := range outcome.Copies {
		w.costs.checkpointBytes = max(w.costs.checkpointBytes, item.Bytes)
	}
	if w.noteExport(s, outcome, now); outcome.Status != Busy || s.hasWaited(streamTimeout, now) {
		s.checkpoints = s.checkpoints[1:]
	}
}

func (op Snapshot) commit(w *World, outcome Outcome, now time.Time) {
	source, s := w.sequences[op.Source], w.sequences[op.Seq]
	if source.checkpoints = source.checkpoints[1:]; outcome.Status != OK {
		w.discard(s)
		return
	}
	w.keepAsSnapshot(source, s, op.Pos, now)
}

// keepAsSnapshot notes that s, which was empty, is a fork of source at pos.
func (w *World) keepAsSnapshot(source, s *sequence, pos int, now time.Time) {
	w.sequences.fork(source, s, pos, pos)
	s.conversation = source.conversation
	// The next turn resumes at the last mark, and only an edit at an earlier one.
	s.superseded = pos < source.lastMark
	s.lastMark, s.idleSince = pos, now
	s.unsaved, s.isSnapshot = true, true
}
