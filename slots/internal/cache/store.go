package cache

import (
	"errors"

	"simmer/slots/internal/prefix"
)

var (
	// ErrFull means that no tier has room for an item of this value.
	ErrFull = errors.New("the cache is full of more valuable state")
	// ErrBusy means that there will be room once the disk has caught up.
	ErrBusy = errors.New("the cache is waiting for the disk")
)

// Allocator returns a buffer of exactly size bytes, or ErrFull or ErrBusy. An export calls it once at most.
type Allocator = func(size int) ([]byte, error)

// StoreBlocks calls export for each block of the deposit that the cache lacks, in order, until one fails.
// It returns the position up to which the cache then has them.
func (c *Cache) StoreBlocks(d prefix.Deposit, export func(from, to int, allocate Allocator) error) (reached int, err error) {
	err = c.deposit(d, func(path []*prefix.Node) error {
		for _, node := range path {
			reached = node.Start
			// A block that the deposit shares only in part cannot be made from it, should it have been lost since.
			if !node.Block.Held() && prefix.Common(node.Tokens, d.Tokens[node.Start:]) < len(node.Tokens) {
				return ErrBusy
			}
			if err := c.writer.store(&node.Block, func(allocate Allocator) error { return export(node.Start, node.End(), allocate) }); err != nil {
				return err
			}
			reached = min(node.End(), len(d.Tokens))
		}
		return nil
	})
	return reached, err
}

// StoreCheckpoint calls export for a checkpoint at the deposit's end, unless there is one at most slack tokens before it.
func (c *Cache) StoreCheckpoint(d prefix.Deposit, slack int, export func(allocate Allocator) error) error {
	pos := len(d.Tokens)
	return c.deposit(d, func(path []*prefix.Node) error {
		if found := c.match(d.Key).Checkpoints(); len(found) > 0 && found[len(found)-1].Pos >= pos-slack {
			c.writer.enqueue(found[len(found)-1])
			return nil
		}
		node := path[len(path)-1]
		node.Raise(d.Score, c.rescored)
		checkpoint := node.Checkpoint(pos)
		checkpoint.Score = d.Score
		return c.writer.store(checkpoint, export)
	})
}

// deposit takes cutting and mu, and calls store with the deposit's nodes, which stay in the tree even if it lets go of mu.
func (c *Cache) deposit(d prefix.Deposit, store func(path []*prefix.Node) error) error {
	if len(d.Tokens) == 0 {
		return nil
	}
	c.cutting.Lock()
	defer c.cutting.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	path := c.root(d.Namespace).Insert(d.Tokens, d.Growing)
	last := path[len(path)-1]
	defer c.release(c.retain(&last.Block))
	c.match(d.Key).Touch(len(d.Tokens), d.Score, c.rescored)
	markUsed(path, d.Tokens)
	err := store(path)
	if !d.Growing && (last.Block.Held() || errors.Is(err, ErrFull)) {
		c.uploader.enqueue(last)
	}
	return err
}

// store has a retained item exported into RAM, unless a local tier holds it, and queues it for the disk.
// It needs mu, and lets go of it for the export, which may copy hundreds of megabytes.
func (w *writer) store(item *prefix.Item, export func(Allocator) error) error {
	if item.Held() {
		w.enqueue(item)
		return nil
	}
	var state *buffer
	var cancelReservation func()
	err := w.unlocked(func() error {
		return export(func(size int) (_ []byte, err error) {
			w.mu.Lock()
			cancelReservation, err = w.ram.reserve(item, int64(size), w.mayTake(item))
			w.mu.Unlock()
			if err != nil {
				return nil, err
			}
			if state, err = w.ram.buffers.take(size); err != nil {
				return nil, err
			}
			return state.State, nil
		})
	})
	defer state.Release()
	if cancelReservation != nil {
		cancelReservation()
	}
	if err != nil {
		return err
	}
	if w.ram.lacks(item, state) {
		w.ram.keep(item, state)
	}
	w.enqueue(item)
	return nil
}
