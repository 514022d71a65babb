package archive

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"simmer/server/internal/fault"
)

const (
	// maxQueuedBytes bounds the records that wait for a slow disk. Past it, new ones are not written.
	maxQueuedBytes = 64 << 20
	// changeBytes is about what a change takes in the queue.
	changeBytes = 512

	// settleTime is the longest that a reply waits for a write, and removalTime the longest that a deletion does.
	settleTime, removalTime = 250 * time.Millisecond, 30 * time.Second
	warningInterval         = time.Minute
)

var errSlow = errors.New("the cache folder does not answer")

// writer makes changes one at a time. It has a goroutine only while there are some.
type writer struct {
	log *slog.Logger

	mu          sync.Mutex
	queue       []change
	queuedBytes int
	warnedAt    time.Time
}

type change struct {
	bytes int
	apply func() error
	// err is set before done is closed.
	err  *error
	done chan struct{}
}

// offer queues a change unless the disk is far behind.
func (w *writer) offer(bytes int, apply func() error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.queuedBytes > maxQueuedBytes {
		w.warn(errSlow)
		return
	}
	w.add(bytes, apply)
}

// await makes a change that must not be left out. It is still made if the wait runs out.
func (w *writer) await(apply func() error) error {
	w.mu.Lock()
	c := w.add(0, apply)
	w.mu.Unlock()
	select {
	case <-c.done:
		return *c.err
	case <-time.After(removalTime):
		return errSlow
	}
}

// add needs mu.
func (w *writer) add(bytes int, apply func() error) change {
	c := change{changeBytes + bytes, apply, new(error), make(chan struct{})}
	w.queuedBytes += c.bytes
	if w.queue = append(w.queue, c); len(w.queue) == 1 {
		go w.run(c)
	}
	return c
}

// run leaves each change in the queue until it is made.
func (w *writer) run(next change) {
	for more := true; more; {
		next, more = w.finish(next, guarded(next.apply))
	}
}

func guarded(apply func() error) (err error) {
	defer fault.Recover(&err)
	return apply()
}

func (w *writer) finish(c change, err error) (next change, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if *c.err = err; err != nil {
		w.warn(err)
	}
	close(c.done)
	w.queuedBytes -= c.bytes
	w.queue[0] = change{}
	if w.queue = w.queue[1:]; len(w.queue) == 0 {
		return change{}, false
	}
	return w.queue[0], true
}

// warn needs mu.
func (w *writer) warn(cause error) {
	if time.Since(w.warnedAt) > warningInterval {
		w.warnedAt = time.Now()
		w.log.Warn("some history and stored responses will not outlast a restart", "cause", cause)
	}
}

func (w *writer) flush(ctx context.Context) error {
	w.mu.Lock()
	if len(w.queue) == 0 {
		w.mu.Unlock()
		return nil
	}
	done := w.queue[len(w.queue)-1].done
	w.mu.Unlock()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
