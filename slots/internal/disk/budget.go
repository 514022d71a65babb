package disk

import (
	"database/sql"
	"errors"
	"slices"
)

// Servers with different budgets may share a folder:
//   - The folder may grow to the largest budget that it was written under, its ceiling.
//   - What is written under a smaller budget is kept within that, by evicting only items of the same budget.
//   - A write frees about twice its own size at most. Only Trim shrinks the folder at once.

// Budget is how much a server may store.
type Budget struct {
	Bytes int64
	// IsDefault means that Bytes follows the free space, and so is not the same from one start to the next.
	IsDefault bool
	// OwnerOf says whose reserve a namespace counts toward. If it is nil, there are no reserves.
	OwnerOf func(namespace string) string
}

// id is the same for all servers that share a budget.
func (b Budget) id() int64 {
	if b.IsDefault {
		return 0
	}
	return b.Bytes
}

// budgetSchema is apart from schema, since an index of an earlier release lacks it.
const budgetSchema = `
CREATE TABLE budgets (is_default INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TABLE charged (name BLOB PRIMARY KEY, budget INTEGER NOT NULL) WITHOUT ROWID;
`

const dropCharges = `
CREATE TEMP TRIGGER uncharged AFTER DELETE ON items BEGIN DELETE FROM charged WHERE name = old.name; END;
`

// ErrOutranked means that room for an item would cost more valuable ones. Nothing was changed.
var ErrOutranked = errors.New("the item is not worth its room")

// recordBudget returns the ceiling. It keeps the largest budget that was given, and the latest default.
func recordBudget(tx *sql.Tx, b Budget, total int64) (ceiling int64, err error) {
	var given, byDefault int64
	err = tx.QueryRow(`SELECT coalesce(max(bytes) FILTER (WHERE NOT is_default), 0),
		coalesce(max(bytes) FILTER (WHERE is_default), 0) FROM budgets`).Scan(&given, &byDefault)
	record := func(isDefault bool, recorded *int64, bytes int64) {
		if err == nil && *recorded != bytes {
			*recorded = bytes
			_, err = tx.Exec("REPLACE INTO budgets VALUES (?, ?)", isDefault, bytes)
		}
	}
	if b.IsDefault {
		record(true, &byDefault, b.Bytes)
		return max(given, byDefault), err
	}
	if given == 0 && byDefault == 0 && total > b.Bytes {
		// The index is new or an earlier release's, and some larger budget has filled the folder.
		record(true, &byDefault, total+b.Bytes)
	}
	record(false, &given, max(given, b.Bytes))
	return max(given, byDefault), err
}

func chargeTo(tx *sql.Tx, b Budget, name Name) error {
	_, err := tx.Exec("REPLACE INTO charged VALUES (?, ?)", name[:], b.id())
	return err
}

// claimRoom lists an item and its ancestors, and evicts what they push out. isCharged means that b is below the ceiling.
func (f *Folder) claimRoom(tx *sql.Tx, ancestors []Entry, item Entry, stateBytes int64, b Budget) (evicted []Name, isCharged bool, err error) {
	before, err := totalBytes(tx)
	if err != nil {
		return nil, false, err
	}
	ceiling, err := recordBudget(tx, b, before)
	if err != nil {
		return nil, false, err
	}
	isCharged = b.Bytes < ceiling
	added, err := insertPath(tx, ancestors, item, stateBytes)
	if err == nil && isCharged {
		evicted, err = unlistOverBudget(tx, b, added, item.charge(stateBytes), sparing{b.OwnerOf, b.Bytes, item.Score})
	}
	if err != nil {
		return nil, false, err
	}
	// The folder is above its ceiling if the default has fallen with the free space.
	others, err := unlistOver(tx, max(ceiling, before-item.charge(stateBytes)), sparing{b.OwnerOf, ceiling, item.Score})
	switch evicted = append(evicted, others...); {
	case err != nil:
		return nil, false, err
	case slices.Contains(evicted, item.Name):
		return nil, false, ErrOutranked
	}
	return evicted, isCharged, f.removeFiles(evicted)
}

// insertPath returns the item's name, and those of the ancestors that were not listed before.
func insertPath(tx *sql.Tx, ancestors []Entry, item Entry, stateBytes int64) (added []Name, err error) {
	for _, ancestor := range ancestors {
		var isNew bool
		if err := insert(tx, "IGNORE", ancestor, 0); err != nil {
			return nil, err
		}
		if err := tx.QueryRow("SELECT changes()").Scan(&isNew); err != nil {
			return nil, err
		}
		if isNew {
			added = append(added, ancestor.Name)
		}
	}
	return append(added, item.Name), insert(tx, "REPLACE", item, stateBytes)
}

// unlistOverBudget charges new items to b, and unlists the least valuable of b's until the rest fit it.
func unlistOverBudget(tx *sql.Tx, b Budget, added []Name, addedBytes int64, spare sparing) ([]Name, error) {
	for _, name := range added {
		if err := chargeTo(tx, b, name); err != nil {
			return nil, err
		}
	}
	const own = "charged CROSS JOIN items USING (name) WHERE budget = ?"
	var total int64
	if err := tx.QueryRow("SELECT sum(bytes) FROM "+own, b.id()).Scan(&total); err != nil {
		return nil, err
	}
	excess := total - b.Bytes
	if b.IsDefault {
		excess = min(excess, 2*addedBytes)
	}
	return unlistLeastValuable(tx, excess, spare, own, b.id())
}

// unlistOver unlists the least valuable items until the folder is within limit.
func unlistOver(tx *sql.Tx, limit int64, spare sparing) ([]Name, error) {
	total, err := totalBytes(tx)
	if err != nil {
		return nil, err
	}
	return unlistLeastValuable(tx, total-limit, spare, "items")
}

func unlistLeastValuable(tx *sql.Tx, wanted int64, spare sparing, from string, args ...any) ([]Name, error) {
	if wanted <= 0 {
		return nil, nil
	}
	reserves, err := spare.reserves(tx)
	if err != nil {
		return nil, err
	}
	namespace := "''"
	if !reserves.IsEmpty() {
		namespace = namespaceOf("items")
	}
	rows, err := tx.Query("SELECT name, bytes, score, "+namespace+" FROM "+from+" ORDER BY score, depth DESC", args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var names []Name
	for wanted > 0 && rows.Next() {
		var stored []byte
		var size int64
		var score float64
		if err := rows.Scan(&stored, &size, &score, &namespace); err != nil {
			return nil, err
		}
		if reserves.IsEmpty() || reserves.Take(spare.ownerOf(namespace), score, size) {
			var name Name
			copy(name[:], stored)
			names, wanted = append(names, name), wanted-size
		}
	}
	if err := errors.Join(rows.Err(), rows.Close(), unlist(tx, names)); err != nil || reserves.IsEmpty() {
		return names, err
	}
	// The budget comes before the reserves.
	more, err := unlistLeastValuable(tx, wanted, sparing{}, from, args...)
	return append(names, more...), err
}

func forgetBudgets(tx *sql.Tx) error {
	_, err := tx.Exec("DELETE FROM budgets; DELETE FROM charged")
	return err
}

// Trim evicts the least valuable items until the folder is within limit, and forgets the budgets that it was written under.
func (f *Folder) Trim(limit int64) error {
	return f.shrink(func(tx *sql.Tx) error {
		entries, _, err := since(tx, 0)
		if err != nil {
			return err
		}
		// Files that are gone take no room.
		for _, entry := range entries {
			if entry.StateBytes > 0 && !f.Has(entry.Name) {
				err = errors.Join(err, unlist(tx, []Name{entry.Name}))
			}
		}
		evicted, unlistErr := unlistOver(tx, limit, sparing{})
		return errors.Join(err, unlistErr, f.removeFiles(evicted), forgetBudgets(tx))
	})
}
