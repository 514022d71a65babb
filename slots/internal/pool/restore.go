package pool

import (
	"context"
	"time"

	"simmer/slots/internal/cache"
	"simmer/slots/internal/plan"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// A restore reads so many items ahead. One connection to a remote store is slow.
const (
	localReads  = 2
	remoteReads = 8
)

// restore is a sequence's state on its way up from the cache. Goroutines read
// ahead, so that neither the disk nor the network holds up a batch for long.
type restore struct {
	// pieces are the blocks to come. The checkpoint, if any, follows them.
	pieces []prefix.Piece
	// reading has the items that are being read, at most ahead, in order. The unread ones follow.
	reading []chan read
	unread  []*prefix.Item
	ahead   int
	reader  *cache.Reader
	clock   fetchClock
	ctx     context.Context
	stop    context.CancelFunc
}

type read struct {
	cache.Reference
	start, end time.Time
	err        error
}

func (p *Pool) startRestore(op plan.Place) {
	r := &restore{pieces: op.Restore.Pieces, unread: op.Restore.Items(), ahead: localReads, clock: fetchClock{left: remote.Timeout + op.FetchTime}}
	if op.Restore.Remote {
		r.ahead = remoteReads
	}
	r.reader = p.cache.NewReader()
	r.ctx, r.stop = context.WithCancel(context.Background())
	p.restores[op.Seq] = r
	p.readAhead(r)
}

func (p *Pool) readAhead(r *restore) {
	for len(r.unread) > 0 && len(r.reading) < r.ahead {
		item, done := r.unread[0], make(chan read, 1)
		r.unread, r.reading = r.unread[1:], append(r.reading, done)
		ctx, cancel := context.WithTimeoutCause(r.ctx, r.clock.left, remote.ErrSlow)
		p.readers.Go(func() {
			defer cancel()
			start := time.Now()
			reference, err := r.reader.Read(ctx, item)
			done <- read{reference, start, time.Now(), err}
		})
	}
}

func (p *Pool) stopRestore(seq int) {
	r := p.restores[seq]
	if r == nil {
		return
	}
	r.stop()
	for _, done := range r.reading {
		p.readers.Go(func() { (<-done).Release() })
	}
	p.restores[seq] = nil
}

// importState puts the next item of a restore in place, if it comes in time, and more within the budget.
func (p *Pool) importState(op plan.Import) (outcome plan.Outcome) {
	r, timeUp := p.restores[op.Seq], time.After(op.Wait)
	for bytes := 0; len(r.reading) > 0 && (bytes == 0 || bytes < op.Bytes); {
		var next read
		select {
		case next = <-r.reading[0]:
		default:
			select {
			case next = <-r.reading[0]:
			case <-timeUp:
				return outcome
			}
		}
		if r.reading = r.reading[1:]; next.err != nil {
			outcome.Status = plan.Gone
			return outcome
		}
		copied, err := p.load(op.Seq, r, next)
		if err != nil {
			outcome.Status, outcome.Err = plan.Failed, err
			return outcome
		}
		outcome.Copies, bytes = append(outcome.Copies, copied), bytes+copied.Bytes
	}
	if len(r.reading) == 0 {
		p.stopRestore(op.Seq)
	}
	return outcome
}

func (p *Pool) load(seq int, r *restore, item read) (copied plan.Copy, err error) {
	defer item.Release()
	copied = plan.Copy{Bytes: len(item.State), Tier: plan.TierRAM}
	if item.Remote {
		copied.Tier, copied.InTier = plan.TierRemote, r.clock.count(item.start, item.end)
	} else if item.DiskTime > 0 {
		copied.Tier, copied.InTier = plan.TierDisk, item.DiskTime
	}
	p.readAhead(r)
	start := time.Now()
	if len(r.pieces) > 0 {
		err = p.engine.Import(seq, r.pieces[0].From, r.pieces[0].To, item.State)
		r.pieces = r.pieces[1:]
	} else {
		err = p.engine.Restore(seq, item.State)
	}
	copied.InEngine = time.Since(start)
	return copied, err
}

// fetchClock counts down the time in which a restore has some fetch under way.
type fetchClock struct {
	left  time.Duration
	until time.Time
}

// count returns the part of a fetch's time that no earlier one covered.
func (c *fetchClock) count(start, end time.Time) time.Duration {
	spent := max(0, min(end.Sub(start), end.Sub(c.until)))
	if spent > 0 {
		c.left, c.until = c.left-spent, end
	}
	return spent
}
