package llama

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnUnknownArchitectureIsServedTheSafeWay(t *testing.T) {
	options := ContextOptions{Size: 256, Sequences: 3}
	known := benchWith(t, "dense", ModelOptions{}, options)
	require.Equal(t, "llama is cached in blocks", known.Caching())

	entry := knownArchitectures()["llama"]
	delete(knownArchitectures(), "llama")
	t.Cleanup(func() { knownArchitectures()["llama"] = entry })
	unknown := benchWith(t, "dense", ModelOptions{}, options)
	require.Contains(t, unknown.Caching(), "whole sequences, with a buffer of the full context for each slot, since this version of Simmer does not know it")
	require.True(t, unknown.shape.WholeState)
	require.Equal(t, []int{256, 3 * 256}, []int{unknown.shape.SequenceSize, unknown.shape.PoolSize})
	// Stored tokens are then computed again, and the state of one way never serves the other.
	require.Equal(t, known.shape.Layout, unknown.shape.Layout)
	require.NotEqual(t, known.shape.Format, unknown.shape.Format)
}
