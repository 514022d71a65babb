package trace

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const vocabulary = 1 << 30

func shared[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func example(t *testing.T) Session {
	sessions, err := Load("testdata")
	require.NoError(t, err)
	return sessions[0]
}

func TestAPauseLeavesOutTheTimeOfRepliesAndSubAgents(t *testing.T) {
	turns := example(t).Turns
	require.Len(t, turns, 3)
	require.Equal(t, 3*time.Second, turns[1].Pause)
	require.Equal(t, 2*time.Second, turns[2].Pause)
	require.Equal(t, []Session{{Name: "example", BlockTokens: 16, PreambleTokens: 20, Turns: []Turn{
		{Blocks: []int64{7, 8}, PromptTokens: 32, OutputTokens: 4},
		{Pause: time.Second, Blocks: []int64{7, 8, 9, -1}, PromptTokens: 50, OutputTokens: 6},
	}}}, turns[1].SubAgents)
}

func TestPromptsShareWhatTheirBlocksShare(t *testing.T) {
	s := example(t)
	second := s.Prompt(1, 0, vocabulary)
	require.Len(t, second, 100)
	require.Equal(t, second[:70], s.Prompt(0, 0, vocabulary), "a turn that only adds keeps the partial block too")
	require.Equal(t, 64, shared(second, s.Prompt(2, 0, vocabulary)))
	require.Equal(t, 40, shared(second, s.Prompt(1, 1, vocabulary)), "a copy shares the preamble")
	require.Zero(t, shared(second, s.Turns[1].SubAgents[0].Prompt(0, 0, vocabulary)))
	require.EqualValues(t, 2, slices.Max(s.Prompt(1, 0, 3)))
	s.Name = "other"
	require.Zero(t, shared(second, s.Prompt(1, 0, vocabulary)))
}

func TestWhatIsWrongWithATraceIsNamed(t *testing.T) {
	const head = `{"id":"a","block_size":4,"requests":`
	for text, cause := range map[string]string{
		`[]`:                                     "not a trace",
		`{"id":"a"}`:                             "block_size",
		head + `[]}`:                             "no requests",
		head + `[{"in":0}]}`:                     "request 1: in must be",
		head + `[{"in":9,"hash_ids":[1]}]}`:      "9 tokens fill 2 blocks",
		head + `[{"type":"subagent"}]}`:          "before any turn",
		head + `[{"in":1},{"type":"subagent"}]}`: "the sub-agent at request 2: there are no requests",
	} {
		_, err := Parse([]byte(text))
		require.ErrorContains(t, err, cause, text)
	}
	_, err := Load(t.TempDir())
	require.ErrorContains(t, err, "no .json file")
}

func TestRecordedSessionsKeepTheirPrefixes(t *testing.T) {
	folder := os.Getenv("SIMMER_TRACES")
	if folder == "" {
		t.Skip("needs SIMMER_TRACES")
	}
	sessions, err := Load(folder)
	require.NoError(t, err)
	for len(sessions) > 0 {
		s := sessions[0]
		sessions = sessions[1:]
		var previous Turn
		var previousPrompt []int32
		for i, turn := range s.Turns {
			prompt := s.Prompt(i, 7, vocabulary)
			want := min(shared(previous.Blocks, turn.Blocks)*s.BlockTokens, previous.PromptTokens, turn.PromptTokens)
			require.Equal(t, want, shared(previousPrompt, prompt), "%s, turn %d", s.Name, i)
			previous, previousPrompt = turn, prompt
			sessions = append(sessions, turn.SubAgents...)
		}
	}
}
