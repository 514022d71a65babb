package server

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// keepingReasoning is the tools template with a condition under which it keeps the reasoning of earlier turns.
func keepingReasoning(condition string) func(*setup) {
	return func(s *setup) {
		s.ChatTemplate = strings.Replace(toolsTemplate, "loop.index0 > latest.question", "("+condition+" or loop.index0 > latest.question)", 1)
	}
}

func TestEarlierReasoningIsKeptUnlessAskedOtherwise(t *testing.T) {
	keeps := func(c testkit.Client, variables object) bool {
		answer := object{"role": "assistant", "content": "Yes.", "reasoning_content": "A thought."}
		request := object{"messages": []object{message("user", "a"), answer, message("user", "b")}, "chat_template_kwargs": variables}
		return strings.Contains(c.Call("/apply-template", request).Get("prompt").String(), "A thought.")
	}
	for _, condition := range []string{"preserve_thinking", "clear_thinking is false", "truncate_history_thinking is false", "drop_thinking is false"} {
		c := serve(t, "dense", keepingReasoning(condition))
		require.True(t, keeps(c, nil), condition)
		require.False(t, keeps(c, object{"preserve_reasoning": false}), condition)
	}
	c := serve(t, "dense", keepingReasoning("preserve_thinking"), func(s *setup) { s.NoPreserveReasoning, s.TemplateVariables = true, `{"other": 1}` })
	require.True(t, c.Call("/props", nil).Get("chat_template_caps.supports_preserve_reasoning").Bool())
	require.False(t, keeps(c, nil))
	require.True(t, keeps(c, object{"preserve_reasoning": true}))
	require.True(t, keeps(c, object{"preserve_reasoning": false, "preserve_thinking": true}))
}

func TestTheTurnAfterReasoningIsWarmWhetherOrNotTheClientReturnsIt(t *testing.T) {
	c := serve(t, "hybrid", keepingReasoning("preserve_thinking"))
	for _, returnsReasoning := range []bool{true, false} {
		messages := []object{message("user", "hello")}
		var prefilled int64
		for range 3 {
			reply := c.Call(chatRoute, object{"messages": messages, "grammar": script("<think>\nWell then.\n</think>\n\n" + strings.Repeat("Yes, ", 12) + "yes.")})
			c.AwaitIdle()
			answer := message("assistant", reply.Get("choices.0.message.content").String())
			if returnsReasoning {
				answer["reasoning_content"] = reply.Get("choices.0.message.reasoning_content").String()
			}
			messages, prefilled = append(messages, answer, message("user", "more")), reply.Get("timings.prompt_n").Int()
		}
		require.Less(t, prefilled, int64(14), "returns reasoning: %t", returnsReasoning)
	}
}

func TestTheServersEffortIsForRequestsThatNameNone(t *testing.T) {
	withEffort := func(effort string) testkit.Client {
		return serve(t, "dense", func(s *setup) {
			s.ChatTemplate = "{% for m in messages %}{{ m.content }}{% endfor %} {{ 'on' if enable_thinking else 'off' }} {{ reasoning_effort }}"
			s.ReasoningEffort = effort
		})
	}
	render := func(c testkit.Client, effort string) string {
		return c.Call("/apply-template", object{"messages": []object{message("user", "a")}, "reasoning_effort": effort}).Get("prompt").String()
	}
	low, none := withEffort("low"), withEffort("none")
	require.Equal(t, []string{"a on low", "a on high", "a off "}, []string{render(low, ""), render(low, "high"), render(low, "none")})
	require.Equal(t, []string{"a off ", "a on high"}, []string{render(none, ""), render(none, "high")})
}

// wanting steers a model to write the pieces in turn and then to stop, under the server's own grammar. No piece may come twice.
func wanting(c testkit.Client, pieces ...string) object {
	var biases [][]any
	for i, piece := range append(pieces, "<|im_end|>") {
		biases = append(biases, []any{c.Tokenize(piece)[0], 1000 - 60*i})
	}
	return object{"temperature": 0, "max_tokens": 60, "logit_bias": biases, "presence_penalty": 2000, "repeat_last_n": len(pieces)}
}

func TestAModelThatMentionsTheMarkerMakesNoCall(t *testing.T) {
	c := serve(t, "dense", withTools)
	const parts = "choices.0.[finish_reason,message.reasoning_content,message.content,message.tool_calls]"
	require.JSONEq(t, `["stop","A(<tool_call>)","Z"]`, c.Call(chatRoute, asking(wanting(c, "<think>", "A", "(", "<tool_call>", ")", "</think>", "Z"))).Get(parts).Raw)
	require.JSONEq(t, `["stop","A(<tool_call>)"]`, c.Call(chatRoute, asking(wanting(c, "A", "(", "<tool_call>", ")"))).Get(parts).Raw)
}

func TestAModelThatStopsInsideReasoningGoesOnToAnswer(t *testing.T) {
	c := serve(t, "dense", func(s *setup) {
		s.ChatTemplate = strings.Replace(toolsTemplate, `'<think>\n\n</think>\n\n' if not enable_thinking`, `'<think>\n'`, 1)
	})
	for _, tools := range []any{nil, []object{function("tides")}} {
		request := asking(wanting(c, "A", "B", "C"))
		request["tools"] = tools
		message := c.Call(chatRoute, request).Get("choices.0.message")
		require.Equal(t, "ABC", message.Get("reasoning_content").String())
		require.NotEmpty(t, message.Get("content").String())
	}
}

func TestStopStringsAreForTheAnswer(t *testing.T) {
	c := serve(t, "dense", withTools)
	for stop, want := range map[string]string{
		"Answer:":  `["Give Answer: 4.\n\nYes.","It is 4.\n\n"]`,
		"\n\n":     `["Give Answer: 4.\n\nYes.","It is 4."]`,
		"</think>": `["Give Answer: 4.\n\nYes.",""]`,
	} {
		reply := c.Call(chatRoute, object{
			"messages": []object{message("user", "go")}, "stop": []string{stop},
			"grammar": script("<think>\nGive Answer: 4.\n\nYes.\n</think>\n\nIt is 4.\n\nAnswer: 4"),
		})
		require.JSONEq(t, want, reply.Get("choices.0.message.[reasoning_content,content]").Raw, "%q", stop)
	}
}
