package tiers

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"simmer/slots/internal/prefix"
)

// ram is the RAM tier. bytes never exceeds the budget.
type ram struct {
	buffers   map[*prefix.Item]*buffer
	ranking   prefix.Ranking
	bytes     int64
	evictions int
	// passing is the one item that did not earn a place and is here only on its way to disk.
	passing *prefix.Item
}

// buffer is mapped outside the Go heap, where freed state would linger and double the budget.
type buffer struct {
	data []byte
	refs int
}

func newBuffer(size int) (*buffer, error) {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, errors.Join(ErrFull, err)
	}
	return &buffer{data: data, refs: 1}, nil
}

func (c *Cache) release(b *buffer) {
	if b == nil {
		return
	}
	if b.refs--; b.refs == 0 {
		_ = unix.Munmap(b.data)
	}
}

func footprint(size int64) int64 {
	page := int64(os.Getpagesize())
	return (size + page - 1) / page * page
}

// allocate returns a buffer that keepInRAM can take, if the lock is held until then.
func (c *Cache) allocate(item *prefix.Item, size int, deadline time.Time) (*buffer, error) {
	for {
		err := c.makeRoom(item, int64(size))
		if errors.Is(err, ErrFull) && c.diskMayTake(item) {
			err = nil
			if c.ram.passing != nil {
				err = ErrBusy
			}
		}
		switch {
		case err == nil:
			return newBuffer(size)
		case !errors.Is(err, ErrBusy) || !c.waitUntil(deadline):
			return nil, err
		}
	}
}

// makeRoom evicts what is worth less than item, if that is enough and none of it waits for the disk.
func (c *Cache) makeRoom(item *prefix.Item, size int64) error {
	victims, enough := c.ram.ranking.Victims(item, c.ram.bytes+footprint(size)-c.options.RAMBytes)
	if !enough {
		return ErrFull
	}
	for _, victim := range victims {
		if c.disk.unwritten[victim] {
			return ErrBusy
		}
	}
	for _, victim := range victims {
		c.dropFromRAM(victim)
		c.ram.evictions++
	}
	return nil
}

// waitUntil waits for a change, and reports false if the deadline has passed.
func (c *Cache) waitUntil(deadline time.Time) bool {
	left := time.Until(deadline)
	if left <= 0 {
		return false
	}
	timer := time.AfterFunc(left, c.broadcast)
	defer timer.Stop()
	c.changed.Wait()
	return true
}

func (c *Cache) broadcast() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changed.Broadcast()
}

// promote keeps state that was read from a lower tier, if it is worth its room.
func (c *Cache) promote(item *prefix.Item, state *buffer) {
	size := int64(len(state.data))
	// An item has one size, which the file of another computation need not share.
	if !item.InRAM && (!item.OnDisk || item.Bytes == size) && c.makeRoom(item, size) == nil {
		state.refs++
		c.keepInRAM(item, state)
	}
}

// keepInRAM takes over the caller's reference to state.
func (c *Cache) keepInRAM(item *prefix.Item, state *buffer) {
	if item.InRAM {
		c.release(state)
		return
	}
	item.InRAM, item.Bytes = true, int64(len(state.data))
	c.ram.buffers[item] = state
	if c.ram.bytes+footprint(item.Bytes) > c.options.RAMBytes {
		c.ram.passing = item
		return
	}
	c.ram.bytes += footprint(item.Bytes)
	c.ram.ranking.Add(item)
}

func (c *Cache) dropFromRAM(item *prefix.Item) {
	if !item.InRAM {
		return
	}
	if c.ram.passing == item {
		c.ram.passing = nil
	} else {
		c.ram.bytes -= footprint(item.Bytes)
		c.ram.ranking.Remove(item)
	}
	c.release(c.ram.buffers[item])
	delete(c.ram.buffers, item)
	item.InRAM = false
	c.prune(item.Node)
}
