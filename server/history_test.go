package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/archive"
)

func TestAHitByMovedChunksIsNoMiss(t *testing.T) {
	d := newDialogue(serve(t, "dense", withTools, func(s *setup) { s.CacheReuse = 32 }))
	for _, clock := range []string{"10:00:03", "10:00:41"} {
		d.system = "Now: 2026-03-01 " + clock + d.system[strings.Index(d.system, "\n"):]
		entry := d.send()
		require.JSONEq(t, `["append",1,0,null]`, entry.Get("[cause,conversation,lost_tokens,divergence]").Raw, entry.Raw)
		require.Contains(t, entry.Get("advice").Str, "Nothing to change")
		d.grow()
	}
	d.system = d.Text(77, 600)
	require.Equal(t, "system_changed", d.send().Get("cause").Str, "what could not be moved is still lost")
}

func TestAdviceNamesOnlyFlagsThatWouldHelp(t *testing.T) {
	clock := func(d *dialogue) { d.system = strings.Replace(d.system, "09:59:58", "10:00:03", 1) }
	clockAnew := func(d *dialogue) {
		clock(d)
		d.history = []object{message("user", "Hello")}
	}
	stabilized := func(s *setup) { s.StabilizeVolatile = true }
	for name, test := range map[string]struct {
		setup       func(*setup)
		change      func(*dialogue)
		cause, flag string
	}{
		"a clock":                       {withTools, clock, "volatile_text", "--stabilize volatile"},
		"a clock in another chat":       {withTools, clockAnew, "volatile_text", "--stabilize volatile"},
		"a clock that cannot be pinned": {stabilized, func(d *dialogue) { d.system = strings.Replace(d.system, "58\n", "58\n1\n", 1); clock(d) }, "volatile_text", ""},
		"a request without the cache":   {withTools, func(d *dialogue) { d.fields["cache_prompt"] = false }, "disabled", ""},
	} {
		d := newDialogue(serve(t, "dense", test.setup))
		test.change(d)
		entry := d.send()
		require.Equal(t, test.cause, entry.Get("cause").Str, name)
		require.Equal(t, test.flag != "", strings.Contains(entry.Get("advice").Str, "--"), "%s: %s", name, entry.Get("advice"))
		require.Contains(t, entry.Get("advice").Str, test.flag, name)
	}
}

// The sample is found by the names of a key, a template and a model's file, so this holds those too.
func TestPromisedHistory(t *testing.T) {
	// The test models' vocabularies differ between machines, but not in digits and Chinese, which they spell byte by byte.
	const template = `{{ strftime_now("%Y") }}{% for m in messages %}{{ m.content }}。{% endfor %}`
	weights, rules := fixedWeights(t), strings.Repeat("修改文件之前先读一遍。", 20)
	serveFrom := func(t *testing.T, dir string) testkit.Client {
		c := serve(t, "dense", func(s *setup) {
			s.APIKeys, s.cacheDir, s.ChatTemplate, s.StabilizeVolatile = []string{"owner"}, dir, template, true
			s.loaded = func(*llama.Model) { s.Path = weights }
		})
		c.Headers = map[string]string{"X-Api-Key": "owner"}
		return c
	}
	turn := func(clock, input, previous string) object {
		return object{"instructions": clock + "\n" + rules, "input": input, "previous_response_id": previous, "grammar": script("Yes.")}
	}
	fresh := t.TempDir()
	t.Run("write", func(t *testing.T) {
		c := serveFrom(t, fresh)
		first := c.Call("/v1/responses", turn("9:00", "Which file?", "")).Get("id").Str
		second := c.Call("/v1/responses", turn("9:05", "That one?", first)).Get("id").Str
		require.NoError(t, os.WriteFile(filepath.Join(fresh, "response-id"), []byte(second), 0o600))
	})
	require.NoError(t, os.RemoveAll(filepath.Join(fresh, "prompts")))

	for _, sample := range testkit.StoredSamples(t, "history", archive.Version, fresh) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(sample)))
		id, err := os.ReadFile(filepath.Join(dir, "response-id"))
		require.NoError(t, err)
		c := serveFrom(t, dir)
		require.JSONEq(t, `[[2,1,"append","Which file?"],[1,1,"new","Which file?"]]`, c.Call("/cache/requests", nil).Get("#.[id,conversation,cause,title]").Raw, sample)
		require.Equal(t, "Yes.", c.Call("/v1/responses/"+string(id), nil).Get("output.0.content.0.text").Str, sample)

		c.Call("/v1/responses", turn("9:10", "Sure?", string(id)))
		// The sample has no state. Only with its pinned clock, its date and its prompt is the text known to be the same.
		entry := c.Call("/cache/requests", nil).Get("0")
		require.JSONEq(t, `[3,1,"unloaded",2]`, entry.Get("[id,conversation,cause,divergence.request]").Raw, "%s: %s", sample, entry.Raw)
	}
}
