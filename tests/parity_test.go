package tests

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// requireSameTokens allows the replies to part only where the reference's two best tokens tie within rounding.
// It returns how many tokens agreed.
func requireSameTokens(t *testing.T, want, got gjson.Result) int {
	t.Helper()
	for i, wanted := range want.Array() {
		if id := got.Array()[i].Get("id"); id.Int() != wanted.Get("id").Int() {
			require.Equal(t, wanted.Get("top_logprobs.1.id").Int(), id.Int())
			require.InDelta(t, wanted.Get("top_logprobs.0.logprob").Float(), wanted.Get("top_logprobs.1.logprob").Float(), 0.2)
			return i
		}
		testkit.RequireSameLogprobs(t, wanted.Get("top_logprobs"), got.Array()[i].Get("top_logprobs"))
	}
	require.Len(t, got.Array(), len(want.Array()))
	return len(want.Array())
}

func TestGreedyTokensAndCountsEqualLlamaServers(t *testing.T) {
	for _, model := range []string{"dense", "trained"} {
		t.Run(model, func(t *testing.T) {
			reference, simmer := startReference(t, model, "-c", "2048", "-t", "1"), startSimmer(t, model, "-c", "2048", "-t", "1")
			chat := func(messages ...object) object {
				return object{"messages": messages, "logprobs": true, "top_logprobs": 20}
			}
			agreed, total := 0, 0
			for _, call := range []struct {
				path    string
				request object
			}{
				{"/completion", object{"prompt": "Once upon a time", "n_probs": 20}},
				{"/completion", object{"prompt": []int{300, 400, 500}, "n_probs": 20, "repeat_penalty": 1.0}},
				{"/completion", object{"prompt": "<|im_start|>user\n" + simmer.Text(1, 600), "n_probs": 20}},
				{chatRoute, chat(message("user", "Write a Python function that adds two numbers."))},
				{chatRoute, chat(message("system", "Be brief."), message("user", " Grüße, 世界 😀\n\n"), message("assistant", "Hello."), message("user", "Name three colours."))},
			} {
				call.request["temperature"], call.request["max_tokens"] = 0, 24
				want, got := reference.Call(call.path, call.request), simmer.Call(call.path, call.request)
				count, tokens := "tokens_evaluated", "completion_probabilities"
				if call.path == chatRoute {
					count, tokens = "usage.prompt_tokens", "choices.0.logprobs.content"
					require.Equal(t, reference.PromptTokens(call.request), simmer.PromptTokens(call.request))
				}
				require.Positive(t, want.Get(count).Int())
				require.Equal(t, want.Get(count).Int(), got.Get(count).Int())
				agreed, total = agreed+requireSameTokens(t, want.Get(tokens), got.Get(tokens)), total+len(want.Get(tokens).Array())
			}
			t.Logf("%d of %d tokens agreed before any tie", agreed, total)
			require.Greater(t, agreed, total/3)
		})
	}
}

func TestSeededSamplingEqualsLlamaServers(t *testing.T) {
	reference, simmer := startReference(t, "dense", "-c", "512"), startSimmer(t, "dense", "-c", "512")
	for _, request := range []object{
		{}, {"repeat_penalty": 1.5, "frequency_penalty": 0.3}, {"dry_multiplier": 2, "xtc_probability": 0.5, "typical_p": 0.8},
		{"mirostat": 2}, {"samplers": "tk", "logit_bias": object{"494": 5}},
	} {
		request["prompt"], request["seed"], request["n_predict"], request["cache_prompt"] = "hello that", 42, 16, false
		require.Equal(t, reference.Call("/completion", request).Get("content").String(), simmer.Call("/completion", request).Get("content").String(), request)
	}
}
