package cache

import (
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// These bound the buffers that wait to be used again. A few are enough, since each export frees about what it takes.
const maxIdleBuffers, maxIdleBytes = 4, 256 << 20

// HostMemory allocates size bytes outside the Go heap, or returns nil. Any goroutine may call it, and free.
type HostMemory = func(size int) (memory []byte, free func())

// buffers hands out the memory for state. It is outside the Go heap, where freed state would linger and double the budget.
// Full blocks have one size, and so have checkpoints, so a buffer is used again rather than have fresh pages fault.
// Its methods need no lock.
type buffers struct {
	// pinned may be nil.
	pinned HostMemory
	mu     sync.Mutex
	// idle is oldest first.
	idle      []allocation
	idleBytes int
}

// allocation is whole pages.
type allocation struct {
	memory []byte
	free   func()
}

// buffer is state that is counted by its references.
type buffer struct {
	State []byte
	allocation
	refs   atomic.Int32
	source *buffers
}

func footprint(size int64) int64 {
	page := int64(os.Getpagesize())
	return (size + page - 1) / page * page
}

// take returns a buffer with one reference. Its State has old content, so all of it must be written.
func (b *buffers) take(size int) (*buffer, error) {
	allocated, err := b.allocate(int(footprint(int64(size))))
	if err != nil {
		return nil, errors.Join(ErrFull, err)
	}
	taken := &buffer{State: allocated.memory[:size:size], allocation: allocated, source: b}
	return taken.retain(), nil
}

func (b *buffers) allocate(size int) (allocation, error) {
	if reused, found := b.takeIdle(size); found {
		return reused, nil
	}
	if b.pinned != nil {
		if memory, free := b.pinned(size); memory != nil {
			return allocation{memory, free}, nil
		}
	}
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	return allocation{memory, func() { _ = unix.Munmap(memory) }}, err
}

func (b *buffers) takeIdle(size int) (allocation, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, idle := range slices.Backward(b.idle) {
		if len(idle.memory) == size {
			b.idle = slices.Delete(b.idle, i, i+1)
			b.idleBytes -= size
			return idle, true
		}
	}
	return allocation{}, false
}

func (b *buffers) put(unused allocation) {
	if len(unused.memory) > maxIdleBytes {
		unused.free()
		return
	}
	b.mu.Lock()
	b.idle = append(b.idle, unused)
	b.idleBytes += len(unused.memory)
	b.mu.Unlock()
	b.trim(maxIdleBuffers)
}

// trim frees idle buffers until at most so many are left, within maxIdleBytes.
func (b *buffers) trim(count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.idle) > count || b.idleBytes > maxIdleBytes {
		b.idle[0].free()
		b.idleBytes -= len(b.idle[0].memory)
		b.idle = slices.Delete(b.idle, 0, 1)
	}
}

func (b *buffer) retain() *buffer {
	b.refs.Add(1)
	return b
}

// Release ends a reference. It needs no lock, and does nothing to nil.
func (b *buffer) Release() {
	if b != nil && b.refs.Add(-1) == 0 {
		b.source.put(b.allocation)
	}
}
