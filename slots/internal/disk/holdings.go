package disk

import (
	"database/sql"
	"errors"

	"simmer/slots/internal/prefix"
)

// namespaceOf is the SQL for the namespace of a row of items.
func namespaceOf(row string) string {
	return "json_extract(CAST(" + row + ".header AS TEXT), '$.namespace')"
}

// runningHoldings follows the bytes of each namespace as runningTotal follows their sum, from when the folder is first full.
var runningHoldings = `
CREATE TEMP TABLE holdings (namespace TEXT PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TEMP TABLE holdings_read (data_version INTEGER NOT NULL);
CREATE TEMP TRIGGER holding_added AFTER INSERT ON items ` + changeHolding("new", "new.bytes") + `
CREATE TEMP TRIGGER holding_removed AFTER DELETE ON items ` + changeHolding("old", "-old.bytes") + `
CREATE TEMP TRIGGER holding_resized AFTER UPDATE OF bytes ON items ` + changeHolding("new", "new.bytes - old.bytes")

func changeHolding(row, bytes string) string {
	return `WHEN EXISTS (SELECT 1 FROM holdings_read) BEGIN
	INSERT INTO holdings SELECT ` + namespaceOf(row) + `, 0 WHERE ` + namespaceOf(row) + ` NOT IN (SELECT namespace FROM holdings);
	UPDATE holdings SET bytes = bytes + (` + bytes + `) WHERE namespace = ` + namespaceOf(row) + `;
END;`
}

// sparing says whose items an eviction passes over. The zero value spares none.
type sparing struct {
	ownerOf func(namespace string) string
	budget  int64
	// score is that of the item that needs room.
	score float64
}

func (s sparing) reserves(tx *sql.Tx) (prefix.Reserves, error) {
	if s.ownerOf == nil {
		return prefix.Reserves{}, nil
	}
	if err := refreshHoldings(tx); err != nil {
		return prefix.Reserves{}, err
	}
	rows, err := tx.Query("SELECT namespace, bytes FROM holdings")
	if err != nil {
		return prefix.Reserves{}, err
	}
	held := map[string]int64{}
	for err == nil && rows.Next() {
		var namespace string
		var bytes int64
		err = rows.Scan(&namespace, &bytes)
		held[s.ownerOf(namespace)] += bytes
	}
	return prefix.NewReserves(held, s.budget, s.score), errors.Join(err, rows.Err(), rows.Close())
}

// refreshHoldings adds the items up only if another server has written since the last time.
func refreshHoldings(tx *sql.Tx) error {
	var version int64
	var isCurrent bool
	err := tx.QueryRow("PRAGMA data_version").Scan(&version)
	if err == nil {
		err = tx.QueryRow("SELECT EXISTS (SELECT 1 FROM holdings_read WHERE data_version = ?)", version).Scan(&isCurrent)
	}
	switch {
	case err != nil:
	case isCurrent:
		_, err = tx.Exec("DELETE FROM holdings WHERE bytes = 0")
	default:
		_, err = tx.Exec(`DELETE FROM holdings; DELETE FROM holdings_read;
			INSERT INTO holdings SELECT `+namespaceOf("items")+`, sum(bytes) FROM items GROUP BY 1;
			INSERT INTO holdings_read VALUES (?)`, version)
	}
	return err
}
