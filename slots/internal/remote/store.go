// Package remote keeps cache items in an S3-compatible store that many servers share: the disk
// tier's records, and an index that finds them by a prompt's tokens. docs/formats.md specifies the format.
//
// Nothing in the store is trusted. An item's name is derived from the tokens that it is wanted
// for, and its record must bear that name and its checksum.
package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"

	"simmer/slots/internal/disk"
)

const (
	layoutVersion = "v1"
	// Timeout is how long a request waits for a store that sends nothing.
	Timeout = 2 * time.Second
	// maxObject is the most that S3 takes in one request.
	maxObject = 5 << 30
)

var (
	// ErrLost means that the store works, but that an object is missing or damaged.
	ErrLost = errors.New("missing or damaged")
	// ErrSlow means that the store was given up on.
	ErrSlow = errors.New("the store is too slow")
)

// Store is a prefix in a bucket. It is safe for concurrent use.
type Store struct {
	client       *minio.Core
	bucket, root string
	// unanswered is when a write last ended without an answer from the store, if ever.
	unanswered atomic.Pointer[time.Time]
}

// String names the store for the log.
func (s *Store) String() string {
	return fmt.Sprintf("s3://%s/%s at %s", s.bucket, s.root, s.client.EndpointURL())
}

func (s *Store) key(kind string, name disk.Name) string {
	return fmt.Sprintf("%s/%s/%x", s.root, kind, name)
}

// Probe checks that the store answers, and tells a missing object from a forbidden one.
func (s *Store) Probe(ctx context.Context) error {
	if _, err := s.client.GetCreds(); err != nil {
		return err
	}
	err := s.get(ctx, s.key("index", disk.Name{}), func(io.Reader, int64) error { return nil })
	if errors.Is(err, ErrLost) {
		return nil
	}
	return err
}

// Put stores a record that disk.Record made.
func (s *Store) Put(ctx context.Context, name disk.Name, record []byte) error {
	return s.put(ctx, s.key("items", name), record)
}

// Fetch reads an item's state into a buffer from allocate, and verifies it.
func (s *Store) Fetch(ctx context.Context, name disk.Name, allocate func(size int) ([]byte, error)) error {
	return s.get(ctx, s.key("items", name), func(body io.Reader, size int64) error {
		return disk.ReadRecord(body, size, name, allocate)
	})
}

func (s *Store) put(ctx context.Context, key string, data []byte) error {
	const slowestBytesPerSecond = 1 << 20
	ctx, cancel := context.WithTimeoutCause(ctx, 5*Timeout+time.Duration(len(data)/slowestBytesPerSecond)*time.Second, ErrSlow)
	defer cancel()
	// Objects have their own checksums, so hashing them again would only take CPU time from the engine.
	options := minio.PutObjectOptions{DisableContentSha256: true}
	err := outlastThrottling(ctx, func() error {
		_, err := s.client.PutObject(ctx, s.bucket, key, bytes.NewReader(data), int64(len(data)), "", "", options)
		if err != nil && minio.ToErrorResponse(err).StatusCode == 0 {
			s.unanswered.Store(new(time.Now()))
		}
		return err
	})
	if err != nil {
		return explain(ctx, err)
	}
	return nil
}

// get gives up when nothing has come for as long as Timeout. An error of read's own is ErrLost.
func (s *Store) get(ctx context.Context, key string, read func(body io.Reader, size int64) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(Timeout, func() { cancel(ErrSlow) })
	defer watchdog.Stop()

	var body io.ReadCloser
	var info minio.ObjectInfo
	err := outlastThrottling(ctx, func() (err error) {
		body, info, _, err = s.client.GetObject(ctx, s.bucket, key, minio.GetObjectOptions{})
		return err
	})
	switch {
	case minio.ToErrorResponse(err).Code == minio.NoSuchKey:
		return fmt.Errorf("%s is %w: %w", key, ErrLost, err)
	case err != nil:
		return explain(ctx, err)
	}
	defer func() { _ = body.Close() }()
	watched := &watchedBody{body: body, progress: func() { watchdog.Reset(Timeout) }}
	err = read(watched, min(info.Size, maxObject))
	switch {
	case watched.err != nil:
		return explain(ctx, watched.err)
	case err != nil:
		return fmt.Errorf("%s is %w: %w", key, ErrLost, err)
	}
	return nil
}

// explain puts the reason for a cancellation in the place of the client's report of it.
func explain(ctx context.Context, err error) error {
	if ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
		return context.Cause(ctx)
	}
	return err
}

// watchedBody keeps a failure of the connection apart from one of the content.
type watchedBody struct {
	body     io.Reader
	progress func()
	err      error
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	w.progress()
	return n, err
}
