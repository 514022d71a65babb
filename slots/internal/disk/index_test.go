package disk

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

var someState = bytes.Repeat([]byte("state"), 100)

func openQuietly(t *testing.T, dir string) *Folder {
	folder, err := Open(dir, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	return folder
}

func putBlock(t *testing.T, folder *Folder, token int32) Entry {
	entry := NewEntry(Header{Tokens: []int32{token}})
	entry.Score, entry.Uses = 1.5, 2
	_, err := folder.Put(nil, entry, someState, Budget{Bytes: 1 << 20})
	require.NoError(t, err)
	return entry
}

func requireListed(t *testing.T, folder *Folder, want Entry) Entry {
	entries, _, err := folder.Since(0)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	require.Equal(t, want.Name, entries[0].Name)
	require.EqualValues(t, len(someState), entries[0].StateBytes)
	require.GreaterOrEqual(t, entries[0].Uses, 0)
	return entries[0]
}

func TestNoFlippedBitInTheIndexCostsAnItem(t *testing.T) {
	dir := t.TempDir()
	weights := filepath.Join(dir, "model.gguf")
	require.NoError(t, os.WriteFile(weights, []byte("weights"), 0o600))
	model, err := OpenModel([]string{weights})
	require.NoError(t, err)
	folder := openQuietly(t, dir)
	hash, err := folder.Hash(t.Context(), model)
	require.NoError(t, err)
	stored := putBlock(t, folder, 1)
	require.NoError(t, folder.Close())
	sound, err := os.ReadFile(folder.indexPath())
	require.NoError(t, err)

	const headerBytes = 100
	random, everyByte := testkit.Rand(1), os.Getenv("SIMMER_SOAK") != ""
	for at := range sound {
		if at >= headerBytes && (sound[at] == 0 || !everyByte && random.IntN(10) > 0) {
			continue
		}
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1 << random.IntN(8)
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			require.NoError(t, os.WriteFile(folder.indexPath(), damaged, 0o600))
			folder := openQuietly(t, dir)
			defer func() { require.NoError(t, folder.Close()) }()
			requireListed(t, folder, stored)
			if known, ok := folder.KnownHash(model); ok {
				require.Equal(t, hash, known)
			}
			require.NoError(t, os.Remove(folder.path(putBlock(t, folder, 2).Name)))
		})
	}
}

func TestAFinishedFileIsListedThoughItsRowWasLost(t *testing.T) {
	for loss, score := range map[string]float64{"UPDATE items SET state_bytes = 0": 1.5, "DELETE FROM items": 0} {
		dir := t.TempDir()
		folder := openQuietly(t, dir)
		stored := putBlock(t, folder, 1)
		_, err := folder.db.Exec(loss)
		require.NoError(t, err)
		require.NoError(t, folder.Close())

		folder = openQuietly(t, dir)
		require.Equal(t, score, requireListed(t, folder, stored).Score)
		require.NoError(t, folder.Close())
	}
}

func TestALaterVersionsFolderIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	folder := openQuietly(t, dir)
	stored := putBlock(t, folder, 1)
	_, err := folder.db.Exec(fmt.Sprintf("PRAGMA user_version = %d; PRAGMA application_id = %[1]d", formatVersion+1))
	require.NoError(t, err)
	require.NoError(t, folder.Close())

	_, err = Open(dir, slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, "a later Simmer")
	require.True(t, folder.Has(stored.Name))
}

func TestTheTotalFollowsEveryServersChanges(t *testing.T) {
	dir, random := t.TempDir(), testkit.Rand(1)
	servers := []*Folder{openQuietly(t, dir), openQuietly(t, dir)}
	for step := range 200 {
		folder, entry := servers[step/10%2], NewEntry(Header{Tokens: []int32{random.Int32N(12)}})
		entry.Score = random.Float64()
		switch roll := random.IntN(20); {
		case roll == 0:
			_, err := folder.Clear(func(Header) bool { return true })
			require.NoError(t, err)
		case roll < 5:
			require.NoError(t, folder.Discard(entry.Name))
		default:
			if _, err := folder.Put(nil, entry, someState[random.IntN(400):], Budget{Bytes: 5000}); err != nil {
				require.ErrorIs(t, err, ErrOutranked)
			}
		}
		var want int64
		require.NoError(t, folder.db.QueryRow("SELECT coalesce(sum(bytes), 0) FROM items").Scan(&want))
		total, err := folder.Bytes()
		require.NoError(t, err)
		require.Equal(t, want, total)
	}
	for _, folder := range servers {
		require.NoError(t, folder.Close())
	}
}
