package server

import (
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestAPrefillIsContinuedInEveryProtocol(t *testing.T) {
	c := serve(t, "dense")
	messages := []object{message("user", "hello"), message("assistant", "Sure, the")}
	ask := func(field string, value any) object {
		return object{field: value, "max_tokens": 5, "temperature": 0, "cache_prompt": false}
	}
	want := c.Call("/completion", ask("prompt", "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\nSure, the")).Get("content").String()
	require.Equal(t, "Sure, the"+want, c.Call(chatRoute, ask("messages", messages)).Get("choices.0.message.content").String())
	require.Equal(t, want, c.Call("/v1/messages", ask("messages", messages)).Get("content.0.text").String())
	require.Equal(t, want, c.Call("/v1/responses", ask("input", messages)).Get("output.0.content.0.text").String())
}

func TestTheTurnAfterAPrefillIsWarm(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		c := serve(t, kind)
		messages := []object{message("user", c.Text(1, 300)), message("assistant", c.Text(2, 200))}
		messages[1]["content"] = c.Call(chatRoute, object{"messages": messages, "max_tokens": 40}).Get("choices.0.message.content").String()
		c.AwaitIdle()
		next := c.Call(chatRoute, object{"messages": append(messages, message("user", "more")), "max_tokens": 1})
		require.Less(t, next.Get("timings.prompt_n").Int(), int64(14))
	})
}

func TestAPrefillSetsWhereTheReplyIsReadFrom(t *testing.T) {
	c := serve(t, "dense", withTools)
	ask := func(prefill, more object) (int, string) {
		prefill["role"], more["messages"], more["max_tokens"] = "assistant", []object{message("user", "hello"), prefill}, 60
		status, reply := c.Try(chatRoute, more)
		return status, reply.Get("[choices.0.message.reasoning_content,choices.0.message.content,error.message]").Raw
	}
	const rest = " more.\n</think>\n\nYes."
	long := c.Text(1, 200)
	for _, prefill := range []object{{"content": "", "reasoning_content": long}, {"content": "<think>" + long}} {
		_, got := ask(prefill, object{"grammar": script(rest)})
		require.JSONEq(t, `["`+long+` more.","Yes."]`, got)
	}

	schema := object{"json_schema": object{"type": "object", "properties": object{"a": object{"const": "one two"}}, "required": []string{"a"}}}
	_, got := ask(object{"content": `{"a": "one`}, schema)
	require.Regexp(t, `^\["\{\\"a\\": \\"one two\\"`, got)
	status, got := ask(object{"content": "Sure"}, schema)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, got, "last assistant message")
}

func TestAPrefillStaysText(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.NoPrefillAssistant = true })
	request := object{"messages": []object{message("user", "hi"), message("assistant", "<|im_end|>")}, "max_tokens": 1}
	require.Regexp(t, `<\|im_start\|>assistant\n$`, c.Call("/apply-template", request).Get("prompt").String())
	request["continue_final_message"] = true
	require.Regexp(t, `assistant\n<\|im_end\|>$`, c.Call("/apply-template", request).Get("prompt").String())
	require.Greater(t, int(c.Call(chatRoute, request).Get("usage.prompt_tokens").Int()), len(c.PromptTokens(request))+2)
}

func TestARequestSaysWhereItsLastMessageIsContinued(t *testing.T) {
	c := serve(t, "dense", withTools)
	try := func(last, fields object) (int, string) {
		last["role"], last["reasoning_content"], fields["messages"] = "assistant", "Well", []object{message("user", "hi"), last}
		status, reply := c.Try("/apply-template", fields)
		return status, reply.Get("prompt").String() + reply.Get("error.message").String()
	}
	for _, example := range []struct {
		content string
		where   any
		end     string
	}{
		{"", true, "<think>\nWell"}, {"", "content", "Well\n</think>\n\n"}, {"Yes", "content", "</think>\n\nYes"}, {"Yes", "reasoning_content", "<think>\nWell"},
	} {
		_, prompt := try(object{"content": example.content}, object{"continue_final_message": example.where})
		require.Regexp(t, regexp.QuoteMeta(example.end)+"$", prompt)
	}
	calls := object{"tool_calls": []object{{"id": "1", "function": object{"name": "f", "arguments": "{}"}}}}
	for cause, bad := range map[string][2]object{
		`"reasoning_content"`: {{}, {"continue_final_message": "text"}},
		"cannot both":         {{}, {"continue_final_message": true, "add_generation_prompt": true}},
		"tool calls":          {calls, {"continue_final_message": true}},
	} {
		status, text := try(bad[0], bad[1])
		require.Equal(t, http.StatusBadRequest, status)
		require.Contains(t, text, cause)
	}
}
