package slots

import (
	"context"
	"time"

	"simmer/slots/internal/remote"
	"simmer/slots/internal/tiers"
)

// Remote is an S3-compatible store through which servers share state. The zero value is none.
type Remote struct{ store *remote.Store }

// OpenRemote returns the store at s3://BUCKET/PREFIX. Its endpoint, region and
// credentials come from the AWS variables and files. Nothing is sent to it yet.
func OpenRemote(url string) (Remote, error) {
	store, err := remote.Open(url)
	return Remote{store}, err
}

// outlives reports whether some tier keeps state when the process ends.
func (o Options) outlives() bool { return o.DiskBytes > 0 || o.Remote.store != nil }

// lookUp learns what other servers have stored of a job's prompt. The job may use that until done is called.
func (s *Scheduler) lookUp(j *job) (done func()) {
	s.cache.Refresh()
	s.mu.Lock()
	costs := tiers.Costs{PerToken: s.snapshot.SecondsPerToken}
	s.mu.Unlock()
	key := tiers.Key{Namespace: j.Namespace, Tokens: j.cacheable()}
	return s.cache.LookUp(j.ctx, tiers.Query{Key: key, NeedsCheckpoint: s.shape.NeedsCheckpoints(), Costs: costs})
}

// parallelFetches is how far a restore reads ahead in the store, one of whose connections is slow.
const parallelFetches = 8

// fetchClock adds up the time in which a restore had some fetch under way, and ends it when that is too long.
type fetchClock struct {
	left  time.Duration
	until time.Time
}

// newFetchClock allows a little more than recomputing would take.
func (s *Scheduler) newFetchClock(tokens int) fetchClock {
	const untilMeasured = 2 * time.Millisecond
	perToken := time.Duration(s.rates.prefill.secondsPerUnit() * float64(time.Second))
	if perToken == 0 {
		perToken = untilMeasured
	}
	return fetchClock{left: remote.Patience + time.Duration(tokens)*perToken}
}

func (c *fetchClock) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.left, remote.ErrSlow)
}

// count returns the part of a fetch's time that no earlier one covered.
func (c *fetchClock) count(start, end time.Time) time.Duration {
	spent := max(0, min(end.Sub(start), end.Sub(c.until)))
	if spent > 0 {
		c.left, c.until = c.left-spent, end
	}
	return spent
}
