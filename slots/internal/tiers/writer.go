package tiers

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// retryDiskAfter is how long a failed disk is left alone.
const retryDiskAfter = 30 * time.Second

func (c *Cache) diskWorks() bool {
	return c.disk.folder != nil && !c.disk.closing && c.disk.failedAt.IsZero()
}

// diskMayTake is false for what is no better than an item that was just refused, which would be offered for ever.
func (c *Cache) diskMayTake(item *prefix.Item) bool {
	const refusalStands = 5 * time.Second
	return c.diskWorks() && (time.Since(c.disk.refusedAt) > refusalStands || c.disk.refused.Below(item.Rank()))
}

// queueMissed queues all that is in RAM and missed the disk, shallow items first.
func (c *Cache) queueMissed() {
	for _, item := range slices.SortedFunc(maps.Keys(c.ram.buffers), byDepth) {
		c.queueWrite(item)
	}
}

// retryDisk gives a failed disk another chance.
func (c *Cache) retryDisk() {
	if !c.disk.failedAt.IsZero() {
		c.disk.failedAt = time.Time{}
		c.queueMissed()
	}
}

func (c *Cache) queueWrite(item *prefix.Item) {
	switch {
	case !item.InRAM || c.disk.unwritten[item]:
	case !item.OnDisk && c.diskWorks():
		c.disk.queue, c.disk.unwritten[item] = append(c.disk.queue, item), true
		c.changed.Broadcast()
	case item == c.ram.passing:
		c.dropFromRAM(item)
	}
}

// write is the goroutine that changes the folder.
func (c *Cache) write(ctx context.Context) {
	d := &c.disk
	for ctx.Err() == nil {
		c.mu.Lock()
		for len(d.queue)+len(d.rescored)+len(d.discarded) == 0 {
			if d.closing {
				c.mu.Unlock()
				return
			}
			c.changed.Wait()
		}
		c.mu.Unlock()

		d.indexMu.Lock()
		// Scores go first, so that a new item's ancestors are not evicted for it.
		err := errors.Join(c.followFolder(), c.writeScores(), c.writeNext())
		bytes, _ := d.folder.Bytes()
		d.indexMu.Unlock()

		c.mu.Lock()
		d.bytes = bytes
		if err != nil {
			c.diskFailed(err)
		}
		c.changed.Broadcast()
		c.mu.Unlock()
	}
}

// followFolder starts afresh if the folder or its index was removed or rebuilt under this server.
func (c *Cache) followFolder() error {
	reopened, err := c.disk.folder.ReopenIfReplaced()
	if !reopened {
		return err
	}
	entries, serial, err := c.disk.folder.Since(0)
	c.mu.Lock()
	defer c.mu.Unlock()
	known := slices.Collect(maps.Values(c.disk.byName))
	for _, item := range known {
		item.OnDisk, item.Listed = false, false
	}
	c.disk.serial = serial
	c.adopt(entries)
	for _, item := range known {
		c.prune(item.Node)
	}
	c.queueMissed()
	return err
}

func (c *Cache) writeScores() error {
	c.mu.Lock()
	var entries []disk.Entry
	for item := range c.disk.rescored {
		entries = append(entries, disk.Entry{Name: item.Name, Score: item.Score, Uses: item.Uses})
	}
	clear(c.disk.rescored)
	discarded := c.disk.discarded
	c.disk.discarded = nil
	c.mu.Unlock()

	var err error
	for _, name := range discarded {
		err = errors.Join(err, c.disk.folder.Discard(name))
	}
	if len(entries) == 0 {
		return err
	}
	gone, rescoreErr := c.disk.folder.Rescore(entries)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forget(gone)
	return errors.Join(err, rescoreErr)
}

func (c *Cache) writeNext() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.disk.queue) == 0 {
		return nil
	}
	item := c.disk.queue[0]
	c.disk.queue = c.disk.queue[1:]
	defer c.finishWrite(item)
	state := c.ram.buffers[item]
	if state == nil || item.OnDisk {
		return nil
	}
	unlisted := unlistedAncestors(item)
	ancestors := make([]disk.Entry, len(unlisted))
	for i, ancestor := range unlisted {
		ancestors[i] = c.entry(ancestor)
	}
	entry := c.entry(item)
	// A discard that is still pending would remove what is about to replace the damage.
	c.disk.discarded = slices.DeleteFunc(c.disk.discarded, func(name disk.Name) bool { return name == entry.Name })

	state.refs++
	c.mu.Unlock()
	evicted, err := c.disk.folder.Put(ancestors, entry, state.data, c.options.DiskBytes)
	c.mu.Lock()
	c.release(state)

	if err == nil && c.ram.buffers[item] == state {
		item.OnDisk = true
		for _, listed := range append(unlisted, item) {
			listed.Listed = true
			c.rescored(listed) // its score may have risen meanwhile
		}
	}
	c.forget(evicted)
	c.disk.evictions += len(evicted)
	if errors.Is(err, disk.ErrOutranked) {
		c.disk.refused, c.disk.refusedAt = item.Rank(), time.Now()
		return nil
	}
	return err
}

// unlistedAncestors returns the blocks before item whose tokens the index lacks, first to last.
func unlistedAncestors(item *prefix.Item) []*prefix.Item {
	var unlisted []*prefix.Item
	for node := item.Node; node.Parent != nil; node = node.Parent {
		if !node.Block.Listed && &node.Block != item {
			unlisted = append(unlisted, &node.Block)
		}
	}
	slices.Reverse(unlisted)
	return unlisted
}

// entry describes and names an item, and makes it known by that name.
func (c *Cache) entry(item *prefix.Item) disk.Entry {
	entry := c.describe(item)
	c.disk.byName[entry.Name] = item
	return entry
}

// describe names an item, and those of its ancestors that have no name yet.
func (c *Cache) describe(item *prefix.Item) disk.Entry {
	header := disk.Header{Scope: c.disk.scope, Namespace: item.Node.Namespace, Pos: position(item)}
	if item.Pos == 0 {
		header.Tokens = item.Node.Tokens
	}
	if parent := parentBlock(item); parent != nil {
		if parent.Name == (disk.Name{}) {
			c.describe(parent)
		}
		header.Parent = hex.EncodeToString(parent.Name[:])
	}
	entry := disk.NewEntry(header)
	item.Name, entry.Score, entry.Uses = entry.Name, item.Score, item.Uses
	return entry
}

func (c *Cache) finishWrite(item *prefix.Item) {
	delete(c.disk.unwritten, item)
	if item == c.ram.passing {
		c.dropFromRAM(item)
	}
}

// forget notes that items have left the folder.
func (c *Cache) forget(names []disk.Name) {
	for _, name := range names {
		if item := c.disk.byName[name]; item != nil {
			item.OnDisk, item.Listed = false, false
			c.prune(item.Node)
		}
	}
}

func (c *Cache) diskFailed(cause error) {
	if c.diskWorks() {
		c.options.Log.Warn("cannot write the disk cache, running on RAM", "retry_in", retryDiskAfter, "cause", cause)
		c.disk.failedAt = time.Now()
		time.AfterFunc(retryDiskAfter, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.retryDisk()
		})
	}
	c.abandonWrites()
}

func (c *Cache) abandonWrites() {
	for _, item := range c.disk.queue {
		c.finishWrite(item)
	}
	c.disk.queue = nil
	c.changed.Broadcast()
}

// Close writes what is still waiting for the store and the disk, until ctx ends, and frees the RAM tier.
func (c *Cache) Close(ctx context.Context) error {
	c.closeRemote(ctx)
	var err error
	if d := &c.disk; d.folder != nil {
		c.mu.Lock()
		c.retryDisk()
		d.closing = true
		nothingToWrite := len(d.unwritten) == 0 && d.scope.Model == ""
		c.changed.Broadcast()
		c.mu.Unlock()
		if nothingToWrite {
			d.stop() // the hash is not worth waiting for
		}
		defer context.AfterFunc(ctx, d.stop)()
		<-d.stopped
		d.stop()
		err = errors.Join(d.folder.Close(), ctx.Err())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for item := range c.ram.buffers {
		c.dropFromRAM(item)
	}
	return err
}
