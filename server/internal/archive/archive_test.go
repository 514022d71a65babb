package archive

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func owner(name string) Owner {
	return Owner{Tenant: nameOf(name), Namespace: name, ModelHash: func() string { return "model" }}
}

var ann, bob = owner("ann"), owner("bob")

// put stores a response whose content is its key.
func put(t *testing.T, a *Archive, who Owner, key, follows string, tokens ...int32) {
	a.Put(who, Record{Kind: Responses, Key: key, Follows: follows, Tokens: tokens, Content: key})
	require.NoError(t, a.Flush(t.Context()))
}

func contents(t *testing.T, a *Archive, who Owner) (keys []string) {
	found, err := List[string](a, Responses, who.Tenant)
	require.NoError(t, err)
	for _, record := range found {
		keys = append(keys, record.Content)
	}
	return keys
}

func filesIn(t *testing.T, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func openSmall(dir string, files int64) *Archive {
	a := Open(dir, 1<<40, slog.Default())
	a.budgets = map[Kind]int64{Responses: files * charge(0)}
	return a
}

func TestAFloodStaysWithinTheBudgetAndPushesOutOnlyItsOwn(t *testing.T) {
	for flood, nth := range map[string]func(i int) Owner{
		"one key": func(int) Owner { return bob },
		"made-up guests": func(i int) Owner {
			guest := owner(strconv.Itoa(i))
			guest.IsGuest = true
			return guest
		},
	} {
		dir := t.TempDir()
		a := openSmall(dir, 16)
		put(t, a, ann, "first", "")
		put(t, a, ann, "second", "")
		for i := range 60 {
			put(t, a, nth(i), strconv.Itoa(i), "")
			require.LessOrEqual(t, len(filesIn(t, dir)), 16, flood)
		}
		require.Equal(t, []string{"first", "second"}, contents(t, a, ann), flood)
		require.Contains(t, contents(t, a, nth(59)), "59", flood)
		shelves, err := a.folder.shelves("")
		require.NoError(t, err)
		require.LessOrEqual(t, len(shelves), 16, flood)
	}
}

func TestASmallDiskTierBoundsTheHistory(t *testing.T) {
	const diskBytes = 1 << 20
	dir := t.TempDir()
	large, small := Open(dir, 1<<40, slog.Default()), Open(dir, diskBytes, slog.Default())
	taken := func() int64 { return int64(len(filesIn(t, dir))) * charge(0) }
	for i := range 100 {
		put(t, small, ann, strconv.Itoa(i), "")
		require.LessOrEqual(t, taken(), int64(diskBytes/4))
	}
	for i := range 200 {
		put(t, large, bob, strconv.Itoa(i), "")
	}
	put(t, Open(dir, diskBytes, slog.Default()), ann, "one more", "")
	require.Greater(t, len(contents(t, large, bob)), 180, "a short run with a small budget leaves what a larger one stored")

	require.NoError(t, Trim(dir, diskBytes))
	require.LessOrEqual(t, taken(), int64(diskBytes/4))
	require.Contains(t, contents(t, large, bob), "199")
	require.NoError(t, Trim(dir, 0))
	require.Zero(t, taken())
}

func TestALongConversationPushesOutItsOwnEarlierTurns(t *testing.T) {
	a := openSmall(t.TempDir(), 16)
	put(t, a, ann, "another", "")
	for i := range 60 {
		put(t, a, ann, strconv.Itoa(i), strconv.Itoa(i-1))
	}
	require.Subset(t, contents(t, a, ann), []string{"another", "58", "59"})
}

func TestADamagedRecordIsNotFound(t *testing.T) {
	a := Open(t.TempDir(), 1<<40, slog.Default())
	put(t, a, ann, "key", "", 1, 2)
	path := a.path(Responses, ann.Tenant, "key")
	sound, err := os.ReadFile(path)
	require.NoError(t, err)
	isFound := func(data []byte) bool {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		found, err := Find[string](a, Responses, ann.Tenant, "key")
		require.NoError(t, err)
		return found != nil
	}
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 1
		require.False(t, isFound(flipped), "a bit of byte %d", i)
		require.False(t, isFound(sound[:i]), "cut at %d", i)
	}
	later := []byte(strings.Replace(string(sound[:len(sound)-checksumBytes]), magic+Version, magic+"99", 1))
	require.False(t, isFound(append(later, checksum(later)...)))
	require.True(t, isFound(sound))
}

func TestEraseReachesOtherServersRecordsAndWhatAKillLeft(t *testing.T) {
	dir := t.TempDir()
	a, other := Open(dir, 1<<40, slog.Default()), Open(dir, 1<<40, slog.Default())
	salted := ann
	salted.Namespace = "salted"
	put(t, other, ann, "earlier turn", "", 7)
	put(t, other, ann, "erased", "earlier turn", 1)
	put(t, other, ann, "kept", "", 2)
	put(t, other, salted, "salted", "", 1)
	put(t, other, bob, "bob's", "", 1)
	unfinished := a.path(Responses, ann.Tenant, "unfinished") + ".ABC"
	require.NoError(t, os.WriteFile(unfinished, []byte(magic+Version+"\n{}\n{\"tokens\":[1"), 0o600))

	isGone, err := a.Erase(ann.Tenant, ann.Namespace, func(tokens []int32) bool { return tokens[0] == 1 }, Responses)
	require.NoError(t, err)
	require.Equal(t, []bool{true, true, false}, []bool{isGone("erased"), isGone("earlier turn"), isGone("kept")})
	require.Equal(t, []string{"kept", "salted"}, contents(t, a, ann))
	require.Equal(t, []string{"bob's"}, contents(t, a, bob))
	require.NoFileExists(t, unfinished)
}

func TestClearTakesWhatIsNamedAndNoOneElsesFile(t *testing.T) {
	dir := t.TempDir()
	a := Open(dir, 1<<40, slog.Default())
	otherModel, unhashed := ann, ann
	otherModel.ModelHash, unhashed.ModelHash = func() string { return "other" }, func() string { return "" }
	put(t, a, ann, "ann's", "")
	put(t, a, otherModel, "other model", "")
	put(t, a, unhashed, "unhashed", "")
	put(t, a, bob, "bob's", "")
	for _, path := range filesIn(t, dir) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o600), info.Mode())
	}
	foreign := []string{filepath.Join(dir, "history", "notes.txt"), a.path(Responses, ann.Tenant, "taken")}
	for _, path := range foreign {
		require.NoError(t, os.WriteFile(path, []byte("mine"), 0o600))
	}
	log := &testkit.Log{}
	put(t, Open(dir, 1<<40, slog.New(slog.NewTextHandler(log, nil))), ann, "taken", "")
	require.Contains(t, log.String(), "is not Simmer's")

	clear := func(model string, namespaces ...string) []string {
		_, err := Clear(dir, model, namespaces)
		require.NoError(t, err)
		return append(contents(t, a, ann), contents(t, a, bob)...)
	}
	require.Equal(t, []string{"other model", "bob's"}, clear("model", "ann"))
	require.Equal(t, []string{"other model"}, clear("", "bob"))
	require.Empty(t, clear(""))
	require.Equal(t, foreign, filesIn(t, dir))
}

func TestAReplyWaitsForRecordsThatAreYetToBeQueued(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		a, queued, settled := Open(dir, 1<<40, slog.Default()), make(chan struct{}), make(chan []string)
		go func() {
			a.Settle(t.Context(), queued)
			settled <- filesIn(t, dir)
		}()
		synctest.Wait()
		a.Put(ann, Record{Kind: Prompts, Key: "late"})
		close(queued)
		require.Equal(t, []string{a.path(Prompts, ann.Tenant, "late")}, <-settled)
	})
}

func TestAHungDiskHoldsNoOneForLong(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		a, resumed := Open(dir, 1<<40, slog.New(slog.DiscardHandler)), make(chan struct{})
		hang := func() error { <-resumed; return nil }
		a.writer.offer(0, hang)
		for i := range 5 {
			a.Put(ann, Record{Kind: Responses, Key: strconv.Itoa(i), Content: strconv.Itoa(i), Bytes: maxQueuedBytes / 2})
		}
		queued := make(chan struct{})
		a.Settle(t.Context(), queued)
		close(queued)
		a.Settle(t.Context(), queued)
		_, err := a.Remove(Responses, ann.Tenant, "0")
		require.ErrorIs(t, err, errSlow)
		_, err = within(&a.readers, findTime, hang)
		require.ErrorIs(t, err, errSlow)
		_, err = Find[string](a, Responses, ann.Tenant, "1")
		require.ErrorIs(t, err, errSlow, "reads do not pile up")

		close(resumed)
		require.NoError(t, a.Flush(context.Background()))
		synctest.Wait()
		require.Equal(t, []string{"1"}, contents(t, a, ann), "the queue is bounded, and a removal follows what it removes")
	})
}
