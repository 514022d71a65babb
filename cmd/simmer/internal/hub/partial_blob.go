package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
)

// rehashStepBytes is how much is hashed between looks at the context.
const rehashStepBytes = 16 << 20

// partialBlob is a download on disk. It is hashed as it grows, which spares a
// second pass over many gigabytes. Its user holds the blob's lock.
type partialBlob struct {
	finalPath string
	file      *os.File
	sha256    hash.Hash
	size      int64
}

// openPartialBlob continues from what an earlier run left, if anything.
func openPartialBlob(ctx context.Context, finalPath string, finalSize int64, canResume bool) (*partialBlob, error) {
	if err := os.MkdirAll(filepath.Dir(finalPath), dirMode); err != nil {
		return nil, err
	}
	name, flags := finalPath+".incomplete", os.O_RDWR|os.O_CREATE
	if !canResume {
		// A name of its own, since a date that is too fresh to trust now will pass in a later run.
		name, flags = finalPath+".unresumable", flags|os.O_TRUNC
	}
	file, err := os.OpenFile(name, flags, fileMode)
	if err != nil {
		return nil, err
	}
	b := &partialBlob{finalPath: finalPath, file: file, sha256: sha256.New()}
	if err := b.rehash(ctx, finalSize); err != nil {
		return nil, cmp.Or(err, file.Close())
	}
	return b, nil
}

// rehash reads the file to its end, where writing goes on.
func (b *partialBlob) rehash(ctx context.Context, finalSize int64) error {
	info, err := b.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() > finalSize {
		return b.file.Truncate(0)
	}
	for b.size < info.Size() {
		n, err := io.CopyN(b.sha256, b.file, min(rehashStepBytes, info.Size()-b.size))
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		b.size += n
	}
	return nil
}

func (b *partialBlob) empty() error {
	b.sha256.Reset()
	b.size = 0
	_, err := b.file.Seek(0, io.SeekStart)
	return cmp.Or(err, b.file.Truncate(0))
}

func (b *partialBlob) Write(p []byte) (int, error) {
	n, err := b.file.Write(p)
	b.sha256.Write(p[:n])
	b.size += int64(n)
	return n, err
}

// close syncs, because a blob under its final name is never checked again.
func (b *partialBlob) close() error {
	return cmp.Or(b.file.Sync(), b.file.Close())
}

// publish gives the closed blob its final name, or removes it if it is corrupt.
func (b *partialBlob) publish(want remoteFile) error {
	var fault error
	switch got := hex.EncodeToString(b.sha256.Sum(nil)); {
	case want.isLFS && got != want.blob:
		fault = fmt.Errorf("SHA-256 mismatch (got %.12s, want %.12s)", got, want.blob)
	case !isGGUF(b.file.Name()):
		fault = errNotGGUF
	default:
		return os.Rename(b.file.Name(), b.finalPath)
	}
	if err := os.Remove(b.file.Name()); err != nil {
		return fmt.Errorf("%w, and the bad data could not be removed: %w", fault, err)
	}
	return fmt.Errorf("%w: removed the bad data, run again to download it afresh", fault)
}
