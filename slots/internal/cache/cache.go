// Package cache holds the state that has left the KV pool, in RAM, on disk and in a remote store,
// under one prefix tree per namespace. It treats state as opaque bytes.
//
// One goroutine, the scheduler's, stores and plans. Others read, refresh, write to disk, upload and erase.
//
// The locks, in the order in which they are taken, are eraser.erasing, diskTier.indexMu, tree.cutting and tree.mu.
// mu guards the tree and the fields of all tiers. No state is copied, and no file, database or socket is touched, while it is held.
// Exported methods take the locks that they need. Every other method, or else its type, says which its caller must hold.
package cache

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/remote"
)

// Options sets a cache's budgets.
type Options struct {
	RAMBytes int64
	// PinBytes is the memory for pinned prefixes, beside RAMBytes.
	PinBytes int64
	Owners   *Owners
	// Pinned, if set, is the memory that a GPU copies to and from fastest. Where it fails, ordinary memory is used.
	Pinned HostMemory
	// DiskBytes of 0 turns the disk tier off.
	DiskBytes int64
	// DiskIsDefault is as in disk.Budget.
	DiskIsDefault bool
	Dir           string
	// Remote may be nil.
	Remote *remote.Store
	Model  *disk.Model
	// Layout and Engine are as in disk.Scope.
	Layout, Engine string
	// Attached, if set, is called when the folder's items become known only after Open has returned.
	Attached func()
	Log      *slog.Logger
}

// Cache is the tiers of one model.
type Cache struct {
	*tree
	Slots    *SlotRecords
	Owners   *Owners
	log      *slog.Logger
	tiers    tiers
	ram      *ramTier
	disk     *diskTier
	writer   *writer
	remote   *remoteTier
	uploader *uploader
	eraser   *eraser
}

// Open returns a cache. If the folder cannot be used, it says so in the log and runs on RAM.
func Open(options Options) *Cache {
	t := newTree(disk.Scope{Layout: options.Layout, Engine: options.Engine})
	options.Owners = cmp.Or(options.Owners, NewOwners())
	c := &Cache{tree: t, log: options.Log, Owners: options.Owners}
	c.ram = &ramTier{
		tree: t, buffers: &buffers{pinned: options.Pinned}, budget: options.RAMBytes,
		states: map[*prefix.Item]*buffer{}, unwritten: map[*prefix.Item]bool{},
		ranking: prefix.Ranking{Budget: options.RAMBytes}, owners: options.Owners,
		pins: pinRoom{budget: options.PinBytes, overBudget: map[string]bool{}},
	}
	c.disk = openDisk(c.ram, options)
	c.remote = newRemoteTier(t, c.ram.buffers, options)
	c.tiers = tiers{c.ram, c.disk, c.remote}
	local := c.tiers[:2]
	c.Slots = newSlotRecords(c.disk)
	c.writer = &writer{diskTier: c.disk, slots: c.Slots}
	c.uploader = &uploader{remoteTier: c.remote, local: local}
	c.eraser = &eraser{tree: t, local: local, writer: c.writer, uploader: c.uploader}
	t.pruned = func(node *prefix.Node) { delete(c.remote.copies, node) }
	t.rescored = func(item *prefix.Item) {
		c.ram.ranking.Rescored(item)
		c.disk.queueScore(item)
	}
	c.writer.start()
	c.uploader.start(c.disk)
	return c
}

// Known is how many of the key's tokens the cache has seen.
func (c *Cache) Known(key prefix.Key) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.match(key).Known()
}

// Search offers a search what RAM and the disk have of a namespace.
func (c *Cache) Search(namespace string, search *prefix.Search) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if root := c.roots[namespace]; root != nil {
		search.OfferTree(root)
	}
}

// Use records a request for key that resumes from checkpoint, which may be nil.
func (c *Cache) Use(key prefix.Key, checkpoint *prefix.Item, score float64) {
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

// Refresh learns what other servers have added to the folder. It reads the index, so it is not for the scheduler's goroutine.
func (c *Cache) Refresh() { c.disk.refresh() }

// Discard removes state that the engine refused.
func (c *Cache) Discard(item *prefix.Item, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if item.Held() {
		c.log.Warn(damagedMessage, "cause", cause)
	}
	c.tiers.discard(item)
}

// DiscardPath removes all state that a request for key could use.
func (c *Cache) DiscardPath(key prefix.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	match := c.match(key)
	items := match.Checkpoints()
	for _, span := range match {
		items = append(items, &span.Node.Block)
	}
	c.tiers.discard(items...)
}

// EmptyRAM drops all that the RAM tier holds.
func (c *Cache) EmptyRAM() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ram.discard(slices.Collect(maps.Keys(c.ram.states))...)
	c.ram.buffers.trim(0)
}

// Close writes what is still waiting for the store and the disk, until ctx ends, and frees the RAM tier.
func (c *Cache) Close(ctx context.Context) error {
	defer c.EmptyRAM()
	c.uploader.close(ctx)
	return c.writer.close(ctx)
}

// Usage is how full the tiers are.
type Usage struct {
	RAMBytes, DiskBytes, RAMBudget int64
	// Unwritten counts the items and slot records that wait for the disk, and the paths that wait for the store.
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
		RAMBytes: c.ram.bytes, DiskBytes: c.disk.bytes, Unwritten: len(c.ram.unwritten) + c.Slots.queued() + len(c.uploader.tips),
		RAMBudget: c.ram.budget, RAMEvictions: c.ram.evictions, DiskEvictions: c.writer.evictions,
		UploadedBytes: c.uploader.uploaded, FetchedBytes: c.remote.fetched, RemoteErrors: c.remote.errors,
	}
	if c.disk.folder != nil {
		usage.DiskBudget = c.disk.options.DiskBytes
	}
	return usage
}
