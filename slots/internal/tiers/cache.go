// Package tiers holds the state that has left the KV pool, in RAM, on disk and in a remote store,
// under one prefix tree per namespace. It treats state as opaque bytes.
//
// One goroutine, the scheduler's, stores and plans. Others read, refresh,
// write to disk and upload. No file, database or socket is touched while the lock is held.
package tiers

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

var (
	// ErrFull means that no tier has room for an item of this value.
	ErrFull = errors.New("the cache is full of more valuable state")
	// ErrBusy means that there will be room once the disk has caught up.
	ErrBusy = errors.New("the cache is waiting for the disk")
)

// Options sets a cache's budgets.
type Options struct {
	RAMBytes int64
	// DiskBytes of 0 turns the disk tier off.
	DiskBytes int64
	Dir       string
	// Remote may be nil.
	Remote *remote.Store
	Model  disk.Model
	// Layout and Engine are as in disk.Scope.
	Layout, Engine string
	// Attached, if set, is called when the folder's items become known only after Open has returned.
	Attached func()
	Log      *slog.Logger
}

// Cache is the tiers of one model.
type Cache struct {
	options Options
	mu      sync.Mutex
	// changed signals progress of the disk writer, and work for it or for the store.
	changed *sync.Cond
	roots   map[string]*prefix.Node
	ram     ram
	disk    diskTier
	remote  remoteTier
}

// Open returns a cache. If the folder cannot be used, it says so in the log and runs on RAM.
func Open(options Options) *Cache {
	c := &Cache{options: options, roots: map[string]*prefix.Node{}, ram: ram{buffers: map[*prefix.Item]*buffer{}}}
	c.changed = sync.NewCond(&c.mu)
	c.openDisk()
	c.openRemote()
	return c
}

// Key is a token sequence in a namespace.
type Key struct {
	Namespace string
	Tokens    []int32
}

func (c *Cache) match(key Key) prefix.Match {
	if root := c.roots[key.Namespace]; root != nil {
		return root.Match(key.Tokens)
	}
	return nil
}

func (c *Cache) root(namespace string) *prefix.Node {
	if c.roots[namespace] == nil {
		c.roots[namespace] = prefix.NewRoot(namespace)
	}
	return c.roots[namespace]
}

// Known is how many of the key's tokens the cache has seen.
func (c *Cache) Known(key Key) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.match(key).Known()
}

// Use records a request for key that resumes from checkpoint, which may be nil.
func (c *Cache) Use(key Key, checkpoint *prefix.Item, score float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	match := c.match(key)
	match.Use()
	match.Touch(len(key.Tokens), score, c.rescored)
	if checkpoint != nil {
		checkpoint.Uses++
		checkpoint.Score = max(checkpoint.Score, min(score, checkpoint.Node.Block.Score))
		c.rescored(checkpoint)
	}
}

func (c *Cache) rescored(item *prefix.Item) {
	c.ram.ranking.Rescored(item)
	if item.Listed {
		c.disk.rescored[item] = true
		c.changed.Broadcast()
	}
}

// Allocator returns a buffer of exactly size bytes, or ErrFull or ErrBusy.
type Allocator = func(size int) ([]byte, error)

// Deposit is state that the pool holds and offers to the cache.
type Deposit struct {
	Key
	Score float64
	// Patience is how long to wait for the disk before giving up with ErrBusy.
	Patience time.Duration
}

// StoreBlocks calls export for each block of the deposit that the cache lacks, in order, until one fails.
func (c *Cache) StoreBlocks(d Deposit, export func(from, to int, allocate Allocator) error) error {
	return c.deposit(d, func(path []*prefix.Node, deadline time.Time) error {
		for _, node := range path {
			// A block that the deposit shares only in part cannot be made from it, should it have been lost since.
			if !node.Block.Held() && prefix.Common(node.Tokens, d.Tokens[node.Start:]) < len(node.Tokens) {
				return ErrBusy
			}
			err := c.store(&node.Block, deadline, func(allocate Allocator) error { return export(node.Start, node.End(), allocate) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// StoreCheckpoint calls export for a checkpoint at the deposit's end, unless there is one at most slack tokens before it.
func (c *Cache) StoreCheckpoint(d Deposit, slack int, export func(allocate Allocator) error) error {
	pos := len(d.Tokens)
	return c.deposit(d, func(path []*prefix.Node, deadline time.Time) error {
		if existing := c.lastCheckpoint(d.Key, slack); existing != nil {
			c.queueWrite(existing)
			return nil
		}
		node := path[len(path)-1]
		node.Raise(d.Score, c.rescored)
		checkpoint := node.Checkpoint(pos)
		checkpoint.Score = d.Score
		return c.store(checkpoint, deadline, export)
	})
}

// HasCheckpoint reports whether there is a checkpoint at most slack tokens before the key's end.
func (c *Cache) HasCheckpoint(key Key, slack int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastCheckpoint(key, slack) != nil
}

func (c *Cache) lastCheckpoint(key Key, slack int) *prefix.Item {
	if found := c.match(key).Checkpoints(); len(found) > 0 && found[len(found)-1].Pos >= len(key.Tokens)-slack {
		return found[len(found)-1]
	}
	return nil
}

func (c *Cache) deposit(d Deposit, store func(path []*prefix.Node, deadline time.Time) error) error {
	if len(d.Tokens) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	path := c.root(d.Namespace).Insert(d.Tokens)
	last := path[len(path)-1]
	last.Pins++
	c.match(d.Key).Touch(len(d.Tokens), d.Score, c.rescored)
	err := store(path, time.Now().Add(d.Patience))
	if last.Block.Held() || errors.Is(err, ErrFull) {
		c.queueUpload(last)
	}
	last.Pins--
	c.prune(last)
	return err
}

func (c *Cache) store(item *prefix.Item, deadline time.Time, export func(Allocator) error) error {
	if !item.Held() {
		var state *buffer
		err := export(func(size int) (data []byte, err error) {
			if state, err = c.allocate(item, size, deadline); err != nil {
				return nil, err
			}
			return state.data, nil
		})
		if err != nil {
			c.release(state)
			return err
		}
		c.keepInRAM(item, state)
	}
	c.queueWrite(item)
	return nil
}

// InRAM reports whether all blocks of key could be restored without the disk.
func (c *Cache) InRAM(key Key) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	pieces := c.match(key).Cover(0, func(block *prefix.Item) bool { return block.InRAM && block != c.ram.passing })
	return len(pieces) > 0 && pieces[len(pieces)-1].To == len(key.Tokens)
}

func (c *Cache) prune(node *prefix.Node) {
	node.Prune(func(item *prefix.Item) {
		if c.disk.byName[item.Name] == item {
			delete(c.disk.byName, item.Name)
		}
		if item.Pos == 0 {
			delete(c.remote.copies, item.Node)
		}
	})
	if root := c.roots[node.Namespace]; root != nil && root.IsLeaf() {
		delete(c.roots, node.Namespace)
	}
}

// Usage is how full the tiers are.
type Usage struct {
	RAMBytes, DiskBytes int64
	// Unwritten counts the items that wait for the disk, and the paths that wait for the store.
	Unwritten int
	// DiskBudget is 0 if the folder could not be opened.
	DiskBudget                  int64
	RAMEvictions, DiskEvictions int
	UploadedBytes, FetchedBytes int64
	RemoteErrors                int
}

// Usage reports how full the tiers are.
func (c *Cache) Usage() Usage {
	c.mu.Lock()
	defer c.mu.Unlock()
	usage := Usage{
		RAMBytes: c.ram.bytes, DiskBytes: c.disk.bytes, Unwritten: len(c.disk.unwritten) + len(c.remote.tips),
		RAMEvictions: c.ram.evictions, DiskEvictions: c.disk.evictions,
		UploadedBytes: c.remote.uploaded, FetchedBytes: c.remote.fetched, RemoteErrors: c.remote.errors,
	}
	if c.disk.folder != nil {
		usage.DiskBudget = c.options.DiskBytes
	}
	return usage
}
