package llama

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func eachPatchable(t *testing.T, test func(b *bench)) {
	names := testkit.Kinds
	if !testkit.Shaped() {
		names = slices.Concat(names, []string{"yarn", "longrope", "qwen2vl", "qwen35"})
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(newBench(t, name)) })
	}
}

// patchOf puts tokens in the place of the positions from to to. Its lead-in is all before them, so that they are computed exactly.
func (b *bench) patchOf(from, to int, tokens []Token) Patch {
	if !b.shape.NeedsCheckpoints() {
		return Patch{From: from, To: to, Tokens: tokens}
	}
	return Patch{From: from, To: to, Tokens: slices.Concat(b.tokens[:from], tokens), LeadIn: from}
}

func TestAPatchOfTheSameTextChangesNothing(t *testing.T) {
	eachPatchable(t, func(b *bench) {
		require.NoError(b.t, b.Patch(0, 600, []Patch{b.patchOf(0, 20, b.tokens[:20]), b.patchOf(150, 400, b.tokens[150:400])}))
		require.Less(b.t, b.distanceFromCold(0, 600), testkit.Tolerance)
	})
}

func TestAPatchTakesThePlaceOfTheOldText(t *testing.T) {
	eachPatchable(t, func(b *bench) {
		other := testkit.Tokens(testkit.Rand(3), 400)
		for _, tokens := range [][]Token{nil, other[:100], other} {
			require.NoError(b.t, b.Fork(0, 1, 600))
			require.NoError(b.t, b.Patch(1, 600, []Patch{b.patchOf(10, 310, tokens)}))
			require.Greater(b.t, b.distanceFromCold(1, 600), testkit.Tolerance)
		}
		require.NoError(b.t, b.Fork(0, 1, 600))
		require.NoError(b.t, b.Patch(1, 600, []Patch{b.patchOf(10, 310, other)}))
		require.NoError(b.t, b.Patch(1, 600, []Patch{b.patchOf(10, 410, b.tokens[10:410])}))
		require.Less(b.t, b.distanceFromCold(1, 600), testkit.Tolerance, "nothing is left of the first patch")
		require.Less(b.t, b.distanceFromCold(0, 600), testkit.Tolerance, "the sequence that shared the cells is as it was")
	})
}

func TestWholeSequencesCannotBePatched(t *testing.T) {
	context, err := loadModel(t, "dense").NewContext(ContextOptions{Size: 256, WholeState: true})
	require.NoError(t, err)
	defer context.Close()
	require.False(t, context.shape.CanPatch)
	require.Error(t, context.Patch(0, 0, nil))
}
