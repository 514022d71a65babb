package server

import (
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/require"
)

func TestFieldsThatCannotBeObeyedAreRefused(t *testing.T) {
	c := serve(t, "dense")
	for _, test := range []struct {
		route, field      string
		refused, harmless any
	}{
		{chatRoute, "functions", []object{{"name": "read"}}, []object{}},
		{chatRoute, "modalities", []string{"text", "audio"}, []string{"text"}},
		{"/v1/completions", "echo", true, false},
		{"/v1/completions", "best_of", 2, 1},
		{"/v1/completions", "suffix", "):", ""},
		{claudeRoute, "thread", object{"type": "continue", "previous_message_id": "msg_1"}, object{"type": "create"}},
		{claudeRoute, "compaction", object{"type": "summarize"}, nil},
	} {
		request := object{"prompt": "Hi", "messages": []object{message("user", "Hi")}, "max_tokens": 1, test.field: test.refused}
		status, reply := c.Try(test.route, request)
		require.Equal(t, http.StatusBadRequest, status, test.field)
		require.Contains(t, reply.Get("error.message").Str, test.field)
		request[test.field] = test.harmless
		c.Call(test.route, request)
	}
}

func TestTextLogprobsHaveOpenAIsShape(t *testing.T) {
	const text = "the file name"
	c := serve(t, "dense")
	client, options := openAIClient(c, "/v1"), openAIScript(text)
	params := openai.CompletionNewParams{Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String("Hi")}, Logprobs: openai.Int(2)}
	check := func(l openai.CompletionChoiceLogprobs, before string) string {
		for i, token := range l.Tokens {
			require.Len(t, before, int(l.TextOffset[i]))
			require.GreaterOrEqual(t, len(l.TopLogprobs[i]), 2)
			require.Negative(t, l.TokenLogprobs[i])
			require.InDelta(t, l.TokenLogprobs[i], l.TopLogprobs[i][token], 0)
			before += token
		}
		return before
	}
	whole, err := client.Completions.New(t.Context(), params, options)
	require.NoError(t, err)
	require.Contains(t, check(whole.Choices[0].Logprobs, ""), text)

	stream, streamed := client.Completions.NewStreaming(t.Context(), params, options), ""
	defer stream.Close()
	for stream.Next() {
		streamed = check(stream.Current().Choices[0].Logprobs, streamed)
	}
	require.NoError(t, stream.Err())
	require.Contains(t, streamed, text)
}

func TestARefusalIsTheAssistantsText(t *testing.T) {
	history := []object{message("user", "Hi"), {"role": "assistant", "content": nil, "refusal": "I will not."}, message("user", "Do.")}
	require.Contains(t, serve(t, "dense").Call("/apply-template", object{"messages": history}).Get("prompt").Str, "I will not.")
}

func TestMessagesNameTheCallerAndMayOnlyWarmTheCache(t *testing.T) {
	c := serve(t, "dense", withTools)
	params := claudeParams("Read a.")
	for _, streamed := range []bool{false, true} {
		params.MaxTokens = 8000
		reply, err := claudeAsk(t, c.URL, streamed, params, claudeScript(claudeThought+claudeCallText("read", "a")))
		require.NoError(t, err)
		require.Equal(t, "direct", reply.Content[1].AsToolUse().Caller.Type)

		params.MaxTokens = 0 // only warms the cache
		reply, err = claudeAsk(t, c.URL, streamed, params)
		require.NoError(t, err)
		require.NotEmpty(t, reply.ID)
		require.Empty(t, reply.Content)
		require.EqualValues(t, "max_tokens", reply.StopReason)
	}
}
