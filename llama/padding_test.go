package llama

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

var withAVX2 = kernelCostsWith([]string{"SSE3", "AVX2", "F16C"})

func TestPaddingCountsTheLayersThatAttendToEverything(t *testing.T) {
	for kind, layers := range map[string]float64{"dense": 6, "swa": 1, "hybrid": 3} {
		model := loadModel(t, kind)
		if runtime.GOARCH != "amd64" || len(model.gpus) > 0 {
			t.Skip("only x86 CPUs are padded")
		}
		p := contextOf(t, model, 1024).padding
		require.Equal(t, layers*64, p.channels, kind)
		require.Equal(t, kind == "hybrid", p.evenly, kind)
		require.Equal(t, kernelCostsWith(Engine().CPUFeatures), p.costs, kind)
	}
}

func TestPaddingFillsOnlyBatchesThatGainFromIt(t *testing.T) {
	span := func(pos, size int) Span { return Span{Pos: pos, Tokens: filler[:size]} }
	for _, c := range []struct {
		spans         []Span
		plain, evenly int
	}{
		{[]Span{span(600, 40)}, 24, 40},
		{[]Span{span(600, 30)}, 34, 0},
		{[]Span{span(600, 25), span(600, 25)}, 14, 0},
		{[]Span{span(600, 64)}, 0, 0},
		{[]Span{span(600, 1)}, 0, 0},
		{[]Span{span(0, 40)}, 0, 0},
	} {
		require.Equal(t, c.plain, padding{1, 1, false, withAVX2}.tokens(c.spans), c.spans)
		require.Equal(t, c.evenly, padding{1, 1, true, withAVX2}.tokens(c.spans), c.spans)
	}
}

func TestPaddingStartsEarlierWithoutF16C(t *testing.T) {
	smolLM := padding{weights: 135e6, channels: 30 * 576, costs: kernelCostsWith([]string{"SSE3"})}
	for _, c := range []struct{ pos, size, added int }{{250, 8, 0}, {250, 31, 33}, {1000, 8, 0}, {1000, 16, 48}} {
		require.Equal(t, c.added, smolLM.tokens([]Span{{Pos: c.pos, Tokens: filler[:c.size]}}), c)
	}
	smolLM.costs = withAVX2
	require.Zero(t, smolLM.tokens([]Span{{Pos: 1000, Tokens: filler[:16]}}))
}

func TestPaddingChangesNeitherLogitsNorRoom(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := newBench(t, kind)
		b.padding = padding{1, 1, b.shape.Recurrent, withAVX2}
		for at, size := 600, 32; size < tileTokens; at, size = at+size, size+10 {
			question := testkit.Tokens(testkit.Rand(uint64(size)), size)
			require.Positive(t, b.padding.tokens([]Span{{Pos: at, Tokens: question}}))
			b.tokens = append(b.tokens, question...)
			padded := b.append(0, at, question)
			require.Less(t, testkit.Distance(padded, b.append(coldSeq, 0, b.tokens)), testkit.Tolerance)
			b.Clear(coldSeq)
		}
		require.Less(t, b.distanceFromCold(0, len(b.tokens)), testkit.Tolerance)
		// These fill the pool to its last cell.
		end := len(b.tokens) + 1
		b.append(2, 0, testkit.Tokens(testkit.Rand(2), 4096-end-40))
		b.append(0, end, b.tokens[:40])
	})
}
