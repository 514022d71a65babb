package cache

import (
	"context"
	"errors"
	"slices"
	"sync"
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

// uploader copies what the local tiers hold to the store. Its methods need mu, unless they say that they take it.
type uploader struct {
	*remoteTier
	local tiers
	// tips are the ends of the paths to upload, oldest first. One stays until it is done.
	tips []*prefix.Node
	// uploading means that the first tip is under way, and paused that an erase lets no other start.
	uploading, paused bool
	// A store may serve reads and refuse writes.
	writes   outage
	uploaded int64

	// started is closed once the model's hash is known and the store was tried, or after remote.Timeout.
	started <-chan struct{}
	closing bool
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// start turns the remote tier on in the background, where it takes mu.
func (u *uploader) start(d *diskTier) {
	if u.store == nil {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	starting, started := context.WithTimeout(ctx, remote.Timeout)
	u.stop, u.started = stop, starting.Done()
	context.AfterFunc(ctx, u.wake)
	u.workers.Go(func() {
		defer started()
		if err := u.awaitScope(ctx, d); err != nil {
			if ctx.Err() == nil {
				u.log.Warn("the remote cache is off", "cause", err)
			}
			return
		}
		go u.probe(ctx, started)
		u.run(ctx)
	})
}

// awaitScope returns once the model's hash is known. The disk tier finds it, if there is one. It takes mu.
func (u *uploader) awaitScope(ctx context.Context, d *diskTier) error {
	var hash string
	var err error
	if d.folder == nil {
		hash, err = d.options.Model.Hash(ctx)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if hash != "" {
		u.scope.Model = hash
	}
	for u.scope.Model == "" && err == nil {
		if d.closing || ctx.Err() != nil {
			err = errors.New("the model has no hash")
		} else {
			u.changed.Wait()
		}
	}
	if err != nil {
		u.closing, u.tips = true, nil
	}
	return err
}

// enqueue offers the store the path that ends with tip. Nothing waits for the
// store: state that leaves the local tiers before its turn is not uploaded.
func (u *uploader) enqueue(tip *prefix.Node) {
	// The first may be under way.
	if u.store == nil || u.closing || tip.End() < remote.Stride || slices.Contains(u.tips[min(1, len(u.tips)):], tip) {
		return
	}
	if u.tips = append(u.tips, tip); len(u.tips) > maxTips {
		u.tips = slices.Delete(u.tips, 1, 2)
	}
	u.changed.Broadcast()
}

// run is the goroutine that changes the store. It takes mu.
func (u *uploader) run(ctx context.Context) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for ctx.Err() == nil && (len(u.tips) > 0 || !u.closing) {
		if len(u.tips) == 0 || u.paused {
			u.changed.Wait()
			continue
		}
		if u.closing && u.writes.down && u.reads.down {
			return
		}
		if !u.closing && u.waitUntil(u.writes.until) {
			continue
		}
		u.uploading = true
		err := u.uploadPath(ctx, u.tips[0])
		u.uploading = false
		u.changed.Broadcast()
		if err == nil {
			u.tips, u.writes = slices.Delete(u.tips, 0, 1), outage{}
			continue
		}
		u.errors++
		if u.writes.begin() {
			u.log.Warn("cannot write the remote cache, going on without it", "store", u.store, "cause", err)
		}
		if u.closing {
			return
		}
		// An object that the store will never take must not hold up newer ones.
		last := len(u.tips) - 1
		u.tips = slices.Concat(u.tips[last:], u.tips[:last])
	}
}

// uploadPath writes the items that the store lacks, and then the pages that list them. It lets go of mu meanwhile.
func (u *uploader) uploadPath(ctx context.Context, tip *prefix.Node) error {
	key := prefix.Key{Namespace: tip.Namespace, Tokens: tip.Path()}
	items, reach := u.shareable(key, func(item *prefix.Item) bool { return item.Held() || u.holds(item) })
	if reach < remote.Stride {
		return nil
	}
	defer u.release(u.retain(items...))
	unknown := slices.DeleteFunc(slices.Clone(items), u.holds)
	if len(unknown) == len(items) || len(unknown) > itemsOfATurn {
		// The store may have much of it, from another server or from before a restart.
		retained, err := u.find(ctx, key, 0)
		if err != nil {
			return err
		}
		defer u.release(retained)
	}
	due := slices.DeleteFunc(slices.Clone(items), func(item *prefix.Item) bool {
		return !item.Held() || time.Since(time.UnixMilli(u.copyOf(item).Stored)) < renewAfter
	})
	for _, item := range due {
		u.sending[item] = true
	}
	defer clear(u.sending)
	err := u.unlocked(func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(parallelUploads)
		for _, item := range due {
			group.Go(func() error { return u.uploadItem(ctx, item) })
		}
		return group.Wait()
	})
	if err != nil {
		return err
	}
	return u.publish(ctx, key)
}

// shareable returns the usable blocks along a key and its checkpoints, as far as those blocks reach without a gap.
func (u *uploader) shareable(key prefix.Key, usable func(*prefix.Item) bool) (items []*prefix.Item, reach int) {
	match := u.match(key)
	for _, piece := range match.Cover(0, usable) {
		items, reach = append(items, piece.Block), piece.To
	}
	for _, checkpoint := range u.checkpointsAnywhere(match) {
		if checkpoint.Pos <= reach && usable(checkpoint) {
			items = append(items, checkpoint)
		}
	}
	return items, reach
}

// uploadItem takes mu.
func (u *uploader) uploadItem(ctx context.Context, item *prefix.Item) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	reference, _, err := u.local.read(ctx, item)
	if err != nil {
		return nil // it has left the local tiers
	}
	entry, object := u.describe(item), remote.Copy{Bytes: int64(len(reference.State)), Stored: time.Now().UnixMilli()}
	err = u.unlocked(func() error {
		// A copy, since an HTTP client may go on reading a body after it has failed.
		record := disk.Record(entry, reference.State)
		reference.Release()
		return u.store.Put(ctx, entry.Name, record)
	})
	if err != nil {
		return err
	}
	if u.sending[item] {
		u.setCopy(item, stored{Copy: object})
	}
	u.uploaded += object.Bytes
	return nil
}

// publish writes the pages of a key from its first object that none lists yet. It lets go of mu meanwhile.
func (u *uploader) publish(ctx context.Context, key prefix.Key) error {
	items, reach := u.shareable(key, u.holds)
	news := slices.DeleteFunc(slices.Clone(items), func(item *prefix.Item) bool { return u.copyOf(item).indexed })
	if len(news) == 0 {
		return nil
	}
	from := position(slices.MinFunc(news, byDepth))
	prompt := u.prompt(prefix.Key{Namespace: key.Namespace, Tokens: key.Tokens[:reach]})
	lines := u.lines(items, prompt.Tokens)
	if err := u.unlocked(func() error { return u.store.Publish(ctx, prompt, lines, from) }); err != nil {
		return err
	}
	for _, item := range news {
		if object := u.copyOf(item); object.Bytes > 0 {
			u.setCopy(item, stored{Copy: object.Copy, indexed: true})
		}
	}
	return nil
}

// lines lists items, and the blocks that their names depend on.
func (u *uploader) lines(items []*prefix.Item, tokens []int32) []remote.Line {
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
		line := remote.Line{Parent: numbers[parentBlock(item)], Pos: position(item), Copy: u.copyOf(item).Copy}
		if item.Pos == 0 {
			line.Shared = prefix.Common(item.Node.Tokens, tokens[line.Pos:])
			line.Rest = item.Node.Tokens[line.Shared:]
		}
		lines[i], numbers[item] = line, i+1
	}
	return lines
}

// pause keeps further uploads from starting. It takes mu.
func (u *uploader) pause() (resume func()) {
	set := func(paused bool) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.paused = paused
		u.changed.Broadcast()
	}
	set(true)
	return func() { set(false) }
}

// awaitUpload waits for the upload that is under way. Were it cancelled, its objects could still arrive later. It takes mu.
func (u *uploader) awaitUpload(ctx context.Context) error {
	defer context.AfterFunc(ctx, u.wake)()
	u.mu.Lock()
	defer u.mu.Unlock()
	for u.uploading && ctx.Err() == nil {
		u.changed.Wait()
	}
	return ctx.Err()
}

// close uploads what is waiting, unless the store fails. It leaves half of ctx's time to the disk, and takes mu.
func (u *uploader) close(ctx context.Context) {
	if u.stop == nil {
		return
	}
	defer u.stop()
	defer context.AfterFunc(ctx, u.stop)()
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)/2, u.stop).Stop()
	}
	u.mu.Lock()
	if u.closing = true; len(u.tips) == 0 {
		u.stop()
	}
	u.changed.Broadcast()
	u.mu.Unlock()
	u.workers.Wait()
}
