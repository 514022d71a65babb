package archive

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A cache folder may be anyone's. So a file counts as Simmer's only if both its path and its first bytes say so.
var (
	shelfName  = regexp.MustCompile(`^[a-z]+-[0-9a-f]{64}$`)
	recordName = regexp.MustCompile(`^[0-9a-f]{64}(\.[A-Z2-7]+)?$`)
)

// folder is history/ in a cache folder. It has a shelf, KIND-TENANT/, for each tenant's records of one kind.
type folder string

func folderIn(cacheDir string) folder { return folder(filepath.Join(cacheDir, "history")) }

func (f folder) shelf(kind Kind, tenant string) string {
	return filepath.Join(string(f), string(kind)+"-"+tenant)
}

// shelves returns those whose names begin with prefix.
func (f folder) shelves(prefix string) (shelves []string, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && shelfName.MatchString(name) && strings.HasPrefix(name, prefix) {
			shelves = append(shelves, filepath.Join(string(f), name))
		}
	}
	return shelves, ignoreMissing(err)
}

// filesOn returns a shelf's files, oldest first.
func filesOn(shelf string) (files []file, err error) {
	entries, err := os.ReadDir(shelf)
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !recordName.MatchString(entry.Name()) {
			continue
		}
		if info, err := entry.Info(); err == nil {
			files = append(files, file{filepath.Join(shelf, entry.Name()), info.Size(), info.ModTime(), strings.Contains(entry.Name(), ".")})
		}
	}
	slices.SortFunc(files, func(a, b file) int { return a.written.Compare(b.written) })
	return files, ignoreMissing(err)
}

// write replaces a record in one step, so that a reader or a kill never finds a part of it.
func write(path string, data []byte, at time.Time) (err error) {
	if _, err := (file{path: path}).header(); ignoreMissing(err) != nil {
		return err
	}
	unfinished := path + "." + rand.Text()
	// Another process may remove the shelf while it is empty.
	for range 2 {
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			err = os.WriteFile(unfinished, data, 0o600)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err == nil {
		// The file system's own clock is too coarse to keep records in order.
		_ = os.Chtimes(unfinished, at, at)
		err = os.Rename(unfinished, path)
	}
	if err != nil {
		_ = os.Remove(unfinished)
	}
	return err
}

// remove leaves a file alone that is not Simmer's. It removes the shelf with its last file.
func (f file) remove() error {
	_, err := f.header()
	if errors.Is(err, errForeign) {
		return nil
	}
	if err == nil {
		err = os.Remove(f.path)
		_ = syscall.Rmdir(filepath.Dir(f.path))
	}
	return ignoreMissing(err)
}

// ignoreMissing also takes a folder for missing if a file has its name.
func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
