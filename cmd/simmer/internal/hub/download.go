package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// ensureFile puts file in the commit's snapshot, unless it is there already.
func (f fetcher) ensureFile(ctx context.Context, commit string, file remoteFile) (err error) {
	name := f.cache.snapshotPath(commit, file.path)
	if hasSize(name, file.size) {
		return nil
	}
	if strings.HasPrefix(file.blob, "*") {
		// A gated repo can be listed by anyone, with its checksums masked.
		return f.client.gated()
	}
	if !blobID.MatchString(file.blob) {
		return fmt.Errorf("the listing gives %q as its checksum", file.blob)
	}

	lock, err := f.cache.lock(ctx, file.blob, func() {
		f.report.line("waiting for another process that is downloading %s", file.path)
	})
	if err != nil {
		return fmt.Errorf("cannot lock the cache: %w", err)
	}
	defer func() { err = cmp.Or(err, lock.Unlock()) }()

	if hasSize(name, file.size) { // by the lock's last holder
		return nil
	}
	if !hasSize(f.cache.blobPath(file.blob), file.size) {
		if err := f.downloadBlob(ctx, file); err != nil {
			return err
		}
	}
	return f.cache.link(commit, file)
}

func (f fetcher) downloadBlob(ctx context.Context, file remoteFile) error {
	if f.report.onPartial != nil {
		f.report.onPartial(file.blob)
	}
	blob, err := openPartialBlob(ctx, f.cache.blobPath(file.blob), file.size, file.version.canResume())
	if err != nil {
		return err
	}
	err = f.fill(ctx, file, blob)
	if err := cmp.Or(err, blob.close()); err != nil {
		if !file.version.canResume() || errors.Is(err, errChanged) {
			_ = os.Remove(blob.file.Name()) // It is of no use, and err is the cause.
		}
		return err
	}
	return blob.publish(file)
}

// fill completes the blob. Where nothing shows that two replies are of one file, all of it comes from one.
func (f fetcher) fill(ctx context.Context, file remoteFile, blob *partialBlob) error {
	metered := func(write func(io.Writer) error) error {
		meter := f.report.startMeter(file.path, blob.size, file.size)
		defer meter.stop()
		return write(io.MultiWriter(blob, meter))
	}
	if file.version.canResume() {
		err := metered(func(dst io.Writer) error { return f.transfer(ctx, file, blob.size, dst) })
		if !errors.Is(err, errUnconfirmed) {
			return err
		}
		f.report.line("starting again: %v", err)
	}
	for retry := f.newBackoff(); ; {
		if err := blob.empty(); err != nil {
			return err
		}
		err := metered(func(dst io.Writer) error {
			_, err := f.getRange(ctx, file, 0, file.size, dst)
			return err
		})
		if err == nil || !retry.again(ctx, err) {
			return err
		}
	}
}

// transfer writes file from offset on to dst. Only attempts that bring nothing
// new count toward the limit, so a long download outlasts many drops.
func (f fetcher) transfer(ctx context.Context, file remoteFile, offset int64, dst io.Writer) error {
	for retry := f.newBackoff(); offset < file.size; {
		written, err := f.getRange(ctx, file, offset, min(file.size, offset+f.limits.replyBytes), dst)
		if written > 0 {
			offset += written
			retry.failures = 0
		}
		if err != nil && !retry.again(ctx, err) {
			return err
		}
	}
	return nil
}

func (f fetcher) getRange(ctx context.Context, file remoteFile, offset, end int64, dst io.Writer) (written int64, err error) {
	err = f.client.get(ctx, file.address, rangeHeader(offset, end, file.size), func(resp *http.Response) (err error) {
		start, err := bodyOffset(resp, file.size)
		if err == nil {
			err = file.version.check(resp.Header, offset)
		}
		if err == nil {
			written, err = copyRange(dst, resp, start, offset, end, file.size)
		}
		return err
	})
	return written, err
}

func rangeHeader(offset, end, size int64) string {
	switch {
	case end < size:
		return fmt.Sprintf("bytes=%d-%d", offset, end-1)
	case offset > 0:
		return fmt.Sprintf("bytes=%d-", offset)
	}
	return ""
}

// copyRange copies the bytes from offset to end of the file that resp carries from start on, or to its size if resp has it whole.
func copyRange(dst io.Writer, resp *http.Response, start, offset, end, size int64) (written int64, err error) {
	if resp.StatusCode != http.StatusPartialContent {
		end = size
	}
	if start < 0 || start > offset {
		return 0, fmt.Errorf("asked for byte %d on, the server sent byte %d on", offset, start)
	}
	// A server that ignores Range repeats what is on disk. Skipping that, rather
	// than starting over, means that another drop loses nothing.
	if _, err = io.CopyN(io.Discard, resp.Body, offset-start); err == nil {
		written, err = io.CopyN(dst, resp.Body, end-offset)
	}
	if errors.Is(err, io.EOF) {
		err = transient{errors.New("the server ended the download early")}
	}
	return written, err
}

// bodyOffset is where in the file resp's body starts.
func bodyOffset(resp *http.Response, size int64) (int64, error) {
	if resp.StatusCode != http.StatusPartialContent {
		// Keeps a proxy's login page out of a half-finished download.
		if resp.ContentLength >= 0 && resp.ContentLength != size {
			return 0, fmt.Errorf("the server offers %d bytes where the listing has %d", resp.ContentLength, size)
		}
		return 0, nil
	}
	var start int64
	contentRange := resp.Header.Get("Content-Range")
	if _, err := fmt.Sscanf(contentRange, "bytes %d-", &start); err != nil {
		return 0, fmt.Errorf("the server sent the unreadable Content-Range %q", contentRange)
	}
	if _, total, _ := strings.Cut(contentRange, "/"); total != "*" && total != fmt.Sprint(size) {
		return 0, fmt.Errorf("the server offers a part of %q bytes where the listing has %d", total, size)
	}
	return start, nil
}
