package server

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func reusingChunks(s *setup) { s.CacheReuse, s.context.Size = 32, 8192 }

// eightTurns adds up what they prefill, in idle time too, and returns the last request.
// If they drift, the first line has a clock, and from the sixth turn on an old message is trimmed.
func eightTurns(c testkit.Client, drift bool) (prefilled int, request object) {
	instructions, history := c.Text(100, 3500), []object{}
	for turn := range 8 {
		clock := "9:58:00"
		if drift {
			clock = fmt.Sprintf("%d:58:%02d", 9+turn/3, 7*turn)
		}
		if drift && turn == 5 {
			history[2] = message("user", "[trimmed]")
		}
		history = append(history, message("user", c.Text(uint64(turn), 250)))
		system := message("system", "Current time: "+clock+"\n"+instructions)
		request = object{"messages": slices.Concat([]object{system}, history), "max_tokens": 30, "temperature": 0}
		history = append(history, message("assistant", c.Call(chatRoute, request).Get("choices.0.message.content").String()))
		c.AwaitIdle()
	}
	return c.Metric("llamacpp:prompt_tokens_total") + c.Metric("simmer_idle_prefill_tokens_total"), request
}

func TestAClockAndATrimmedMessageCostLittle(t *testing.T) {
	for _, model := range []string{"dense", "swa", "hybrid", "yarn", "qwen2vl", "qwen35"} {
		t.Run(model, func(t *testing.T) {
			t.Parallel()
			stable, _ := eightTurns(serve(t, model, reusingChunks), false)
			c := serve(t, model, reusingChunks)
			drifting, request := eightTurns(c, true)
			t.Logf("%d tokens against %d: %.2f", drifting, stable, float64(drifting)/float64(stable))
			require.LessOrEqual(t, float64(drifting), 1.3*float64(stable))
			require.JSONEq(t, `{"append":7,"approximate":7}`,
				c.Call("/cache/requests", nil).Get(`{"append":#(cause=="append")#|#,"approximate":#(approximate==true)#|#}`).Raw)

			const first = "choices.0.logprobs.content.0.top_logprobs"
			request["max_tokens"], request["logprobs"], request["top_logprobs"], request["n_cache_reuse"] = 1, true, 20, 0
			exact := c.Call(chatRoute, request)
			require.Less(t, exact.Get("usage.prompt_tokens_details.cached_tokens").Int(), int64(20), "only what comes before the clock is exact")
			request["cache_prompt"] = false
			testkit.RequireSameLogprobs(t, c.Call(chatRoute, request).Get(first), exact.Get(first))
		})
	}
}

func TestAQuestionAboutChangedTextIsAnsweredFromTheNewText(t *testing.T) {
	// Such keys cannot be moved, so the changes are patched in.
	c := serve(t, "trained", reusingChunks, func(s *setup) { s.context.KeyType = "bf16" })
	ask := func(clock, name, output, question, opening string) (answer string) {
		reply := c.Call(chatRoute, object{"temperature": 0, "max_tokens": 8, "messages": []object{
			message("system", "The current time is "+clock+".\n"+strings.Repeat("Be polite, and keep each answer short. ", 6)+"The user's name is "+name+".\n"+
				strings.Repeat("Never make anything up. ", 12)),
			message("user", "Run the tool."),
			message("assistant", "I am running it."),
			message("user", "The tool says: "+output+"\n"+strings.Repeat("The build has passed, and all files are in place. ", 25)),
			message("assistant", "I have read it."),
			message("user", question),
			message("assistant", opening),
		}})
		require.Equal(t, clock != "09:58", c.Call("/cache/requests", nil).Get("0.approximate").Bool())
		return reply.Get("choices.0.message.content").Str
	}
	const whichCode, theCode = "What is the access code?", "The access code is"
	require.Contains(t, ask("09:58", "Alice", "the access code is 4821.", whichCode, theCode), "4821")
	for want, question := range map[string][2]string{
		"14:23": {"What is the current time?", "The current time is"},
		"Maria": {"What is my name?", "Your name is"},
		"7395":  {whichCode, theCode},
	} {
		require.Contains(t, ask("14:23", "Maria", "the access code is 7395.", question[0], question[1]), want)
	}
	require.NotContains(t, ask("14:23", "Maria", "nothing.", whichCode, theCode), "4821", "what was removed is gone")
}
