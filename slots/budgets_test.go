package slots

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	smallBudget = 200 << 10
	// manyConversations take several times smallBudget.
	manyConversations = 8
)

// fill runs a server until it has stored many conversations, of which the first has the given seed.
func fill(t *testing.T, options Options, seed uint64) *rig {
	r := newRig(t, newFake("dense", 8192), options)
	for i := range uint64(manyConversations) {
		r.ask(conversation(seed + i))
	}
	r.settle()
	return r
}

func TestASmallerBudgetEvictsOnlyWhatItStored(t *testing.T) {
	for _, larger := range []string{"running", "stopped", "default", "unrecorded"} {
		t.Run(larger, func(t *testing.T) {
			large := onDisk(t, roomy, roomy)
			small := large
			small.DiskBytes, large.DiskIsDefault = smallBudget, larger == "default"
			first := fill(t, large, 0)
			if larger != "running" {
				first.stop()
			}
			if larger == "unrecorded" {
				require.NoError(t, os.Remove(filepath.Join(large.Dir, "prompts", "index.db")))
			}
			files, before := itemFiles(t, large.Dir), StoredBytes(large.Dir)

			// Restarts share the one budget.
			for _, seed := range []uint64{10, 20, 30} {
				fill(t, small, seed).stop()
				require.Subset(t, itemFiles(t, large.Dir), files)
				require.InDelta(t, smallBudget*3/4, StoredBytes(large.Dir)-before, smallBudget/4)
			}
		})
	}
}

func TestASmallerBudgetTakesOnlyItsSizeOfAFullFolder(t *testing.T) {
	const largeBudget = 3 * smallBudget
	options := onDisk(t, roomy, largeBudget)
	fill(t, options, 0).stop()
	options.DiskBytes = smallBudget
	for _, seed := range []uint64{10, 20} {
		fill(t, options, seed).stop()
		require.InDelta(t, largeBudget-smallBudget/4, StoredBytes(options.Dir), smallBudget/4)
	}
}

func TestAFallenDefaultShrinksTheFolderWriteByWrite(t *testing.T) {
	options := onDisk(t, roomy, roomy)
	options.DiskIsDefault = true
	fill(t, options, 0).stop()
	before := StoredBytes(options.Dir)

	options.DiskBytes = smallBudget
	r := newRig(t, newFake("dense", 8192), options)
	r.ask(conversation(0))
	r.ask(turns(words(50, 100)))
	r.stop()
	require.Greater(t, StoredBytes(options.Dir), before*9/10)

	for _, seed := range []uint64{10, 20, 30} {
		fill(t, options, seed).stop()
	}
	require.LessOrEqual(t, StoredBytes(options.Dir), int64(smallBudget))
}

func TestTrimmingMakesASmallerBudgetTheFolders(t *testing.T) {
	options := onDisk(t, roomy, roomy)
	fill(t, options, 0).stop()
	require.NoError(t, TrimStored(options.Dir, smallBudget))
	require.InDelta(t, smallBudget*3/4, StoredBytes(options.Dir), smallBudget/4)
	options.DiskBytes = smallBudget
	fill(t, options, 10).stop()
	require.LessOrEqual(t, StoredBytes(options.Dir), int64(smallBudget))
}
