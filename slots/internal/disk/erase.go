package disk

import (
	"database/sql"
	"errors"
	"io"
	"maps"
	"math"
	"os"
	"slices"
)

// Rename gives an item another header, as when a block before it has been shortened.
type Rename struct {
	From Name
	// To has no StateBytes if the state does not carry over.
	To Entry
}

// Erase leaves no byte of the named items in any file of the folder. Those among them
// that are renamed, parents first, live on under their new headers unless that fails.
func (f *Folder) Erase(names map[Name]bool, renames []Rename) error {
	if f.index == nil {
		return errors.New("the cache index cannot be written")
	}
	moving := map[Name]bool{}
	for _, rename := range renames {
		moving[rename.From] = rename.To.StateBytes > 0
	}
	all := slices.Collect(maps.Keys(names))
	// The files go first: left behind by a crash, they would be listed again. A killed server may have been writing some.
	temporary, _ := f.temporaryFiles()
	err := errors.Join(
		removeSelected(temporary, func(header Header) bool { return names[NewEntry(header).Name] }),
		f.removeFiles(slices.DeleteFunc(slices.Clone(all), func(name Name) bool { return moving[name] })),
	)
	if err != nil {
		return err
	}
	err = f.transact(func(tx *sql.Tx) error {
		for _, r := range renames {
			if _, err := tx.Exec("REPLACE INTO charged SELECT ?, budget FROM charged WHERE name = ?", r.To.Name[:], r.From[:]); err != nil {
				return err
			}
		}
		return unlist(tx, all)
	})
	if err != nil {
		return err
	}
	for _, rename := range renames {
		err = errors.Join(err, f.rename(rename))
	}
	return errors.Join(err, f.scrubIndex())
}

func (f *Folder) rename(r Rename) error {
	if r.To.StateBytes > 0 {
		state := make([]byte, r.To.StateBytes)
		readErr := f.Read(r.From, state)
		if err := ignoreMissing(os.Remove(f.path(r.From))); err != nil {
			return err
		}
		if readErr != nil || f.writeFile(r.To, state) != nil {
			r.To.StateBytes = 0
		}
	}
	onConflict := "IGNORE"
	if r.To.StateBytes > 0 {
		onConflict = "REPLACE"
	}
	return f.transact(func(tx *sql.Tx) error { return insert(tx, onConflict, r.To, r.To.StateBytes) })
}

// scrubIndex drops the copies of deleted rows that SQLite has left in its log, and in pages that it has rearranged.
func (f *Folder) scrubIndex() error {
	if _, err := f.db.Exec("VACUUM"); err != nil {
		return err
	}
	var busy, frames, copied int
	if err := f.db.QueryRow("PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &copied); err != nil || busy == 0 {
		return err
	}
	return errors.New("another process keeps the log of the cache index in use")
}

// ReadHeader reads only as much of a record as says whose it is. The entry has no StateBytes.
func ReadHeader(source io.Reader) (entry Entry, isItem bool) {
	record, err := openRecord(source, math.MaxInt64)
	if err != nil {
		return Entry{}, false
	}
	record.entry.StateBytes = 0
	return record.entry, true
}
