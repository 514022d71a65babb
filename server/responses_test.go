package server

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

const responsesRoute = "/v1/responses"

// responsesRequest is a scripted request, with further fields.
func responsesRequest(input any, reply string, fields object) object {
	request := object{"input": input, "grammar": script(reply)}
	maps.Copy(request, fields)
	return request
}

type responsesEvents []gjson.Result

func responsesStream(t *testing.T, c testkit.Client, request object) responsesEvents {
	t.Helper()
	request["stream"] = true
	events := slices.Collect(c.Stream(responsesRoute, request))
	for i, event := range events {
		require.EqualValues(t, i, event.Get("sequence_number").Int())
	}
	return events
}

// types names each run of events once.
func (events responsesEvents) types() (types []string) {
	for _, event := range events {
		types = append(types, strings.TrimPrefix(event.Get("type").String(), "response."))
	}
	return slices.Compact(types)
}

func (events responsesEvents) values(eventType, path string) (values []string) {
	for _, event := range events {
		if event.Get("type").String() == "response."+eventType {
			values = append(values, event.Get(path).String())
		}
	}
	return values
}

func (events responsesEvents) response() gjson.Result { return events[len(events)-1].Get("response") }

// responsesRequireSamePrompt checks that a reply's prompt was that of an earlier one: all but its last token was cached.
func responsesRequireSamePrompt(t *testing.T, promptTokens gjson.Result, reply gjson.Result) {
	t.Helper()
	require.Equal(t, promptTokens.Int(), reply.Get("usage.input_tokens").Int())
	require.Equal(t, promptTokens.Int()-1, reply.Get("usage.input_tokens_details.cached_tokens").Int())
}

func TestResponsesServeCodexAndStayWarm(t *testing.T) {
	c := serve(t, "hybrid", withTools)
	says := func(role, text string) object {
		return object{"type": "message", "role": role, "content": []object{{"type": "input_text", "text": text}}}
	}
	input := []any{says("developer", "Be brief."), says("developer", "Ask first."), says("user", "Fix it.")}
	fields := object{
		"store": false, "include": []string{"reasoning.encrypted_content"}, "prompt_cache_key": "a", "tool_choice": "auto",
		"reasoning": nil, "client_metadata": object{"x": 1}, "tools": []object{
			{"type": "namespace", "name": "agents", "description": "Helpers.", "tools": []object{{"type": "function", "name": "spawn", "strict": false}}},
			{"type": "custom", "name": "apply_patch", "format": object{"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}},
			{"type": "web_search", "external_web_access": false},
		},
	}
	events := responsesStream(t, c, responsesRequest(input, "<think>\nPlan.\n</think>\n\nOn it.\n"+
		"<tool_call>\n"+`{"name": "agents__spawn", "arguments": {"z": 1, "a": 2}}`+"\n</tool_call>\n"+
		"<tool_call>\n"+`{"name": "apply_patch", "arguments": {"input": "*** Begin\n+\"é\""}}`+"\n</tool_call>", fields))
	require.Equal(t, []string{
		"created", "in_progress",
		"output_item.added", "content_part.added", "reasoning_text.delta", "reasoning_text.done", "content_part.done", "output_item.done",
		"output_item.added", "content_part.added", "output_text.delta", "output_text.done", "content_part.done", "output_item.done",
		"output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done",
		"output_item.added", "custom_tool_call_input.delta", "custom_tool_call_input.done", "output_item.done",
		"completed",
	}, events.types())
	require.Equal(t, []string{"0", "1", "2", "3"}, events.values("output_item.done", "output_index"))
	first := events.response()
	require.JSONEq(t, `["reasoning_text", [], "agents", "spawn", "{\"z\": 1, \"a\": 2}", "custom_tool_call", "*** Begin\n+\"é\""]`,
		first.Get("output.[0.content.0.type,0.summary,2.namespace,2.name,2.arguments,3.type,3.input]").Raw)
	require.Equal(t, first.Get("output.3.input").String(), strings.Join(events.values("custom_tool_call_input.delta", "delta"), ""))
	require.JSONEq(t, `{"type": "web_search", "external_web_access": false}`, first.Get("tools.2").Raw)
	require.Equal(t, first.Get("usage.output_tokens").Int(), first.Get("timings.predicted_n").Int())

	for _, item := range events.values("output_item.done", "item") {
		input = append(input, gjson.Parse(item).Value())
	}
	input = append(input,
		object{"type": "function_call_output", "call_id": first.Get("output.2.call_id").String(), "output": []object{{"type": "input_image", "image_url": "data:,"}}},
		object{"type": "custom_tool_call_output", "call_id": first.Get("output.3.call_id").String(), "output": "Done."},
		says("developer", "Approved."))
	second := c.Call(responsesRoute, responsesRequest(input, "Fixed.", fields))
	generationPrompt := int64(len(c.Tokenize("<|im_start|>assistant\n")))
	require.GreaterOrEqual(t, second.Get("usage.input_tokens_details.cached_tokens").Int(), first.Get("usage.input_tokens").Int()-generationPrompt)

	input[3], fields["prompt_cache_key"] = object{"type": "reasoning", "encrypted_content": first.Get("output.0.encrypted_content").String()}, "b"
	third := c.Call(responsesRoute, responsesRequest(input, "Fixed.", fields))
	require.Equal(t, second.Get("usage.input_tokens").Int(), third.Get("usage.input_tokens").Int())

	fields["tools"] = []object{}
	require.Equal(t, "Summary.", c.Call(responsesRoute, responsesRequest(input, "Summary.", fields)).Get("output.0.content.0.text").String())
}

func TestResponsesRenderAsChatCompletionsDo(t *testing.T) {
	c := serve(t, "dense", withTools)
	const function = `"name": "read", "description": "Reads.", "parameters": {"type": "object", "properties": {"z": {}, "a": {}}}`
	viaChat := c.Call(chatRoute, `{"max_tokens": 1, "reasoning_effort": "none", "tools": [{"type": "function", "function": {`+function+`}}], "messages": [
		{"role": "system", "content": "Be brief."},
		{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
		{"role": "assistant", "reasoning_content": "Hm.", "content": "Reading.", "tool_calls": [{"id": "1", "function": {"name": "read", "arguments": "{\"z\":1}"}}]},
		{"role": "tool", "tool_call_id": "1", "content": "text"}]}`)
	viaResponses := c.Call(responsesRoute, `{"max_output_tokens": 1, "reasoning": {"effort": "none"}, "tools": [{"type": "function", `+function+`}],
		"instructions": "Be brief.", "input": [
		{"role": "user", "content": [{"type": "input_text", "text": "a"}, {"type": "input_text", "text": "b"}]},
		{"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
		{"role": "assistant", "content": "Reading."},
		{"type": "function_call", "call_id": "1", "name": "read", "arguments": "{\"z\":1}"},
		{"type": "function_call_output", "call_id": "1", "output": "text"}]}`)
	responsesRequireSamePrompt(t, viaChat.Get("usage.prompt_tokens"), viaResponses)
}

func TestResponsesKeepAStreamAliveThroughAPrefill(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.PingInterval = 2 * time.Millisecond })
	events := responsesStream(t, c, responsesRequest(c.Text(1, 2000), "Hi.", nil))
	require.Equal(t, []string{"in_progress", "in_progress"}, events[1:3].values("in_progress", "response.status"))
	require.Equal(t, "completed", events.response().Get("status").String())
}

func TestResponsesEndTextAtTheLimitAsIncomplete(t *testing.T) {
	c := serve(t, "dense", withTools)
	events := responsesStream(t, c, responsesRequest("Hi", strings.Repeat("7", 50), object{"max_output_tokens": 3}))
	require.Equal(t, []string{"incomplete"}, events.values("output_item.done", "item.status"))
	require.Equal(t, []string{"max_output_tokens"}, events.values("incomplete", "response.incomplete_details.reason"))
}

func TestResponsesNeverFinishACallThatWasCutOff(t *testing.T) {
	c := serve(t, "dense", withTools)
	events := responsesStream(t, c, responsesRequest("Hi", openAICallStart, object{"tools": []object{{"type": "function", "name": "read"}}}))
	require.Equal(t, []string{"created", "in_progress", "output_item.added", "function_call_arguments.delta", "failed"}, events.types())
	require.Equal(t, "[]", events.response().Get("output").Raw)
}

func TestResponsesObeyFormatsAndToolChoice(t *testing.T) {
	c := serve(t, "dense", withTools)
	schema := object{"type": "object", "properties": object{"ok": object{"const": true}}, "required": []string{"ok"}, "additionalProperties": false}
	ask := func(fields object) gjson.Result {
		maps.Copy(fields, object{"input": "Hi", "reasoning": object{"effort": "none"}, "seed": 1, "max_output_tokens": 500})
		return c.Call(responsesRoute, fields)
	}
	reply := ask(object{"text": object{"format": object{"type": "json_schema", "name": "verdict", "schema": schema}}})
	require.JSONEq(t, `{"ok": true}`, reply.Get("output.0.content.0.text").String())
	require.Equal(t, "verdict", reply.Get("text.format.name").String())

	reply = ask(object{"parallel_tool_calls": false, "tool_choice": object{"type": "function", "name": "second"}, "tools": []object{
		{"type": "function", "name": "first"}, {"type": "function", "name": "second", "parameters": schema},
	}})
	require.JSONEq(t, `["second"]`, reply.Get("output.#.name").Raw)
	require.JSONEq(t, `{"type": "function", "name": "second"}`, reply.Get("tool_choice").Raw)
}

func TestResponsesGiveLogprobsOfTheAnswer(t *testing.T) {
	c := serve(t, "dense", withTools)
	reply := c.Call(responsesRoute, responsesRequest("Hi", "Hello there", object{"top_logprobs": 3, "include": []string{"message.output_text.logprobs"}}))
	var text string
	for _, token := range reply.Get("output.0.content.0.logprobs").Array() {
		require.Len(t, token.Get("top_logprobs").Array(), 3)
		text += token.Get("token").String()
	}
	require.Equal(t, "Hello there", text)
}

func TestResponsesContinueFromTheStore(t *testing.T) {
	c := serve(t, "dense", withTools)
	first := c.Call(responsesRoute, responsesRequest("One", "1", object{"instructions": "Not carried over."}))
	second := c.Call(responsesRoute, responsesRequest("Two", "2", object{"previous_response_id": first.Get("id").String()}))
	require.Equal(t, first.Get("id").String(), second.Get("previous_response_id").String())

	whole := []object{message("user", "One"), message("assistant", "1"), message("user", "Two"), message("assistant", "2"), message("user", "Three")}
	promptTokens := c.Call(responsesRoute, responsesRequest(whole, "3", nil)).Get("usage.input_tokens")
	responsesRequireSamePrompt(t, promptTokens, c.Call(responsesRoute, responsesRequest("Three", "3", object{"previous_response_id": second.Get("id").String()})))

	whole[1], whole[3] = object{"type": "item_reference", "id": first.Get("output.0.id").String()}, object{"id": second.Get("output.0.id").String()}
	responsesRequireSamePrompt(t, promptTokens, c.Call(responsesRoute, responsesRequest(whole, "3", nil)))

	status, refusal := c.Try(responsesRoute, responsesRequest(append(whole, whole[1]), "3", nil))
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, refusal.Get("error.message").String(), "twice")
}

func TestResponsesAreStoredOnlyForTheirKeyAndSalt(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.APIKeys = []string{"one", "two"} })
	as := func(key string) testkit.Client {
		return testkit.Client{T: t, URL: c.URL, Headers: map[string]string{"Authorization": "Bearer " + key}}
	}
	for _, test := range []struct {
		store     bool
		key, salt string
		want      int
	}{
		{true, "one", "s", http.StatusOK},
		{false, "one", "s", http.StatusBadRequest},
		{true, "two", "s", http.StatusBadRequest},
		{true, "one", "", http.StatusBadRequest},
	} {
		first := as("one").Call(responsesRoute, responsesRequest("Hi", "Yes", object{"store": test.store, "cache_salt": "s"}))
		for _, request := range []object{
			responsesRequest("More", "No", object{"previous_response_id": first.Get("id").String(), "cache_salt": test.salt}),
			responsesRequest([]object{{"id": first.Get("output.0.id").String()}, message("user", "More")}, "No", object{"cache_salt": test.salt}),
		} {
			status, reply := as(test.key).Try(responsesRoute, request)
			require.Equal(t, test.want, status, "%+v: %s", test, reply.Raw)
		}
	}
}

func TestResponsesNameTheFieldAtFault(t *testing.T) {
	c := serve(t, "dense", withTools)
	for _, test := range [][2]string{
		{`"input": null`, "input must have at least one message"},
		{`"input": 1`, "input must be a string or an array of items"},
		{`"input": ["Hi"]`, "input[0] must be an object"},
		{`"input": [{"role": "robot", "content": "Hi"}]`, "input[0].role must be"},
		{`"input": [{"role": "user"}]`, "input[0].content is required"},
		{`"input": [{"role": "user", "content": [{"type": "input_text", "text": 1}]}]`, "input[0].content[0].text must be a string"},
		{`"input": [{"role": "user", "content": [{"type": "input_image"}]}]`, "input[0].content[0].image_url is required"},
		{`"input": [{"role": "user", "content": [{"type": "input_file"}]}]`, `input[0].content[0].type "input_file" is not supported`},
		{`"input": [{"type": "compaction"}]`, `input[0].type "compaction" is not supported`},
		{`"input": [{"type": "function_call"}]`, "input[0].name is required"},
		{`"input": [{"type": "function_call_output", "output": 1}]`, "input[0].output must be a string or an array"},
		{`"input": [{"type": "item_reference", "id": "x"}]`, `input[0].id "x" was not found`},
		{`"previous_response_id": "resp_x"`, `previous_response_id "resp_x" was not found`},
		{`"instructions": 1`, "instructions must be a string"},
		{`"max_output_tokens": "many"`, "max_output_tokens must be a whole number"},
		{`"top_logprobs": -1`, "top_logprobs must not be negative"},
		{`"conversation": "conv_1"`, "conversation is not supported"},
		{`"prompt": {"id": "p"}`, "prompt is not supported"},
		{`"text": {"format": {"type": "xml"}}`, "text.format.type must be"},
		{`"text": {"format": {"type": "json_schema"}}`, "text.format.schema is required"},
		{`"tools": [{"type": "web_search"}, {"type": "function"}]`, "tools[1].name is required"},
		{`"tools": [{"type": "namespace", "name": "n", "tools": [{"name": "f", "parameters": 1}]}]`, "tools[0].tools[0].parameters must be an object"},
		{`"tool_choice": 1`, "tool_choice must be a string or an object"},
		{`"tool_choice": "often"`, "tool_choice must be auto"},
		{`"tool_choice": {"type": "function", "name": "gone"}`, `tool_choice names "gone"`},
		{`"tool_choice": {"type": "web_search"}, "tools": [{"type": "web_search"}]`, "tool_choice requires a call"},
	} {
		fields := test[0]
		if !strings.HasPrefix(fields, `"input"`) {
			fields += `, "input": "Hi"`
		}
		status, reply := c.Try(responsesRoute, `{"stream": true, `+fields+`}`)
		require.Equal(t, http.StatusBadRequest, status, fields)
		require.Contains(t, reply.Get("error.message").String(), test[1])
	}
}
