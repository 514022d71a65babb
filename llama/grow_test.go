package llama

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestALargeCardGetsMoreCellsSlotsAndSequences(t *testing.T) {
	const gib = 1 << 30
	grown := func(free, cellBytes, sequenceBytes int64, g growth) []int {
		f := fitProblem{layers: []layerBytes{{dense: 15 * gib}, {dense: gib}}, room: []int64{free}}
		g.slots, g.measure = 4, func(cells, sequences int) poolBytes {
			return poolBytes{int64(cells)*cellBytes + int64(sequences)*sequenceBytes, gib}
		}
		cells, slots, sequences := f.grow(placement{context: 40960, gpuLayers: 2, split: []float32{1}}, g)
		require.LessOrEqual(t, g.measure(cells, sequences).total()+16*gib, free)
		return []int{cells, slots, sequences}
	}
	unset := growth{mostCells: mostCells, moreSlots: true}
	require.Equal(t, []int{401408, 24, 63}, grown(78*gib, 144<<10, 0, unset), "dense")
	require.Equal(t, []int{1716224, 32, 63}, grown(78*gib, 32<<10, 50<<20, unset), "hybrid")
	require.Equal(t, []int{40960, 4, 63}, grown(23*gib, 144<<10, 0, unset), "a small card")
	require.Equal(t, []int{40960, 4, 49}, grown(78*gib, 64<<10, 320<<20, growth{}), "a window model with -c and -np")
}

func TestIdleConversationsGetSequencesFromFreeRAM(t *testing.T) {
	sequences := func(kind string, ram int64) int {
		context := ContextOptions{Size: 65536, Slots: 2, BatchSize: 32}
		changes, err := Fit(testkit.Model(t, kind), &ModelOptions{}, &context, FitOptions{RAM: ram, Grow: true, Exclusive: true})
		require.NoError(t, err)
		require.Empty(t, changes)
		require.Equal(t, []int{65536, 2}, []int{context.Size, context.Slots})
		return context.Sequences
	}
	require.Equal(t, mostSequences, sequences("dense", 1<<20), "they cost nothing")
	require.Equal(t, mostSequences, sequences("swa", 1<<30))
	require.Equal(t, 2, sequences("swa", 1<<20))
}
