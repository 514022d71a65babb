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

func TestSearchTellsShortQuestionsApart(t *testing.T) {
	random := testkit.Rand(1)
	for length := 600; length < 640; length++ {
		system, root := testkit.Tokens(random, length), NewRoot("")
		var chats [][]int32
		for range 3 {
			chats = append(chats, slices.Concat(system, testkit.Tokens(random, 6)))
			for _, node := range root.Insert(chats[len(chats)-1], false) {
				node.Block.InRAM = true
			}
		}
		search := NewSearch(slices.Concat(testkit.Tokens(random, 3), chats[1][5:], testkit.Tokens(random, 50)))
		search.OfferTree(root)
		require.Equal(t, chats[1], search.Nearest)
		search.Reset()
		for _, tokens := range [][]int32{system, chats[0], chats[1], chats[2]} {
			search.Offer(tokens)
		}
		require.Equal(t, chats[1], search.Nearest)
	}
}
