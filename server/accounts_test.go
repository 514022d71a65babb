package server

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestInputTokensAreThoseOfThePrompt(t *testing.T) {
	c := serve(t, "dense")
	chat := object{"messages": []object{message("user", "hello there")}, "max_tokens": 1}
	require.Equal(t, c.Call(chatRoute, chat).Get("usage.prompt_tokens").Int(), c.Call(chatRoute+"/input_tokens", chat).Get("input_tokens").Int())

	first := c.Call("/v1/responses", object{"input": "hello", "max_output_tokens": 5})
	next := object{"input": "more", "previous_response_id": first.Get("id").String(), "max_output_tokens": 1}
	require.Equal(t, c.Call("/v1/responses", next).Get("usage.input_tokens").Int(), c.Call("/v1/responses/input_tokens", next).Get("input_tokens").Int())
	require.Greater(t, c.Call("/responses/input_tokens", object{"input": c.Text(1, 5000)}).Get("input_tokens").Int(), int64(4096))
}

func TestAVerboseReplyHasItsPromptAndUnparsedText(t *testing.T) {
	c := serve(t, "dense", withTools)
	const text = "<think>\nWell.\n</think>\n\nYes."
	request := object{"messages": []object{message("user", "hello")}, "grammar": script(text)}
	require.False(t, c.Call(chatRoute, request).Get("__verbose").Exists())
	request["verbose"] = true
	whole := c.Call(chatRoute, request)
	request["stream"] = true
	chunks := slices.Collect(c.Stream(chatRoute, request))
	for _, reply := range append(chunks[len(chunks)-1:], whole) {
		require.Equal(t, text, reply.Get("__verbose.content").String())
		require.Equal(t, c.Call("/apply-template", request).Get("prompt").String(), reply.Get("__verbose.prompt").String())
	}
}

func TestRatesLeaveOutTheFirstToken(t *testing.T) {
	c := serve(t, "dense")
	one := c.Call("/completion", object{"prompt": "hello that", "n_predict": 1}).Get("timings")
	require.Equal(t, "[1,0,0]", one.Get("[predicted_n,predicted_per_second,predicted_per_token_ms]").Raw)
	require.Zero(t, c.Metric("llamacpp:predicted_tokens_seconds"))

	nine := c.Call("/completion", object{"prompt": "hello that", "n_predict": 9}).Get("timings")
	require.InEpsilon(t, 8000/nine.Get("predicted_ms").Float(), nine.Get("predicted_per_second").Float(), 1e-9)
	require.Positive(t, nine.Get("cache_n").Int())
	require.EqualValues(t, nine.Get("cache_n").Int(), c.Metric("llamacpp:prompt_tokens_cached_total"))
}

func TestASilentCompletionIsPingedUnlessItsRequestSaysNot(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.PingInterval = 2 * time.Millisecond })
	stream := func(seconds any) string {
		_, body := c.TryText("/completion", object{"prompt": c.Text(1, 2000), "n_predict": 1, "stream": true, "cache_prompt": false, "sse_ping_interval": seconds})
		return body
	}
	require.Regexp(t, `^:\n\n`, stream(nil))
	require.Regexp(t, `^data: `, stream(-1))
	status, _ := c.Try("/completion", object{"prompt": "a", "sse_ping_interval": -2})
	require.Equal(t, http.StatusBadRequest, status)
}
