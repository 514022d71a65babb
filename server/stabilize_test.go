package server

import (
	"encoding/json/jsontext"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// prefillOverEightTurns adds up what requests prefill, and what is prefilled for them in idle time.
func prefillOverEightTurns(c testkit.Client, clock func(turn int) string) int {
	instructions, history := c.Text(100, 3500), []object{}
	for turn := range 8 {
		history = append(history, message("user", c.Text(uint64(turn), 250)))
		system := message("system", "Current time: "+clock(turn)+"\n"+instructions)
		reply := c.Call(chatRoute, object{"messages": append([]object{system}, history...), "max_tokens": 30, "temperature": 0})
		history = append(history, message("assistant", reply.Get("choices.0.message.content").String()))
		c.AwaitIdle()
	}
	return c.Metric("llamacpp:prompt_tokens_total") + c.Metric("simmer_idle_prefill_tokens_total")
}

func TestAClockOnTheFirstLineIsMended(t *testing.T) {
	roomy := func(s *setup) { s.context.Size = 8192 }
	for name, test := range map[string]struct {
		kind   string
		remedy func(*setup)
		most   float64
	}{
		"cache-reuse":       {"dense", func(s *setup) { s.CacheReuse = 32 }, 1.15},
		"stabilize":         {"dense", func(s *setup) { s.StabilizeVolatile = true }, 1.3},
		"stabilize, hybrid": {"hybrid", func(s *setup) { s.StabilizeVolatile = true }, 1.3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stable := prefillOverEightTurns(serve(t, test.kind, roomy), func(int) string { return "9:58:00" })
			mended := prefillOverEightTurns(serve(t, test.kind, roomy, test.remedy), func(turn int) string { return fmt.Sprintf("%d:58:%02d", 9+turn/3, 7*turn) })
			t.Logf("%d tokens against %d: %.2f", mended, stable, float64(mended)/float64(stable))
			require.LessOrEqual(t, float64(mended), test.most*float64(stable))
		})
	}
}

func TestANewConversationHitsTheSystemPromptUnderAnotherClock(t *testing.T) {
	for _, kind := range []string{"dense", "hybrid"} {
		t.Run(kind, func(t *testing.T) {
			c := serve(t, kind, acceptingKeys("ann", "bob"), func(s *setup) { s.StabilizeVolatile = true })
			ann, bob := with(c, "X-Api-Key", "ann"), with(c, "X-Api-Key", "bob")
			rules := ann.Text(1, 600)
			at := func(clock, question string) object { return underSystem("Current time: "+clock+"\n"+rules, question) }
			systemTokens := int64(len(ann.Tokenize("<|im_start|>system\nCurrent time: 9:58\n" + rules)))
			require.Zero(t, cachedTokens(ann, at("9:58", "Fix the parser")))

			second := at("10:03", ann.Text(2, 200))
			first := ann.Call(chatRoute, second).Get("usage")
			require.GreaterOrEqual(t, first.Get("prompt_tokens_details.cached_tokens").Int(), systemTokens)
			next := at("10:04", "")
			next["messages"] = append(next["messages"].([]object)[:1], second["messages"].([]object)[1], message("assistant", "Yes."), message("user", "Go on."))
			require.Greater(t, cachedTokens(ann, next), first.Get("prompt_tokens").Int()-16, "its next turn")

			salted := at("10:05", "Salted")
			salted["cache_salt"] = "pepper"
			require.NotContains(t, ann.Call("/apply-template", salted).Raw, "9:58")
			require.NotContains(t, bob.Call("/apply-template", at("10:05", "Another key")).Raw, "9:58")
		})
	}
}

func TestWhatTheModelSeesUnderStabilizeVolatile(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.StabilizeVolatile = true })
	var history []object
	seen := func(system, question string) string {
		history = append(history, message("user", question))
		request := object{"messages": append([]object{message("system", system)}, history...), "max_tokens": 1}
		prompt := c.Call("/apply-template", request).Get("prompt").String()
		require.EqualValues(t, len(c.Tokenize(prompt)), c.Call(chatRoute, request).Get("usage.prompt_tokens").Int())
		history = append(history, message("assistant", "Yes."))
		return prompt
	}
	require.NotContains(t, seen("It is 9:00.\nNever lie.", "One?"), "Current values")
	second := seen("It is 9:05.\nNever lie.", "Two?")
	require.Contains(t, second, "system\nIt is 9:00.\nNever lie.<|im_end|>")
	require.Regexp(t, `Two\?\n\n.*\nIt is 9:05\.<\|im_end\|>\n<\|im_start\|>assistant\n$`, second)
	third := seen("It is 9:00.\nNever lie.", "Three?")
	require.True(t, strings.HasPrefix(third, second))
	require.Contains(t, third[len(second):], "It is 9:00.")

	edited := seen("It is 9:10.\nAlways lie.", "Four?")
	require.Contains(t, edited, "system\nIt is 9:10.\nAlways lie.<|im_end|>", "an edit of the instructions takes effect in place")
	require.NotContains(t, edited, "Current values")
}

func TestStabilizeVolatileKeepsConversationsApart(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.StabilizeVolatile = true })
	seen := func(system string, turns int) string {
		messages := []object{message("system", system), message("user", "hi")}
		for range turns - 1 {
			messages = append(messages, message("assistant", "Yes."), message("user", "And?"))
		}
		request := object{"messages": messages, "max_tokens": 1}
		defer c.Call(chatRoute, request)
		return c.Call("/apply-template", request).Get("prompt").String()
	}
	seen("At 9:00\nAccount 111", 1)
	require.NotContains(t, seen("At 9:01\nAccount 222", 1), "111")
	seen("Write a title.", 1)
	second := seen("At 9:02\nAccount 111", 2)
	require.Contains(t, second, "At 9:00\nAccount 111")
	require.NotContains(t, second, "222")
	require.NotContains(t, seen("At 9:03\nAccount 222", 2), "111")
	require.Equal(t, second, seen("At 9:02\nAccount 111", 2), "a retry")
	require.NotContains(t, seen("Answer in French.", 2), "title")
}

func TestStabilizeTools(t *testing.T) {
	swapped := function("tides")
	schema := jsontext.Value(weatherSchema)
	require.NoError(t, schema.Canonicalize())
	swapped["function"].(object)["parameters"] = schema
	for _, on := range []bool{false, true} {
		c := serve(t, "dense", withTools, func(s *setup) { s.StabilizeTools = on })
		render := func(fields object) string { return c.Call("/apply-template", asking(fields)).Raw }
		require.Equal(t, on, render(nil) == render(object{"tools": []object{swapped, function("weather")}}))
	}
}
