package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestHealthIs503WhileLoading(t *testing.T) {
	web := httptest.NewServer(New(Options{}))
	defer web.Close()
	status, reply := testkit.Client{T: t, URL: web.URL}.Try("/health", nil)
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Equal(t, "unavailable_error", reply.Get("error.type").String())
}

func TestStatusRoutes(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.Names = []string{"first", "second"} })
	require.JSONEq(t, `{"status":"ok"}`, c.Call("/health", nil).Raw)
	require.JSONEq(t, `["first",["first","second"],4096]`, c.Call("/v1/models", nil).Get("data.0.[id,aliases,meta.n_ctx]").Raw)
	require.Equal(t, c.Call("/v1/models", nil).Get("data.0").Raw, c.Call("/v1/models/any/name", nil).Raw)
	require.JSONEq(t, `[4,4096,40,"<|im_end|>"]`,
		c.Call("/props", nil).Get("[total_slots,default_generation_settings.n_ctx,default_generation_settings.params.top_k,eos_token]").Raw)
	require.JSONEq(t, `[false,false,false,false]`, c.Call("/slots", nil).Get("#.is_processing").Raw)
}

func TestTokenizeAndBack(t *testing.T) {
	c := serve(t, "dense")
	const text = "héllo 世界<|im_end|>\x00"
	require.Equal(t, text, c.Call("/detokenize", object{"tokens": c.Tokenize(text)}).Get("content").String())
	require.Len(t, c.Tokenize("<|im_end|>"), 1)
	require.Greater(t, c.Call("/tokenize", object{"content": "<|im_end|>", "parse_special": false}).Get("tokens.#").Int(), int64(1))
	require.JSONEq(t, `["h",[195],[169]]`, c.Call("/tokenize", object{"content": "hé", "with_pieces": true}).Get("tokens.#.piece").Raw)
}

func TestAStreamAddsUpToThePlainReply(t *testing.T) {
	c := serve(t, "dense")
	request := object{"prompt": "hello", "n_predict": 20, "seed": 7, "return_tokens": true, "n_probs": 3, "cache_prompt": false}
	plain := c.Call("/completion", request)
	require.Len(t, plain.Get("completion_probabilities.19.top_logprobs").Array(), 3)

	request["stream"], request["prompt"] = true, c.Tokenize("hello")
	chunks := slices.Collect(c.Stream("/completion", request))
	text, tokens := "", []int{}
	for _, chunk := range chunks {
		text, tokens = text+chunk.Get("content").String(), append(tokens, testkit.Ints(chunk.Get("tokens"))...)
	}
	require.Equal(t, plain.Get("content").String(), text)
	require.Equal(t, testkit.Ints(plain.Get("tokens")), tokens)
	require.JSONEq(t, `[true,"limit",20]`, chunks[len(chunks)-1].Get("[stop,stop_type,timings.predicted_n]").Raw)
}

func TestTheLastChunkOfAChatHasUsageAndTimings(t *testing.T) {
	c := serve(t, "dense")
	request := object{"messages": []object{message("user", "hello")}, "max_tokens": 5, "temperature": 0, "logprobs": true, "top_logprobs": 2}
	plain := c.Call(chatRoute, request)
	require.Len(t, plain.Get("choices.0.logprobs.content.4.top_logprobs").Array(), 2)
	cached := plain.Get("usage.prompt_tokens").Int() - 1
	for _, usageChunk := range []bool{false, true} {
		request["stream"], request["stream_options"] = true, object{"include_usage": usageChunk}
		chunks := slices.Collect(c.Stream(chatRoute, request))
		text := ""
		for _, chunk := range chunks {
			text += chunk.Get("choices.0.delta.content").String()
		}
		require.Equal(t, plain.Get("choices.0.message.content").String(), text)
		last := chunks[len(chunks)-1]
		require.JSONEq(t, fmt.Sprintf("[%d,%d,1]", cached, cached), last.Get("[usage.prompt_tokens_details.cached_tokens,timings.cache_n,timings.prompt_n]").Raw)
		require.Equal(t, usageChunk, len(last.Get("choices").Array()) == 0)
	}
}

func TestAStopStringAcrossTokens(t *testing.T) {
	c := serve(t, "dense")
	request := object{"prompt": "hello", "n_predict": 12, "temperature": 0, "n_probs": 1, "cache_prompt": false}
	whole := c.Call("/completion", request)
	text, pieces := whole.Get("content").String(), whole.Get("completion_probabilities.#.token").Array()
	stop := pieces[5].String()[1:] + pieces[6].String() + pieces[7].String()[:1]
	request["stop"] = stop
	require.JSONEq(t, fmt.Sprintf(`[%q,"word",%q,8]`, text[:strings.Index(text, stop)], stop),
		c.Call("/completion", request).Get("[content,stop_type,stopping_word,tokens_predicted]").Raw)
}

func TestLimits(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.context.Size, s.MaxTokens = 256, 9 })
	generated := func(request object) string {
		return c.Call("/completion", request).Get("[tokens_predicted,truncated]").Raw
	}
	require.Equal(t, "[9,false]", generated(object{"prompt": "a"}))
	require.Equal(t, "[0,false]", generated(object{"prompt": "a", "n_predict": 0}))
	require.Equal(t, "[6,true]", generated(object{"prompt": slices.Repeat([]int{300}, 250), "n_predict": 1000}))
}

func TestLeavingFreesTheSlot(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.context.Size, s.context.Slots = 100_000, 1 })
	prompt := c.Text(1, 300)
	for range c.Stream("/completion", object{"prompt": prompt, "stream": true}) {
		require.True(t, c.Call("/slots", nil).Get("0.is_processing").Bool())
		break
	}
	require.EqualValues(t, 1, c.Call("/completion", object{"prompt": prompt, "n_predict": 1}).Get("timings.prompt_n").Int())
	require.Less(t, c.Metric("llamacpp:tokens_predicted_total"), 50_000)
}

func TestRequestsAsClientsReallySendThem(t *testing.T) {
	c := serve(t, "dense")
	const rest = `"seed":1,"cache_prompt":false`
	want := c.Call(chatRoute, `{"messages":[{"role":"user","content":"hi"}],"max_tokens":8,`+rest+`}`).Get("choices").Raw
	for _, body := range []string{
		"\ufeff{\r\n\"messages\":[{\"role\":\"user\",\"content\":\"hi\"}],\"max_tokens\":8," + rest + "}\r\n",
		`{"messages":[{"role":"user","content":[{"type":"text","text":"hi"}]}],"max_completion_tokens":8.0,"unknown":{"a":1},` + rest + `}`,
		`{"messages":[{"role":"user","content":"hi"}],"max_tokens":8,"temperature":null,"top_k":null,"stop":null,"tools":null,"n":null,` +
			`"logit_bias":null,"samplers":null,"response_format":null,"stream_options":null,"chat_template_kwargs":null,` + rest + `}`,
	} {
		require.Equal(t, want, c.Call(chatRoute, body).Get("choices").Raw, body)
	}
	require.Contains(t, c.Call("/apply-template", `{"messages":[{"role":"user","content":"cut \ud83d"}]}`).Get("prompt").String(), "cut \uFFFD")
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.context.Size = 256 })
	const hello = `"messages":[{"role":"user","content":"hi"}]`
	long := strings.Repeat("word ", 300)
	for _, bad := range []struct{ path, body, cause string }{
		{"/completion", ``, "empty"},
		{"/completion", `{"prompt":`, "not valid JSON"},
		{"/completion", `[1]`, "JSON object"},
		{"/completion", `{}`, "prompt is required"},
		{"/completion", `{"prompt":""}`, "prompt is empty"},
		{"/completion", `{"prompt":7}`, "prompt must be a string"},
		{"/completion", `{"prompt":[1,99999]}`, "token id 99999 is out of range"},
		{"/completion", `{"prompt":[-1]}`, "token id -1"},
		{"/completion", `{"prompt":[4294967297]}`, "prompt[0] must be a whole number"},
		{"/completion", `{"prompt":"` + long + `"}`, "exceeds the available context size"},
		{"/completion", `{"prompt":"a","logit_bias":[[99999,1]]}`, "logit_bias"},
		{"/completion", `{"prompt":"a","samplers":["top_q"]}`, "top_q"},
		{"/completion", `{"prompt":"a","repeat_penalty":0}`, "repeat_penalty"},
		{"/completion", `{"prompt":"a","temperature":1e99}`, "temperature must be a number"},
		{"/detokenize", `{"tokens":[99999]}`, "token id 99999"},
		{chatRoute, `{}`, "messages"},
		{chatRoute, `{"messages":[{"role":"user","content":7}]}`, "messages[0].content must be a string"},
		{chatRoute, `{"messages":[{"role":"robot","content":"a"}]}`, "messages[0].role"},
		{chatRoute, `{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}`, "image_url"},
		{chatRoute, `{` + hello + `,"max_tokens":"9"}`, "max_tokens must be a whole number"},
		{chatRoute, `{` + hello + `,"stop":7}`, "stop must be a string"},
		{chatRoute, `{` + hello + `,"chat_template_kwargs":[]}`, "chat_template_kwargs must be an object"},
		{chatRoute, `{"stream":true,"messages":[{"role":"user","content":"` + long + `"}]}`, "prompt is too long"},
	} {
		status, reply := c.Try(bad.path, bad.body)
		require.Equal(t, http.StatusBadRequest, status, bad.body)
		require.Contains(t, reply.Get("error.message").String(), bad.cause)
		require.NotEmpty(t, reply.Get("error.type").String())
	}
	status, _ := c.Try("/nowhere", nil)
	require.Equal(t, http.StatusNotFound, status)
	require.EqualValues(t, 1, c.Call("/completion", object{"prompt": "a", "n_predict": 1}).Get("tokens_predicted").Int())
}
