package llama

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestASettledDraftLeavesTheStateOfAColdRun(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := newBench(t, kind)
		require.NoError(t, b.Fork(0, 1, 600))
		random, pos := testkit.Rand(3), 600
		b.tokens = append(b.tokens, testkit.Tokens(random, 100)...)
		for _, right := range []int{7, 0, 20, 19} {
			draft := slices.Concat(b.tokens[pos+1:][:right], testkit.Tokens(random, 20-right))
			require.NoError(t, b.Decode([]Span{{Pos: pos, Tokens: b.tokens[pos : pos+1], WantLogits: true, Draft: draft}}))
			logits := slices.Clone(b.Logits(0))
			if right > 0 {
				copy(logits, b.DraftLogits(0, right-1))
			}
			end := pos + 1 + right
			kept, err := b.Settle(0, end)
			require.NoError(t, err)
			if kind == "hybrid" && right < len(draft) {
				require.Equal(t, pos, kept)
				b.append(0, kept, b.tokens[kept:end])
			} else {
				require.Equal(t, end, kept)
			}
			require.Less(t, testkit.Distance(logits, b.append(coldSeq, 0, b.tokens[:end])), testkit.Tolerance)
			b.Clear(coldSeq)
			pos = end
		}
		require.Less(t, b.distanceFromCold(0, pos), testkit.Tolerance)
		require.Less(t, b.distanceFromCold(1, 600), testkit.Tolerance, "a draft changed a fork")
	})
}

func TestAModelDraftsItsOwnGreedyTokens(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b := newBench(t, kind)
		drafter, err := loadModel(t, kind).NewDrafter(b.Context, ContextOptions{Threads: 1}, 0)
		require.NoError(t, err)
		defer drafter.Close()
		draft := func(seq int, conversation []Token) []Token {
			for ready := false; !ready; {
				ready, err = drafter.CatchUp(seq, conversation, 4)
				require.NoError(t, err)
			}
			tokens, err := drafter.Draft(seq, conversation, make([]Token, 4))
			require.NoError(t, err)
			require.Len(t, tokens, 4)
			return tokens
		}
		check := func(conversation []Token) []Token {
			tokens := draft(0, conversation)
			b.Clear(coldSeq)
			logits := b.append(coldSeq, 0, conversation)
			for i, token := range tokens {
				require.InDelta(t, slices.Max(logits), logits[token], testkit.Tolerance)
				logits = b.append(coldSeq, len(conversation)+i, tokens[i:i+1])
			}
			return tokens
		}
		first := check(b.tokens[:300])
		second := check(slices.Concat(b.tokens[:300], first[:2], []Token{300}))
		check(slices.Concat(b.tokens[:300], first[:2], []Token{300}, second, []Token{301}))
		check(b.tokens[:100])

		// Long conversations, here with an image, are read from near their end, and do not push each other out.
		long := testkit.Tokens(testkit.Rand(2), 9000)
		long[8990] = -5
		draft(1, long)
		draft(2, long[1:])
		ready, err := drafter.CatchUp(1, append(long, 300), 4)
		require.NoError(t, err)
		require.True(t, ready)
		require.Equal(t, 8999-2048, drafter.seqs[2].start)
		check(b.tokens[:120])
	})
}

func TestNoSuppressedTokenIsDrafted(t *testing.T) {
	conversation := testkit.Tokens(testkit.Rand(1), 20)
	first := func(draftModel, model *Model) Token {
		target, err := model.NewContext(ContextOptions{Size: 256, Threads: 1})
		require.NoError(t, err)
		defer target.Close()
		drafter, err := draftModel.NewDrafter(target, ContextOptions{Threads: 1}, 0)
		require.NoError(t, err)
		defer drafter.Close()
		draft, err := drafter.Draft(0, conversation, make([]Token, 1))
		require.NoError(t, err)
		return draft[0]
	}
	plain := loadModel(t, "dense")
	best := first(plain, plain)
	suppressing := loadSuppressing(t, "dense", best)
	require.NotEqual(t, best, first(plain, suppressing))
	require.NotEqual(t, best, first(suppressing, plain))
}

func TestADraftModelNeedsTheSameVocabulary(t *testing.T) {
	_, err := loadModel(t, "trained").NewDrafter(newBench(t, "dense").Context, ContextOptions{}, 0)
	require.ErrorContains(t, err, "its vocabulary has 49152 tokens")
}
