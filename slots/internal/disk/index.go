package disk

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"
)

var errIndexDamaged = errors.New("the index is damaged")

const schema = `
CREATE TABLE items (
	serial INTEGER PRIMARY KEY AUTOINCREMENT, -- lets a server ask for what others have added
	name BLOB NOT NULL UNIQUE,
	score REAL NOT NULL,
	uses INTEGER NOT NULL,
	depth INTEGER NOT NULL,
	bytes INTEGER NOT NULL,       -- charged to the budget, from before the file is written
	state_bytes INTEGER NOT NULL, -- 0 until the file is complete
	header BLOB NOT NULL
);
CREATE INDEX eviction_order ON items (score, depth DESC, bytes);
CREATE TABLE models (identity TEXT PRIMARY KEY, hash TEXT NOT NULL);
`

func hasCode(err error, codes ...sqlite3.ErrNo) bool {
	cause, ok := errors.AsType[sqlite3.Error](err)
	return ok && slices.Contains(codes, cause.Code)
}

// isDamage includes what a flipped bit in the file's header or schema makes SQLite say.
func isDamage(err error) bool {
	return errors.Is(err, errIndexDamaged) || hasCode(err, sqlite3.ErrCorrupt, sqlite3.ErrNotADB, sqlite3.ErrError, sqlite3.ErrReadonly)
}

func lacksRoom(err error) bool { return hasCode(err, sqlite3.ErrFull, sqlite3.ErrIoErr) }

func init() {
	sql.Register("simmer-index", &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		// A short log keeps the folder near its budget. The system caches the file's pages already.
		_, err := conn.Exec("PRAGMA wal_autocheckpoint = 64; PRAGMA journal_size_limit = 262144; PRAGMA cache_size = -256", nil)
		return err
	}})
}

func (f *Folder) openIndex() error {
	// SQLite would create it readable by all, and gives its side files the same mode.
	// An existing one is left unopened: closing it would drop this process's locks on it.
	file, err := os.OpenFile(f.indexPath(), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		// The log of an index that was removed is not this one's.
		err = errors.Join(file.Close(), ignoreMissing(os.Remove(f.indexPath()+"-wal")), ignoreMissing(os.Remove(f.indexPath()+"-shm")))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	address := url.URL{Scheme: "file", Path: f.indexPath(),
		RawQuery: "_journal_mode=WAL&_synchronous=NORMAL&_busy_timeout=5000&_txlock=immediate&_secure_delete=true&_stmt_cache_size=32"}
	if f.db, err = sql.Open("simmer-index", address.String()); err != nil {
		return err
	}
	if err := f.prepareIndex(); err != nil {
		return errors.Join(err, f.db.Close())
	}
	return nil
}

// openInMemory lists the files in an index that lasts until ReopenIfReplaced.
func (f *Folder) openInMemory() (err error) {
	if f.db, err = sql.Open("simmer-index", ":memory:"); err != nil {
		return err
	}
	return f.prepareIndex()
}

func (f *Folder) prepareIndex() error {
	f.db.SetMaxOpenConns(1) // temporary tables, and a database in memory, are one connection's
	// The version is there twice, so that a flipped bit is not taken for a later one.
	var version, repeated int
	err := f.db.QueryRow("SELECT * FROM pragma_user_version, pragma_application_id").Scan(&version, &repeated)
	switch {
	case err != nil:
	case version == 0:
		err = f.transact(func(tx *sql.Tx) error {
			_, err := tx.Exec(fmt.Sprintf("%s PRAGMA user_version = %d; PRAGMA application_id = %[2]d", schema+budgetSchema, formatVersion))
			return err
		})
	case version == formatVersion:
		err = f.checkIndex()
	case version == repeated:
		err = fmt.Errorf("%s has format version %d, from a later Simmer", f.dir, version)
	default:
		err = errIndexDamaged
	}
	if err == nil {
		_, err = f.db.Exec(runningTotal + runningHoldings + dropCharges)
	}
	if err != nil {
		return err
	}
	return f.listStrays()
}

func (f *Folder) checkIndex() error {
	var verdict, found string
	err := f.db.QueryRow("PRAGMA integrity_check(1)").Scan(&verdict)
	if err == nil {
		// One bit of the header makes it read-only, which only a write finds out.
		_, err = f.db.Exec("DELETE FROM models WHERE false")
	}
	if err == nil {
		err = f.db.QueryRow("SELECT coalesce(group_concat(sql, ';'), '') FROM sqlite_schema").Scan(&found)
	}
	// A damaged schema can still parse, and then lacks what some query names.
	const sqlitesOwn = "CREATE TABLE sqlite_sequence(name,seq)"
	switch has := func(script string) bool { return slices.Equal(statements(found), statements(script+sqlitesOwn)) }; {
	case err != nil, verdict == "ok" && has(schema+budgetSchema):
		return err
	case verdict == "ok" && has(schema):
		return f.transact(func(tx *sql.Tx) error {
			_, err := tx.Exec(budgetSchema)
			return err
		})
	}
	return errIndexDamaged
}

func statements(script string) []string {
	return slices.Sorted(strings.SplitSeq(strings.ReplaceAll(script, "\n", ""), ";"))
}

// listStrays adds the finished files that the index lacks: all of them if it is new, or else those whose
// rows a kill, a power cut or damage to its log has cost. Unlisted, they would neither serve nor be evicted.
func (f *Folder) listStrays() error {
	entries, _, err := f.Since(0)
	if err != nil {
		return err
	}
	listed := map[Name]Entry{}
	for _, entry := range entries {
		listed[entry.Name] = entry
	}
	names, _, err := f.namedLikeItems()
	if err != nil {
		return err
	}
	return f.transact(func(tx *sql.Tx) error {
		for _, name := range names {
			row, isListed := listed[name]
			if row.StateBytes > 0 {
				continue
			}
			entry, err := f.readEntry(name)
			switch {
			case err == nil:
				entry.Score, entry.Uses = row.Score, row.Uses
				err = insert(tx, "REPLACE", entry, entry.StateBytes)
			case isListed || f.isItem(name):
				err = f.removeFiles([]Name{name})
			default:
				err = nil
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (f *Folder) transact(work func(*sql.Tx) error) (err error) {
	defer func() {
		if isDamage(err) {
			f.index = nil
		}
	}()
	tx, err := f.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
