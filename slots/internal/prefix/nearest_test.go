package prefix

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestSearchFindsThePathWithMostOfAPrompt(t *testing.T) {
	random := testkit.Rand(1)
	text := func(n int) []int32 { return testkit.Tokens(random, n) }
	system, history, trimmed := text(700), text(900), text(400)
	clock := text(5)
	closest := slices.Concat(clock, system, history)
	root := NewRoot("")
	for _, path := range [][]int32{
		slices.Concat(clock, system[:300], text(2000)),
		closest,
		slices.Concat(clock, system, text(3000)),
		slices.Concat(text(5), system, trimmed, history),
		text(4000),
		slices.Concat(text(5), system, slices.Repeat(history[:500], 8)),
	} {
		for _, node := range root.Insert(path, false) {
			node.Block.InRAM = true
		}
	}
	prompt := slices.Concat(text(7), system, history, text(100))
	root.Insert(prompt, false) // its state is gone

	search := NewSearch(prompt)
	search.OfferTree(root)
	require.Less(t, len(closest)-Common(closest, search.Nearest), shortestStride)

	search.Offer(slices.Concat(system, text(5000)))
	require.Equal(t, clock, search.Nearest[:5])
	search.Offer(prompt[1:])
	require.Equal(t, prompt[1:], search.Nearest)

	search = NewSearch(text(1000))
	search.OfferTree(root)
	require.Nil(t, search.Nearest)
}
