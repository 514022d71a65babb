package slots

import (
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/tiers"
)

// checkpointSlack is how many tokens are cheaper to prefill again than a checkpoint is to keep.
const checkpointSlack = 16

const variableEnding = 256

// planCheckpoints chooses where a slot that resumes at from takes checkpoints. fork is
// where its prompt leaves all known ones, which is where others are likely to as well.
func (s *Scheduler) planCheckpoints(slot *slot, from, fork int) {
	j := slot.job
	slot.checkpoints = nil
	if !s.shape.NeedsCheckpoints() || j.NoCache {
		return
	}
	marks := j.Marks
	if len(marks) == 0 {
		marks = []int{j.lastMark()}
	}
	for i, mark := range marks {
		spaced := len(slot.checkpoints) == 0 || mark-slot.checkpoints[len(slot.checkpoints)-1] >= checkpointSlack
		if mark >= max(from, 1) && mark <= len(j.Prompt) && (spaced && mark >= checkpointSlack || i == len(marks)-1) {
			slot.checkpoints = append(slot.checkpoints, mark)
		}
	}
	slot.checkpoints = prefix.Thin(slot.checkpoints, len(j.Prompt), s.checkpointsPerRequest())
	// An opening message often ends in what varies: a date after the instructions, a question after a document.
	start := 0
	for _, end := range marks[:min(2, len(marks))] {
		if end-start >= 4*variableEnding && end-variableEnding > from {
			s.addCheckpoint(slot, end-variableEnding)
		}
		start = end
	}
	if fork >= from+checkpointSlack {
		s.addCheckpoint(slot, fork)
	}
	slot.checkpoints = spaceOut(slot.checkpoints, s.options.CheckpointSpacing)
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

// checkpointsPerRequest keeps one long prompt to a part of the budget.
func (s *Scheduler) checkpointsPerRequest() int {
	const fewest, most, budgetShare = 4, 64, 8
	if s.shape.WholeState {
		return fewest // each is a copy of all that comes before it
	}
	size := s.checkpointBytes
	if size == 0 {
		size = 64 << 20 // typical of a real model, until one has been measured
	}
	return int(min(max(max(s.options.RAMBytes, s.options.DiskBytes)/budgetShare/size, fewest), most))
}

// addCheckpoint plans one more checkpoint, if the slot has yet to decode up to pos.
func (s *Scheduler) addCheckpoint(slot *slot, pos int) {
	pos = slot.job.outsideImages(pos)
	ahead := pos > len(slot.tokens) && (slot.restore == nil || pos > slot.restore.End)
	if at, planned := slices.BinarySearch(slot.checkpoints, pos); s.shape.NeedsCheckpoints() && ahead && !planned {
		slot.checkpoints = slices.Insert(slot.checkpoints, at, pos)
	}
}

// takeCheckpoints takes those that the slot has reached. A window still has the
// cells for every position of the batch that was just decoded.
func (s *Scheduler) takeCheckpoints(slot *slot) {
	for len(slot.checkpoints) > 0 && slot.checkpoints[0] <= len(slot.tokens) {
		_ = s.storeCheckpoint(slot, slot.checkpoints[0], 0, s.patience(slot))
		slot.checkpoints = slot.checkpoints[1:]
	}
}

func (s *Scheduler) storeCheckpoint(slot *slot, pos, slack int, patience time.Duration) error {
	if !s.engine.Resumable(slot.id, pos) {
		return nil
	}
	deposit := tiers.Deposit{Key: tiers.Key{Namespace: slot.namespace, Tokens: slot.tokens[:pos]}, Score: slot.score, Patience: patience}
	return s.cache.StoreCheckpoint(deposit, slack, func(allocate tiers.Allocator) error {
		state, err := s.engine.Checkpoint(slot.id, pos, llama.Allocator(allocate))
		s.checkpointBytes = max(s.checkpointBytes, int64(len(state)))
		return err
	})
}
