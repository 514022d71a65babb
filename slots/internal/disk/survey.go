package disk

import (
	"os"
	"path/filepath"
	"slices"
)

// These functions change nothing. So they do without the index, for which SQLite makes side files even to read.

// IsUsed reports whether dir holds an index or an item of Simmer's.
func IsUsed(dir string) (bool, error) {
	root, err := filepath.Abs(Root(dir))
	if err != nil {
		return false, err
	}
	f := &Folder{dir: root}
	if info, err := os.Lstat(f.indexPath()); err == nil && info.Mode().IsRegular() && info.Size() > 0 && f.indexIsOurs() {
		return true, nil
	}
	names, _, err := f.namedLikeItems()
	return slices.ContainsFunc(names, f.isItem), err
}

// Survey calls visit with each item in dir whose header is sound. The entries have no Score or Uses.
func Survey(dir string, visit func(Entry)) error {
	f := &Folder{dir: Root(dir)}
	names, _, err := f.namedLikeItems()
	for _, name := range names {
		if entry, err := f.readEntry(name); err == nil {
			visit(entry)
		}
	}
	return err
}

// ItemBytes is about how much room the items in dir take. It opens none of them.
func ItemBytes(dir string) (total int64) {
	f := &Folder{dir: Root(dir)}
	names, _, _ := f.namedLikeItems()
	for _, name := range names {
		if info, err := os.Lstat(f.path(name)); err == nil {
			total += info.Size()
		}
	}
	return total
}

func (f *Folder) readEntry(name Name) (entry Entry, err error) {
	err = withRecord(f.path(name), name, func(record *recordReader) error {
		entry = record.entry
		return nil
	})
	return entry, err
}
