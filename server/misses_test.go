package server

import (
	"encoding/json/jsontext"
	"fmt"
	"log/slog"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
)

// dialogue is a conversation of three turns that has just been sent, with a fourth question to come.
type dialogue struct {
	testkit.Client
	system  string
	history []object
	fields  object
}

func (d *dialogue) send() gjson.Result {
	request := object{"messages": append([]object{message("system", d.system)}, d.history...), "max_tokens": 2}
	maps.Copy(request, d.fields)
	d.Call(chatRoute, request)
	return d.Call("/cache/requests", nil).Get("0")
}

func (d *dialogue) grow() {
	n := uint64(len(d.history))
	if n > 0 {
		reply := message("assistant", d.Text(100+n, 60))
		reply["reasoning_content"] = d.fields["reasoning"]
		d.history = append(d.history, reply)
	}
	d.history = append(d.history, message("user", d.Text(n, 120)))
}

func newDialogue(c testkit.Client) *dialogue {
	d := &dialogue{Client: c, system: "Now: 2026-03-01 09:59:58\n" + c.Text(1000, 600), fields: object{"tools": []object{function("weather"), function("tides")}}}
	for _, want := range []string{"new", "append", "append"} {
		d.grow()
		entry := d.send()
		require.JSONEq(c.T, fmt.Sprintf(`[%q,1,0,null]`, want), entry.Get("[cause,conversation,lost_tokens,divergence]").Raw)
	}
	d.grow()
	return d
}

func TestEachChangeHasItsCause(t *testing.T) {
	const none = -1
	for name, test := range map[string]struct {
		change  func(*dialogue)
		cause   string
		message int64
		// lost is a lower bound, and after a part of the excerpt.
		lost  int64
		after string
	}{
		"clock": {func(d *dialogue) { d.system = strings.Replace(d.system, "09:59:58", "10:00:03", 1) }, "volatile_text", 0, 1000, "10:00:03"},
		"clock in a new conversation": {func(d *dialogue) {
			d.system, d.history = strings.Replace(d.system, "09:59:58", "10:00:03", 1), []object{message("user", "Hello")}
		}, "volatile_text", 0, 400, "10:00:03"},
		"instruction added":     {func(d *dialogue) { d.system = "Answer like a pirate.\n" + d.system }, "system_changed", 0, 1000, "Answer like"},
		"instructions replaced": {func(d *dialogue) { d.system = d.Text(77, 600) }, "system_changed", 0, 1000, ""},
		"tools swapped":         {func(d *dialogue) { slices.Reverse(d.fields["tools"].([]object)) }, "tools_reordered", none, 1000, "tides"},
		"keys swapped": {func(d *dialogue) {
			swapped := jsontext.Value(weatherSchema)
			require.NoError(t, swapped.Canonicalize())
			d.fields["tools"].([]object)[1]["function"].(object)["parameters"] = swapped
		}, "tools_reordered", none, 1000, "properties"},
		"tool removed":         {func(d *dialogue) { d.fields["tools"] = []object{function("weather")} }, "tools_changed", none, 800, ""},
		"message rewritten":    {func(d *dialogue) { d.history[2] = message("user", "Cleared.") }, "history_edited", 3, 100, "Cleared."},
		"first one rewritten":  {func(d *dialogue) { d.history[0] = message("user", "Cleared.") }, "history_edited", 1, 200, "Cleared."},
		"messages removed":     {func(d *dialogue) { d.history = slices.Delete(d.history, 1, 3) }, "history_edited", 2, 100, ""},
		"edit and resend":      {func(d *dialogue) { d.history = append(d.history[:2], message("user", "Instead.")) }, "history_edited", 3, 0, "Instead."},
		"summary":              {func(d *dialogue) { d.history = []object{message("user", "Summary of the conversation so far: files.")} }, "compacted", 1, 0, "Summary"},
		"summary, recent kept": {func(d *dialogue) { d.history = append([]object{message("user", "Bisher: Dateien.")}, d.history[3:]...) }, "compacted", 1, 100, "Bisher"},
		"template option":      {func(d *dialogue) { d.fields["chat_template_kwargs"] = object{"tone": "dry"} }, "template_changed", none, 1000, "dry"},
		"cache off":            {func(d *dialogue) { d.fields["cache_prompt"] = false }, "disabled", none, 1000, ""},

		"another conversation": {func(d *dialogue) { d.history = []object{message("user", "Summarize this file.")} }, "new", none, 0, ""},
		"title":                {func(d *dialogue) { d.system, d.history, d.fields = "Write a title.", d.history[:1], nil }, "new", none, 0, ""},
		"title with history":   {func(d *dialogue) { d.system, d.fields = "Write a title.", nil }, "new", none, 0, ""},
		"same greeting": {func(d *dialogue) {
			d.history = []object{d.history[0], message("assistant", "Other."), message("user", "So?")}
		}, "append", none, 0, ""},
		"asking for a summary": {func(d *dialogue) { d.history = []object{message("user", "Write a summary of the history of Rome.")} }, "new", none, 0, ""},
		"another salt":         {func(d *dialogue) { d.fields["cache_salt"] = "other" }, "new", none, 0, ""},
		"retry":                {func(d *dialogue) { d.history = d.history[:5] }, "append", none, 0, ""},
		"last question":        {func(d *dialogue) { d.history = append(d.history[:4], message("user", "Instead.")) }, "append", none, 0, ""},
		"unused option":        {func(d *dialogue) { d.fields["reasoning_effort"] = "high" }, "append", none, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDialogue(serve(t, "dense", func(s *setup) { s.ChatTemplate = "{{ tone }}" + toolsTemplate }))
			test.change(d)
			entry := d.send()
			require.Equal(t, test.cause, entry.Get("cause").String(), entry.Raw)
			require.GreaterOrEqual(t, entry.Get("lost_tokens").Int(), test.lost)
			require.LessOrEqual(t, entry.Get("lost_tokens").Int(), entry.Get("fresh_tokens").Int())
			require.Equal(t, entry.Get("lost_tokens").Int() > 0, entry.Get("lost_seconds").Float() > 0)
			require.Contains(t, entry.Get("divergence.after").String(), test.after)
			require.NotEmpty(t, entry.Get("advice").String())
			if at := entry.Get("divergence.message"); test.message != none || at.Type != gjson.Null {
				require.Equal(t, test.message, at.Int())
				require.InDelta(t, entry.Get("cached_tokens").Int(), entry.Get("divergence.token").Int(), 8)
			}
			require.Positive(t, d.Metric(`simmer_requests_total{cause="`+test.cause+`"}`))
		})
	}
}

func TestAChangeKeepsItsCauseWhenItCostsARewindToo(t *testing.T) {
	d := newDialogue(serve(t, "hybrid"))
	d.history = d.history[:1]
	d.system += " Be brief."
	entry := d.send()
	require.Equal(t, "system_changed", entry.Get("cause").String())
	require.Greater(t, entry.Get("lost_tokens").Int(), int64(600))
}

func TestAClockInTheOnlyMessage(t *testing.T) {
	c := serve(t, "dense")
	for _, clock := range []string{"10:00:01", "10:00:02"} {
		c.Call(chatRoute, object{"messages": []object{message("user", "Now "+clock+". "+c.Text(1, 200))}, "max_tokens": 1})
	}
	require.Equal(t, `["volatile_text","new"]`, c.Call("/cache/requests", nil).Get("#.cause").Raw)
}

func TestATemplateThatRewritesOldTurns(t *testing.T) {
	c := serve(t, "dense", withTools, func(s *setup) { s.NoIdlePrefill = true })
	call := object{"role": "assistant", "reasoning_content": "Hmm.", "tool_calls": []object{{"id": "a", "function": object{"name": "weather", "arguments": "{}"}}}}
	d := &dialogue{Client: c, system: "Be brief.", history: []object{message("user", "Weather?"), call, message("tool", c.Text(1, 300))}}
	d.send()
	d.history = append(d.history, message("assistant", "Rain."), message("user", "Tomorrow?"))
	entry := d.send()
	require.JSONEq(t, `["template_rewrote",3]`, entry.Get("[cause,divergence.message]").Raw)
	require.Contains(t, entry.Get("divergence.before").String(), "<think>")
}

func TestTheFillOfEachTier(t *testing.T) {
	c := serve(t, "dense")
	c.Call("/completion", object{"prompt": slices.Repeat([]int{300}, 600), "n_predict": 1})
	c.AwaitZero("simmer_cache_unsaved")
	tiers := c.Call("/cache/tiers", nil)
	require.JSONEq(t, `[4096,268435456,0]`, tiers.Get("#.capacity").Raw)
	require.EqualValues(t, 600, tiers.Get("0.used").Int())
	require.InEpsilon(t, 600*768, tiers.Get("1.used").Int(), 0.05)
}

func TestStateThatIsGone(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.ramBytes, s.context.Slots = 0, 1 })
	d := newDialogue(c)
	c.Call("/completion", object{"prompt": "something else", "n_predict": 1})
	entry := d.send()
	require.Equal(t, "evicted", entry.Get("cause").String())
	require.Greater(t, entry.Get("lost_tokens").Int(), int64(1000))
}

func TestPlainPrompts(t *testing.T) {
	for kind, afterFork := range map[string]string{"dense": "new", "hybrid": "no_checkpoint"} {
		c := serve(t, kind)
		cause := func(prompt string) string {
			c.Call("/completion", object{"prompt": prompt, "n_predict": 1})
			return c.Call("/cache/requests", nil).Get("0.cause").String()
		}
		shared, first := c.Text(1, 600), "\n"+c.Text(2, 200)
		require.Equal(t, "new", cause("At 9:59. "+shared+first))
		require.Equal(t, "append", cause("At 9:59. "+shared+first+" and more"))
		require.Equal(t, afterFork, cause("At 9:59. "+shared+"\n"+c.Text(3, 100)))
		require.Equal(t, "volatile_text", cause("At 10:00. "+shared+first+" and more, and more"))
	}
}

func TestExplanationsAreTheCallersOwnAndTheLogHasNoText(t *testing.T) {
	log := &testkit.Log{}
	c := serve(t, "dense", func(s *setup) { s.APIKeys, s.Log = []string{"one", "two"}, slog.New(slog.NewTextHandler(log, nil)) })
	c.Headers = map[string]string{"X-Api-Key": "one"}
	d := newDialogue(c)
	d.system = "Secret. " + d.system
	require.Contains(t, d.send().Raw, "Secret")
	require.Equal(t, "[4,3,2,1]", c.Call("/cache/requests", nil).Get("#.id").Raw)
	require.Equal(t, 4, strings.Count(log.String(), "\n"))
	require.Regexp(t, `hit=\d+\.\d% cause=system_changed`, log.String())
	require.NotContains(t, log.String(), "Secret")

	d.Headers = map[string]string{"X-Api-Key": "two"}
	require.Equal(t, "[]", d.Call("/cache/requests", nil).Raw)
	require.JSONEq(t, `[1,"new"]`, d.send().Get("[id,cause]").Raw)
}

func TestAnotherModelAndTheBoundOfTheLog(t *testing.T) {
	model, err := llama.Load(testkit.Model(t, "dense"), llama.ModelOptions{VocabOnly: true})
	require.NoError(t, err)
	defer model.Close()
	handler := New(Options{Log: slog.New(slog.DiscardHandler)})
	load := func(name string) {
		require.NoError(t, handler.SetDryRun(Model{Names: []string{name}, Model: model, Sampling: llama.DefaultSampling()}))
	}
	web := httptest.NewServer(handler)
	defer web.Close()
	load("first")
	d := newDialogue(testkit.Client{T: t, URL: web.URL})
	load("second")
	require.Equal(t, "model_changed", d.send().Get("cause").String())

	for range 1000 {
		d.Call("/completion", object{"prompt": "a"})
	}
	require.JSONEq(t, `[1000,1004]`, d.Call("/cache/requests", nil).Get("[#,0.id]").Raw)
}
