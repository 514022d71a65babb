package server

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

const (
	claudeRoute    = "/v1/messages?beta=true"
	claudeSchema   = `{"type":"object","properties":{"path":{"type":"string"},"limit":{"type":"integer"}},"required":["path"]}`
	claudeThought  = "<think>\nI should look.\n</think>\n\n"
	claudeReminder = "<system-reminder>\nBe brief.\n</system-reminder>"
)

func claudeSDK(url string, more ...option.RequestOption) *sdk.MessageService {
	options := []option.RequestOption{
		option.WithoutEnvironmentDefaults(), option.WithBaseURL(url), option.WithAPIKey("key"), option.WithMaxRetries(0),
	}
	return new(sdk.NewClient(append(options, more...)...).Messages)
}

func claudeParams(question string) sdk.MessageNewParams {
	read := sdk.ToolParam{Name: "read", InputSchema: sdk.ToolInputSchemaParam{Properties: object{"path": object{"type": "string"}}}}
	return sdk.MessageNewParams{
		Model: "any", MaxTokens: 8000, System: []sdk.TextBlockParam{{Text: "You read files."}},
		Messages: []sdk.MessageParam{sdk.NewUserMessage(sdk.NewTextBlock(question))}, Tools: []sdk.ToolUnionParam{{OfTool: &read}},
	}
}

func claudeScript(text string) option.RequestOption {
	return option.WithJSONSet("grammar", script(text))
}

func claudeCallText(name, path string) string {
	return "<tool_call>\n" + `{"name": "` + name + `", "arguments": {"path": "` + path + `"}}` + "\n</tool_call>"
}

// claudeAsk returns a whole message, or as much of a streamed one as arrived.
func claudeAsk(t *testing.T, url string, streamed bool, params sdk.MessageNewParams, options ...option.RequestOption) (*sdk.Message, error) {
	if !streamed {
		return claudeSDK(url).New(t.Context(), params, options...)
	}
	stream := claudeSDK(url).NewStreaming(t.Context(), params, options...)
	defer func() { _ = stream.Close() }()
	var reply sdk.Message
	for stream.Next() {
		require.NoError(t, reply.Accumulate(stream.Current()))
	}
	return &reply, stream.Err()
}

func claudeEachMode(t *testing.T, test func(t *testing.T, c testkit.Client, streamed bool)) {
	t.Run("plain", func(t *testing.T) { test(t, serve(t, "dense", withTools), false) })
	t.Run("streamed", func(t *testing.T) { test(t, serve(t, "dense", withTools), true) })
}

func claudeTotal(u sdk.Usage) int64 {
	return u.InputTokens + u.CacheCreationInputTokens + u.CacheReadInputTokens
}

func claudeTypes(reply *sdk.Message) (types []string) {
	for _, block := range reply.Content {
		types = append(types, block.Type)
	}
	return types
}

func TestMessagesSDKThinksAndAnswers(t *testing.T) {
	claudeEachMode(t, func(t *testing.T, c testkit.Client, streamed bool) {
		params := claudeParams("Hello?")
		params.Thinking.OfAdaptive = &sdk.ThinkingConfigAdaptiveParam{}
		for _, url := range []string{c.URL, c.URL + "/api"} {
			reply, err := claudeAsk(t, url, streamed, params, claudeScript(claudeThought+"Héllo there."))
			require.NoError(t, err)
			require.Equal(t, []string{"thinking", "text"}, claudeTypes(reply))
			require.Equal(t, "I should look.", reply.Content[0].Thinking)
			require.NotEmpty(t, reply.Content[0].Signature)
			require.Equal(t, "Héllo there.", reply.Content[1].Text)
			require.Equal(t, sdk.StopReasonEndTurn, reply.StopReason)
			require.Positive(t, reply.Usage.OutputTokensDetails.ThinkingTokens)
			require.Greater(t, reply.Usage.OutputTokens, reply.Usage.OutputTokensDetails.ThinkingTokens)
		}
	})
}

func TestMessagesSDKStopReasons(t *testing.T) {
	claudeEachMode(t, func(t *testing.T, c testkit.Client, streamed bool) {
		params := claudeParams("Count.")
		params.StopSequences = []string{"never", " three"}
		reply, err := claudeAsk(t, c.URL, streamed, params, claudeScript("one two three four"))
		require.NoError(t, err)
		require.Equal(t, "one two", reply.Content[0].Text)
		require.Equal(t, sdk.StopReasonStopSequence, reply.StopReason)
		require.Equal(t, " three", reply.StopSequence)

		params.MaxTokens = 2
		reply, err = claudeAsk(t, c.URL, streamed, params, claudeScript("one two three four"))
		require.NoError(t, err)
		require.Equal(t, sdk.StopReasonMaxTokens, reply.StopReason)
		require.EqualValues(t, 2, reply.Usage.OutputTokens)
	})
}

func TestMessagesSDKParallelCallsComeBackWarm(t *testing.T) {
	claudeEachMode(t, func(t *testing.T, c testkit.Client, streamed bool) {
		params := claudeParams("Read a and b.")
		turn := claudeThought + "Reading.\n" + claudeCallText("read", "a") + "\n" + claudeCallText("read", "b")
		first, err := claudeAsk(t, c.URL, streamed, params, claudeScript(turn))
		require.NoError(t, err)
		require.Equal(t, []string{"thinking", "text", "tool_use", "tool_use"}, claudeTypes(first))
		require.Equal(t, sdk.StopReasonToolUse, first.StopReason)
		require.NotEqual(t, first.Content[2].ID, first.Content[3].ID)
		var results []sdk.ContentBlockParamUnion
		for i, call := range first.Content[2:] {
			require.Equal(t, "read", call.Name)
			require.JSONEq(t, `{"path":"`+"ab"[i:i+1]+`"}`, string(call.Input))
			results = append(results, sdk.NewToolResultBlock(call.ID, "text", false))
		}

		c.AwaitIdle()
		params.Messages = append(params.Messages, first.ToParam(), sdk.NewUserMessage(results...))
		second, err := claudeAsk(t, c.URL, streamed, params, claudeScript("Done."))
		require.NoError(t, err)
		require.Equal(t, "Done.", second.Content[0].Text)
		require.GreaterOrEqual(t, second.Usage.CacheReadInputTokens, claudeTotal(first.Usage)+int64(len(c.Tokenize(turn))))
	})
}

func TestMessagesSDKUsageAddsUpToTheCount(t *testing.T) {
	claudeEachMode(t, func(t *testing.T, c testkit.Client, streamed bool) {
		params := claudeParams(c.Text(1, 200))
		count, err := claudeSDK(c.URL+"/api").CountTokens(t.Context(), sdk.MessageCountTokensParams{
			Model: params.Model, Messages: params.Messages, System: sdk.MessageCountTokensParamsSystemUnion{OfTextBlockArray: params.System},
			Tools: []sdk.MessageCountTokensToolUnionParam{{OfTool: params.Tools[0].OfTool}},
		})
		require.NoError(t, err)
		split := func(caching bool) []int64 {
			reply, err := claudeAsk(t, c.URL, streamed, params, claudeScript("Yes."), option.WithJSONSet("cache_prompt", caching))
			require.NoError(t, err)
			return []int64{reply.Usage.CacheReadInputTokens, reply.Usage.CacheCreationInputTokens, reply.Usage.InputTokens}
		}
		n := count.InputTokens
		require.Equal(t, []int64{0, n - 1, 1}, split(true))
		require.Equal(t, []int64{n - 1, 0, 1}, split(true))
		require.Equal(t, []int64{0, 0, n}, split(false))
	})
}

func TestMessagesSDKNeverGetsACutOffCall(t *testing.T) {
	claudeEachMode(t, func(t *testing.T, c testkit.Client, streamed bool) {
		params := claudeParams("Read.")
		params.MaxTokens = 100
		reply, err := claudeAsk(t, c.URL, streamed, params, claudeScript("Reading.\n"+claudeCallText("read", c.Text(1, 300))))
		require.NoError(t, err)
		require.Equal(t, []string{"text"}, claudeTypes(reply))
		require.Equal(t, sdk.StopReasonMaxTokens, reply.StopReason)

		// With room to spare, a call is streamed before it is known to be whole.
		params.MaxTokens, params.StopSequences = 8000, []string{"CUT"}
		reply, err = claudeAsk(t, c.URL, streamed, params, claudeScript(claudeCallText("read", "a long CUT path")))
		if streamed {
			require.ErrorContains(t, err, "must not be run")
			require.Empty(t, reply.StopReason)
		} else {
			require.NoError(t, err)
			require.Empty(t, reply.Content)
		}
	})
}

func TestMessagesSDKErrors(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.context.Size, s.APIKeys = 512, []string{"key"} })
	c.Headers = map[string]string{"X-Api-Key": "key"}
	for _, streamed := range []bool{false, true} {
		var failure *sdk.Error
		_, err := claudeAsk(t, c.URL, streamed, claudeParams(c.Text(1, 900)))
		require.ErrorAs(t, err, &failure)
		require.Equal(t, http.StatusBadRequest, failure.StatusCode)
		require.EqualValues(t, "invalid_request_error", failure.Type())
		require.Regexp(t, `^prompt is too long: \d+ tokens > 511 maximum`, failure.Message)
		require.Equal(t, "context_length_exceeded", gjson.Get(failure.RawJSON(), "error.code").String())

		_, err = claudeAsk(t, c.URL, streamed, claudeParams("Hi."), option.WithAPIKey("wrong"))
		require.ErrorAs(t, err, &failure)
		require.EqualValues(t, "authentication_error", failure.Type())

		reply, err := claudeAsk(t, c.URL, streamed, claudeParams("Hi."), claudeScript(c.Text(2, 900)))
		require.NoError(t, err, "a limit beyond the context is trimmed")
		require.Equal(t, sdk.StopReasonModelContextWindowExceeded, reply.StopReason)
	}
}

func claudeText(text string) object { return object{"type": "text", "text": text} }

func claudeTurn(role string, blocks ...object) object { return object{"role": role, "content": blocks} }

func claudeTool(name string, deferred bool) object {
	return object{"name": name, "description": "Does " + name + ".", "input_schema": jsontext.Value(claudeSchema), "defer_loading": deferred}
}

func claudeUse(id, name string) object {
	return object{"type": "tool_use", "id": id, "name": name, "input": jsontext.Value(`{"path":"a","limit":2}`)}
}

func claudeResult(id string, content any) object {
	return object{"type": "tool_result", "tool_use_id": id, "content": content}
}

func claudeThinking(text string) object {
	return object{"type": "thinking", "thinking": text, "signature": "any"}
}

func claudeWith(base, more object) object {
	merged := maps.Clone(base)
	maps.Copy(merged, more)
	return merged
}

func TestMessagesRenderLikeChatCompletions(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.NoIdlePrefill = true })
	function := func(name string) object {
		return object{"function": object{"name": name, "description": "Does " + name + ".", "parameters": jsontext.Value(claudeSchema)}}
	}
	call := object{"id": "1", "function": object{"name": "read", "arguments": `{"path":"a","limit":2}`}}
	ask, used := message("user", "Go."), claudeTurn("assistant", claudeThinking("Hm."), claudeUse("1", "read"))
	afterCall := func(result string, more ...object) object {
		return object{"messages": append([]object{
			ask, {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": []object{call}}, {"role": "tool", "tool_call_id": "1", "content": result},
		}, more...)}
	}
	answered := func(blocks ...object) object {
		return object{"messages": []object{ask, used, claudeTurn("user", blocks...)}}
	}
	image := object{"type": "image", "source": object{"type": "base64", "media_type": "image/png", "data": "AAAA"}}
	pdf := object{"type": "document", "source": object{"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}
	for name, pair := range map[string][2]object{
		"billing block": {
			{"system": []object{claudeText("x-anthropic-billing-header: v=1;"), claudeText("One."), claudeText("Two.")}},
			{"messages": []object{message("system", "One.\nTwo."), ask}},
		},
		"billing line":  {{"system": "x-anthropic-billing-header: v=1;\nOne."}, {"messages": []object{message("system", "One."), ask}}},
		"billing alone": {{"system": "x-anthropic-billing-header: v=1;"}, {}},
		"ignored fields": {{
			"messages": []object{claudeTurn("user", claudeWith(claudeText("Go."), object{"cache_control": object{"type": "ephemeral"}}))},
			"metadata": object{"user_id": "u"}, "context_management": object{"edits": []object{{"type": "clear_thinking_20251015"}}},
			"system": nil, "tool_choice": nil, "thinking": nil, "output_config": object{"format": nil},
		}, {}},
		"documents": {
			{"messages": []object{claudeTurn("user",
				object{"type": "document", "title": "T", "source": object{"type": "text", "data": "a"}},
				object{"type": "document", "source": object{"type": "content", "content": []object{claudeText("b")}}},
				object{"type": "search_result", "title": "S", "source": "there", "content": []object{claudeText("c")}},
			)}},
			{"messages": []object{message("user", "T\na\nb\nS\nthere\nc")}},
		},
		"no thinking":  {{"thinking": object{"type": "disabled"}}, {"reasoning_effort": "none"}},
		"result":       {answered(claudeResult("1", []object{claudeText("a"), claudeText("b")})), afterCall("a\nb")},
		"empty result": {answered(claudeResult("1", nil)), afterCall("")},
		"failure":      {answered(claudeWith(claudeResult("1", "No file."), object{"is_error": true})), afterCall("Error: No file.")},
		"media in a result": {
			answered(claudeResult("1", []object{image, pdf})),
			afterCall("[image left out: this model reads only text]\n[document left out: this model reads only text]"),
		},
		"words before a result": {answered(claudeText("Stop."), claudeResult("1", "a")), afterCall("a", message("user", "Stop."))},
		"reminders": {
			answered(claudeResult("1", "a"), claudeText(claudeReminder), claudeText(claudeReminder)),
			afterCall("a", message("system", claudeReminder+"\n"+claudeReminder)),
		},
		"words between reminders": {
			answered(claudeResult("1", "a"), claudeText(claudeReminder+"Stop."+claudeReminder)),
			afterCall("a", message("user", claudeReminder+"Stop."+claudeReminder)),
		},
		"skipped blocks": {{"messages": []object{ask, claudeTurn("assistant",
			claudeThinking(""), claudeThinking("Hm."), object{"type": "redacted_thinking", "data": "x"}, claudeText(""),
			claudeUse("1", "read"), claudeText(""),
		), claudeTurn("user", claudeResult("1", "a"))}}, afterCall("a")},
		"hosted calls": {{"messages": []object{ask, claudeTurn("assistant",
			claudeThinking("Hm."), claudeUse("1", "read"),
			object{"type": "server_tool_use", "id": "s", "name": "web_search", "input": object{}},
			object{"type": "web_fetch_tool_result", "tool_use_id": "s", "content": object{"encrypted_content": "x", "url": "u"}},
		), claudeTurn("user", claudeResult("1", "a"))}}, {"messages": slices.Insert(afterCall("a")["messages"].([]object), 1,
			message("user", "<tool_response>\n"+`{"type": "server_tool_use", "name": "web_search", "input": {}}`+"\n</tool_response>"),
			message("user", "<tool_response>\n"+`{"type": "web_fetch_tool_result", "content": {"url": "u"}}`+"\n</tool_response>"),
		)}},
		"hosted and unannounced tools": {
			{"tools": []object{{"type": "web_search_20250305", "name": "web_search"}, claudeTool("read", false), claudeTool("edit", true)}},
			{"tools": []object{function("read")}},
		},
		"only deferred tools": {{"tools": []object{claudeTool("edit", true)}}, {"tools": []object{function("edit")}}},
		"hosted tool search": {
			{"tools": []object{{"type": "tool_search_tool_regex_20251119"}, claudeTool("read", false), claudeTool("edit", true)}},
			{"tools": []object{function("read"), function("edit")}},
		},
	} {
		base := object{"messages": []object{ask}, "max_tokens": 1, "cache_salt": name}
		want := c.Call(chatRoute, claudeWith(base, pair[1])).Get("usage.prompt_tokens").Int()
		request := claudeWith(base, pair[0])
		require.Equal(t, want, c.Call("/v1/messages/count_tokens", request).Get("input_tokens").Int(), name)
		require.Equal(t, want-1, c.Call(claudeRoute, request).Get("usage.cache_read_input_tokens").Int(), name)
	}
}

// claudeEvents returns a stream's events, and the message that the SDK makes of them.
func claudeEvents(c testkit.Client, request object) (events []gjson.Result, reply sdk.Message) {
	for event := range c.Stream(claudeRoute, claudeWith(request, object{"stream": true})) {
		var parsed sdk.MessageStreamEventUnion
		require.NoError(c.T, json.Unmarshal([]byte(event.Raw), &parsed))
		require.NoError(c.T, reply.Accumulate(parsed))
		events = append(events, event)
	}
	return events, reply
}

func TestMessagesKeepClaudeCodesPrefix(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.NoIdlePrefill = true })
	marked := func(block object) object {
		return claudeWith(block, object{"cache_control": object{"type": "ephemeral"}})
	}
	tools := []object{claudeTool("read", false), claudeTool("search", false)}
	var previous int64
	step := func(billing, output string, messages ...object) sdk.Message {
		t.Helper()
		events, reply := claudeEvents(c, object{
			"system":   []object{claudeText("x-anthropic-billing-header: cch=" + billing), marked(claudeText("You are an agent."))},
			"messages": messages, "tools": tools, "thinking": object{"type": "adaptive"}, "max_tokens": 32000, "grammar": script(output),
		})
		start, last := events[0].Get("message.usage"), events[len(events)-2]
		for _, field := range []string{"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"} {
			require.Equal(t, last.Get("usage."+field).Int(), start.Get(field).Int(), field)
		}
		require.Equal(t, reply.Usage.CacheReadInputTokens, last.Get("timings.cache_n").Int())
		require.GreaterOrEqual(t, reply.Usage.CacheReadInputTokens, previous)
		previous = claudeTotal(reply.Usage)
		return reply
	}
	step("1", "A", claudeTurn("user", marked(claudeText("Fix it."))), claudeTurn("system", claudeText("Skills: none.")))

	messages := []object{
		message("user", "Fix it."), message("system", "Skills: none."), claudeTurn("assistant", claudeThinking("Look."), claudeUse("1", "read")),
	}
	step("2", "B", append(slices.Clone(messages), claudeTurn("user", marked(claudeResult("1", "text")), claudeText(claudeReminder)))...)

	messages = append(messages,
		claudeTurn("user", claudeResult("1", []object{claudeText("text")}), claudeText(claudeReminder)),
		claudeTurn("assistant", claudeThinking("Search."), claudeUse("2", "search")),
		claudeTurn("user", claudeResult("2", []object{{"type": "tool_reference", "tool_name": "edit"}})),
		message("system", "Tokens left: many."),
	)
	tools = slices.Insert(tools, 1, claudeTool("edit", true))
	reply := step("3", claudeCallText("edit", "a"), messages...)
	require.Equal(t, "edit", reply.Content[0].Name)
	require.Greater(t, reply.Usage.CacheCreationInputTokens, int64(len(c.Tokenize(claudeSchema))), "the tool is described")
}

func TestMessagesKeepAliveThroughAPrefill(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.PingInterval = 2 * time.Millisecond })
	for thinking, want := range map[string]string{
		"adaptive": `{"type":"thinking_delta","thinking":""}`, "disabled": `{"type":"text_delta","text":""}`,
	} {
		events, reply := claudeEvents(c, object{
			"messages": []object{message("user", c.Text(1, 2000))}, "thinking": object{"type": thinking}, "grammar": script("Yes."), "cache_prompt": false,
		})
		for events[0].Get("type").String() == "ping" {
			events = events[1:]
		}
		require.Equal(t, "message_start", events[0].Get("type").String())
		require.JSONEq(t, want, events[2].Get("delta").Raw)
		require.Equal(t, "Yes.", reply.Content[len(reply.Content)-1].Text)
	}
}

func TestMessagesConstrainTheReply(t *testing.T) {
	c := serve(t, "dense", withTools)
	flag := jsontext.Value(`{"type":"object","properties":{"ok":{"const":true}},"required":["ok"],"additionalProperties":false}`)
	base := object{"messages": []object{message("user", "Go.")}, "thinking": object{"type": "disabled"}, "max_tokens": 400, "seed": 1}
	format := object{"type": "json_schema", "schema": flag}
	for _, more := range []object{{"output_config": object{"format": format, "effort": "max"}}, {"output_format": format}} {
		require.JSONEq(t, `{"ok":true}`, c.Call(claudeRoute, claudeWith(base, more)).Get("content.0.text").String())
	}

	base["tools"] = []object{{"name": "one", "input_schema": flag}, {"name": "two", "input_schema": flag, "defer_loading": true}}
	for name, choice := range map[string]object{"one": {"type": "any"}, "two": {"type": "tool", "name": "two"}} {
		choice["disable_parallel_tool_use"] = true
		reply := c.Call(claudeRoute, claudeWith(base, object{"tool_choice": choice}))
		require.Equal(t, `["`+name+`"]`, reply.Get("content.#.name").Raw, reply.Raw)
		require.Equal(t, "tool_use", reply.Get("stop_reason").String())
	}
	reply := c.Call(claudeRoute, claudeWith(base, object{"tool_choice": object{"type": "none"}, "grammar": script(claudeCallText("one", "a"))}))
	require.Equal(t, "end_turn", reply.Get("stop_reason").String())

	reply = c.Call(claudeRoute, claudeWith(base, object{
		"thinking": object{"type": "enabled", "budget_tokens": 16}, "grammar": `root ::= "<think>\n" "z"+ "\n</think>\n\nDone."`,
		"logit_bias": object{"z": 100}, // so that only the budget ends the thinking
	}))
	require.Equal(t, "Done.", reply.Get("content.1.text").String(), reply.Raw)
	require.InDelta(t, 16, reply.Get("usage.output_tokens_details.thinking_tokens").Int(), 8)
}

func TestMessagesNameTheFieldAtFault(t *testing.T) {
	c := serve(t, "dense", withTools)
	const hello = `"messages":[{"role":"user","content":"Hi."}],`
	user := func(block string) string { return `"messages":[{"role":"user","content":[` + block + `]}]` }
	for fields, want := range map[string]string{
		`"system":"Hi."`: "messages must have",
		`"messages":[{"role":"tool","content":"a"}]`:                "messages[0].role must be",
		`"messages":[{"role":"user"}]`:                              "messages[0].content is required",
		`"messages":[{"role":"user","content":7}]`:                  "messages[0].content must be a string or",
		user(`{"text":"a"}`):                                        "messages[0].content[0].type is required",
		user(`{"type":"text","text":7}`):                            "messages[0].content[0].text must be a string",
		user(`{"type":"image","source":{"type":"base64"}}`):         "image 1 of the request: image input is not supported",
		user(`{"type":"document","source":{"type":"base64"}}`):      `messages[0].content[0].source.type "base64" is not supported`,
		user(`{"type":"document","source":7}`):                      "messages[0].content[0].source must be an object",
		user(`{"type":"tool_result","content":{}}`):                 "messages[0].content[0].content must be a string or",
		user(`{"type":"tool_result","content":[{"text":7}]}`):       "messages[0].content[0].content[0].text must be a string",
		hello + `"system":[{"type":"image"}]`:                       `system[0].type "image"`,
		hello + `"max_tokens":"7"`:                                  "max_tokens must be a whole number",
		hello + `"stop_sequences":"a"`:                              "stop_sequences must be an array",
		hello + `"tools":[{"type":"web_search_20250305"},{}]`:       "tools[1].name is required",
		hello + `"tools":[{"name":"a","input_schema":[]}]`:          "tools[0].input_schema must be an object",
		hello + `"tool_choice":"auto"`:                              "tool_choice must be an object",
		hello + `"tool_choice":{"type":"required"}`:                 "tool_choice.type must be",
		hello + `"tool_choice":{"type":"tool"}`:                     "tool_choice.name is required",
		hello + `"tool_choice":{"type":"tool","name":"a"}`:          `tool_choice names "a"`,
		hello + `"thinking":{"type":"on"}`:                          "thinking.type must be",
		hello + `"thinking":{"type":"enabled","budget_tokens":-1}`:  "thinking.budget_tokens must",
		hello + `"output_format":{"type":"text"}`:                   "output_format.type must be",
		hello + `"output_config":{"format":{"type":"json_schema"}}`: "output_config.format.schema must be",
	} {
		for _, route := range []string{claudeRoute, "/v1/messages/count_tokens"} {
			status, reply := c.Try(route, `{"stream":true,`+fields+`}`)
			require.Equal(t, http.StatusBadRequest, status, fields)
			require.Equal(t, `["error","invalid_request_error"]`, reply.Get("[type,error.type]").Raw)
			require.True(t, strings.HasPrefix(reply.Get("error.message").String(), want), "%s: %s", fields, reply.Raw)
		}
	}
}
