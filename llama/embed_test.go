package llama

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestEmbeddingReservesTheGraphOnce(t *testing.T) {
	for name, options := range map[string]ContextOptions{"embedding": {}, "dense": {Pooling: PoolingLast, BatchSize: 16}} {
		options.Size, options.Threads = 256, 1
		context, err := loadModel(t, name).NewContext(options)
		require.NoError(t, err)
		log := record(func() {
			for range 3 {
				_, err = context.Embed(t.Context(), [][]Token{testkit.Tokens(testkit.Rand(1), 40)})
			}
		})
		context.Close()
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(log, "sched_reserve: reserve took"), name)
	}
}

func TestOnlyAContextForEmbeddingsReservesAnOutputForEachToken(t *testing.T) {
	input := [][]Token{testkit.Tokens(testkit.Rand(1), DraftBatchSize+1)}
	for _, embeddings := range []bool{false, true} {
		b := benchWith(t, "dense", ModelOptions{}, ContextOptions{Size: 1024, Embeddings: embeddings})
		_, err := b.Embed(t.Context(), input)
		require.Equal(t, embeddings, err == nil, err)
	}
}

func TestAnEmbeddingBorrowsAnEmptyBuffer(t *testing.T) {
	options := ContextOptions{Size: 256, Sequences: 2, Pooling: PoolingLast}
	input := [][]Token{testkit.Tokens(testkit.Rand(1), 40)}
	want, err := benchWith(t, "dense", ModelOptions{}, options).Embed(t.Context(), input)
	require.NoError(t, err)

	options.WholeState = true
	b := benchWith(t, "dense", ModelOptions{}, options)
	b.Clear(0)
	before := b.append(0, 0, input[0])
	got, err := b.Embed(t.Context(), input)
	require.NoError(t, err)
	require.Less(t, testkit.Distance(want[0][0], got[0][0]), 0.01)
	require.True(t, b.Resumable(0, 40))

	require.Equal(t, before, slices.Clone(b.append(1, 0, input[0])))
	_, err = b.Embed(t.Context(), input)
	require.ErrorIs(t, err, ErrNoRoom)
}

func TestMeanPoolingTakesAnyPoolAndSlots(t *testing.T) {
	for name, options := range map[string]ContextOptions{
		"by the header":      {Size: 1024},
		"a pool below -ub":   {Size: 500, Pooling: PoolingMean},
		"a buffer each slot": {Size: 512, Sequences: 3, WholeState: true},
	} {
		b := benchWith(t, "dense", overriding("llama.pooling_type=int:1"), options)
		_, err := b.Embed(t.Context(), [][]Token{b.tokens})
		require.NoError(t, err, name)
		require.GreaterOrEqual(t, b.shape.SequenceSize, options.Size, name)
	}
}
