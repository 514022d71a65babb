package llama

// These are the recipes for taking a wrong draft back. Attention drops its cells. Recurrent layers have two ways:
// the engine rolls a few tokens back, for any number of sequences; or one sequence returns to a mark before its span.

import (
	"errors"
	"fmt"
	"slices"
)

const notMarked = -1

// draftUndo is what it takes to undo the drafts of the last batch.
type draftUndo struct {
	// marked is the position whose recurrent state the scratch sequence holds, or notMarked.
	marked int
	// oldest is, for each sequence, the first position that its window had before the batch.
	oldest []int
	// rolledBack says of each sequence whether it may have been rolled back since its last batch.
	rolledBack []bool
}

func newDraftUndo(sequences int) draftUndo {
	return draftUndo{marked: notMarked, oldest: make([]int, sequences), rolledBack: make([]bool, sequences)}
}

// prepareDrafts comes before a batch in which so many spans have a draft.
func (c *Context) prepareDrafts(spans []Span, drafts int) error {
	if c.shape.Window > 0 {
		for _, span := range spans {
			c.drafts.oldest[span.Seq] = c.oldest(span.Seq)
		}
	}
	// The engine cuts unequal spans into several passes. A later one may move a sequence's state without
	// its snapshots, and a rollback then succeeds with those of another sequence.
	size := spans[0].size()
	rollsBack := size <= c.shape.Rollback+1 && !slices.ContainsFunc(spans, func(s Span) bool { return s.size() != size })
	switch {
	case c.shape.WholeState:
		return errors.New("this model cannot take a draft back")
	case !c.shape.Recurrent || rollsBack:
		return nil
	case drafts > 1:
		return fmt.Errorf("a recurrent model takes several drafts only in equal spans of at most %d tokens", c.shape.Rollback+1)
	}
	span := spans[slices.IndexFunc(spans, func(s Span) bool { return len(s.Draft) > 0 })]
	if err := c.completeRollback(span.Seq); err != nil {
		return err
	}
	c.mark(span.Seq, span.Pos)
	return nil
}

// Settle keeps the first n tokens of a sequence whose draft was just decoded, and returns how many it then has.
// After a draft that is too long to roll back, that is all of it or none of its span. After an error, clear seq.
func (c *Context) Settle(seq, n int) (int, error) {
	defer c.unmark()
	isWhole := c.Resumable(seq, n)
	switch {
	case isWhole:
	case c.drafts.marked != notMarked:
		return c.drafts.marked, c.revert(seq)
	case c.shape.Recurrent:
		isWhole, c.drafts.rolledBack[seq] = true, true
	default:
		// Attention in chunks keeps less than a window. It is enough that no cell was recycled.
		isWhole = c.oldest(seq) <= c.drafts.oldest[seq]
	}
	if !isWhole || !c.remove(seq, n, toEnd) {
		return 0, fmt.Errorf("the state at position %d is gone", n)
	}
	return n, nil
}

// completeRollback must come before the recurrent state of seq is shared. A rollback only notes which snapshot
// that one sequence is to read next, so another holder of its state would go on from the whole wrong draft.
func (c *Context) completeRollback(seq int) error {
	if !c.drafts.rolledBack[seq] {
		return nil
	}
	c.drafts.rolledBack[seq] = false
	state, err := getState(c.c, seq, partialState, heap)
	if err != nil {
		return err
	}
	return c.Restore(seq, state)
}

// mark keeps the recurrent state of seq, which has n tokens. The engine copies it when seq next changes it.
func (c *Context) mark(seq, n int) {
	if c.shape.Recurrent {
		c.drafts.marked = n
		c.share(seq, c.scratch(), n, n)
	}
}

func (c *Context) unmark() {
	if c.drafts.marked != notMarked {
		c.drafts.marked = notMarked
		c.Clear(c.scratch())
	}
}

// revert takes a recurrent sequence back to its mark.
func (c *Context) revert(seq int) error {
	c.share(c.scratch(), seq, c.drafts.marked, c.drafts.marked)
	if !c.remove(seq, c.drafts.marked, toEnd) {
		return fmt.Errorf("cannot take a sequence back to %d tokens", c.drafts.marked)
	}
	return nil
}
