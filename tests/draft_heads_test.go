package tests

import (
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// A test head is right only while its own state holds a long prompt. The seed has the drafts chosen without a clock, since they do not pay on a tiny model.
func draftedReply(p *process, prompt []int32) gjson.Result {
	return p.Call("/completion", object{"prompt": prompt, "temperature": 0, "seed": 1, "n_predict": 96, "n_probs": 20, "ignore_eos": true})
}

func headPrompt(seed uint64) []int32 { return testkit.Tokens(testkit.Rand(seed), 700) }

func fromHead(reply gjson.Result) float64 {
	return reply.Get("timings.draft_head_n_accepted").Float() / reply.Get("timings.predicted_n").Float()
}

func TestEachKindOfHeadKeepsGreedyOutput(t *testing.T) {
	for name, c := range map[string]struct{ model, head, kind string }{
		"MTP, dense": {"mtp-dense", "", "mtp"}, "MTP, window": {"mtp-swa", "", "mtp"}, "MTP, hybrid": {"mtp-hybrid", "", "mtp"},
		"MTP in a file of its own": {"target-hybrid", "head-mtp", "mtp"},
		"EAGLE3":                   {"target-dense", "head-eagle3", "eagle3"},
		"DFlash":                   {"target-hybrid", "head-dflash", "dflash"},
	} {
		t.Run(name, func(t *testing.T) {
			flags := []string{"-c", "2048", "-t", "1"}
			want := draftedReply(startSimmer(t, c.model, append(flags, "--spec-type", "none")...), headPrompt(1))
			if c.head != "" {
				flags = append(flags, "-md", testkit.Model(t, c.head))
			}
			server := startSimmer(t, c.model, flags...)
			got := draftedReply(server, headPrompt(1))
			requireSameTokens(t, want.Get("completion_probabilities"), got.Get("completion_probabilities"))
			require.Greater(t, fromHead(got), 0.1)
			require.Equal(t, "ngram-simple,draft-"+c.kind, got.Get(`generation_settings.speculative\.types`).String())
			require.EqualValues(t, got.Get("timings.draft_head_n").Int(), server.Metric(`simmer_draft_source_tokens_total{source="head"}`))
		})
	}
}

func TestAHitKeepsTheShareOfDrafts(t *testing.T) {
	server := startSimmer(t, "mtp-hybrid", "-c", "3584", "-np", "4", "-t", "1", "--spec-draft-n-min", "2", "--spec-draft-n-max", "2")
	round := func(stage string, firstSeed uint64, ending int32, isCached bool) (share float64) {
		replies := make([]gjson.Result, 4)
		var running sync.WaitGroup
		for i := range replies {
			running.Go(func() { replies[i] = draftedReply(server, append(headPrompt(firstSeed+uint64(i)), ending)) })
		}
		running.Wait()
		for _, reply := range replies {
			assert.Equal(t, isCached, reply.Get("timings.cache_n").Int() >= 690, stage)
			share += fromHead(reply) / 4
		}
		t.Logf("%s: %.2f of the tokens came from the head", stage, share)
		assert.Greater(t, share, 0.35, stage)
		return share
	}
	cold := round("cold", 1, 300, false)
	require.InDelta(t, cold, round("after a fork", 1, 301, true), 0.1)
	round("on other prompts", 11, 300, false)
	require.InDelta(t, cold, round("after an eviction", 1, 302, true), 0.1)
	require.Positive(t, server.Metric(`simmer_cached_tokens_total{tier="ram"}`))
	server = server.restart(syscall.SIGTERM)
	require.InDelta(t, cold, round("after a restart", 1, 303, true), 0.1)
	require.Positive(t, server.Metric(`simmer_cached_tokens_total{tier="disk"}`))
}

func TestASeededReplyIsTheSameEachTime(t *testing.T) {
	server := startSimmer(t, "mtp-hybrid", "-c", "2048", "-t", "1")
	var want gjson.Result
	for i := range 4 {
		got := server.Call("/completion", object{"prompt": headPrompt(1), "temperature": 0.05, "seed": 7, "n_predict": 96, "ignore_eos": true})
		require.Positive(t, fromHead(got))
		if i > 1 {
			require.Equal(t, want.Get("content").Str, got.Get("content").Str)
			const drafts = "timings.[draft_n,draft_n_accepted,draft_head_n,draft_head_n_accepted]"
			require.Equal(t, want.Get(drafts).Raw, got.Get(drafts).Raw, strconv.Itoa(i))
		}
		want = got
	}
}

func TestAnUnfitHeadStopsStartUp(t *testing.T) {
	for cause, flags := range map[string][]string{
		"the draft head does not fit the model: it is for qwen35, and the model is llama": {"-md", testkit.Model(t, "head-mtp")},
		"the draft head does not fit the model: it takes hidden states of 128 numbers":    {"-md", testkit.Model(t, "head-eagle3")},
		"is a head for draft-dflash, which is not what --spec-type asks for":              {"-md", testkit.Model(t, "head-dflash"), "--spec-type", "draft-mtp"},
		"is a model without a draft head, which is not what --spec-type asks for":         {"-md", testkit.Model(t, "dense"), "--spec-type", "draft-eagle3"},
	} {
		output, err := command(simmerBinary(t), t.TempDir(), append(flags, "--port", "0", "-m", testkit.Model(t, "trained"))...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), cause)
	}
}

func TestAModelServesWhenItsHeadCannotRun(t *testing.T) {
	for model, flags := range map[string][]string{"dense": {"--spec-type", "draft-mtp"}, "mtp-dense": {"--whole-state"}, "mtp-hybrid": {"--embeddings"}} {
		server := startSimmer(t, model, append(flags, "-c", "1024", "-t", "1")...)
		require.Zero(t, fromHead(draftedReply(server, headPrompt(1))))
		require.Contains(t, server.log.String(), "drafting without a head")
	}
}
