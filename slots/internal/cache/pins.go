package cache

import (
	"context"
	"slices"

	"simmer/slots/internal/prefix"
)

// A pin's state is a path in a namespace of its own. Requests only read it, and store theirs under their own.
// In RAM it has a budget apart and is never evicted. On disk it is an item like any other, with a high score.

// pinRoom is the part of RAM that is for pins. Its methods need mu.
type pinRoom struct {
	// bytes includes what is reserved, and never exceeds budget.
	bytes, budget int64
	// overBudget has the namespace of each pin, and whether one of its items has found no room.
	overBudget map[string]bool
}

func isPinned(item *prefix.Item) bool { return prefix.IsPin(item.Node.Namespace) }

// check returns ErrFull if there is no room for an item, or if its pin has been removed.
func (p *pinRoom) check(item *prefix.Item, size int64) error {
	if _, isPin := p.overBudget[item.Node.Namespace]; !isPin {
		return ErrFull
	}
	if p.bytes+footprint(size) > p.budget {
		p.overBudget[item.Node.Namespace] = true
		return ErrFull
	}
	return nil
}

// AddPin lets the state of a pin's namespace into RAM.
func (c *Cache) AddPin(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ram.pins.overBudget[namespace] = false
}

// RemovePin lets no more of it in. What is there stays until it is erased.
func (c *Cache) RemovePin(namespace string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.ram.pins.overBudget, namespace)
}

// PinState is how much of a pin is in RAM.
type PinState struct {
	Bytes int64
	// IsWhole means that a request can resume at its end.
	IsWhole, IsOverBudget bool
}

// PinState looks a pin up.
func (c *Cache) PinState(key prefix.Key, needsCheckpoint bool) PinState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := PinState{IsOverBudget: c.ram.pins.overBudget[key.Namespace]}
	for _, item := range c.pinItems(key) {
		if item.InRAM {
			state.Bytes += footprint(item.Bytes)
		}
	}
	restore := c.plan(prefix.Query{Key: key, NeedsCheckpoint: needsCheckpoint}, false)
	state.IsWhole = restore.End == len(key.Tokens) && !slices.ContainsFunc(restore.Items(), func(item *prefix.Item) bool { return !item.InRAM })
	return state
}

// pinItems needs mu.
func (c *Cache) pinItems(key prefix.Key) (items []*prefix.Item) {
	for _, span := range c.match(key) {
		items = append(items, span.Node.Items()...)
	}
	return items
}

// LoadPin brings what the folder has of a pin into RAM. It is not for the scheduler's goroutine.
func (c *Cache) LoadPin(ctx context.Context, key prefix.Key) {
	c.Refresh()
	c.mu.Lock()
	items := slices.DeleteFunc(c.pinItems(key), func(item *prefix.Item) bool { return item.InRAM || !item.OnDisk })
	c.mu.Unlock()
	reader := c.NewReader()
	for _, item := range items {
		if ctx.Err() != nil {
			return
		}
		// What cannot be read is computed.
		reference, _ := reader.Read(ctx, item)
		reference.Release()
	}
}

// RenewPin raises a pin's score, and has what the folder lacks of it written again.
func (c *Cache) RenewPin(key prefix.Key, score float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.match(key).Touch(len(key.Tokens), score, c.rescored)
	for _, item := range c.pinItems(key) {
		c.writer.enqueue(item)
	}
}
