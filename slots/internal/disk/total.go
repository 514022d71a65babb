package disk

import "database/sql"

// runningTotal follows this connection's changes to the bytes charged, so that a write need not add up every item.
// Without recursive triggers, REPLACE would not report the row that it deletes.
const runningTotal = `
PRAGMA temp_store = MEMORY;
PRAGMA recursive_triggers = ON;
CREATE TEMP TABLE total AS SELECT 0 AS bytes, NULL AS data_version;
CREATE TEMP TRIGGER added AFTER INSERT ON items BEGIN UPDATE total SET bytes = bytes + new.bytes; END;
CREATE TEMP TRIGGER removed AFTER DELETE ON items BEGIN UPDATE total SET bytes = bytes - old.bytes; END;
CREATE TEMP TRIGGER resized AFTER UPDATE OF bytes ON items BEGIN UPDATE total SET bytes = bytes + new.bytes - old.bytes; END;
`

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
	QueryRow(query string, args ...any) *sql.Row
}

// totalBytes adds the items up only if another server has written since the last time.
func totalBytes(q querier) (total int64, err error) {
	var version int64
	if err := q.QueryRow("PRAGMA data_version").Scan(&version); err != nil {
		return 0, err
	}
	err = q.QueryRow(`UPDATE total SET data_version = ?1,
		bytes = CASE data_version WHEN ?1 THEN bytes ELSE (SELECT coalesce(sum(items.bytes), 0) FROM items) END
		RETURNING bytes`, version).Scan(&total)
	return total, err
}
