package slots

import (
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// snapshot describes all that lies under dir: each name with its mode, and its content or its target.
func snapshot(t *testing.T, dir string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		target, _ := os.Readlink(path)
		if found[path] = info.Mode().String() + target; info.Mode().IsRegular() {
			found[path] += fmt.Sprintf("%s %x", info.ModTime(), read(t, path))
		}
		return nil
	}))
	return found
}

// plant makes an hour-old file, a folder for a name that ends in a slash, or a link for "NAME -> TARGET".
func plant(t *testing.T, dir, what string) {
	name, target, isLink := strings.Cut(what, " -> ")
	path := filepath.Join(dir, "prompts", name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	switch old := time.Now().Add(-time.Hour); {
	case isLink:
		require.NoError(t, os.Symlink(target, path))
	case strings.HasSuffix(name, "/"):
		require.NoError(t, os.Mkdir(path, 0o755))
		require.NoError(t, os.Chtimes(path, old, old))
	default:
		require.NoError(t, os.WriteFile(path, []byte("somebody's notes"), 0o644))
		require.NoError(t, os.Chtimes(path, old, old))
	}
}

// useEveryWay serves from a folder until it evicts, and runs each command on it.
func useEveryWay(t *testing.T, options Options) (log string) {
	r := newRig(t, newFake("hybrid", 8192), options)
	for i := range uint64(4) {
		r.ask(conversation(i))
	}
	r = r.restart(nil)
	r.stop()
	_, _, err := VerifyStored(options.Dir)
	require.NoError(t, err)
	require.NoError(t, TrimStored(options.Dir, 100<<10))
	_, err = ClearStored(options.Dir, Selection{})
	require.NoError(t, err)
	require.Zero(t, storedTokens(t, options.Dir))
	return r.log.String()
}

func TestForeignFilesAmongTheCachesAreLeftAlone(t *testing.T) {
	digest := strings.Repeat("ab", 32)
	for _, planted := range [][]string{
		{"notes.txt", "items/a.txt", "items/empty/", "items/ab/b.txt", "items/ab/" + digest, "items/deep/er/c.txt", "items/link -> ../notes.txt"},
		{"notes.txt", "tmp/b.txt", "tmp/12345", "tmp/empty/", "tmp/678 -> ../notes.txt", "items/ab/" + digest + " -> ../../notes.txt"},
		{"one/a.txt", "two/b.txt", "items -> one", "tmp -> two"},
	} {
		options := onDisk(t, roomy, 200<<10)
		for _, what := range planted {
			plant(t, options.Dir, what)
		}
		before := snapshot(t, options.Dir)
		require.Empty(t, useEveryWay(t, options))
		require.NoError(t, os.Remove(filepath.Join(options.Dir, "prompts", "index.db")))
		require.Empty(t, useEveryWay(t, options))
		require.Subset(t, snapshot(t, options.Dir), before)
	}
}

func TestAForeignIndexOrLockTurnsTheDiskOff(t *testing.T) {
	check := func(t *testing.T, options Options) {
		before := snapshot(t, options.Dir)
		require.Contains(t, useEveryWay(t, options), "is not Simmer's")
		require.Equal(t, before, snapshot(t, options.Dir))
	}
	for _, what := range []string{"index.db", "index.db/", "index.db -> ../elsewhere", "index.db-wal", "index.db-shm", "index.db-journal", "lock", "lock -> ../elsewhere"} {
		t.Run(what, func(t *testing.T) {
			options := onDisk(t, roomy, roomy)
			plant(t, options.Dir, what)
			check(t, options)
		})
	}
	for _, script := range []string{
		"CREATE TABLE items (text)", "CREATE TABLE notes (text); PRAGMA user_version = 1", "PRAGMA journal_mode = WAL; CREATE TABLE notes (text)",
	} {
		t.Run(script, func(t *testing.T) {
			options := onDisk(t, roomy, roomy)
			plant(t, options.Dir, "notes.txt")
			db, err := sql.Open("sqlite3", filepath.Join(options.Dir, "prompts", "index.db"))
			require.NoError(t, err)
			defer func() { require.NoError(t, db.Close()) }()
			_, err = db.Exec(script)
			require.NoError(t, err)
			check(t, options)
		})
	}
}

func TestListingChangesNothing(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	r.ask(conversation(1))
	r.stop()
	root := filepath.Join(r.options.Dir, "prompts")
	plant(t, r.options.Dir, "tmp/simmer-item-1")
	for _, removed := range []string{"lock", "index.db"} {
		require.NoError(t, os.Remove(filepath.Join(root, removed)))
		before := snapshot(t, r.options.Dir)
		require.Equal(t, 1301, storedTokens(t, r.options.Dir))
		require.Equal(t, before, snapshot(t, r.options.Dir))
	}
}

func TestWhatAKilledServerWasWritingIsRemoved(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	r.ask(conversation(1))
	r.stop()
	temporary, old := filepath.Join(r.options.Dir, "prompts", "tmp"), time.Now().Add(-time.Hour)
	for name, content := range map[string][]byte{"simmer-item-1": nil, "2": read(t, itemFiles(t, r.options.Dir)[0])[:100]} {
		require.NoError(t, os.WriteFile(filepath.Join(temporary, name), content, 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(temporary, name), old, old))
	}
	r.restart(nil).stop()
	require.Len(t, snapshot(t, temporary), 1)
}
