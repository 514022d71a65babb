package plan

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestChunksBesideStreamsAreShortUnlessThatWastesThePrefill(t *testing.T) {
	// settled returns the largest of the later batches of a long prompt, whose tokens cost ever more.
	settled := func(perBatch, perToken time.Duration) (largest int) {
		var cost chunkCost
		for pos := 0; pos < 30000; {
			size := cost.besideStreams(512, pos)
			cost.decoded(size, pos, perBatch+time.Duration(size)*perToken*time.Duration(60000+pos)/60000)
			if pos += size; pos > 2000 {
				largest = max(largest, size)
			}
		}
		return largest
	}
	require.Equal(t, 512, settled(5*time.Millisecond, 100*time.Microsecond), "a fast GPU")
	require.Equal(t, 128, settled(5*time.Millisecond, 600*time.Microsecond), "a slow GPU")
	require.Equal(t, 64, settled(10*time.Millisecond, 5*time.Millisecond), "a CPU")
	require.Equal(t, 512, settled(2*time.Second, 500*time.Microsecond), "weights that are sent to a GPU for each batch")
}

func TestASmallItemsDelayIsNotChargedToLargeOnes(t *testing.T) {
	var c costs
	c.imported(Copy{Bytes: 2 << 10, Tier: TierDisk, InEngine: 20 * time.Millisecond, InTier: 20 * time.Millisecond})
	require.Zero(t, c.ofRestores())
	c.imported(Copy{Bytes: 1 << 20, Tier: TierRAM, InEngine: time.Second})
	require.InEpsilon(t, 1.0/(1<<20), c.ofRestores().PerByteImport, 1e-9)
}
