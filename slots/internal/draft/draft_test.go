package draft

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

func words(seed uint64, n int) []llama.Token { return testkit.Tokens(testkit.Rand(seed), n) }

func TestNGramsFindTheLongestAndLatestMatch(t *testing.T) {
	propose := func(tokens ...llama.Token) []llama.Token {
		var l ngrams
		var g draft
		l.follow(tokens)
		l.propose(&g, tokens, 3)
		return g.tokens
	}
	require.Equal(t, []llama.Token{4, 5, 9}, propose(1, 2, 3, 4, 5, 9, 2, 3, 6, 1, 2, 3))
	require.Equal(t, []llama.Token{5, 8, 1}, propose(1, 2, 3, 4, 9, 1, 2, 3, 5, 8, 1, 2, 3))
	require.Equal(t, []llama.Token{1, 2, 1}, propose(1, 2, 1, 2, 1, 2), "a loop goes on past the end")
	require.Equal(t, []llama.Token{4}, propose(1, 2, 3, 4, -7, 1, 2, 3), "an image is never drafted")
	require.Empty(t, propose(1, 2, 3, 1))
	require.Empty(t, propose(1))
}

// simulate generates reply on an engine whose steps take the time that step says, and returns its speed over that of plain steps.
func simulate(prompt, reply []llama.Token, recurrent bool, step func(tokens int) float64) float64 {
	var l ngrams
	var cost stepCost
	var g draft
	tokens, total, redone := slices.Clone(prompt), 0.0, 0
	for whole := slices.Concat(prompt, reply); len(tokens) < len(whole); {
		g.cut(0)
		if !cost.needsPlainStep() && redone == 0 {
			l.follow(tokens)
			l.propose(&g, tokens, min(63, len(whole)-len(tokens)-1))
			g.cut(min(len(g.tokens), cost.bestLength([]*draft{&g}, 511, recurrent)))
		}
		seconds := step(1 + len(g.tokens) + redone)
		if redone == 0 {
			cost.measured(1, len(g.tokens), time.Duration(seconds*float64(time.Second)))
		}
		accepted := 0
		for accepted < len(g.tokens) && g.tokens[accepted] == whole[len(tokens)+accepted] {
			accepted++
		}
		if redone = 0; recurrent && accepted < len(g.tokens) {
			redone = accepted + 1
		}
		tokens, total = whole[:len(tokens)+accepted+1], total+seconds
	}
	return float64(len(reply)) * step(1) / total
}

func TestDraftsGainOnCopiesAndBackOffWhereTheyLose(t *testing.T) {
	random, file := testkit.Rand(1), words(1, 3000)
	edited, teasing := slices.Clone(file), words(2, 3000)
	for at := 50; at < len(file); at += 100 {
		edited[at] = 1
	}
	// Each quotation ends just as it has become worth drafting from.
	for at := 0; at+8 < len(file); at += 8 {
		copy(teasing[at:at+4], file[random.IntN(len(file)-4):])
	}
	for name, engine := range map[string]struct {
		step      func(tokens int) float64
		leastGain float64
	}{
		"GPU":                {func(n int) float64 { return 1 + 0.02*float64(n) }, 5},
		"CPU":                {func(n int) float64 { return 1 + 0.2*float64(n) }, 2},
		"BLAS from 32 on":    {func(n int) float64 { return map[bool]float64{true: 5, false: float64(n)}[n >= 32] }, 2},
		"no gain in a batch": {func(n int) float64 { return float64(n) }, 0.8},
	} {
		for _, recurrent := range []bool{false, true} {
			copying, teased := simulate(file, edited, recurrent, engine.step), simulate(file, teasing, recurrent, engine.step)
			t.Logf("%s, recurrent %t: %.2f copying, %.2f teased", name, recurrent, copying, teased)
			assert.Greater(t, copying, engine.leastGain, name)
			assert.Greater(t, teased, 0.95, name)
			require.InDelta(t, 1, simulate(file, words(3, 3000), recurrent, engine.step), 0.01, name)
		}
	}
}

func TestADraftModelThatDoesNotPayRestsForLongerEachTime(t *testing.T) {
	drafts := func(gain float64) (n int) {
		var l ledger
		for range 5000 {
			if l.review(); l.resting > 0 {
				l.resting--
			} else {
				l.credit, n = l.credit+gain, n+1
			}
		}
		return n
	}
	require.Equal(t, 5000, drafts(0.1))
	require.Less(t, drafts(-0.5), 100)
}
