package cache

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/disk"
	"simmer/slots/internal/prefix"
)

func fill(allocate Allocator, state []byte) error {
	buffer, err := allocate(len(state))
	copy(buffer, state)
	return err
}

func depositOf(first int32, tokens int) prefix.Deposit {
	d := prefix.Deposit{Key: prefix.Key{Tokens: make([]int32, tokens)}, Score: 1}
	d.Tokens[0] = first
	return d
}

func store(t *testing.T, c *Cache, d prefix.Deposit) {
	_, err := c.StoreBlocks(d, func(_, _ int, allocate Allocator) error { return fill(allocate, []byte("state")) })
	require.NoError(t, err)
}

func TestAnExportReservesItsRoomAndLeavesTheCacheFree(t *testing.T) {
	page := int64(os.Getpagesize())
	c := Open(Options{RAMBytes: page, Log: slog.Default()})
	failure := errors.New("the engine failed")
	_, err := c.StoreBlocks(depositOf(1, 10), func(_, _ int, allocate Allocator) error {
		require.NoError(t, fill(allocate, []byte("state")))
		require.True(t, c.mu.TryLock())
		c.mu.Unlock()
		require.Equal(t, page, c.Usage().RAMBytes)
		require.False(t, c.cutting.TryLock(), "an erase could cut the tree")
		return failure
	})
	require.ErrorIs(t, err, failure)
	require.Zero(t, c.Usage().RAMBytes)
	require.Empty(t, c.roots)
}

func TestAnExportDoesNotWaitForAnErase(t *testing.T) {
	var memory countedMemory
	c := Open(Options{RAMBytes: 1 << 20, Pinned: memory.allocate, Log: slog.Default()})
	erased, fork, other := depositOf(1, 100), depositOf(1, 100), depositOf(2, 100)
	fork.Tokens[50] = 1
	store(t, c, erased)
	store(t, c, fork)
	conversation := Conversation{Conversation: prefix.Conversation{Paths: [][]int32{erased.Tokens}}}
	require.NoError(t, c.Erase(t.Context(), conversation, func(state []byte, _ int) ([]byte, error) {
		store(t, c, other)
		return state[:2], nil
	}))
	for tokens, d := range map[int]prefix.Deposit{50: erased, 100: other} {
		require.Equal(t, tokens, c.Plan(prefix.Query{Key: d.Key}).End)
	}
	require.Equal(t, len(c.ram.states), memory.live, "erased state is left in an idle buffer")
}

func TestOneMissingFileHasItsWholePathChecked(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "model.gguf")
	require.NoError(t, os.WriteFile(path, []byte("weights"), 0o600))
	model, err := disk.OpenModel([]string{path})
	require.NoError(t, err)
	defer model.Close()
	options := Options{RAMBytes: 1 << 20, DiskBytes: 1 << 20, Dir: dir, Model: model, Log: slog.New(slog.DiscardHandler)}
	d := depositOf(1, 4*prefix.BlockTokens)
	c := Open(options)
	store(t, c, d)
	require.NoError(t, c.Close(t.Context()))

	c = Open(options)
	defer c.Close(t.Context())
	items := c.Plan(prefix.Query{Key: d.Key}).Items()
	for _, i := range []int{0, 1, 3} {
		require.NoError(t, c.disk.folder.Discard(items[i].Name))
	}
	_, err = c.NewReader().Read(t.Context(), items[1])
	require.ErrorIs(t, err, ErrGone)
	var exported []int
	_, err = c.StoreBlocks(d, func(from, _ int, allocate Allocator) error {
		exported = append(exported, from/prefix.BlockTokens)
		return fill(allocate, []byte("state"))
	})
	require.NoError(t, err)
	require.Equal(t, []int{0, 1, 3}, exported)
}
