package draft

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

func words(seed uint64, n int) []llama.Token { return testkit.Tokens(testkit.Rand(seed), n) }

func TestNGramsFindTheLongestAndLatestMatch(t *testing.T) {
	propose := func(tokens ...llama.Token) []llama.Token {
		var l ngrams
		l.follow(tokens)
		l.propose(&outlook{chance: 1}, tokens, 3)
		return l.guess
	}
	require.Equal(t, []llama.Token{4, 5, 9}, propose(1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3))
	require.Equal(t, []llama.Token{5, 8, 1}, propose(1, 2, 3, 4, 9, 1, 2, 3, 5, 8, 1, 2, 3))
	require.Equal(t, []llama.Token{1, 2, 1}, propose(1, 2, 1, 2, 1, 2), "a loop goes on past the end")
	require.Equal(t, []llama.Token{4}, propose(1, 2, 3, 4, -7, 1, 2, 3), "an image is never drafted")
	require.Empty(t, propose(1, 2, 3, 1))
	require.Empty(t, propose(1))
}
