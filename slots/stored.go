package slots

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

// Stored sums up what a cache folder holds for one model, KV layout and engine.
type Stored struct {
	// Model is the SHA-256 of the model's files.
	Model, Layout, Engine                   string
	Namespaces, Blocks, Checkpoints, Tokens int
	Bytes                                   int64
}

// Selection picks a part of a cache folder. The zero value picks all of it.
type Selection struct {
	// Model is the hash of the one model to pick, if it is not empty.
	Model string
	// Namespaces are those of the requests to pick, under any adapters, if there are any.
	Namespaces []string
}

func (s Selection) picks(h disk.Header) bool {
	return (s.Model == "" || s.Model == h.Scope.Model) && (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, prefix.Audience(h.Namespace)))
}

// withFolder leaves a folder alone in which Simmer has stored nothing.
func withFolder(dir string, use func(*disk.Folder) error) error {
	if used, err := disk.IsUsed(dir); !used {
		return err
	}
	folder, err := disk.Open(dir, slog.Default())
	if err != nil {
		return err
	}
	return errors.Join(use(folder), folder.Close())
}

// ListStored sums up a part of a cache folder, largest first. It changes nothing.
func ListStored(dir string, selection Selection) ([]Stored, error) {
	sums, namespaces := map[disk.Scope]Stored{}, map[disk.Scope]map[string]bool{}
	err := disk.Survey(dir, func(e disk.Entry) {
		if !selection.picks(e.Header) {
			return
		}
		sum, seen := sums[e.Scope]
		if !seen {
			sum, namespaces[e.Scope] = Stored{Model: e.Scope.Model, Layout: e.Scope.Layout, Engine: e.Scope.Engine}, map[string]bool{}
		}
		if e.IsCheckpoint() {
			sum.Checkpoints++
		} else {
			sum.Blocks++
		}
		namespaces[e.Scope][e.Namespace] = true
		sum.Namespaces, sum.Tokens, sum.Bytes = len(namespaces[e.Scope]), sum.Tokens+len(e.Tokens), sum.Bytes+e.StateBytes
		sums[e.Scope] = sum
	})
	return slices.SortedFunc(maps.Values(sums), func(a, b Stored) int { return cmp.Compare(b.Bytes, a.Bytes) }), err
}

// StoredBytes is about how much room a cache folder takes. It changes nothing.
func StoredBytes(dir string) int64 { return disk.ItemBytes(dir) }

// VerifyStored reads every item in a cache folder, and removes those that are damaged.
// It returns how many are sound, and what was wrong with each of the others.
func VerifyStored(dir string) (sound int, damage []error, err error) {
	err = withFolder(dir, func(folder *disk.Folder) error {
		entries, _, err := folder.Since(0)
		for _, entry := range slices.DeleteFunc(entries, func(e disk.Entry) bool { return e.StateBytes == 0 }) {
			cause := folder.Verify(entry.Name)
			if cause == nil {
				sound++
				continue
			}
			damage = append(damage, cause)
			if err := folder.Discard(entry.Name); err != nil {
				return err
			}
		}
		return err
	})
	return sound, damage, err
}

// ClearStored removes a part of a cache folder, and returns how many bytes of state that had. Servers that are using it go on.
func ClearStored(dir string, selection Selection) (freed int64, err error) {
	err = withFolder(dir, func(folder *disk.Folder) (err error) {
		freed, err = folder.Clear(selection.picks)
		return err
	})
	return freed, err
}

// TrimStored shrinks a cache folder to limit bytes. Larger budgets that it was written under no longer count.
func TrimStored(dir string, limit int64) error {
	return withFolder(dir, func(folder *disk.Folder) error { return folder.Trim(limit) })
}
