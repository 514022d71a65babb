package tests

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

func greedyWithProbs(p *process, prompt string, tokens int) gjson.Result {
	return p.Call("/completion", object{"prompt": prompt, "temperature": 0, "n_predict": tokens, "n_probs": 20, "ignore_eos": true})
}

func TestDraftsFromTheConversationKeepGreedyOutput(t *testing.T) {
	const list = "1. Feed the cat before breakfast.\n2. Water the roses by the gate.\n3. Post the letter to Aunt Agatha.\n"
	plain, drafting := startSimmer(t, "trained", "-c", "512", "--spec-type", "none"), startSimmer(t, "trained", "-c", "512")
	want, got := greedyWithProbs(plain, list+list+"1. Feed", 24), greedyWithProbs(drafting, list+list+"1. Feed", 24)
	require.False(t, want.Get("timings.draft_n").Exists())
	require.Positive(t, got.Get("timings.draft_n_accepted").Int())
	for name, timing := range got.Get("timings").Map() {
		require.Equal(t, gjson.Number, timing.Type, "%s: llama-server's timings are all numbers", name)
	}
	require.Equal(t, 24, requireSameTokens(t, want.Get("completion_probabilities"), got.Get("completion_probabilities")))
	require.EqualValues(t, got.Get("timings.draft_n").Int(), drafting.Metric("simmer_draft_tokens_total"))
	require.Equal(t, "ngram-simple", got.Get(`generation_settings.speculative\.types`).String())

	uncached := drafting.Call("/completion", object{"prompt": list + "1. Feed the cat", "temperature": 0, "n_predict": 6, "cache_prompt": false})
	require.False(t, uncached.Get("timings.draft_n").Exists())
}

func TestADraftModelKeepsGreedyOutput(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		plain := startSimmer(t, kind, "-c", "1024", "-t", "1", "--spec-type", "none")
		prompt := plain.Text(1, 200)
		want := greedyWithProbs(plain, prompt, 60).Get("completion_probabilities")
		// A model guesses itself right, and another model wrong.
		for _, draft := range []string{kind, map[string]string{"dense": "hybrid", "swa": "dense", "hybrid": "swa"}[kind]} {
			server := startSimmer(t, kind, "-c", "1024", "-t", "1", "--spec-type", "draft-simple", "-md", testkit.Model(t, draft), "--draft-p-min", "0", "--draft-max", "3", "-td", "1")
			got := greedyWithProbs(server, prompt, 60)
			requireSameTokens(t, want, got.Get("completion_probabilities"))
			drafted, accepted := got.Get("timings.draft_n").Int(), got.Get("timings.draft_n_accepted").Int()
			if draft == kind {
				require.Positive(t, accepted)
			} else {
				require.Greater(t, drafted, accepted)
			}
		}
	})
}

func TestADraftBelowTheLeastLengthIsDropped(t *testing.T) {
	for least, drafts := range map[string]bool{"3": true, "4": false} {
		server := startSmall(t, "--spec-type", "draft-simple", "-md", testkit.Model(t, "dense"), "--draft-p-min", "0", "--draft-max", "3", "--spec-draft-n-min", least)
		require.Equal(t, drafts, greedyWithProbs(server, server.Text(1, 16), 30).Get("timings.draft_n").Int() > 0, least)
	}
}

func TestAnUnfitDraftModelIsNamed(t *testing.T) {
	for cause, flags := range map[string][]string{
		"the draft model: its vocabulary has 49152 tokens": {"-md", testkit.Model(t, "trained")},
		"the draft model: cannot read the model":           {"-md", "missing.gguf"},
		`the draft model: unknown KV cache type "q9"`:      {"-ctkd", "q9"},
		"draft-simple needs a draft model":                 {"--spec-type", "draft-simple"},
		"must be one or more of none, draft-simple":        {"--spec-type", "ngram"},
	} {
		output, err := command(simmerBinary(t), t.TempDir(), append(flags, "--port", "0", "-m", testkit.Model(t, "dense"))...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), cause)
	}
}
