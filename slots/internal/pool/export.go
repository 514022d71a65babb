package pool

import (
	"errors"
	"time"

	"simmer/slots/internal/cache"
	"simmer/slots/internal/plan"
)

var errBudgetSpent = errors.New("the step has copied enough")

// export stores at least one item that the cache lacks, and more within the budget.
func (p *Pool) export(op plan.Export) (outcome plan.Outcome) {
	bytes := 0
	copyOut := func(read func() ([]byte, error)) error {
		if bytes > 0 && bytes >= op.Bytes {
			return errBudgetSpent
		}
		start := time.Now()
		state, err := read()
		if err == nil {
			bytes += len(state)
			outcome.Copies = append(outcome.Copies, plan.Copy{Bytes: len(state), InEngine: time.Since(start)})
		}
		return err
	}
	var err error
	outcome.Reached, err = p.cache.StoreBlocks(op.Deposit, func(from, to int, allocate cache.Allocator) error {
		return copyOut(func() ([]byte, error) { return p.engine.Export(op.Seq, from, to, allocate) })
	})
	if c := op.Checkpoint; err == nil && c != nil && p.resumes(c.Seq, len(c.Tokens)) {
		err = p.cache.StoreCheckpoint(c.Deposit, c.Slack, func(allocate cache.Allocator) error {
			return copyOut(func() ([]byte, error) { return p.engine.Checkpoint(c.Seq, len(c.Tokens), allocate) })
		})
	}
	switch {
	case err == nil:
		outcome.Status = plan.Complete
	case errors.Is(err, errBudgetSpent):
	case errors.Is(err, cache.ErrBusy):
		outcome.Status = plan.Busy
	case errors.Is(err, cache.ErrFull):
		outcome.Status = plan.NoRoom
	default:
		p.log.Warn("cannot store a conversation's state", "cause", err)
		outcome.Status = plan.Failed
	}
	return outcome
}

func (p *Pool) resumes(seq, pos int) bool {
	from, to := p.engine.ResumableRange(seq)
	return from <= pos && pos <= to
}
