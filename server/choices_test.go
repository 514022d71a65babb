package server

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestChoicesShareOnePrefillEvenWithFewerSlots(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		c := serve(t, kind, func(s *setup) { s.context.Slots, s.NoIdlePrefill = 2, true })
		request := object{"messages": []object{message("user", c.Text(1, 600))}, "n": 5, "max_tokens": 6, "seed": 1, "temperature": 2, "logprobs": true}
		reply := c.Call(chatRoute, request)
		prompt := len(c.PromptTokens(request))
		require.JSONEq(t, fmt.Sprintf("[[0,1,2,3,4],%d,0,30]", prompt),
			reply.Get("[choices.#.index,usage.prompt_tokens,usage.prompt_tokens_details.cached_tokens,usage.completion_tokens]").Raw)
		require.Less(t, c.Metric("llamacpp:prompt_tokens_total"), prompt+5*8)

		const first = "logprobs.content.0.top_logprobs"
		texts := map[string]bool{}
		for _, choice := range reply.Get("choices").Array() {
			testkit.RequireSameLogprobs(t, reply.Get("choices.0."+first), choice.Get(first))
			texts[choice.Get("message.content").String()] = true
		}
		require.Greater(t, len(texts), 2)
	})
}

func TestStreamedChoicesAddUpToThePlainOnes(t *testing.T) {
	// One slot, so that both times have the same batches.
	c := serve(t, "dense", func(s *setup) { s.context.Slots = 1 })
	for _, test := range []struct {
		path, whole, piece string
		request            object
	}{
		{"/v1/completions", "text", "text", object{"prompt": []any{"hello", []any{300, " that"}}, "n": 2}},
		{chatRoute, "message.content", "delta.content", object{"messages": []object{message("user", "hello")}, "n": 4}},
	} {
		request := test.request
		request["max_tokens"], request["seed"], request["temperature"], request["cache_prompt"] = 5, 3, 2, false
		plain := c.Call(test.path, request)
		request["stream"] = true
		chunks, texts, ends := slices.Collect(c.Stream(test.path, request)), make([]any, 4), 0
		for i := range texts {
			text := ""
			for _, chunk := range chunks {
				text += chunk.Get(fmt.Sprintf("choices.#(index=%d).%s", i, test.piece)).String()
				ends += len(chunk.Get(fmt.Sprintf("choices.#(index=%d).finish_reason", i)).Array())
			}
			texts[i] = text
		}
		require.Equal(t, plain.Get("choices.#."+test.whole).Value(), texts)
		require.Equal(t, 4, ends)
		require.JSONEq(t, plain.Get("usage").Raw, chunks[len(chunks)-1].Get("usage").Raw)
	}
}

func TestLeavingStopsEveryChoice(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.context.Size, s.context.Slots = 100_000, 2 })
	for chunk := range c.Stream("/completion", object{"prompt": "hello", "n_cmpl": 8, "stream": true}) {
		if chunk.Get("index").Int() == 1 && chunk.Get("tokens_predicted").Int() > 2 {
			status, _ := c.Try("/slots?fail_on_no_slot=1", nil)
			require.Equal(t, http.StatusServiceUnavailable, status)
			break
		}
	}
	c.AwaitZero("llamacpp:requests_processing", "llamacpp:requests_deferred")
	require.Less(t, c.Metric("llamacpp:tokens_predicted_total"), 50_000)
}

func TestBadChoicesAreRefusedBeforeAStream(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.context.Size = 256 })
	for _, bad := range []struct {
		path    string
		request object
		cause   string
	}{
		{"/completion", object{"prompt": "a", "n_cmpl": -1}, "between 1 and 128"},
		{"/v1/completions", object{"prompt": slices.Repeat([]string{"a"}, 33), "n": 128}, "more than 4096 replies"},
		{"/v1/completions", object{"prompt": []any{"a", slices.Repeat([]int{300}, 300)}}, "too long"},
		{"/completion", object{"prompt": []any{"a", true}}, "prompt[1] must be"},
		{"/completion", object{"prompt": []string{"a", "b"}, "n": 2, "grammar": "none"}, "grammar"},
		{"/v1/messages", object{"messages": []object{message("user", "a")}, "n": 2}, "n must be 1"},
	} {
		bad.request["stream"] = true
		status, reply := c.Try(bad.path, bad.request)
		require.Equal(t, http.StatusBadRequest, status, bad.cause)
		require.Contains(t, reply.Get("error.message").String(), bad.cause)
	}
}
