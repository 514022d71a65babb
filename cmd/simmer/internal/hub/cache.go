package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// The umask decides who shares the cache.
const (
	dirMode  = 0o777
	fileMode = 0o666
)

const lockPollInterval = 100 * time.Millisecond

// repoCache is one repo's share of the Hub's cache layout:
//
//	models--ORG--REPO/blobs/ID               contents
//	models--ORG--REPO/blobs/ID.incomplete    a download to resume
//	models--ORG--REPO/snapshots/COMMIT/PATH  relative link to a blob
//	models--ORG--REPO/refs/main              COMMIT, without a newline
//	models--ORG--REPO/simmer/                notes that only Simmer reads
//	.locks/models--ORG--REPO/ID.lock         held while a blob is written or linked
type repoCache struct{ dir, locksDir string }

func newRepoCache(cacheDir, repo string) repoCache {
	name := "models--" + strings.ReplaceAll(repo, "/", "--")
	return repoCache{dir: filepath.Join(cacheDir, name), locksDir: filepath.Join(cacheDir, ".locks", name)}
}

func (c repoCache) blobPath(blob string) string { return filepath.Join(c.dir, "blobs", blob) }

func (c repoCache) refPath() string { return filepath.Join(c.dir, "refs", "main") }

func (c repoCache) snapshotPath(commit, path string) string {
	return filepath.Join(c.dir, "snapshots", commit, path)
}

// lock takes a blob's lock, and calls onWait first if another process has it.
func (c repoCache) lock(ctx context.Context, blob string, onWait func()) (*flock.Flock, error) {
	if err := os.MkdirAll(c.locksDir, dirMode); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(c.locksDir, blob+".lock"), flock.SetPermissions(fileMode))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		onWait()
		_, err = lock.TryLockContext(ctx, lockPollInterval)
	}
	return lock, err
}

// link gives a blob its name in a snapshot. The caller holds the blob's lock.
func (c repoCache) link(commit string, file remoteFile) error {
	name, blob := c.snapshotPath(commit, file.path), c.blobPath(file.blob)
	target, err := filepath.Rel(filepath.Dir(name), blob)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(name), dirMode); err != nil {
		return err
	}
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if os.Symlink(target, name) != nil {
		// Where there are no symlinks, the other clients move the blob too.
		return os.Rename(blob, name)
	}
	return nil
}

// mainCommit is the recorded head of main, or "".
func (c repoCache) mainCommit() string {
	data, err := os.ReadFile(c.refPath())
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(data))
}

func (c repoCache) setMain(commit string) error {
	if c.mainCommit() == commit {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(c.refPath()), dirMode); err != nil {
		return err
	}
	// Renamed into place, so that no reader sees half a commit.
	temp := filepath.Join(c.dir, "main."+rand.Text())
	err := os.WriteFile(temp, []byte(commit), fileMode)
	if err == nil {
		err = os.Rename(temp, c.refPath())
	}
	if err != nil {
		_ = os.Remove(temp) // It may not exist, and err is the cause.
	}
	return err
}

// hasSize reports whether path leads to a file of that size.
func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == size
}
