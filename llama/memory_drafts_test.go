package llama

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// rollbackBench has the same 40 tokens in three sequences of a hybrid model, and rounds so little that one wrong token shows.
type rollbackBench struct {
	*bench
	held [3][]Token
}

func newRollbackBench(t *testing.T, overrides ...string) *rollbackBench {
	b := &rollbackBench{bench: benchWith(t, "hybrid", overriding(overrides...), ContextOptions{Size: 2048, Rollback: 3, KeyType: "f32", ValueType: "f32", FlashAttention: "off"})}
	require.Equal(t, 3, b.shape.Rollback)
	for seq := range b.held {
		b.Clear(seq)
		b.held[seq] = testkit.Tokens(testkit.Rand(1), 40)
		b.append(seq, 0, b.held[seq])
	}
	return b
}

// draft decodes a token and a draft in each of seqs, and keeps so many tokens of each draft.
func (b *rollbackBench) draft(seed uint64, length int, right map[int]int) {
	random := testkit.Rand(seed)
	var spans []Span
	for seq := range b.held {
		if _, isIn := right[seq]; isIn {
			spans = append(spans, Span{Seq: seq, Pos: len(b.held[seq]), Tokens: testkit.Tokens(random, 1), Draft: testkit.Tokens(random, length), WantLogits: true})
		}
	}
	require.NoError(b.t, b.Decode(spans))
	for _, span := range spans {
		held, err := b.Settle(span.Seq, span.Pos+1+right[span.Seq])
		require.NoError(b.t, err)
		if length <= b.shape.Rollback {
			require.Equal(b.t, span.Pos+1+right[span.Seq], held)
		}
		b.held[span.Seq] = slices.Concat(b.held[span.Seq], span.Tokens, span.Draft)[:held]
	}
}

func (b *rollbackBench) requireCold(seq int) {
	b.t.Helper()
	b.tokens = b.held[seq]
	require.Less(b.t, b.distanceFromCold(seq, len(b.tokens)), testkit.Tolerance/20)
	b.held[seq] = append(slices.Clone(b.tokens), 300)
}

func TestRollbacksInAnyOrderLeaveTheStateOfAColdRun(t *testing.T) {
	t.Run("recurrent", func(t *testing.T) { newRollbackBench(t).runAtRandom() })
	t.Run("recurrent with a window", func(t *testing.T) {
		b := newRollbackBench(t, "lfm2.attention.sliding_window=int:32")
		require.Equal(t, 32, b.shape.Window)
		b.runAtRandom()
	})
}

func (b *rollbackBench) runAtRandom() {
	t, random := b.t, testkit.Rand(5)
	for round := range uint64(150) {
		seq, other := random.IntN(3), random.IntN(3)
		switch length := 1 + random.IntN(3); random.IntN(8) {
		case 0:
			b.requireCold(seq)
		case 1:
			if seq != other {
				require.NoError(t, b.Fork(seq, other, len(b.held[seq])))
				b.held[other] = b.held[seq]
			}
		case 2:
			checkpoint, err := b.Checkpoint(seq, len(b.held[seq]), heap)
			require.NoError(t, err)
			require.NoError(t, b.Rewind(seq, len(b.held[seq])))
			require.NoError(t, b.Restore(seq, checkpoint))
		case 3:
			b.draft(round, 6, map[int]int{seq: 3 * random.IntN(3)})
		default:
			b.draft(round, length, map[int]int{seq: random.IntN(length + 1), other: random.IntN(length + 1), random.IntN(3): random.IntN(length + 1)})
		}
	}
	for seq := range b.held {
		b.requireCold(seq)
	}
}

func TestAForkAfterARollbackHasNoWrongToken(t *testing.T) {
	b := newRollbackBench(t)
	b.draft(1, 3, map[int]int{1: 0})
	require.NoError(t, b.Fork(1, 0, len(b.held[1])))
	b.held[0] = b.held[1]
	b.requireCold(0)
	b.requireCold(1)
}

func TestUnequalDraftsAreRefusedOnARecurrentModel(t *testing.T) {
	b := newRollbackBench(t)
	span := func(seq, length int) Span {
		return Span{Seq: seq, Pos: 40, Tokens: []Token{300}, Draft: make([]Token, length), WantLogits: true}
	}
	require.ErrorContains(t, b.Decode([]Span{span(0, 1), span(1, 2)}), "equal spans of at most 4 tokens")
	require.ErrorContains(t, b.Decode([]Span{span(0, 4), span(1, 4)}), "equal spans of at most 4 tokens")
	b.requireCold(0)
}
