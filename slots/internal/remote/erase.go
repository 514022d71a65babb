package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"simmer/slots/internal/disk"
)

const (
	// parallelErasing is how many of an erase's requests are under way at once. They are small, and may be many.
	parallelErasing = 32
	erasingTimeout  = 5 * Timeout
	// headerBytes is several times what the header of the longest block takes.
	headerBytes = 32 << 10
)

// CheckSettled returns an error while the store may still carry out a write that was given up on, and so undo an erase.
func (s *Store) CheckSettled() error {
	const settlingTime = 30 * time.Second
	if at := s.unanswered.Load(); at != nil && time.Since(*at) < settlingTime {
		return fmt.Errorf("an upload that got no answer may still arrive: erase again in %v", (settlingTime - time.Since(*at) + time.Second).Truncate(time.Second))
	}
	return nil
}

// Scan reads the header of every item, since the index loses track of a branch whose pages another has replaced.
// It returns the entries that wanted accepts, and the names of those and of the objects that have no sound header.
func (s *Store) Scan(ctx context.Context, wanted func(disk.Header) bool) (entries []disk.Entry, names []disk.Name, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(erasingTimeout, func() { cancel(ErrSlow) })
	defer watchdog.Stop()

	var mu sync.Mutex
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelErasing)
	folder := path.Dir(s.key("items", disk.Name{})) + "/"
	for object := range s.client.ListObjectsIter(reading, s.bucket, minio.ListObjectsOptions{Prefix: folder, Recursive: true}) {
		if err = object.Err; err != nil {
			break
		}
		watchdog.Reset(erasingTimeout)
		name := disk.ParseName(path.Base(object.Key))
		if s.key("items", name) != object.Key || object.Size == 0 {
			continue
		}
		group.Go(func() error {
			start, err := s.readStart(reading, object.Key)
			entry, isItem := disk.ReadHeader(bytes.NewReader(start))
			mu.Lock()
			defer mu.Unlock()
			switch {
			case !isItem || entry.Name != name:
				names = append(names, name)
			case wanted(entry.Header):
				entries, names = append(entries, entry), append(names, name)
			}
			return err
		})
	}
	// A listing that is cancelled may just end.
	if err = cmp.Or(group.Wait(), err, ctx.Err()); err != nil {
		return nil, nil, explain(ctx, err)
	}
	return entries, names, nil
}

// readStart returns nothing for an object that has gone.
func (s *Store) readStart(ctx context.Context, key string) ([]byte, error) {
	var options minio.GetObjectOptions
	_ = options.SetRange(0, headerBytes-1) // the range is valid
	var body io.ReadCloser
	err := outlastThrottling(ctx, func() (err error) {
		body, _, _, err = s.client.GetObject(ctx, s.bucket, key, options)
		return err
	})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return io.ReadAll(io.LimitReader(body, headerBytes))
}

// Pages is a set of the index's pages, each with the tokens that name it.
type Pages map[disk.Name]Prompt

// Add adds the pages of a prompt that can list an item at position from, or after it.
func (pages Pages) Add(p Prompt, from int) {
	names := p.pageNames()
	for i := max(1, from/Stride); i < len(names); i++ {
		pages[names[i]] = Prompt{p.Scope, p.Namespace, p.Tokens[:i*Stride]}
	}
}

// Listed returns the items that some pages list.
func (s *Store) Listed(ctx context.Context, pages Pages) ([]disk.Entry, error) {
	var mu sync.Mutex
	var entries []disk.Entry
	seen := map[disk.Name]bool{}
	err := s.eachPage(ctx, pages, func(_ context.Context, name disk.Name, page []Line) error {
		found := pages[name].resolve(page)
		mu.Lock()
		defer mu.Unlock()
		for _, f := range found {
			if !seen[f.Name] {
				seen[f.Name], entries = true, append(entries, f.Entry)
			}
		}
		return nil
	})
	return entries, err
}

// Unlist takes items out of some pages, which spell their tokens out. A page stays only if it still lists all of its own tokens.
func (s *Store) Unlist(ctx context.Context, pages Pages, items map[disk.Name]bool) error {
	return s.eachPage(ctx, pages, func(ctx context.Context, name disk.Name, page []Line) error {
		first := slices.IndexFunc(pages[name].resolve(page), func(f Found) bool { return items[f.Name] })
		switch {
		case first < 0:
			return nil
		case page[first].Pos < len(pages[name].Tokens):
			return s.remove(ctx, s.key("index", name))
		}
		shorter, err := json.Marshal(page[:first])
		if err != nil {
			return err
		}
		return s.put(ctx, s.key("index", name), shorter)
	})
}

func (s *Store) eachPage(ctx context.Context, pages Pages, visit func(context.Context, disk.Name, []Line) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for name := range pages {
		group.Go(func() error {
			page, err := s.readPage(ctx, name)
			if err != nil {
				return err
			}
			return visit(ctx, name, page)
		})
	}
	return group.Wait()
}

// Delete removes the objects of items.
func (s *Store) Delete(ctx context.Context, names []disk.Name) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelErasing)
	for _, name := range names {
		group.Go(func() error { return s.remove(ctx, s.key("items", name)) })
	}
	return group.Wait()
}

func (s *Store) remove(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, erasingTimeout, ErrSlow)
	defer cancel()
	err := outlastThrottling(ctx, func() error { return s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{}) })
	if err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		return explain(ctx, err)
	}
	return nil
}
