package held

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

// These open messages.
const user, assistant llama.Token = -1, -2

func firstTurns(tokens []llama.Token) (question, reply, nextReply int) {
	after := func(opener llama.Token, from int) int {
		if at := slices.Index(tokens[max(from, 0):], opener); from >= 0 && at >= 0 {
			return from + at + 1
		}
		return -1
	}
	question = after(user, 0)
	reply = after(assistant, question)
	return question, reply, after(assistant, reply)
}

// chatOf has messages of one token each, by the user and the assistant in turn.
func chatOf(system []llama.Token, messages ...llama.Token) []llama.Token {
	tokens := slices.Clone(system)
	for i, message := range messages {
		tokens = append(tokens, []llama.Token{user, assistant}[i%2], message)
	}
	return tokens
}

func TestWhichPartsAreOneConversation(t *testing.T) {
	rules, others := testkit.Tokens(testkit.Rand(1), 500), testkit.Tokens(testkit.Rand(2), 500)
	at := func(clock ...llama.Token) []llama.Token { return slices.Concat(rules[:100], clock, rules[100:]) }
	twice := func(clock llama.Token) []llama.Token { return append(at(clock), clock) }
	for name, c := range map[string]struct {
		a, b   []llama.Token
		areOne bool
	}{
		"a first turn and the second":     {chatOf(at(1), 1, 2), chatOf(at(2, 3), 1, 9, 3, 4), true},
		"a clock in two places":           {chatOf(twice(1), 1, 2), chatOf(twice(2), 1, 2, 3, 4), true},
		"a first reply that is rewritten": {chatOf(at(1), 1, 2, 3, 4), chatOf(at(2), 1, 9, 3, 4, 5, 6), true},
		"a new system prompt":             {chatOf(rules, 1, 2, 3, 4), chatOf(others, 1, 2, 3, 4, 5, 6), true},
		"another question":                {chatOf(at(1), 7, 2), chatOf(at(2), 1, 2, 3, 4), false},
		"one turn each":                   {chatOf(at(1), 1, 2), chatOf(at(2), 1, 2), false},
		"one question on two documents":   {chatOf(rules, 1, 2), chatOf(others, 1, 2, 3, 4), false},
	} {
		all := parts{firstTurns: firstTurns, byID: map[string]*part{}}
		a, _ := all.identify("ann", c.a)
		b, _ := all.identify("ann", c.b)
		anothers, _ := all.identify("bob", c.b)
		ids := all.join()
		require.Equal(t, c.areOne, ids[a] == ids[b], name)
		require.Equal(t, anothers, ids[anothers], name)
		require.NotContains(t, []string{ids[a], ids[b]}, anothers, name)
	}
}

func TestWhatEvictionLeftOfAChatErasesItOnlyIfItTellsWhichChat(t *testing.T) {
	system := testkit.Tokens(testkit.Rand(1), 100)
	prompt := slices.Concat(system, []llama.Token{user}, testkit.Tokens(testkit.Rand(2), 1000), []llama.Token{assistant})
	for left, want := range map[int]bool{100: false, 105: false, 512: true} {
		all := parts{firstTurns: firstTurns, byID: map[string]*part{}}
		id, _ := all.identify("ann", prompt[:left])
		all.join()
		erased := all.conversationOf(all.byID[id])
		require.True(t, erased.Has(prompt[:left]))
		require.Equal(t, want, erased.Has(prompt), left)
		require.False(t, erased.Has(chatOf(system, 1, 2)))
	}
}
