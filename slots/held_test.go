package slots

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/llama"
	"simmer/slots/internal/cache"
)

func TestListingReadsAnAgentsBranchesOnce(t *testing.T) {
	const agents, turns, opening = 32, 200, 1000
	system := &cache.Run{Tokens: words(0, opening-10)}
	var branches []cache.Branch
	for agent := range uint64(agents) {
		last := &cache.Run{Parent: system, Start: len(system.Tokens), Tokens: words(1+agent, 500)}
		for range turns {
			end := last.Start + len(last.Tokens)
			last = &cache.Run{Parent: last, Start: end, Tokens: last.Tokens}
			branches = append(branches, cache.Branch{Last: &cache.Run{Parent: last, Start: end + 400, Tokens: words(agent, 9)}})
		}
	}
	asked := 0
	paths := Survey{Identify: func(_ string, tokens []llama.Token) (string, int) {
		asked++
		return fmt.Sprint(tokens[opening-10 : opening]), opening
	}}.identify(branches, nil)
	require.Equal(t, agents, asked)
	for i, path := range paths {
		require.Equal(t, fmt.Sprint(words(1+uint64(i/turns), 10)), path.part)
		require.Equal(t, branches[i].End(), path.tokens)
	}
}
