package plan

import (
	"cmp"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

const (
	// saveDelay leaves the engine to the work that follows a reply at once.
	saveDelay = 250 * time.Millisecond
	// retryDelay is how often a cache that waits for the disk is asked again.
	retryDelay = 2 * time.Millisecond
	// If the disk takes nothing for this long, state is dropped: sooner if a running request waits for that than if a new one does.
	streamTimeout    = time.Second
	admissionTimeout = 10 * time.Second

	// A step's import, and its export, each get about the time of a batch: at least the first, and beside streams at most the second.
	shortestCopy = 5 * time.Millisecond
	longestCopy  = 40 * time.Millisecond
)

func (w *World) copyTime() time.Duration {
	limit := w.costs.lastBatch
	switch {
	case len(w.running) == 0:
		limit = 0 // a request may arrive at any moment
	case slices.ContainsFunc(w.running, func(j *Job) bool { return j.State == Decoding }):
		limit = min(limit, longestCopy)
	}
	return max(limit, shortestCopy)
}

// importState goes on with the restore that will end first. A local one is worth holding up a batch for, and a remote one is not.
func (p *planner) importState(hasBatch bool) {
	var next *sequence
	for _, j := range p.running {
		s := j.sequence
		if s.restore != nil && (next == nil || cmp.Or(trueFirst(next.restore.Remote, s.restore.Remote), len(s.restore.Pieces)-len(next.restore.Pieces)) < 0) {
			next = s
		}
	}
	if next == nil {
		return
	}
	op := Import{Seq: next.id, Bytes: p.costs.imports.within(p.copyTime()), Wait: p.copyTime()}
	if !hasBatch {
		op.Wait = shortestCopy
	} else if next.restore.Remote {
		op.Wait = 0
	}
	p.do(op)
}

func (op Import) commit(w *World, outcome Outcome, now time.Time) {
	s := w.sequences[op.Seq]
	j, rest := s.job, s.restore
	w.turns.tookTask = false
	for _, item := range outcome.Copies {
		w.costs.imported(item)
		w.counters.ImportedBytes += int64(item.Bytes)
		if !j.begun {
			j.Result.Tier = slower(j.Result.Tier, item.Tier)
		}
		if len(rest.Pieces) == 0 {
			rest.Checkpoint = nil
			continue
		}
		s.tokens = append(s.tokens, j.Tokens[len(s.tokens):rest.Pieces[0].To]...)
		s.exported, rest.Pieces = len(s.tokens), rest.Pieces[1:]
	}
	switch {
	case outcome.Status == Gone:
		w.requeue(j, Queued, now)
	case outcome.Status != OK:
		w.refused(j, rest.Items()[0], outcome.Err, now)
	case len(rest.Pieces) == 0 && rest.Checkpoint == nil:
		s.restore = nil
		w.begin(j, now)
	}
}

// refused blames an item that the engine would not take only if the pool was free for it.
func (w *World) refused(j *Job, item *prefix.Item, cause error, now time.Time) {
	limit := len(j.sequence.tokens)
	isAlone := len(w.running) == 1 && w.sequences.cheapestIdle(holdsState) == nil
	if isAlone && (item.Pos > 0 || limit+len(item.Node.Tokens) <= w.shape.PoolCells) {
		w.cleanups = append(w.cleanups, Distrust{item, cause})
		limit = w.shape.SequenceTokens
	}
	w.restart(j, limit, now)
}

// exportState exports the blocks of running jobs as they are computed, so that an eviction is cheap and a crash loses little.
// The rest of a sequence follows once it has been idle for a moment.
func (p *planner) exportState() {
	var oldest *sequence
	for _, s := range p.sequences {
		switch {
		case !s.unsaved:
		case s.job != nil && len(s.exact().Tokens)-s.exported >= prefix.BlockTokens:
			p.export(s, true)
		case s.job == nil && (oldest == nil || s.idleSince.Before(oldest.idleSince)):
			oldest = s
		}
	}
	if oldest != nil && (p.closing || p.isDue(oldest.idleSince.Add(saveDelay))) {
		p.export(oldest, false)
	}
}

// isSaved reports whether a sequence may lose its state. If not, it goes on saving that.
func (p *planner) isSaved(s *sequence, timeout time.Duration) bool {
	if !s.unsaved || s.hasWaited(timeout, p.now) {
		return true
	}
	p.export(s, false)
	return false
}

func (s *saving) hasWaited(timeout time.Duration, now time.Time) bool {
	return !s.busySince.IsZero() && now.Sub(s.busySince) >= timeout
}

// export leaves the last, short block of a sequence that is growing.
func (p *planner) export(s *sequence, growing bool) {
	if p.hasExport || !p.isDue(s.retryAt) {
		return
	}
	op := Export{Seq: s.id, Bytes: p.costs.exports.within(p.copyTime()), Deposit: prefix.Deposit{Key: s.exact(), Score: s.score, Growing: growing}}
	if p.shape.needsCheckpoints() && !growing {
		op.Checkpoint = &Checkpoint{Seq: s.id, Slack: checkpointSlack, Deposit: op.Deposit}
		if s.isSnapshot {
			op.Checkpoint.Slack = 0
		}
	}
	p.hasExport = p.do(op)
}

func (op Export) commit(w *World, outcome Outcome, now time.Time) {
	s := w.sequences[op.Seq]
	w.noteExport(s, outcome, now)
	switch outcome.Status {
	case OK, Busy:
		s.exported = outcome.Reached
		return
	case Complete:
		s.exported = outcome.Reached
	default:
		s.exported = len(op.Tokens)
	}
	if !op.Growing {
		s.unsaved, s.stored = false, outcome.Status == Complete
	}
}

func (w *World) noteExport(s *sequence, outcome Outcome, now time.Time) {
	for _, item := range outcome.Copies {
		w.costs.exports.add(item.Bytes, item.InEngine)
	}
	if outcome.Status != Busy || len(outcome.Copies) > 0 {
		s.busySince = time.Time{}
	}
	if outcome.Status == Busy {
		s.busySince, s.retryAt = cmp.Or(s.busySince, now), now.Add(retryDelay)
	}
}
