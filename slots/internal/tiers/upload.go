package tiers

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

const (
	parallelUploads = 4
	itemsOfATurn    = 8
	maxTips         = 1024
	// renewAfter is the age at which an object in use is written again, since lifecycle rules expire by age.
	renewAfter = 12 * time.Hour
)

// queueUpload offers the store the path that ends with tip. Nothing waits for the
// store: state that leaves the local tiers before its turn is not uploaded.
func (c *Cache) queueUpload(tip *prefix.Node) {
	r := &c.remote
	// The first may be under way.
	if c.options.Remote == nil || r.closing || tip.End() < remote.Stride || slices.Contains(r.tips[min(1, len(r.tips)):], tip) {
		return
	}
	if r.tips = append(r.tips, tip); len(r.tips) > maxTips {
		r.tips = slices.Delete(r.tips, 1, 2)
	}
	c.changed.Broadcast()
}

// upload is the goroutine that changes the store.
func (c *Cache) upload(ctx context.Context) {
	r := &c.remote
	c.mu.Lock()
	defer c.mu.Unlock()
	for ctx.Err() == nil && (len(r.tips) > 0 || !r.closing) {
		if len(r.tips) == 0 {
			c.changed.Wait()
			continue
		}
		if r.closing && r.writes.down && r.reads.down {
			return
		}
		if !r.closing && c.waitUntil(r.writes.until) {
			continue
		}
		err := c.uploadPath(ctx, r.tips[0])
		if err == nil {
			r.tips, r.writes = slices.Delete(r.tips, 0, 1), outage{}
			continue
		}
		r.errors++
		if r.writes.begin() {
			c.options.Log.Warn("cannot write the remote cache, going on without it", "store", c.options.Remote, "cause", err)
		}
		if r.closing {
			return
		}
		// An object that the store will never take must not hold up newer ones.
		last := len(r.tips) - 1
		r.tips = slices.Concat(r.tips[last:], r.tips[:last])
	}
}

// uploadPath writes the items that the store lacks, and then the pages that list them. It lets go of the lock meanwhile.
func (c *Cache) uploadPath(ctx context.Context, tip *prefix.Node) error {
	key := Key{tip.Namespace, tip.Path()}
	items, reach := c.shareable(key, c.heldAnywhere)
	if reach < remote.Stride {
		return nil
	}
	defer c.unpin(c.pin(items))
	unknown := slices.DeleteFunc(slices.Clone(items), func(item *prefix.Item) bool { return c.copyOf(item).Bytes > 0 })
	if len(unknown) == len(items) || len(unknown) > itemsOfATurn {
		// The store may have much of it, from another server or from before a restart.
		pinned, err := c.find(ctx, key, 0)
		if err != nil {
			return err
		}
		defer c.unpin(pinned)
	}
	due := slices.DeleteFunc(slices.Clone(items), func(item *prefix.Item) bool {
		return !item.Held() || time.Since(time.UnixMilli(c.copyOf(item).Stored)) < renewAfter
	})
	for _, item := range due {
		c.remote.sending[item] = true
	}
	defer clear(c.remote.sending)
	err := c.unlocked(func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelUploads)
		for _, item := range due {
			group.Go(func() error { return c.uploadItem(ctx, item) })
		}
		return group.Wait()
	})
	if err != nil {
		return err
	}
	return c.publish(ctx, key)
}

func (c *Cache) unlocked(do func() error) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	return do()
}

// shareable returns the usable blocks along a key and its checkpoints, as far as those blocks reach without a gap.
func (c *Cache) shareable(key Key, usable func(*prefix.Item) bool) (items []*prefix.Item, reach int) {
	match := c.match(key)
	for _, piece := range match.Cover(0, usable) {
		items, reach = append(items, piece.Block), piece.To
	}
	for _, checkpoint := range c.checkpointsAnywhere(match) {
		if checkpoint.Pos <= reach && usable(checkpoint) {
			items = append(items, checkpoint)
		}
	}
	return items, reach
}

func (c *Cache) uploadItem(ctx context.Context, item *prefix.Item) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	loan, held := c.borrowLocal(item, false)
	if !held {
		return nil
	}
	c.mu.Lock()
	entry := c.describe(item)
	c.mu.Unlock()
	// A copy, since an HTTP client may go on reading a body after it has failed.
	record, object := disk.Record(entry, loan.State), remote.Copy{Bytes: int64(len(loan.State)), Stored: time.Now().UnixMilli()}
	c.Return(loan)
	if err := c.options.Remote.Put(ctx, entry.Name, record); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remote.sending[item] {
		c.setCopy(item, stored{Copy: object})
	}
	c.remote.uploaded += object.Bytes
	return nil
}

// publish writes the pages of a key from its first object that none lists yet.
func (c *Cache) publish(ctx context.Context, key Key) error {
	items, reach := c.shareable(key, func(item *prefix.Item) bool { return c.copyOf(item).Bytes > 0 })
	news := slices.DeleteFunc(slices.Clone(items), func(item *prefix.Item) bool { return c.copyOf(item).indexed })
	if len(news) == 0 {
		return nil
	}
	from := position(slices.MinFunc(news, byDepth))
	prompt := c.prompt(Key{key.Namespace, key.Tokens[:reach]})
	lines := c.lines(items, prompt.Tokens)
	if err := c.unlocked(func() error { return c.options.Remote.Publish(ctx, prompt, lines, from) }); err != nil {
		return err
	}
	for _, item := range news {
		if object := c.copyOf(item); object.Bytes > 0 {
			c.setCopy(item, stored{Copy: object.Copy, indexed: true})
		}
	}
	return nil
}

// lines lists items, and the blocks that their names depend on.
func (c *Cache) lines(items []*prefix.Item, tokens []int32) []remote.Line {
	numbers := map[*prefix.Item]int{}
	var listed []*prefix.Item
	for _, item := range items {
		for ; item != nil && numbers[item] == 0; item = parentBlock(item) {
			listed, numbers[item] = append(listed, item), -1
		}
	}
	slices.SortStableFunc(listed, byDepth)
	lines := make([]remote.Line, len(listed))
	for i, item := range listed {
		line := remote.Line{Parent: numbers[parentBlock(item)], Pos: position(item), Copy: c.copyOf(item).Copy}
		if item.Pos == 0 {
			line.Shared = prefix.Common(item.Node.Tokens, tokens[line.Pos:])
			line.Rest = item.Node.Tokens[line.Shared:]
		}
		lines[i], numbers[item] = line, i+1
	}
	return lines
}

// position is where a block starts, or where a checkpoint was taken.
func position(item *prefix.Item) int { return max(item.Pos, item.Node.Start) }

func byDepth(a, b *prefix.Item) int { return a.Depth() - b.Depth() }

// parentBlock returns the block that an item starts in, or nil at position 0.
func parentBlock(item *prefix.Item) *prefix.Item {
	switch {
	case item.Pos > 0:
		return &item.Node.Block
	case item.Node.Start > 0:
		return &item.Node.Parent.Block
	}
	return nil
}
