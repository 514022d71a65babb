package tiers

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// diskTier is the cache's view of the folder.
type diskTier struct {
	folder *disk.Folder
	// scope.Model is empty until the model's hash is known. Nothing is read or written before.
	scope     disk.Scope
	byName    map[disk.Name]*prefix.Item
	bytes     int64
	evictions int
	// outdated is the ends of the paths that another engine version wrote, most valuable first.
	outdated []*prefix.Node

	// The writer's work. unwritten is the queue and the item being written.
	queue     []*prefix.Item
	unwritten map[*prefix.Item]bool
	rescored  map[*prefix.Item]bool
	discarded []disk.Name

	// refused is the rank of the last item that the disk had no room for, at refusedAt.
	refused   prefix.Rank
	refusedAt time.Time
	failedAt  time.Time
	closing   bool
	stop      context.CancelFunc
	stopped   chan struct{}

	// indexMu guards serial, and keeps a stale reading of the index from undoing an eviction.
	indexMu sync.Mutex
	serial  int64
}

func (c *Cache) openDisk() {
	d := &c.disk
	d.byName, d.unwritten, d.rescored = map[disk.Name]*prefix.Item{}, map[*prefix.Item]bool{}, map[*prefix.Item]bool{}
	if c.options.DiskBytes == 0 {
		return
	}
	folder, err := disk.Open(c.options.Dir, c.options.Log)
	if err != nil {
		c.options.Log.Warn("the disk cache is off", "cause", err)
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	d.folder, d.stop, d.stopped = folder, stop, make(chan struct{})
	hash, known := folder.KnownHash(c.options.Model)
	if known {
		c.attach(hash)
	}
	go func() {
		defer close(d.stopped)
		if !known {
			hash, err := folder.Hash(ctx, c.options.Model)
			if err != nil {
				if ctx.Err() == nil {
					c.options.Log.Warn("the disk cache is off", "cause", err)
				}
				c.giveUpOnDisk()
				return
			}
			c.attach(hash)
			if c.options.Attached != nil {
				c.options.Attached()
			}
		}
		c.write(ctx)
	}()
}

func (c *Cache) giveUpOnDisk() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disk.closing = true
	c.abandonWrites()
}

func (c *Cache) scope(modelHash string) disk.Scope {
	return disk.Scope{Model: modelHash, Layout: c.options.Layout, Engine: c.options.Engine}
}

// attach makes the folder's items for this model known.
func (c *Cache) attach(modelHash string) {
	scope := c.scope(modelHash)
	_, err := c.disk.folder.Trim(c.options.DiskBytes)
	c.disk.indexMu.Lock()
	defer c.disk.indexMu.Unlock()
	entries, serial, listErr := c.disk.folder.Since(0)
	bytes, _ := c.disk.folder.Bytes()
	outdated := outdatedPaths(entries, scope)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.disk.scope, c.disk.serial, c.disk.outdated, c.disk.bytes = scope, serial, outdated, bytes
	c.adopt(entries)
	c.changed.Broadcast()
	if err := cmp.Or(err, listErr); err != nil {
		c.diskFailed(err)
	}
}

// Refresh learns what other servers have added to the folder. It reads the index, so it is not for the scheduler's goroutine.
func (c *Cache) Refresh() {
	// If the writer is busy, what is new can wait for the next request.
	if c.disk.folder == nil || !c.disk.indexMu.TryLock() {
		return
	}
	defer c.disk.indexMu.Unlock()
	if c.disk.scope.Model == "" {
		return
	}
	entries, serial, err := c.disk.folder.Since(c.disk.serial)
	if err != nil {
		return
	}
	c.disk.serial = serial
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adopt(entries)
}

func (c *Cache) adopt(entries []disk.Entry) {
	for _, entry := range entries {
		if entry.Scope != c.disk.scope || slices.Contains(c.disk.discarded, entry.Name) {
			continue
		}
		item := place(entry, c.disk.byName, c.root)
		if item == nil {
			continue
		}
		item.Listed = true
		if entry.StateBytes > 0 && (!item.InRAM || item.Bytes == entry.StateBytes) {
			item.OnDisk, item.Bytes = true, entry.StateBytes
		}
		item.Uses = max(item.Uses, entry.Uses)
		item.Node.Raise(entry.Score, c.rescored)
		item.Score = max(item.Score, entry.Score)
		c.ram.ranking.Rescored(item)
	}
}

// place finds or adds an entry's item in a tree. It returns nil if the entry's parent is not there.
func place(entry disk.Entry, byName map[disk.Name]*prefix.Item, root func(namespace string) *prefix.Node) *prefix.Item {
	var item *prefix.Item
	switch parent := byName[entry.ParentName()]; {
	case entry.Parent == "" && entry.Pos == 0 && !entry.IsCheckpoint():
		item = &root(entry.Namespace).Child(0, entry.Tokens).Block
	case parent == nil || entry.Pos <= parent.Node.Start || entry.Pos > parent.Node.End():
		return nil
	case entry.IsCheckpoint():
		item = parent.Node.Checkpoint(entry.Pos)
	default:
		item = &parent.Node.Child(entry.Pos, entry.Tokens).Block
	}
	item.Name, byName[entry.Name] = entry.Name, item
	return item
}

func outdatedPaths(entries []disk.Entry, current disk.Scope) []*prefix.Node {
	byName := map[disk.Name]*prefix.Item{}
	var nodes []*prefix.Node
	for _, entry := range entries {
		if entry.Scope.Model != current.Model || entry.Scope.Layout != current.Layout || entry.Scope.Engine == current.Engine {
			continue
		}
		if item := place(entry, byName, prefix.NewRoot); item != nil && !entry.IsCheckpoint() {
			item.Score = entry.Score
			nodes = append(nodes, item.Node)
		}
	}
	leaves := slices.DeleteFunc(nodes, func(node *prefix.Node) bool { return !node.IsLeaf() })
	slices.SortFunc(leaves, func(a, b *prefix.Node) int { return cmp.Compare(b.Block.Score, a.Block.Score) })
	return leaves
}

// Outdated is a conversation whose state another engine version wrote.
type Outdated struct {
	Key
	Checkpoints []int
	Score       float64
}

// NextOutdated returns, once each, the conversations that must be recomputed from their tokens.
func (c *Cache) NextOutdated() (Outdated, bool) {
	leaf := c.popOutdated()
	// What has been cleared or evicted since must not come back.
	for leaf != nil && !c.disk.folder.Has(leaf.Block.Name) {
		leaf = c.popOutdated()
	}
	if leaf == nil {
		return Outdated{}, false
	}
	// Slightly above the old copy, which should be evicted first.
	path := Outdated{Key: Key{leaf.Namespace, leaf.Path()}, Score: leaf.Block.Score + 0.01}
	for node, end := leaf, leaf.End(); node != nil; node, end = node.Parent, node.Start {
		for _, checkpoint := range node.Checkpoints {
			if checkpoint.Pos <= end {
				path.Checkpoints = append(path.Checkpoints, checkpoint.Pos)
			}
		}
	}
	slices.Sort(path.Checkpoints)
	return path, true
}

func (c *Cache) popOutdated() *prefix.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.disk.outdated) == 0 {
		return nil
	}
	leaf := c.disk.outdated[0]
	c.disk.outdated = c.disk.outdated[1:]
	return leaf
}
