package inflight

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

// pieceBytes is the most that is read at once, and all that a dropped upload keeps while it waits for its client.
const pieceBytes = 32 << 10

// upload is a body on its way in. No read goes straight into data, so another request can discard that while the client stalls.
type upload struct {
	mu        sync.Mutex
	data      []byte
	discarded bool
}

func (u *upload) add(piece []byte, capacity int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.discarded {
		return
	}
	if cap(u.data) < capacity {
		u.data = append(make([]byte, 0, capacity), u.data...)
	}
	u.data = append(u.data, piece...)
}

// discard returns what had arrived.
func (u *upload) discard() (data []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	data, u.data = u.data, nil
	u.discarded = true
	return data
}

// Receive reads a request's body into memory, where wire.ReadBody finds it.
// Room is taken as the bytes arrive, so a length that is only announced takes none from others.
func (c *Claim) Receive(r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	if err := c.beginUpload(r.ContentLength); err != nil {
		return err
	}
	body, err := c.read(r.Body, int(r.ContentLength))
	if err != nil {
		return err
	}
	// JSON of a shape that is refused before it is decoded takes no work, and so does not wait to be told.
	if jsonvalue.CheckShape(body) == nil {
		c.work = WorkFor(body)
	}
	wire.SetBody(r, body)
	return nil
}

// beginUpload refuses at once a body for which even the other uploads could not make room.
func (c *Claim) beginUpload(announced int64) error {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	room := b.limits.Held - b.held
	for _, other := range b.uploads {
		room += other.held
	}
	if announced > room {
		return b.errFull()
	}
	b.uploads = append(b.uploads, c)
	return nil
}

func (c *Claim) read(body io.Reader, announced int) (data []byte, err error) {
	defer func() {
		b := c.budget
		b.mu.Lock()
		defer b.mu.Unlock()
		b.uploads = slices.DeleteFunc(b.uploads, func(other *Claim) bool { return other == c })
		if data = c.upload.discard(); c.dropped {
			err = fault.Overloaded("the body came slowly, and its room was needed for later requests")
		}
	}()
	piece := make([]byte, pieceBytes)
	for size, capacity := 0, 0; ; {
		n, err := body.Read(piece)
		if size += n; size > wire.MaxBodyBytes {
			return nil, wire.ErrBodyTooLarge
		}
		grown := capacity
		if size > capacity {
			grown = capacityFor(size, announced)
		}
		if err := c.hold(int64(grown - capacity)); err != nil {
			return nil, err
		}
		capacity = grown
		c.upload.add(piece[:n], capacity)
		switch {
		case errors.Is(err, io.EOF):
			return nil, nil
		case err != nil:
			return nil, fault.Invalid("cannot read the request body: %v", err)
		}
	}
}

// capacityFor grows in steps that end at the announced length exactly, so that only a third of a body is ever copied.
func capacityFor(size, announced int) int {
	if size > announced {
		return min(size+size/2, wire.MaxBodyBytes)
	}
	capacity := announced
	for capacity/4 >= size {
		capacity /= 4
	}
	return capacity
}
