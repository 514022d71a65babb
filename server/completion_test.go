package server

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestProgressCountsUpToThePrompt(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.context.BatchSize = 64 })
	prompt := slices.Repeat([]int{300, 400}, 100)
	c.Call("/completion", object{"prompt": prompt[:50], "n_predict": 0})
	var progress []string
	for chunk := range c.Stream("/completion", object{"prompt": prompt, "n_predict": 1, "stream": true, "return_progress": true}) {
		if report := chunk.Get("prompt_progress"); report.Exists() {
			progress = append(progress, report.Get("[cache,processed,total]").Raw)
		}
	}
	require.Equal(t, []string{"[50,50,200]", "[50,114,200]", "[50,178,200]", "[50,200,200]"}, progress)
}

func TestLimitsBetweenLines(t *testing.T) {
	c := serve(t, "dense")
	const code = "if a:\n    b\n  c\n d\n"
	content := func(limit string, value any) string {
		return c.Call("/completion", object{"prompt": "a", "grammar": script(code), limit: value}).Get("[content,stop_type]").Raw
	}
	require.JSONEq(t, `["if a:\n    b\n  c\n ","limit"]`, content("n_indent", 2))
	require.Regexp(t, `^\["if a:\\n *","limit"\]$`, content("t_max_predict_ms", 1e-9))
	require.JSONEq(t, `["if a:\n    b\n  c\n d\n","eos"]`, content("t_max_predict_ms", 1e9))
}

func TestProbabilitiesAfterSamplingAreThoseOfTheTokensKept(t *testing.T) {
	c := serve(t, "dense")
	for _, grammar := range []string{"", "root ::= [0-9]+"} {
		request := object{"prompt": "a", "n_predict": 4, "n_probs": 9, "post_sampling_probs": true, "samplers": "kt", "top_k": 3, "temperature": 5, "grammar": grammar}
		picks := c.Call("/completion", request).Get("completion_probabilities").Array()
		require.NotEmpty(t, picks)
		for _, pick := range picks {
			kept := pick.Get("top_probs").Array()
			require.Len(t, kept, 3)
			require.InDelta(t, 1, kept[0].Get("prob").Float()+kept[1].Get("prob").Float()+kept[2].Get("prob").Float(), 1e-4)
			require.Positive(t, pick.Get("prob").Float())
		}
	}
}

func TestARequestsOwnConstraintsReplaceTheDefaults(t *testing.T) {
	hello := []object{message("user", "hello")}
	// A stop string that cuts a schema's value short is an error, so that server has none.
	for byDefault, change := range map[string]func(*setup){
		`"one two three"`: func(s *setup) { s.JSONSchema = `{"const":"one two three"}` },
		`"one`:            func(s *setup) { s.Stop, s.Sampling.Grammar = []string{"two"}, script(`"one two three"`) },
	} {
		c := serve(t, "dense", change)
		// The last shows that no request has written into the defaults.
		for _, test := range []struct {
			request object
			want    string
		}{
			{object{"stop": "four"}, `"one two three"`},
			{object{"grammar": script("mine")}, "mine"},
			{object{"json_schema": object{"const": 7}}, "7"},
			{object{}, byDefault},
		} {
			test.request["prompt"], test.request["messages"] = "a", hello
			require.Equal(t, test.want, strings.TrimSpace(c.Call("/completion", test.request).Get("content").String()))
			require.Equal(t, test.want, strings.TrimSpace(c.Call(chatRoute, test.request).Get("choices.0.message.content").String()))
		}
		format := object{"type": "json_schema", "schema": object{"const": 8}}
		require.Equal(t, "8", strings.TrimSpace(c.Call(chatRoute, object{"messages": hello, "response_format": format}).Get("choices.0.message.content").String()))
	}
}

func TestSkippedParsingLeavesAllInTheText(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.SkipChatParsing = true })
	const text = "<think>\nHm.\n</think>\n\n<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>"
	choice := c.Call(chatRoute, object{
		"messages": []object{message("user", "hello")}, "grammar": script(text), "tools": []object{{"type": "function", "function": object{"name": "f"}}},
	}).Get("choices.0")
	require.Equal(t, object{"role": "assistant", "content": text}, choice.Get("message").Value())
	require.Equal(t, "stop", choice.Get("finish_reason").String())
}

func TestReasoningOverItsBudgetEndsWithTheMessage(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.ReasoningBudget, s.ReasoningBudgetMessage = new(3), " Time is up." })
	reply := c.Call(chatRoute, object{"messages": []object{message("user", "hello"), message("assistant", "<think>")}, "max_tokens": 30})
	require.Regexp(t, `\w Time is up\.$`, reply.Get("choices.0.message.reasoning_content").String())
	require.NotEmpty(t, reply.Get("choices.0.message.content").String())
}

func TestSlotsShowParametersOnlyToTheirOwnKey(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.APIKeys, s.context.Slots = []string{"mine", "other"}, 1 })
	c.Headers = map[string]string{"X-Api-Key": "mine"}
	c.Call("/completion", object{"prompt": "a", "n_predict": 3, "top_k": 7})
	require.JSONEq(t, "[3,7]", c.Call("/slots", nil).Get("0.[n_prompt_tokens,params.top_k]").Raw)
	c.Headers["X-Api-Key"] = "other"
	require.JSONEq(t, "[3]", c.Call("/slots", nil).Get("0.[n_prompt_tokens,params.top_k]").Raw)
}

func TestSlotsCountTheTokensOfARunningRequest(t *testing.T) {
	const limit = 1 << 30
	c := serve(t, "dense", func(s *setup) { s.ContextShift, s.context.Slots = true, 1 })
	prompt := testkit.Tokens(testkit.Rand(1), 100)
	c.Call("/completion", object{"prompt": prompt[:60], "n_predict": 0})
	for event := range c.Stream("/completion", object{"prompt": prompt, "n_predict": limit, "stream": true}) {
		// By the second token, the scheduler has published the batch of the prompt.
		if event.Get("tokens_predicted").Int() < 2 {
			continue
		}
		slot := c.Call("/slots", nil).Get("0")
		require.Equal(t, "[60,40]", slot.Get("[n_prompt_tokens_cache,n_prompt_tokens_processed]").Raw)
		require.Positive(t, slot.Get("next_token.0.n_decoded").Int())
		require.EqualValues(t, limit, slot.Get("next_token.0.n_decoded").Int()+slot.Get("next_token.0.n_remain").Int())
		break
	}
}
