package disk

import (
	"bytes"
	"cmp"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
)

// depth orders the items of one path: each needs only shallower ones.
func (h Header) depth() int {
	if h.IsCheckpoint() {
		return 2*h.Pos - 1
	}
	return 2 * h.Pos
}

// charge is what an entry costs the budget: its header in the index, and its file if it has one.
func (e Entry) charge(stateBytes int64) int64 {
	const rowOverhead = 512
	bytes := int64(len(e.encoded)) + rowOverhead
	if stateBytes > 0 {
		bytes += int64(preambleBytes+len(e.encoded)+checksumBytes) + stateBytes
	}
	return bytes
}

func insert(tx *sql.Tx, onConflict string, e Entry, chargedState int64) error {
	_, err := tx.Exec("INSERT OR "+onConflict+" INTO items (name, score, uses, depth, bytes, state_bytes, header) VALUES (?, ?, ?, ?, ?, ?, ?)",
		e.Name[:], e.Score, e.Uses, e.depth(), e.charge(chargedState), e.StateBytes, e.encoded)
	return err
}

// Since returns the entries added or completed after a serial number, parents
// first, and the number to ask with next time. It reads only the index.
func (f *Folder) Since(serial int64) ([]Entry, int64, error) { return since(f.db, serial) }

func since(q querier, serial int64) ([]Entry, int64, error) {
	rows, err := q.Query("SELECT serial, name, score, uses, bytes, state_bytes, header FROM items WHERE serial > ? ORDER BY serial", serial)
	if err != nil {
		return nil, serial, err
	}
	defer func() { _ = rows.Close() }()
	var entries []Entry
	latest := serial
	for rows.Next() {
		var listed Entry
		var name []byte
		var charged int64
		if rows.Scan(&latest, &name, &listed.Score, &listed.Uses, &charged, &listed.StateBytes, &listed.encoded) != nil {
			return nil, serial, errIndexDamaged
		}
		entry, err := decodeEntry(listed.encoded)
		// A wrong size here would be blamed on the item's file.
		sized := listed.StateBytes == 0 || listed.StateBytes > 0 && charged == listed.charge(listed.StateBytes)
		if err != nil || !bytes.Equal(entry.Name[:], name) || !sized || listed.Uses < 0 {
			return nil, serial, errIndexDamaged
		}
		listed.Header, listed.Name = entry.Header, entry.Name
		entries = append(entries, listed)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.depth(), b.depth()) })
	return entries, latest, rows.Err()
}

// Put stores an item, and lists those of its ancestors that are not listed yet. It returns
// the names that it evicted to stay within budget.
func (f *Folder) Put(ancestors []Entry, item Entry, state []byte, budget Budget) (evicted []Name, err error) {
	// The room is claimed first, so that neither a crash nor another server can exceed the budget.
	var isCharged bool
	err = f.transact(func(tx *sql.Tx) (err error) {
		evicted, isCharged, err = f.claimRoom(tx, ancestors, item, int64(len(state)), budget)
		return err
	})
	if err != nil {
		return evicted, err
	}
	if err := f.writeFile(item, state); err != nil {
		return evicted, errors.Join(err, f.Discard(item.Name))
	}
	item.StateBytes = int64(len(state))
	return evicted, f.transact(func(tx *sql.Tx) error {
		if err := insert(tx, "REPLACE", item, item.StateBytes); err != nil || !isCharged {
			return err
		}
		return chargeTo(tx, budget, item.Name) // the charge went with the row that was replaced
	})
}

func (f *Folder) writeFile(entry Entry, state []byte) error {
	path := f.path(entry.Name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.MkdirAll(f.temporary(), 0o700)); err != nil {
		return err
	}
	file, err := os.CreateTemp(f.temporary(), temporaryPrefix)
	if err != nil {
		return err
	}
	// The file is not synced: a power cut can cost the latest items, and their checksums make that a miss.
	if err = errors.Join(writeRecord(file, entry, state), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

// Read fills state, which has the entry's StateBytes, and verifies it.
func (f *Folder) Read(name Name, state []byte) error {
	return withRecord(f.path(name), name, func(record *recordReader) error { return record.readState(state) })
}

// Has reports whether an item's file is there.
func (f *Folder) Has(name Name) bool {
	_, err := os.Stat(f.path(name))
	return err == nil
}

// File is the path of an item's file.
func (f *Folder) File(name Name) string { return f.path(name) }

// Verify reads an item's file and checks it.
func (f *Folder) Verify(name Name) error {
	return withRecord(f.path(name), name, func(record *recordReader) error {
		return record.readState(make([]byte, record.entry.StateBytes))
	})
}

// Discard removes an item's state. Its tokens stay listed, so that what follows it can still be found.
func (f *Folder) Discard(name Name) error {
	// The file goes first: left behind by a crash, it would be listed again.
	removeErr := ignoreMissing(os.Remove(f.path(name)))
	_, err := f.db.Exec("UPDATE items SET state_bytes = 0, bytes = length(header) WHERE name = ?", name[:])
	return errors.Join(removeErr, err)
}

// Rescore records the Score and Uses of entries. It returns the names that are no longer listed.
func (f *Folder) Rescore(entries []Entry) (gone []Name, err error) {
	err = f.transact(func(tx *sql.Tx) error {
		for _, e := range entries {
			result, err := tx.Exec("UPDATE items SET score = ?, uses = ? WHERE name = ?", e.Score, e.Uses, e.Name[:])
			if err != nil {
				return err
			}
			if n, err := result.RowsAffected(); err == nil && n == 0 {
				gone = append(gone, e.Name)
			}
		}
		return nil
	})
	return gone, err
}

// Bytes is how much of the budget is used, by all servers and models.
func (f *Folder) Bytes() (int64, error) { return totalBytes(f.db) }
