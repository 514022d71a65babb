package resume

import (
	"context"
	"sync"
	"time"

	"simmer/server/internal/fault"
	"simmer/server/internal/wire"
)

// maxBytes is what a recording keeps of its end: some 15,000 tokens of a chat.
const maxBytes = 4 << 20

// pieceBytes bounds the copy that each reader holds while its client reads.
const pieceBytes = 64 << 10

// recording is the bytes of one stream.
type recording struct {
	// stop ends the request, and release leaves that to its client's connection again.
	stop, release func()
	startedAt     time.Time
	// expiry is set once the stream has ended, and belongs to the lock of Streams.
	expiry *time.Timer

	mu sync.Mutex
	// data follows the dropped bytes. What it holds is never written over, so a reader may keep a part of it.
	data    []byte
	dropped int
	// allocated is the size of the array that data is a part of.
	allocated int
	endedAt   time.Time
	// changed is closed at the next bytes or the end. It is nil while no reader waits.
	changed chan struct{}
}

func (r *recording) add(lines []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	excess := max(0, len(r.data)+len(lines)-maxBytes)
	fromData := min(excess, len(r.data))
	r.data, lines, r.dropped = r.data[fromData:], lines[excess-fromData:], r.dropped+excess
	// append alone would keep all of one huge event behind its end.
	if size := len(r.data) + len(lines); size > cap(r.data) {
		r.allocated = size + size/4
		r.data = append(make([]byte, 0, r.allocated), r.data...)
	}
	r.data = append(r.data, lines...)
	r.wake()
}

func (r *recording) bytes() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.allocated
}

func (r *recording) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endedAt = time.Now()
	r.wake()
}

func (r *recording) wake() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

// state returns the count of all bytes so far, and the time of the end, which is zero before it.
func (r *recording) state() (size int, endedAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.dropped + len(r.data), r.endedAt
}

// from returns the bytes from an offset on, and a channel to wait on for more, which is nil after the end.
func (r *recording) from(offset int) ([]byte, <-chan struct{}, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if size := r.dropped + len(r.data); offset < r.dropped || offset > size {
		return nil, nil, fault.Invalid("from must be between %d and %d: only those bytes of the stream are kept", r.dropped, size)
	}
	if r.endedAt.IsZero() && r.changed == nil {
		r.changed = make(chan struct{})
	}
	return r.data[offset-r.dropped:], r.changed, nil
}

// replay sends the stream from an offset until it ends.
func (r *recording) replay(ctx context.Context, reply *wire.Reply, offset int) error {
	for {
		data, more, err := r.from(offset)
		if err != nil {
			return err
		}
		if err := sendInPieces(reply, data); err != nil || more == nil {
			return err
		}
		offset += len(data)
		select {
		case <-more:
		case <-ctx.Done():
			return nil
		}
	}
}

// sendInPieces sends the headers even if there is no data.
func sendInPieces(reply *wire.Reply, data []byte) error {
	for {
		n := min(len(data), pieceBytes)
		if err := reply.Raw(string(data[:n])); err != nil || n == len(data) {
			return err
		}
		data = data[n:]
	}
}
