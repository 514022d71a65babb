package server

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// demanding needs a question first, takes three efforts, prints no ids, and shows only a parameter's choices.
const demanding = `{% set effort = reasoning_effort | default('xhigh') %}` +
	`{% if effort not in ['low', 'medium', 'xhigh'] %}{{ raise_exception('no such effort') }}{% endif %}effort={{ effort }};` +
	`{% if 'user' not in messages | map(attribute='role') | list %}{{ raise_exception('no question') }}{% endif %}` +
	`{% for t in tools %}{{ t.function.description }}{% for p in t.function.parameters.properties.values() %}{{ p.enum }}{% endfor %}{% endfor %}` +
	`{% for m in messages %}<|im_start|>{{ m.role }}{{ '\n' + m.content }}` +
	`{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}<|im_end|>{% endfor %}` +
	`{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}`

func TestAnAgentsHistoryReachesADemandingTemplateThroughEveryProtocol(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.ChatTemplate = demanding })
	const (
		tool   = `"name": "read", "description": "Reads."`
		schema = `{"type": "object", "properties": {"mode": {"anyOf": [{"$ref": "#/$defs/M"}, {"type": "null"}]}}, "$defs": {"M": {"enum": ["fast"]}}}`
	)
	requests := map[string]string{
		chatRoute: `{"max_tokens": 1, "reasoning_effort": %q, "tools": [{"type": "function", "function": {` + tool + `, "parameters": ` + schema + `}}],
			"messages": [{"role": "system", "content": "Work."}, {"role": "assistant", "tool_calls": [
				{"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}},
				{"id": "b", "type": "function", "function": {"name": "read", "arguments": "{}"}}]},
			{"role": "tool", "tool_call_id": "b", "content": "Second"}, {"role": "tool", "tool_call_id": "a", "content": "First"}]}`,
		responsesRoute: `{"max_output_tokens": 1, "reasoning": {"effort": %q}, "tools": [{"type": "function", ` + tool + `, "parameters": ` + schema + `}],
			"instructions": "Work.", "input": [
				{"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"},
				{"type": "function_call", "call_id": "b", "name": "read", "arguments": "{}"},
				{"type": "function_call_output", "call_id": "b", "output": "Second"}, {"type": "function_call_output", "call_id": "a", "output": "First"}]}`,
		"/v1/messages": `{"max_tokens": 1, "output_config": {"effort": %q}, "tools": [{` + tool + `, "input_schema": ` + schema + `}],
			"system": "Work.", "messages": [{"role": "assistant", "content": [
				{"type": "tool_use", "id": "a", "name": "read", "input": {}}, {"type": "tool_use", "id": "b", "name": "read", "input": {}}]},
			{"role": "user", "content": [
				{"type": "tool_result", "tool_use_id": "b", "content": "Second"}, {"type": "tool_result", "tool_use_id": "a", "content": "First"}]}]}`,
	}
	cached := map[string]string{responsesRoute: "usage.input_tokens_details.cached_tokens", "/v1/messages": "usage.cache_read_input_tokens"}
	for asked, given := range map[string]string{"minimal": "low", "medium": "medium", "high": "xhigh", "xhigh": "xhigh", "max": "xhigh"} {
		prompt := c.Call("/apply-template", fmt.Sprintf(requests[chatRoute], asked)).Get("prompt").String()
		require.True(t, strings.HasPrefix(prompt, "effort="+given+";"), "%s: %s", asked, prompt)
		require.Regexp(t, `(?s)fast.*Work\..*First.*Second`, prompt)
		for route, field := range cached {
			// The salt leaves this prompt as the only one that the other protocol can find.
			salted := func(route string, salt string) string {
				return fmt.Sprintf(`{"cache_salt": %q, `, salt) + fmt.Sprintf(requests[route], asked)[1:]
			}
			tokens := c.Call(chatRoute, salted(chatRoute, asked+route)).Get("usage.prompt_tokens").Int()
			require.Equal(t, tokens-1, c.Call(route, salted(route, asked+route)).Get(field).Int(), "%s: %s", route, asked)
		}
	}
	for route, request := range map[string]string{
		chatRoute:      `{"max_tokens": 1, "messages": [{"role": "system", "content": "Write a title."}]}`,
		responsesRoute: `{"max_output_tokens": 1, "input": [{"role": "developer", "content": "Write a title."}]}`,
		"/v1/messages": `{"max_tokens": 1, "messages": [{"role": "system", "content": "Write a title."}]}`,
	} {
		c.Call(route, request)
	}
}
