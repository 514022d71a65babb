package slots

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

func TestDraftsKeepWithinTheLimitsOfTheReplyAndTheContext(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 512), Options{Drafting: Drafting{NGrams: true, CachedOnly: true}})
		file := words(1, 300)
		run := func(request Request, reply []llama.Token) Result {
			generator := &script{reply: reply}
			result, err := r.Run(t.Context(), request, generator)
			require.NoError(t, err)
			for i, logits := range generator.logits {
				require.Equal(t, r.fake.cold(slices.Concat(request.Prompt, reply[:i])), logits)
			}
			return result
		}
		limited := run(Request{Prompt: file, MaxTokens: 100}, file[:100])
		require.Positive(t, limited.Accepted)
		require.Equal(t, limited.Drafted, limited.Accepted)
		require.Equal(t, 399, limited.Computed)

		full := run(Request{Prompt: file}, file)
		require.True(t, full.Truncated)
		require.Equal(t, 511, full.Computed)
		require.Zero(t, run(Request{Prompt: file, NoCache: true}, file[:100]).Drafted)
	})
}
