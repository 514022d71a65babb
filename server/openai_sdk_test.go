package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

const (
	openAIThought   = "<think>\nTwo files.\n</think>\n\n"
	openAICallStart = "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \"a"
	openAITwoCalls  = openAIThought + "Reading.\n" + openAICallStart + "\"}}\n</tool_call>\n" + openAICallStart + "b\"}}\n</tool_call>"
)

var openAIReadSchema = object{"type": "object", "properties": object{"path": object{"type": "string"}}}

func openAIScript(text string) option.RequestOption {
	return option.WithJSONSet("grammar", script(text))
}

// openAIEndlessCall is a grammar for a call that only a limit can end.
func openAIEndlessCall() string { return script(openAICallStart) + " more\nmore ::= \"7\" more" }

func openAIClient(c testkit.Client, prefix string, options ...option.RequestOption) *openai.Client {
	defaults := []option.RequestOption{option.WithBaseURL(c.URL + prefix), option.WithAPIKey("one"), option.WithMaxRetries(0)}
	return new(openai.NewClient(append(defaults, options...)...))
}

// openAIEachWay runs a test under both prefixes, streamed and not, each time with a cache of its own.
func openAIEachWay(t *testing.T, test func(t *testing.T, sdk openAICaller)) {
	c := serve(t, "dense", withTools)
	for _, prefix := range []string{"/v1", "/api/v1"} {
		for way, streamed := range map[string]bool{"plain": false, "streamed": true} {
			t.Run(way+strings.ReplaceAll(prefix, "/", " "), func(t *testing.T) {
				test(t, openAICaller{t, openAIClient(c, prefix, option.WithJSONSet("cache_salt", t.Name())), streamed})
			})
		}
	}
}

// openAICaller gives a stream's result the form of a plain call's.
type openAICaller struct {
	t        *testing.T
	client   *openai.Client
	streamed bool
}

func (c openAICaller) chat(params openai.ChatCompletionNewParams, options ...option.RequestOption) (*openai.ChatCompletion, error) {
	if !c.streamed {
		return c.client.Chat.Completions.New(c.t.Context(), params, options...)
	}
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := c.client.Chat.Completions.NewStreaming(c.t.Context(), params, options...)
	defer stream.Close()
	var gathered openai.ChatCompletionAccumulator
	for stream.Next() {
		require.True(c.t, gathered.AddChunk(stream.Current()))
	}
	return &gathered.ChatCompletion, stream.Err()
}

// respond also checks that a stream's deltas add up to its final response.
func (c openAICaller) respond(params responses.ResponseNewParams, options ...option.RequestOption) (*responses.Response, error) {
	if !c.streamed {
		return c.client.Responses.New(c.t.Context(), params, options...)
	}
	stream := c.client.Responses.NewStreaming(c.t.Context(), params, options...)
	defer stream.Close()
	var last responses.ResponseStreamEventUnion
	deltas := map[int64]string{}
	for sequence := int64(0); stream.Next(); sequence++ {
		last = stream.Current()
		require.Equal(c.t, sequence, last.SequenceNumber)
		require.NotNil(c.t, last.AsAny(), last.Type)
		deltas[last.OutputIndex] += last.Delta
	}
	for i, item := range last.Response.Output {
		switch streamed := deltas[int64(i)]; item.Type {
		case "function_call":
			require.Equal(c.t, item.AsFunctionCall().Arguments, streamed)
		case "shell_call":
			require.Equal(c.t, strings.Join(item.AsShellCall().Action.Commands, ""), streamed)
		case "message", "reasoning":
			require.Equal(c.t, item.Content[0].Text, streamed)
		}
	}
	return &last.Response, stream.Err()
}

func openAIChatParams(question string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:    "any",
		Messages: []openai.ChatCompletionMessageParamUnion{openai.DeveloperMessage("Be brief."), openai.UserMessage(question)},
		Tools: []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "read", Parameters: openAIReadSchema}),
		},
	}
}

func openAIResponseParams(question string) responses.ResponseNewParams {
	return responses.ResponseNewParams{
		Model: "any", Instructions: openai.String("Be brief."),
		Input: responses.ResponseNewParamsInputUnion{OfInputItemList: responses.ResponseInputParam{
			responses.ResponseInputItemParamOfMessage(question, responses.EasyInputMessageRoleUser),
		}},
		Tools: []responses.ToolUnionParam{responses.ToolParamOfFunction("read", openAIReadSchema, false)},
	}
}

func openAIRequireError(t *testing.T, err error, status int, words string) *openai.Error {
	t.Helper()
	var failure *openai.Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, status, failure.StatusCode)
	require.Contains(t, failure.Message, words)
	return failure
}

func TestOpenAISDKChatRunsAToolLoop(t *testing.T) {
	openAIEachWay(t, func(t *testing.T, sdk openAICaller) {
		params := openAIChatParams("Read a and ab.")
		first, err := sdk.chat(params, openAIScript(openAITwoCalls))
		require.NoError(t, err)
		turn := first.Choices[0].Message
		require.Equal(t, "tool_calls", first.Choices[0].FinishReason)
		require.Equal(t, "Reading.", turn.Content)
		require.Zero(t, first.Usage.PromptTokensDetails.CachedTokens)
		require.Len(t, turn.ToolCalls, 2)
		require.NotEqual(t, turn.ToolCalls[0].ID, turn.ToolCalls[1].ID)

		params.Messages = append(params.Messages, turn.ToParam())
		for i, arguments := range []string{`{"path": "a"}`, `{"path": "ab"}`} {
			require.Equal(t, "read", turn.ToolCalls[i].Function.Name)
			require.JSONEq(t, arguments, turn.ToolCalls[i].Function.Arguments)
			params.Messages = append(params.Messages, openai.ToolMessage("text", turn.ToolCalls[i].ID))
		}
		second, err := sdk.chat(params, openAIScript("Both say text."))
		require.NoError(t, err)
		require.Equal(t, "stop", second.Choices[0].FinishReason)
		require.Equal(t, "Both say text.", second.Choices[0].Message.Content)
		require.GreaterOrEqual(t, second.Usage.PromptTokensDetails.CachedTokens, first.Usage.PromptTokens)
		require.Equal(t, second.Usage.PromptTokens+second.Usage.CompletionTokens, second.Usage.TotalTokens)
	})
}

func TestOpenAISDKChatSplitsReasoningFromTheAnswer(t *testing.T) {
	completions := openAIClient(serve(t, "dense", withTools), "/v1", openAIScript(openAIThought+"Yes.")).Chat.Completions
	reply, err := completions.New(t.Context(), openAIChatParams("Hi"))
	require.NoError(t, err)
	require.Equal(t, "Yes.", reply.Choices[0].Message.Content)
	require.Equal(t, `"Two files."`, reply.Choices[0].Message.JSON.ExtraFields["reasoning_content"].Raw())

	stream := completions.NewStreaming(t.Context(), openAIChatParams("Hi"))
	defer stream.Close()
	var reasoning string
	for stream.Next() {
		reasoning += strings.Trim(stream.Current().Choices[0].Delta.JSON.ExtraFields["reasoning_content"].Raw(), `"`)
	}
	require.NoError(t, stream.Err())
	require.Equal(t, "Two files.", reasoning)
}

func TestOpenAISDKResponsesRunAToolLoop(t *testing.T) {
	openAIEachWay(t, func(t *testing.T, sdk openAICaller) {
		params := openAIResponseParams("Read a and ab.")
		first, err := sdk.respond(params, openAIScript(openAITwoCalls))
		require.NoError(t, err)
		require.Equal(t, responses.ResponseStatusCompleted, first.Status)
		require.Len(t, first.Output, 4)
		require.Equal(t, "Two files.", first.Output[0].AsReasoning().Content[0].Text)
		require.Equal(t, "Reading.", first.OutputText())
		require.Positive(t, first.Usage.OutputTokensDetails.ReasoningTokens)
		require.Less(t, first.Usage.OutputTokensDetails.ReasoningTokens, first.Usage.OutputTokens)
		require.Zero(t, first.Usage.InputTokensDetails.CachedTokens)

		items := append(params.Input.OfInputItemList,
			responses.ResponseInputItemUnionParam{OfReasoning: new(first.Output[0].AsReasoning().ToParam())},
			responses.ResponseInputItemUnionParam{OfOutputMessage: new(first.Output[1].AsMessage().ToParam())})
		var results responses.ResponseInputParam
		for i, arguments := range []string{`{"path": "a"}`, `{"path": "ab"}`} {
			call := first.Output[2+i].AsFunctionCall()
			require.Equal(t, "read", call.Name)
			require.JSONEq(t, arguments, call.Arguments)
			items = append(items, responses.ResponseInputItemUnionParam{OfFunctionCall: new(call.ToParam())})
			result := responses.ResponseInputItemFunctionCallOutputParam{CallID: openai.String(call.CallID)}
			result.Output.OfString = openai.String("text")
			results = append(results, responses.ResponseInputItemUnionParam{OfFunctionCallOutput: &result})
		}
		params.Input.OfInputItemList = append(items, results...)
		second, err := sdk.respond(params, openAIScript("Both say text."))
		require.NoError(t, err)
		require.Equal(t, "Both say text.", second.OutputText())
		require.GreaterOrEqual(t, second.Usage.InputTokensDetails.CachedTokens, first.Usage.InputTokens)
		require.Equal(t, second.Usage.InputTokens+second.Usage.OutputTokens, second.Usage.TotalTokens)

		params.Input.OfInputItemList, params.PreviousResponseID = results, openai.String(first.ID)
		continued, err := sdk.respond(params, openAIScript("Again."))
		require.NoError(t, err)
		require.Equal(t, second.Usage.InputTokens, continued.Usage.InputTokens)
		require.Equal(t, second.Usage.InputTokens-1, continued.Usage.InputTokensDetails.CachedTokens)
	})
}

func TestOpenAISDKGetsAndDeletesAResponse(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.APIKeys = []string{"one", "two"} })
	for _, prefix := range []string{"/v1", "/api/v1"} {
		api, stranger := openAIClient(c, prefix).Responses, option.WithAPIKey("two")
		created, err := api.New(t.Context(), openAIResponseParams("Hi"), openAIScript("Hello."), option.WithJSONSet("cache_salt", "s"))
		require.NoError(t, err)
		_, err = api.Get(t.Context(), created.ID, responses.ResponseGetParams{}, stranger)
		_ = openAIRequireError(t, err, http.StatusNotFound, created.ID)
		_ = openAIRequireError(t, api.Delete(t.Context(), created.ID, stranger), http.StatusNotFound, created.ID)

		stored, err := api.Get(t.Context(), created.ID, responses.ResponseGetParams{})
		require.NoError(t, err)
		require.JSONEq(t, created.RawJSON(), stored.RawJSON())
		require.NoError(t, api.Delete(t.Context(), created.ID))
		_, err = api.Get(t.Context(), created.ID, responses.ResponseGetParams{})
		_ = openAIRequireError(t, err, http.StatusNotFound, created.ID)
	}
}

func TestOpenAISDKNeverGetsACallThatHitTheLimit(t *testing.T) {
	openAIEachWay(t, func(t *testing.T, sdk openAICaller) {
		endless := option.WithJSONSet("grammar", openAIEndlessCall())
		chatParams, responseParams := openAIChatParams("Hi"), openAIResponseParams("Hi")
		chatParams.MaxCompletionTokens, responseParams.MaxOutputTokens = openai.Int(80), openai.Int(80)

		completion, err := sdk.chat(chatParams, endless)
		require.NoError(t, err)
		require.Equal(t, "length", completion.Choices[0].FinishReason)
		require.Empty(t, completion.Choices[0].Message.ToolCalls)

		response, err := sdk.respond(responseParams, endless)
		require.NoError(t, err)
		require.Equal(t, responses.ResponseStatusIncomplete, response.Status)
		require.Equal(t, "max_output_tokens", response.IncompleteDetails.Reason)
		require.EqualValues(t, 80, response.Usage.OutputTokens)
		require.Empty(t, response.Output)
	})
}

func TestOpenAISDKSeesAStreamFailInsideACall(t *testing.T) {
	sdk := openAICaller{t, openAIClient(serve(t, "dense", withTools), "/v1", openAIScript(openAICallStart)), true}
	_, err := sdk.chat(openAIChatParams("Hi"))
	require.ErrorContains(t, err, "must not be run")

	response, err := sdk.respond(openAIResponseParams("Hi"))
	require.NoError(t, err)
	require.Equal(t, responses.ResponseStatusFailed, response.Status)
	require.Contains(t, response.Error.Message, "must not be run")
	require.Empty(t, response.Output)
}

func TestOpenAISDKReadsErrors(t *testing.T) {
	openAIEachWay(t, func(t *testing.T, sdk openAICaller) {
		both := func(question string, options ...option.RequestOption) []error {
			_, chatErr := sdk.chat(openAIChatParams(question), options...)
			_, responseErr := sdk.respond(openAIResponseParams(question), options...)
			return []error{chatErr, responseErr}
		}
		for _, err := range both(strings.Repeat("7 ", 17000)) {
			failure := openAIRequireError(t, err, http.StatusBadRequest, "exceeds the available context size")
			require.Equal(t, "context_length_exceeded", failure.Code)
		}
		for _, err := range both("Hi", option.WithJSONSet("temperature", "hot")) {
			failure := openAIRequireError(t, err, http.StatusBadRequest, "temperature must be a number")
			require.Equal(t, "invalid_request_error", failure.Type)
		}
	})
}
