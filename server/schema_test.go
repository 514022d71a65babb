package server

import (
	"encoding/json/jsontext"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	// twoOnes has a grammar that writes [1,1] alone, which breaks it.
	twoOnes = `{"type":"array","items":{"type":"integer","minimum":1,"maximum":1},"minItems":2,"maxItems":2,"uniqueItems":true}`
	// wordPair can be written in only one way, but for white space.
	wordPair = `{"const":["one","two"]}`
)

type schemaRoute struct {
	name, path string
	request    func(schema jsontext.Value) object
	// text is where a whole reply has it, and success what only the end of a stream that succeeded has.
	text, success string
}

var hello = []object{message("user", "hello")}

var schemaRoutes = []schemaRoute{
	{"completion", "/completion", func(s jsontext.Value) object { return object{"prompt": "a", "json_schema": s} }, "content", `"stop":true`},
	{"wrapped", "/completion", func(s jsontext.Value) object {
		return object{"prompt": "a", "json_schema": object{"name": "a", "strict": true, "schema": s}}
	}, "content", `"stop":true`},
	{"text", "/v1/completions", func(s jsontext.Value) object { return object{"prompt": "a", "json_schema": s, "n": 2} }, "choices.1.text", `"finish_reason":"stop"`},
	{"text format", "/v1/completions", func(s jsontext.Value) object {
		return object{"prompt": "a", "response_format": object{"type": "json_schema", "json_schema": object{"schema": s}}}
	}, "choices.0.text", `"finish_reason":"stop"`},
	{"chat", chatRoute, func(s jsontext.Value) object {
		return object{"messages": hello, "response_format": object{"type": "json_schema", "json_schema": object{"schema": s}}}
	}, "choices.0.message.content", `"finish_reason":"stop"`},
	{"chat bare", chatRoute, func(s jsontext.Value) object {
		return object{"messages": hello, "response_format": object{"type": "json_schema", "json_schema": s}}
	}, "choices.0.message.content", `"finish_reason":"stop"`},
	{"responses", "/v1/responses", func(s jsontext.Value) object {
		return object{"input": "hello", "text": object{"format": object{"type": "json_schema", "schema": s}}}
	}, "output.0.content.0.text", `response.completed`},
	{"messages", "/v1/messages", func(s jsontext.Value) object {
		return object{"messages": hello, "output_config": object{"format": object{"type": "json_schema", "schema": s}}}
	}, "content.0.text", `message_stop`},
}

func (r schemaRoute) with(schema string, fields object) object {
	request := r.request(jsontext.Value(schema))
	request["max_tokens"], request["seed"] = 1000, 1
	maps.Copy(request, fields)
	return request
}

func TestAReplyThatBreaksItsSchemaIsNoSuccess(t *testing.T) {
	c := serve(t, "dense")
	for _, route := range schemaRoutes {
		t.Run(route.name, func(t *testing.T) {
			c := c
			c.T = t
			for cause, request := range map[string]object{
				"breaks uniqueItems":    route.with(twoOnes, nil),
				`the stop string "two"`: route.with(wordPair, object{"stop": []string{"two"}, "stop_sequences": []string{"two"}}),
			} {
				requireRefusal(c, route.path, request, http.StatusBadRequest, cause)
				request["stream"] = true
				_, events := c.TryText(route.path, request)
				require.Contains(t, events, strings.ReplaceAll(cause, `"`, `\"`))
				require.NotContains(t, events, route.success)
			}
			require.JSONEq(t, `["one","two"]`, c.Call(route.path, route.with(wordPair, nil)).Get(route.text).Str)
			_, events := c.TryText(route.path, route.with(wordPair, object{"stream": true}))
			require.Contains(t, events, route.success)
			require.Regexp(t, `"(limit|length|incomplete|max_tokens)"[,}]`, c.Call(route.path, route.with(twoOnes, object{"max_tokens": 2})).Raw)
			requireRefusal(c, route.path, route.with(`{"type":"string","pattern":"(a"}`, nil), http.StatusBadRequest, "pattern")
		})
	}
}

func TestAModelIsHeldToNumberBounds(t *testing.T) {
	c := serve(t, "dense")
	schema := jsontext.Value(`{"type":"number","exclusiveMinimum":2,"exclusiveMaximum":3,"multipleOf":0.25}`)
	for _, choice := range c.Call("/v1/completions", object{"prompt": "a", "json_schema": schema, "n": 8, "seed": 1, "max_tokens": 100}).Get("choices").Array() {
		require.Contains(t, []float64{2.25, 2.5, 2.75}, gjson.Parse(choice.Get("text").Str).Num)
	}
}

func TestOnlyTheAnswerIsHeldToTheSchema(t *testing.T) {
	for name, change := range map[string]func(*setup){
		"parsed": func(*setup) {}, "unparsed": func(s *setup) { s.SkipChatParsing = true }, "special": func(s *setup) { s.Special = true },
	} {
		t.Run(name, func(t *testing.T) {
			c := serve(t, "dense", opensReasoning, change, func(s *setup) { s.ReasoningBudget = new(3) })
			for _, fields := range []object{
				{}, {"reasoning_format": "none"}, {"reasoning_format": "deepseek-legacy"},
				{"messages": []object{message("user", "hello"), message("assistant", `["one",`)}},
			} {
				request := object{"messages": hello, "json_schema": jsontext.Value(wordPair), "seed": 1, "max_tokens": 1000}
				maps.Copy(request, fields)
				require.Equal(t, "stop", c.Call(chatRoute, request).Get("choices.0.finish_reason").Str, fields)
			}
			request := asking(object{"json_schema": jsontext.Value(twoOnes), "tool_choice": "required", "parallel_tool_calls": false, "seed": 1, "max_tokens": 1000})
			require.NotEqual(t, "length", c.Call(chatRoute, request).Get("choices.0.finish_reason").Str)
		})
	}
}

func TestOnlyAStrictToolsCallMustSatisfyAllOfItsSchema(t *testing.T) {
	c := serve(t, "dense", withTools)
	schema := jsontext.Value(`{"type":"object","properties":{"ids":{"type":"array","uniqueItems":true}}}`)
	for path, request := range map[string]func(strict bool) object{
		chatRoute: func(strict bool) object {
			return object{"messages": hello, "tools": []object{{"function": object{"name": "f", "parameters": schema, "strict": strict}}}}
		},
		"/v1/responses": func(strict bool) object {
			return object{"input": "hello", "tools": []object{{"type": "function", "name": "f", "parameters": schema, "strict": strict}}}
		},
		"/v1/messages": func(strict bool) object {
			return object{"messages": hello, "max_tokens": 8000, "tools": []object{{"name": "f", "input_schema": schema, "strict": strict}}}
		},
	} {
		calling := func(strict bool, ids string) object {
			request := request(strict)
			request["grammar"] = script("<tool_call>\n" + `{"name": "f", "arguments": {"ids": ` + ids + "}}\n</tool_call>")
			return request
		}
		require.Contains(t, c.Call(path, calling(false, "[1,1]")).Raw, "[1,1]")
		require.Contains(t, c.Call(path, calling(true, "[1,2]")).Raw, "[1,2]")
		broken := calling(true, "[1,1]")
		requireRefusal(c, path, broken, http.StatusBadRequest, "at /ids breaks uniqueItems")
		broken["stream"] = true
		_, events := c.TryText(path, broken)
		require.Contains(t, events, "breaks uniqueItems")
		require.NotRegexp(t, `"finish_reason":"|arguments.done|output_item.done|content_block_stop`, events)
	}
}
