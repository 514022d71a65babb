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
