package server

import (
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

const weatherSchema = `{"type":"object","properties":{"city":{"type":"string","maxLength":20},"days":{"type":"integer","minimum":1,"maximum":7}},"required":["city","days"]}`

func function(name string) object {
	return object{"type": "function", "function": object{"name": name, "description": "Gets the " + name, "parameters": jsontext.Value(weatherSchema)}}
}

// asking returns a chat request with two tools and further fields.
func asking(fields object) object {
	request := object{"messages": []object{message("user", "What is the weather in Paris for 3 days?")}, "tools": []object{function("weather"), function("tides")}}
	maps.Copy(request, fields)
	return request
}

func requireWeatherArguments(t *testing.T, arguments string) {
	t.Helper()
	require.True(t, gjson.Valid(arguments), arguments)
	require.Equal(t, gjson.String, gjson.Get(arguments, "city").Type)
	require.InDelta(t, 4, gjson.Get(arguments, "days").Int(), 3)
}

func TestATrainedModelIsHeldToToolsAndSchemas(t *testing.T) {
	c := serve(t, "trained")
	choice := c.Call(chatRoute, asking(object{"tool_choice": "required", "parallel_tool_calls": false, "temperature": 0, "max_tokens": 200})).Get("choices.0")
	require.Equal(t, "tool_calls", choice.Get("finish_reason").String(), choice.Raw)
	require.Contains(t, []string{"weather", "tides"}, choice.Get("message.tool_calls.0.function.name").String())
	requireWeatherArguments(t, choice.Get("message.tool_calls.0.function.arguments").String())

	format := object{"type": "json_schema", "json_schema": object{"name": "trip", "schema": jsontext.Value(weatherSchema)}}
	requireWeatherArguments(t, c.Call(chatRoute, asking(object{"tools": nil, "response_format": format, "temperature": 0, "max_tokens": 200})).
		Get("choices.0.message.content").String())
}

func TestEveryFormOfToolChoice(t *testing.T) {
	c := serve(t, "dense", withTools)
	called := func(choice any, fields object) []gjson.Result {
		request := asking(object{"tool_choice": choice, "parallel_tool_calls": false, "reasoning_effort": "none", "max_tokens": 300, "seed": 1})
		maps.Copy(request, fields)
		return c.Call(chatRoute, request).Get("choices.0.message.tool_calls.#.function").Array()
	}
	tides := object{"type": "function", "function": object{"name": "tides"}}
	for _, choice := range []any{tides, object{"type": "allowed_tools", "allowed_tools": object{"mode": "required", "tools": []object{tides}}}} {
		calls := called(choice, nil)
		require.Len(t, calls, 1)
		require.Equal(t, "tides", calls[0].Get("name").String())
		requireWeatherArguments(t, calls[0].Get("arguments").String())
	}
	require.Len(t, called("required", nil), 1)
	scripted := object{"grammar": script(`<tool_call>{"name": "tides", "arguments": {}}</tool_call>`)}
	require.Len(t, called("auto", scripted), 1)
	require.Empty(t, called("none", scripted))
	require.Equal(t, c.PromptTokens(asking(nil)), c.PromptTokens(asking(object{"tool_choice": "none"})), "the choice keeps the prefix")
}

func TestACallThatIsCutOffIsNotHandedOver(t *testing.T) {
	c := serve(t, "dense", withTools)
	call := script(`Looking. <tool_call>{"name": "weather", "arguments": {"city": "` + strings.Repeat("1 ", 300) + `STOP"}}</tool_call>`)
	require.JSONEq(t, `["length",{"role":"assistant","content":"Looking."}]`,
		c.Call(chatRoute, asking(object{"grammar": call, "max_tokens": 200})).Get("choices.0.[finish_reason,message]").Raw)
	for chunk := range c.Stream(chatRoute, asking(object{"grammar": call, "max_tokens": 200, "stream": true})) {
		require.NotContains(t, chunk.Raw, "tool_calls")
		require.NotContains(t, chunk.Raw, "error")
	}
	require.Equal(t, "length", c.Call(chatRoute, asking(object{"grammar": call, "stop": "1 1"})).Get("choices.0.finish_reason").String())
	// With room to spare the call is streamed as it comes, so only an error can take it back.
	chunks := slices.Collect(c.Stream(chatRoute, asking(object{"grammar": call, "stop": "STOP", "stream": true})))
	require.Greater(t, len(chunks), 100)
	require.Contains(t, chunks[len(chunks)-1].Get("error.message").String(), "inside a tool call")
}

func TestACallThatOutgrowsTheContextIsAnOverflow(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.context.Size = 768 })
	call := script(`<tool_call>{"name": "weather", "arguments": {"city": "` + strings.Repeat("1 ", 600) + `"}}</tool_call>`)
	_, reply := c.Try(chatRoute, asking(object{"grammar": call, "max_tokens": 32000}))
	require.Equal(t, "context_length_exceeded", reply.Get("error.code").String())
	chunks := slices.Collect(c.Stream(chatRoute, asking(object{"grammar": call, "stream": true})))
	require.Equal(t, "context_length_exceeded", chunks[len(chunks)-1].Get("error.message.@fromstr.error.code").String())
	events := slices.Collect(c.Stream("/v1/responses", object{"input": "Go.", "tools": []object{{"type": "function", "name": "weather"}}, "grammar": call, "stream": true}))
	require.Equal(t, "context_length_exceeded", events[len(events)-1].Get("response.error.code").String())
	require.Equal(t, "length", c.Call(chatRoute, asking(object{"max_tokens": 32000})).Get("choices.0.finish_reason").String())
}

func TestAControlTokenInsideACallIsSpelledOut(t *testing.T) {
	c := serve(t, "dense", withTools)
	reply := c.Call(chatRoute, asking(object{
		"grammar":    script(`<tool_call>{"name": "weather", "arguments": {"city": "a<|im_start|>b"}}</tool_call>`),
		"logit_bias": [][]int{{c.Tokenize("<|im_start|>")[0], 100}},
	}))
	require.JSONEq(t, `{"city":"a<|im_start|>b"}`, reply.Get("choices.0.message.tool_calls.0.function.arguments").String())
}

func TestReasoningFormats(t *testing.T) {
	c := serve(t, "dense", withTools)
	const reply = "<think>\nHmm.\n</think>\n\nYes."
	for format, want := range map[string][2]string{"auto": {"Hmm.", "Yes."}, "none": {"", reply}, "deepseek-legacy": {"Hmm.", reply}} {
		got := c.Call(chatRoute, asking(object{"grammar": script(reply), "reasoning_format": format})).Get("choices.0.message")
		require.Equal(t, want, [2]string{got.Get("reasoning_content").String(), got.Get("content").String()}, format)
	}
}

func TestWhatTurnsReasoningOff(t *testing.T) {
	reasons := func(c testkit.Client, fields object) bool {
		return !strings.HasSuffix(c.Call("/apply-template", asking(fields)).Get("prompt").String(), "</think>\n\n")
	}
	c := serve(t, "dense", withTools)
	require.True(t, reasons(c, nil))
	require.False(t, reasons(c, object{"reasoning_effort": "none"}))
	require.False(t, reasons(c, object{"chat_template_kwargs": object{"enable_thinking": false}}))
	for _, flag := range []func(*setup){
		func(s *setup) { s.NoReasoning = true },
		func(s *setup) { s.ReasoningBudget = new(0) },
		func(s *setup) { s.TemplateVariables = `{"enable_thinking": false}` },
	} {
		c := serve(t, "dense", withTools, flag)
		require.False(t, reasons(c, nil))
		require.True(t, reasons(c, object{"chat_template_kwargs": object{"enable_thinking": true}}))
	}
}

// opensReasoning is a template whose generation prompt does.
func opensReasoning(s *setup) {
	s.ChatTemplate = toolsTemplate + `{{ '<think>\n' if add_generation_prompt and enable_thinking }}`
}

func TestTheReasoningBudgetEndsReasoning(t *testing.T) {
	c := serve(t, "dense", opensReasoning, func(s *setup) { s.ReasoningBudget = new(10) })
	reply := func(fields object) (reasoning, answer string) {
		fields["max_tokens"], fields["temperature"] = 60, 0
		got := c.Call(chatRoute, asking(fields)).Get("choices.0.message")
		return got.Get("reasoning_content").String(), got.Get("content").String()
	}
	unlimited, answer := reply(object{"thinking_budget_tokens": -1})
	require.Empty(t, answer)
	limited, answer := reply(object{})
	require.NotEmpty(t, answer)
	require.True(t, strings.HasPrefix(unlimited, limited))
	require.InDelta(t, len(unlimited)/6, len(limited), 25)
	shorter, _ := reply(object{"reasoning_budget_tokens": 3, "thinking_budget_tokens": 30})
	require.Less(t, len(shorter), len(limited))

	_, answer = reply(object{"tools": nil, "json_schema": object{"enum": []int{7}}})
	require.Equal(t, "7", strings.TrimSpace(answer))
}

func TestAGrammarIsForTheAnswer(t *testing.T) {
	c := serve(t, "dense", opensReasoning)
	require.Equal(t, "yes", c.Call(chatRoute, asking(object{"grammar": `root ::= "yes"`})).Get("choices.0.message.content").String())
	require.Equal(t, "yes", c.Call("/completion", object{"prompt": "a", "grammar": `root ::= "yes"`}).Get("content").String())
	requireWeatherArguments(t, c.Call("/completion", object{"prompt": "a", "json_schema": jsontext.Value(weatherSchema)}).Get("content").String())
}

func TestALongPrefillKeepsTheStreamAlive(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.PingInterval = 2 * time.Millisecond })
	chunks := slices.Collect(c.Stream(chatRoute, object{"messages": []object{message("user", c.Text(1, 3000))}, "max_tokens": 1, "stream": true}))
	require.JSONEq(t, `{"delta":{},"finish_reason":null,"index":0}`, chunks[1].Get("choices.0").Raw)
}

func TestBadToolsAndFormatsNameTheirCause(t *testing.T) {
	c := serve(t, "dense", withTools)
	for cause, fields := range map[string]object{
		"tools[0].function.name":  {"tools": []object{{"type": "function", "function": object{}}}},
		"tools must be an array":  {"tools": "weather"},
		"must be an object":       {"tools": []object{{"function": object{"name": "a", "parameters": 7}}}},
		`names "nothing"`:         {"tool_choice": object{"type": "function", "function": object{"name": "nothing"}}},
		"tool_choice must be":     {"tool_choice": "always"},
		"there are no tools":      {"tool_choice": "required", "tools": []object{{"type": "web_search"}}},
		"response_format.type":    {"response_format": object{"type": "xml"}},
		"schema cannot be used":   {"json_schema": object{"$ref": "#/nowhere"}},
		"grammar":                 {"grammar": "root ::= ("},
		"cannot both be given":    {"grammar": `root ::= "a"`, "response_format": object{"type": "json_object"}},
		"reasoning_format must b": {"reasoning_format": "loud"},
	} {
		status, reply := c.Try(chatRoute, asking(fields))
		require.Equal(t, http.StatusBadRequest, status, cause)
		require.Contains(t, reply.Get("error.message").String(), cause)
	}
}

func TestOneConversationThroughThreeProtocols(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		c := serve(t, kind, withTools)
		system, result := c.Text(1, 1000), c.Text(2, 200)
		const tool, arguments = `"name":"weather","description":"Gets it"`, `{"days":3,"city":"Paris"}`
		first := c.Call(chatRoute, fmt.Sprintf(`{"max_tokens":1,"tools":[{"type":"function","function":{%s,"parameters":%s}}],"messages":[
			{"role":"developer","content":%q},{"role":"user","content":"Weather?"},
			{"role":"assistant","content":"Looking.","reasoning_content":"Hmm.","tool_calls":[{"id":"a","type":"function","function":{"name":"weather","arguments":%q}}]},
			{"role":"tool","tool_call_id":"a","content":%q}]}`, tool, weatherSchema, system, arguments, result))
		second := c.Call("/api/v1/responses", fmt.Sprintf(`{"max_output_tokens":1,"tools":[{"type":"web_search"},{"type":"function",%s,"parameters":%s}],"instructions":%q,"input":[
			{"role":"user","content":[{"type":"input_text","text":"Weather?"}]},
			{"type":"reasoning","summary":[],"content":[{"type":"reasoning_text","text":"Hmm."}]},
			{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Looking."}]},
			{"type":"function_call","call_id":"b","name":"weather","arguments":%q},
			{"type":"function_call_output","call_id":"b","output":%q}]}`, tool, weatherSchema, system, arguments, result))
		third := c.Call("/v1/messages", fmt.Sprintf(`{"max_tokens":1,"tools":[{%s,"input_schema":%s}],
			"system":[{"type":"text","text":"x-anthropic-billing-header: 1"},{"type":"text","text":%q,"cache_control":{"type":"ephemeral"}}],"messages":[
			{"role":"user","content":"Weather?"},
			{"role":"assistant","content":[{"type":"thinking","thinking":"Hmm.","signature":""},{"type":"text","text":"Looking."},{"type":"tool_use","id":"c","name":"weather","input":%s}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":%q}]}]}`, tool, weatherSchema, system, arguments, result))

		total := first.Get("usage.prompt_tokens").Int()
		require.Equal(t, total, second.Get("usage.input_tokens").Int())
		usage := third.Get("usage")
		require.Equal(t, total, usage.Get("input_tokens").Int()+usage.Get("cache_creation_input_tokens").Int()+usage.Get("cache_read_input_tokens").Int())
		for _, cached := range []gjson.Result{second.Get("usage.input_tokens_details.cached_tokens"), usage.Get("cache_read_input_tokens")} {
			t.Logf("%d of %d cached", cached.Int(), total)
			require.Greater(t, cached.Float(), 0.98*float64(total))
		}
	})
}

func TestADeferredToolRendersAlikeInChatCompletionsAndMessages(t *testing.T) {
	c := serve(t, "dense", withTools)
	call := object{"role": "assistant", "tool_calls": []object{{"id": "1", "function": object{"name": "search", "arguments": "{}"}}}}
	chat := object{
		"tools":    []object{{"function": object{"name": "search"}}, {"function": object{"name": "hidden", "defer_loading": true}}},
		"messages": []object{message("user", "hi")},
	}
	before := c.Call("/apply-template", chat).Get("prompt").String()
	require.NotContains(t, before, "hidden")
	chat["messages"] = []object{message("user", "hi"), call, {"role": "tool", "tool_call_id": "1", "content": []object{{"type": "tool_reference", "name": "hidden"}}}}
	require.Regexp(t, `(?s)^`+regexp.QuoteMeta(before)+`.*"name": "hidden"`, c.Call("/apply-template", chat).Get("prompt").String())

	require.Equal(t, c.Call(chatRoute+"/input_tokens", chat).Get("input_tokens").Int(), c.Call("/v1/messages/count_tokens", object{
		"tools": []object{{"name": "search"}, {"name": "hidden", "defer_loading": true}},
		"messages": []object{
			message("user", "hi"),
			{"role": "assistant", "content": []object{{"type": "tool_use", "id": "1", "name": "search", "input": object{}}}},
			{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": "1", "content": []object{{"type": "tool_reference", "tool_name": "hidden"}}}}},
		},
	}).Get("input_tokens").Int())
}
