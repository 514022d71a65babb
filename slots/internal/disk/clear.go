package disk

import (
	"database/sql"
	"errors"
	"os"
	"syscall"
)

// Clear removes the items that are selected, and their tokens in the index. It returns how many bytes of state they had.
func (f *Folder) Clear(selected func(Header) bool) (freed int64, err error) {
	stateBytes := map[Name]int64{}
	err = f.shrink(func(tx *sql.Tx) error {
		entries, _, err := since(tx, 0)
		if err != nil {
			return err
		}
		var names []Name
		for _, entry := range entries {
			if selected(entry.Header) {
				names, stateBytes[entry.Name] = append(names, entry.Name), entry.StateBytes
			}
		}
		temporary, _ := f.temporaryFiles()
		slots, err := f.slotPaths()
		err = errors.Join(err, f.removeFiles(names), removeSelected(append(temporary, slots...), selected), unlist(tx, names))
		if err != nil || len(names) < len(entries) {
			return err
		}
		if len(names) > 0 {
			f.removeEmptyFolders()
		}
		return forgetBudgets(tx)
	})
	for _, bytes := range stateBytes {
		freed += bytes
	}
	return freed, err
}

// shrink runs a removal, and then rewrites the index so that nothing of the removed rows is left in it.
func (f *Folder) shrink(remove func(*sql.Tx) error) error {
	// On a full disk the real index can be opened only once files are gone. It still lists them then.
	if f.index == nil {
		if err := errors.Join(f.transact(remove), f.db.Close(), f.open()); err != nil {
			return err
		}
	}
	if err := f.transact(remove); err != nil {
		return err
	}
	return f.scrubIndex()
}

func unlist(tx *sql.Tx, names []Name) error {
	for _, name := range names {
		if _, err := tx.Exec("DELETE FROM items WHERE name = ?", name[:]); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) removeFiles(names []Name) error {
	for _, name := range names {
		if err := ignoreMissing(os.Remove(f.path(name))); err != nil {
			return err
		}
	}
	return nil
}

// removeSelected asks about a file that lacks a whole header with an empty one.
func removeSelected(paths []string, selected func(Header) bool) (err error) {
	for _, path := range paths {
		if selected(headerOf(path)) {
			err = errors.Join(err, ignoreMissing(os.Remove(path)))
		}
	}
	return err
}

func headerOf(path string) Header {
	file, err := os.Open(path)
	if err != nil {
		return Header{}
	}
	defer func() { _ = file.Close() }()
	entry, _ := ReadHeader(file)
	return entry.Header
}

// removeEmptyFolders uses rmdir, which fails on a link, a file, or a folder that holds anything.
func (f *Folder) removeEmptyFolders() {
	dirs, _, _ := f.shards()
	for _, dir := range append(dirs, f.items()) {
		_ = syscall.Rmdir(dir)
	}
}
