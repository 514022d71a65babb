package cache

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// retryDiskAfter is how long a failed disk is left alone.
const retryDiskAfter = 30 * time.Second

// writer takes new state through RAM to the folder, and keeps the index in step with the disk tier.
type writer struct {
	*diskTier
	slots *SlotRecords
	// queue is ram.unwritten in order, without the item being written.
	queue     []*prefix.Item
	evictions int
	// refused is the rank of the last item that the disk had no room for, at refusedAt.
	refused   prefix.Rank
	refusedAt time.Time
	// refusedOwner is that item's. Another may have room in a reserve.
	refusedOwner string
	hasFailed    bool

	stop    context.CancelFunc
	stopped chan struct{}
}

// start needs no lock.
func (w *writer) start() {
	if w.folder == nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	w.stop, w.stopped = stop, make(chan struct{})
	w.attach("")
	isAttached := w.hashing.Err() != nil
	go func() {
		defer close(w.stopped)
		if isAttached || w.attachOnceHashed(ctx) {
			w.run(ctx)
		}
	}()
}

// attachOnceHashed hashes the model, unless a refresh finds its hash first. It takes indexMu and mu.
func (w *writer) attachOnceHashed(ctx context.Context) bool {
	defer context.AfterFunc(ctx, w.endHashing)()
	defer w.endHashing()
	hash, err := w.folder.Hash(w.hashing, w.options.Model)
	if err == nil {
		w.attach(hash)
	}
	w.mu.Lock()
	isAttached := w.scope.Model != ""
	if !isAttached {
		w.closing = true
		w.slots.clear()
		w.abandonQueue()
	}
	w.mu.Unlock()
	if isAttached && w.options.Attached != nil {
		w.options.Attached()
	} else if !isAttached && ctx.Err() == nil {
		w.options.Log.Warn("the disk cache is off", "cause", err)
	}
	return isAttached
}

// works needs mu.
func (w *writer) works() bool { return w.folder != nil && !w.closing && !w.hasFailed }

// mayTake is false for what is no better than an item that was just refused, which would be offered for ever. It needs mu.
func (w *writer) mayTake(item *prefix.Item) bool {
	const refusalStands = 5 * time.Second
	return w.works() && (time.Since(w.refusedAt) > refusalStands || w.refused.Below(item.Rank()) || w.ownerOf(item) != w.refusedOwner)
}

func (w *writer) ownerOf(item *prefix.Item) string {
	return w.options.Owners.shareOf(item.Node.Namespace)
}

// enqueue needs mu.
func (w *writer) enqueue(item *prefix.Item) {
	switch {
	case !item.InRAM || w.ram.unwritten[item]:
	case !item.OnDisk && w.works():
		w.queue, w.ram.unwritten[item] = append(w.queue, item), true
		w.changed.Broadcast()
	case item == w.ram.passing:
		w.ram.discard(item)
	}
}

// enqueueMissed queues all that is in RAM and missed the disk, shallow items first. It needs mu.
func (w *writer) enqueueMissed() {
	for _, item := range slices.SortedFunc(maps.Keys(w.ram.states), byDepth) {
		w.enqueue(item)
	}
}

// run is the goroutine that changes the folder. It takes indexMu and mu.
func (w *writer) run(ctx context.Context) {
	for ctx.Err() == nil && w.awaitWork() {
		w.indexMu.Lock()
		if w.isRefreshDue.Swap(false) {
			w.readNew()
		}
		slotErr := w.slots.writeNext()
		// Scores go first, so that a new item's ancestors are not evicted for it.
		err := errors.Join(w.followFolder(), w.writeScores(), w.writeNext())
		bytes, _ := w.folder.Bytes()
		w.indexMu.Unlock()

		w.mu.Lock()
		w.bytes = bytes
		if slotErr != nil && !w.hasFailed {
			w.options.Log.Warn("cannot record what a slot holds, so it cannot be erased after a restart", "cause", slotErr)
		}
		if err != nil {
			w.fail(err)
		}
		w.changed.Broadcast()
		w.mu.Unlock()
	}
}

// awaitWork reports false if there will be no more. It takes mu.
func (w *writer) awaitWork() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue)+len(w.newScores)+len(w.discarded)+w.slots.queued() == 0 {
		if w.closing {
			return false
		}
		w.changed.Wait()
	}
	return true
}

// followFolder starts afresh if the folder or its index was removed or rebuilt under this server. It needs indexMu, and takes mu.
func (w *writer) followFolder() error {
	reopened, err := w.folder.ReopenIfReplaced()
	if !reopened {
		return err
	}
	entries, serial, err := w.folder.Since(0)
	w.mu.Lock()
	defer w.mu.Unlock()
	known := slices.Collect(maps.Values(w.byName))
	for _, item := range known {
		item.OnDisk, item.Listed = false, false
	}
	w.serial = serial
	w.adopt(entries)
	for _, item := range known {
		w.prune(item.Node)
	}
	w.enqueueMissed()
	return err
}

// writeScores also removes what was discarded. It needs indexMu, and takes mu.
func (w *writer) writeScores() error {
	w.mu.Lock()
	var entries []disk.Entry
	for item := range w.newScores {
		entries = append(entries, disk.Entry{Name: item.Name, Score: item.Score, Uses: item.Uses})
	}
	clear(w.newScores)
	discarded := w.discarded
	w.discarded = nil
	w.mu.Unlock()

	var err error
	for _, name := range discarded {
		err = errors.Join(err, w.folder.Discard(name))
	}
	if len(entries) == 0 {
		return err
	}
	gone, rescoreErr := w.folder.Rescore(entries)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.forget(gone...)
	return errors.Join(err, rescoreErr)
}

// writeNext needs indexMu, and takes mu.
func (w *writer) writeNext() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) == 0 {
		return nil
	}
	item := w.queue[0]
	w.queue = w.queue[1:]
	defer w.finish(item)
	state := w.ram.states[item]
	if state == nil || item.OnDisk {
		return nil
	}
	defer state.retain().Release()
	unlisted := append(unlistedAncestors(item), item)
	entries := make([]disk.Entry, len(unlisted))
	for i, item := range unlisted {
		entries[i] = w.describe(item)
		w.byName[item.Name] = item
	}
	ancestors, entry := entries[:len(entries)-1], entries[len(entries)-1]
	// A discard that is still pending would remove what is about to replace the damage.
	w.discarded = slices.DeleteFunc(w.discarded, func(name disk.Name) bool { return name == entry.Name })

	// A hit may raise the item while it is written. The disk has judged only the lower rank, and may have room for the higher.
	offered := item.Rank()
	var evicted []disk.Name
	err := w.unlocked(func() (err error) {
		budget := disk.Budget{Bytes: w.options.DiskBytes, IsDefault: w.options.DiskIsDefault, OwnerOf: w.options.Owners.shareOf}
		evicted, err = w.folder.Put(ancestors, entry, state.State, budget)
		return err
	})
	if err == nil && w.ram.states[item] == state {
		item.OnDisk = true
		for _, listed := range unlisted {
			listed.Listed = true
			w.rescored(listed) // its score may have risen meanwhile
		}
	}
	w.forget(evicted...)
	w.evictions += len(evicted)
	if errors.Is(err, disk.ErrOutranked) {
		w.refused, w.refusedAt, w.refusedOwner = offered, time.Now(), w.ownerOf(item)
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

// finish needs mu.
func (w *writer) finish(item *prefix.Item) {
	delete(w.ram.unwritten, item)
	if item == w.ram.passing {
		w.ram.discard(item)
	}
}

// fail needs mu.
func (w *writer) fail(cause error) {
	if w.works() {
		w.options.Log.Warn("cannot write the disk cache, running on RAM", "retry_in", retryDiskAfter, "cause", cause)
		w.hasFailed = true
		time.AfterFunc(retryDiskAfter, w.retry)
	}
	w.abandonQueue()
}

// retry gives a failed disk another chance. It takes mu.
func (w *writer) retry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hasFailed {
		w.hasFailed = false
		w.enqueueMissed()
	}
}

// abandonQueue needs mu.
func (w *writer) abandonQueue() {
	for _, item := range w.queue {
		w.finish(item)
	}
	w.queue = nil
	w.changed.Broadcast()
}

// close writes what is waiting, until ctx ends. It takes mu.
func (w *writer) close(ctx context.Context) error {
	if w.folder == nil {
		return nil
	}
	defer w.stop()
	defer context.AfterFunc(ctx, w.stop)()
	w.retry()
	w.mu.Lock()
	w.closing = true
	if len(w.ram.unwritten)+w.slots.queued() == 0 && w.scope.Model == "" {
		w.stop() // the hash is not worth waiting for
	}
	w.changed.Broadcast()
	w.mu.Unlock()
	<-w.stopped
	return errors.Join(w.folder.Close(), ctx.Err())
}
