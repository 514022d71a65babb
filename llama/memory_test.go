package llama

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func loadModel(t testing.TB, name string) *Model {
	t.Helper()
	model, err := Load(testkit.Model(t, name), ModelOptions{GPULayers: -1})
	require.NoError(t, err)
	t.Cleanup(model.Close)
	return model
}

// bench is a context with 600 tokens in sequence 0, and a checkpoint of the first 200.
type bench struct {
	*Context
	t          *testing.T
	tokens     []Token
	checkpoint []byte
}

const (
	checkpointAt = 200
	coldSeq      = 3
)

func newBench(t *testing.T, kind string) *bench {
	size := 4096
	if testkit.Shaped() {
		size = 12288
	}
	context, err := loadModel(t, kind).NewContext(ContextOptions{Size: size, BatchSize: 128, Threads: 1})
	require.NoError(t, err)
	t.Cleanup(context.Close)
	require.NoError(t, context.Warm())
	b := &bench{Context: context, t: t, tokens: testkit.Tokens(testkit.Rand(1), 600)}
	b.append(0, 0, b.tokens[:checkpointAt])
	if b.shape.NeedsCheckpoints() {
		b.checkpoint, err = b.Checkpoint(0, checkpointAt, heap)
		require.NoError(t, err)
	}
	b.append(0, checkpointAt, b.tokens[checkpointAt:])
	return b
}

func (b *bench) append(seq, pos int, tokens []Token) []float32 {
	b.t.Helper()
	for chunk := range slices.Chunk(tokens, b.shape.BatchSize) {
		require.NoError(b.t, b.Decode([]Span{{Seq: seq, Pos: pos, Tokens: chunk, WantLogits: true}}))
		pos += len(chunk)
	}
	return slices.Clone(b.Logits(0))
}

// distanceFromCold continues seq, which should hold the first n tokens, with one more.
func (b *bench) distanceFromCold(seq, n int) float64 {
	b.t.Helper()
	next := []Token{300}
	defer b.Clear(coldSeq)
	return testkit.Distance(b.append(seq, n, next), b.append(coldSeq, 0, slices.Concat(b.tokens[:n], next)))
}

// overrun returns at least n tokens, and enough to use up the window cells of all sequences, so that old ones are recycled.
func (b *bench) overrun(n int) []Token {
	return testkit.Tokens(testkit.Rand(2), max(n, b.shape.Window*(b.shape.Sequences+3)))
}

func (b *bench) restore(seq int) {
	if b.checkpoint != nil {
		require.NoError(b.t, b.Restore(seq, b.checkpoint))
	}
}

func TestForkAtTheTipLeavesBothSequencesRight(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := newBench(t, kind)
		require.NoError(t, b.Fork(0, 1, 600))
		require.Less(t, b.distanceFromCold(1, 600), testkit.Tolerance)
		b.append(1, 601, b.overrun(2000))
		require.Less(t, b.distanceFromCold(0, 600), testkit.Tolerance)
	})
}

func TestForkAndTruncateBehindTheTip(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := newBench(t, kind)
		b.append(0, 600, b.overrun(1000))
		require.Equal(t, kind == "dense", b.Resumable(0, checkpointAt))
		require.NoError(t, b.Fork(0, 1, checkpointAt))
		b.restore(1)
		require.Less(t, b.distanceFromCold(1, checkpointAt), testkit.Tolerance)

		require.NoError(t, b.Truncate(0, checkpointAt))
		b.restore(0)
		require.Less(t, b.distanceFromCold(0, checkpointAt), testkit.Tolerance)
	})
}

func TestAWindowResumesWhileItsCellsLast(t *testing.T) {
	b := newBench(t, "swa")
	require.True(t, b.Resumable(0, 590))
	require.NoError(t, b.Truncate(0, 590))
	require.Less(t, b.distanceFromCold(0, 590), testkit.Tolerance)
}

func TestExportedBlocksImportInPart(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := newBench(t, kind)
		first, err := b.Export(0, 0, 150, heap)
		require.NoError(t, err)
		second, err := b.Export(0, 100, 400, heap)
		require.NoError(t, err)
		require.Less(t, b.distanceFromCold(0, 600), testkit.Tolerance, "exporting changed the source")
		b.Clear(0)

		require.NoError(t, b.Import(1, 0, 150, first))
		require.NoError(t, b.Import(1, 150, checkpointAt, second))
		b.restore(1)
		require.Less(t, b.distanceFromCold(1, checkpointAt), testkit.Tolerance)

		require.NoError(t, b.Import(2, 100, checkpointAt, second))
		b.restore(2)
		require.Greater(t, b.distanceFromCold(2, checkpointAt), testkit.Tolerance, "the comparison must notice a missing block")
	})
}

func TestAWindowModelExportsFromAFullPool(t *testing.T) {
	c, err := loadModel(t, "swa").NewContext(ContextOptions{Size: 256})
	require.NoError(t, err)
	defer c.Close()
	require.NoError(t, c.Warm())
	tokens := testkit.Tokens(testkit.Rand(1), 256)
	require.NoError(t, c.Decode([]Span{{Seq: 0, Tokens: tokens[:128]}, {Seq: 1, Tokens: tokens[128:]}}))
	inFullPool, err := c.Export(0, 0, 128, heap)
	require.NoError(t, err)
	c.Clear(1)
	withRoom, err := c.Export(0, 0, 128, heap)
	require.NoError(t, err)
	require.Equal(t, withRoom, inFullPool)
	require.True(t, c.Resumable(0, 128))
}

func TestOnlyDenseStateCanBeMoved(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		require.Equal(t, kind == "dense", newBench(t, kind).Park(0, 100, []Chunk{{200, 600, 100}}) == nil)
	})
}

func TestMovedChunksKeepTheirRelativePositions(t *testing.T) {
	b := newBench(t, "dense")
	next := []Token{300}
	b.append(1, 0, b.tokens)
	require.True(t, b.remove(1, 0, 100))
	unshifted := b.append(1, 600, next)
	require.NoError(t, b.Park(0, 0, []Chunk{{100, 300, 0}, {300, 600, 200}}))
	b.Unpark(0, 200)
	b.append(2, 0, next)
	b.Unpark(0, 500)
	require.Less(t, testkit.Distance(unshifted, b.append(0, 500, next)), testkit.Tolerance)
}

func TestAGapIsDecodedAsIfNothingWereParked(t *testing.T) {
	b := newBench(t, "dense")
	require.NoError(t, b.Park(0, 100, []Chunk{{150, 600, 120}}))
	require.Less(t, b.distanceFromCold(0, 100), testkit.Tolerance)
	b.append(0, 101, b.tokens[:19])
	b.Unpark(0, 570)
	b.append(0, 570, b.tokens[:1])
}

func TestQuantizedKeysAreShiftedOnlyWhereTheEngineCan(t *testing.T) {
	for name, canShift := range map[string]bool{"dense": false, "trained": true} {
		context, err := loadModel(t, name).NewContext(ContextOptions{Size: 256, KeyType: "q8_0"})
		require.NoError(t, err)
		b := &bench{Context: context, t: t}
		b.append(0, 0, []Token{300, 301, 302})
		require.Equal(t, canShift, b.Park(0, 1, []Chunk{{2, 3, 1}}) == nil)
		if canShift {
			b.Unpark(0, 2)
			b.append(0, 2, []Token{303})
		}
		context.Close()
	}
}

func TestDecodeRefusesWhatWouldEndTheProcess(t *testing.T) {
	b := newBench(t, "dense")
	for name, span := range map[string]Span{
		"token":    {Seq: 1, Tokens: []Token{1 << 20}},
		"sequence": {Seq: 4, Tokens: []Token{1}},
		"position": {Seq: 1, Pos: 4096, Tokens: []Token{1}},
		"empty":    {Seq: 1},
		"too many": {Seq: 1, Tokens: b.tokens[:129]},
	} {
		require.Error(t, b.Decode([]Span{span}), name)
	}
	b.append(1, 0, testkit.Tokens(testkit.Rand(2), 4096-600))
	require.ErrorIs(t, b.Decode([]Span{{Seq: 2, Tokens: []Token{1}}}), ErrNoRoom)
}
