package disk

import (
	"database/sql"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Folder is an open cache folder. It is safe for concurrent use, except that only Read may run beside ReopenIfReplaced.
type Folder struct {
	dir string
	log *slog.Logger
	db  *sql.DB
	// index is the file that db has open. It is nil if that is to be opened anew.
	index fs.FileInfo
}

// Root is the part of a cache folder that Simmer writes to.
func Root(dir string) string { return filepath.Join(dir, "prompts") }

// Open opens or creates the cache in dir. A lost or damaged index is rebuilt from the files.
func Open(dir string, log *slog.Logger) (*Folder, error) {
	root, err := filepath.Abs(Root(dir))
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: root, log: log}
	if err = f.open(); lacksRoom(err) {
		// Even to read its index, SQLite must write. What is stored should serve meanwhile.
		log.Warn("cannot open the cache index, reading the files instead", "cause", err)
		err = f.openInMemory()
	}
	return f, err
}

func (f *Folder) open() error {
	if err := f.checkNamesAreFree(); err != nil {
		return err
	}
	if err := f.makePrivate(); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(f.dir, lockName), flock.SetPermissions(0o600))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()

	err := f.openIndex()
	if isDamage(err) {
		f.log.Warn("rebuilding the cache index from its files", "cause", err)
		_ = os.Remove(f.indexPath())
		err = f.openIndex()
	}
	if err == nil {
		f.sweepTemporary()
		f.index, err = os.Stat(f.indexPath())
	}
	return err
}

// makePrivate creates the folder, or closes to others one that was copied with a wider mode. One that is shared keeps its mode.
func (f *Folder) makePrivate() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(f.dir)
	if err != nil || info.Mode().Perm()&0o077 == 0 || f.isShared() {
		return err
	}
	return os.Chmod(f.dir, 0o700)
}

// ReopenIfReplaced opens the folder anew if its index is no longer the one that is open.
func (f *Folder) ReopenIfReplaced() (bool, error) {
	if current, err := os.Stat(f.indexPath()); err == nil && f.index != nil && os.SameFile(current, f.index) {
		return false, nil
	}
	f.index, _ = nil, f.db.Close()
	err := f.open()
	return err == nil, err
}

// Close closes the index.
func (f *Folder) Close() error { return f.db.Close() }

func (f *Folder) indexPath() string { return filepath.Join(f.dir, indexName) }
func (f *Folder) temporary() string { return filepath.Join(f.dir, "tmp") }
func (f *Folder) items() string     { return filepath.Join(f.dir, "items") }

func (f *Folder) path(name Name) string {
	text := hex.EncodeToString(name[:])
	return filepath.Join(f.items(), text[:2], text)
}

// sweepTemporary removes what a killed server was writing. Newer files may be a live one's.
func (f *Folder) sweepTemporary() {
	paths, _ := f.temporaryFiles()
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(path)
		}
	}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
