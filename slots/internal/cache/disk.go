package cache

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

const damagedMessage = "cached state is damaged and will be recomputed"

// diskTier is what the cache knows of the folder. The writer changes the folder to match.
type diskTier struct {
	*tree
	ram     *ramTier
	options Options
	// folder is nil if the tier is off.
	folder *disk.Folder
	bytes  int64
	// outdated is as outdatedPaths returns it.
	outdated []*prefix.Node
	// newScores and discarded are what the index has yet to be told.
	newScores map[*prefix.Item]bool
	discarded []disk.Name
	// closing means that the writer takes no new work.
	closing bool

	// indexMu guards serial, and keeps a stale reading of the index from undoing an eviction.
	indexMu sync.Mutex
	serial  int64
	// hashing lasts until the model's hash is known and the folder's items are, or until there will be no hash.
	hashing    context.Context
	endHashing context.CancelFunc
	// isRefreshDue means that a refresh found the index busy, and has left its work to the writer.
	isRefreshDue atomic.Bool
}

func openDisk(ram *ramTier, options Options) *diskTier {
	d := &diskTier{tree: ram.tree, ram: ram, options: options, newScores: map[*prefix.Item]bool{}}
	if options.DiskBytes == 0 {
		return d
	}
	folder, err := disk.Open(options.Dir, options.Log)
	if err != nil {
		options.Log.Warn("the disk cache is off", "cause", err)
		return d
	}
	d.folder = folder
	d.hashing, d.endHashing = context.WithCancel(context.Background())
	return d
}

// attach makes the folder's items for this model known, if they are not yet. It takes indexMu and mu.
// If hash is empty, it looks for one that some server has put on record.
func (d *diskTier) attach(hash string) {
	d.indexMu.Lock()
	defer func() {
		d.indexMu.Unlock()
		// Only now, or a refresh would find the index busy.
		if hash != "" {
			d.endHashing()
		}
	}()
	if d.scope.Model != "" {
		d.readNew()
		return
	}
	if hash == "" {
		recorded, isKnown := d.folder.KnownHash(d.options.Model)
		if !isKnown {
			return
		}
		hash = recorded
	}
	scope := d.scope
	scope.Model = hash
	entries, serial, err := d.folder.Since(0)
	if err != nil {
		d.options.Log.Warn("cannot read the disk cache's index", "cause", err)
	}
	bytes, _ := d.folder.Bytes()
	outdated := outdatedPaths(entries, scope)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.scope, d.serial, d.outdated, d.bytes = scope, serial, outdated, bytes
	d.adopt(entries)
	d.changed.Broadcast()
}

// refresh does not wait for the writer or, once the folder is attached, for an erase. It takes indexMu and mu.
func (d *diskTier) refresh() {
	switch {
	case d.folder == nil:
	case d.hashing.Err() == nil:
		d.attach("")
	case d.indexMu.TryLock():
		defer d.indexMu.Unlock()
		d.readNew()
	default:
		d.isRefreshDue.Store(true)
	}
}

// readNew adopts what has been added to the index, if that can be read. It needs indexMu, and takes mu.
func (d *diskTier) readNew() {
	if d.scope.Model == "" {
		return
	}
	entries, serial, err := d.folder.Since(d.serial)
	if err != nil {
		return
	}
	d.serial = serial
	d.mu.Lock()
	defer d.mu.Unlock()
	d.adopt(entries)
}

// adopt needs indexMu and mu.
func (d *diskTier) adopt(entries []disk.Entry) {
	for _, entry := range entries {
		if entry.Scope != d.scope || slices.Contains(d.discarded, entry.Name) {
			continue
		}
		item := place(entry, d.byName, d.root)
		if item == nil {
			continue
		}
		item.Listed = true
		if entry.StateBytes > 0 && (!item.InRAM || item.Bytes == entry.StateBytes) {
			item.OnDisk, item.Bytes = true, entry.StateBytes
		}
		item.Uses = max(item.Uses, entry.Uses)
		// The index has the item's own score already, and need not be told.
		if parent := parentBlock(item); parent != nil {
			parent.Node.Raise(entry.Score, d.rescored)
		}
		item.Score = max(item.Score, entry.Score)
		d.ram.ranking.Rescored(item)
	}
}

// forget notes that items have left the folder. It needs mu.
func (d *diskTier) forget(names ...disk.Name) {
	for _, name := range names {
		if item := d.byName[name]; item != nil {
			item.OnDisk, item.Listed = false, false
			d.prune(item.Node)
		}
	}
}

// queueScore needs mu.
func (d *diskTier) queueScore(item *prefix.Item) {
	if item.Listed {
		d.newScores[item] = true
		d.changed.Broadcast()
	}
}

func (d *diskTier) holds(item *prefix.Item) bool { return item.OnDisk }

func (d *diskTier) cost(item *prefix.Item, costs prefix.Costs) float64 {
	return (costs.PerByteImport + costs.PerByteRead) * float64(item.Bytes)
}

func (d *diskTier) read(_ context.Context, item *prefix.Item) (Reference, error) {
	var reference Reference
	name, size, start := item.Name, int(item.Bytes), time.Now()
	err := d.unlocked(func() (err error) {
		if reference.buffer, err = d.ram.buffers.take(size); err == nil {
			err = d.folder.Read(name, reference.State)
		}
		reference.DiskTime = max(time.Since(start), 1)
		if errors.Is(err, fs.ErrNotExist) {
			d.discardMissing(item, err)
		}
		return err
	})
	switch {
	case err == nil:
		return reference, nil
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, ErrFull) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE):
		// The machine is short of memory or handles, and the file may well be sound.
		item.OnDisk = false
		d.prune(item.Node)
	case item.OnDisk:
		d.options.Log.Warn(damagedMessage, "cause", err)
		d.discard(item)
	}
	reference.Release()
	return Reference{}, err
}

// discardMissing looks for the files of all paths through an item whose own has gone. Whatever took that has likely
// taken more, and state that is believed to be on disk is not stored when it is computed again. It takes indexMu and mu.
func (d *diskTier) discardMissing(lost *prefix.Item, cause error) {
	d.indexMu.Lock()
	defer d.indexMu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	nodes := lost.Node.Descendants()
	for node := lost.Node; node.Parent != nil; node = node.Parent {
		nodes = append(nodes, node)
	}
	missing := map[disk.Name]*prefix.Item{}
	for _, node := range nodes {
		for _, item := range node.Items() {
			if item.OnDisk {
				missing[item.Name] = item
			}
		}
	}
	_ = d.unlocked(func() error {
		maps.DeleteFunc(missing, func(name disk.Name, _ *prefix.Item) bool { return d.folder.Has(name) })
		return nil
	})
	if len(missing) > 0 {
		d.options.Log.Info("cached state was removed and will be recomputed", "cause", cause)
	}
	d.discard(slices.Collect(maps.Values(missing))...)
}

func (d *diskTier) discard(items ...*prefix.Item) {
	for _, item := range items {
		if item.OnDisk {
			item.OnDisk = false
			d.discarded = append(d.discarded, item.Name)
			d.changed.Broadcast()
		}
		d.prune(item.Node)
	}
}
