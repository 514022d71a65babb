package server

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/pins"
)

func acceptingKeys(keys ...string) func(*setup) { return func(s *setup) { s.APIKeys = keys } }

func underSystem(system, question string) object {
	return object{"messages": []object{message("system", system), message("user", question)}, "max_tokens": 2, "temperature": 0}
}

func cachedTokens(c testkit.Client, request object) int64 {
	return c.Call(chatRoute, request).Get("usage.prompt_tokens_details.cached_tokens").Int()
}

func TestAPinIsMadeFromARequestOfAnyProtocol(t *testing.T) {
	c := serve(t, "hybrid", withTools)
	schema := object{"type": "object", "properties": object{"path": object{"type": "string"}}}
	for i, protocol := range []struct {
		route, cached string
		request       func(system, question string) object
	}{
		{chatRoute, "usage.prompt_tokens_details.cached_tokens", func(system, question string) object {
			request := underSystem(system, question)
			request["tools"] = []object{{"type": "function", "function": object{"name": "read", "parameters": schema}}}
			return request
		}},
		{"/v1/messages", "usage.cache_read_input_tokens", func(system, question string) object {
			return object{"system": system, "messages": []object{message("user", question)}, "max_tokens": 2, "tools": []object{{"name": "read", "input_schema": schema}}}
		}},
		{"/v1/responses", "usage.input_tokens_details.cached_tokens", func(system, question string) object {
			return object{"instructions": system, "input": question, "max_output_tokens": 2, "tools": []object{{"type": "function", "name": "read", "parameters": schema}}}
		}},
	} {
		system := c.Text(uint64(i), 200)
		pin := c.Call(fmt.Sprint("/cache/pins?name=p", i), protocol.request(system, "What the admin asked"))
		require.True(t, pin.Get("ready").Bool())
		require.Greater(t, pin.Get("tokens").Int(), int64(220), "it has the tools")
		for _, question := range []string{"What the admin asked", "\n\nAnother question"} {
			request := protocol.request(system, question)
			request["cache_salt"] = question
			require.Equal(t, pin.Get("tokens").Int(), c.Call(protocol.route, request).Get(protocol.cached).Int(), protocol.route)
		}
	}
	listed := c.Call("/cache/pins", nil)
	require.Equal(t, `["p0","p1","p2"]`, listed.Get("pins.#.name").Raw)
	require.Greater(t, listed.Get("used_bytes").Int(), listed.Get("pins.0.bytes").Int())
	require.EqualValues(t, testPinBytes, listed.Get("budget_bytes").Int())
}

func TestPinsAreSharedUnlessPrivateAndCanBeRemoved(t *testing.T) {
	admin := with(serve(t, "dense", acceptingKeys("admin", "other")), "X-Api-Key", "admin")
	other := with(admin, "X-Api-Key", "other")
	shared, private := admin.Text(1, 200), admin.Text(2, 200)
	tokens := admin.Call("/cache/pins?name=team", underSystem(shared, "")).Get("tokens").Int()
	require.False(t, admin.Call("/cache/pins?name=mine&shared=false", underSystem(private, "")).Get("shared").Bool())
	require.Zero(t, cachedTokens(other, underSystem(private, "Hello")))
	require.Greater(t, cachedTokens(admin, underSystem(private, "Hello")), int64(150))
	require.Equal(t, tokens, cachedTokens(other, underSystem(shared, "Hello")))

	page := admin
	page.Headers = map[string]string{"X-Api-Key": "admin", "Origin": "https://elsewhere.example"}
	require.Zero(t, cachedTokens(page, underSystem(shared, "Hello")))
	require.Empty(t, page.Call("/cache/pins", nil).Get("pins").Array())
	require.Len(t, page.Call("/cache/conversations", nil).Get("conversations").Array(), 1)
	status, _ := page.Delete("/cache/pins/team")
	require.Equal(t, http.StatusForbidden, status)

	for _, want := range []int{http.StatusOK, http.StatusNotFound} {
		status, _ = admin.Delete("/cache/pins/team")
		require.Equal(t, want, status)
	}
	salted := underSystem(shared, "Hello")
	salted["cache_salt"] = "new"
	require.Zero(t, cachedTokens(other, salted))
}

func TestAPinThatCannotBeMadeSaysWhy(t *testing.T) {
	c := serve(t, "dense", func(s *setup) { s.pinBytes = 4096 })
	good := underSystem(c.Text(1, 200), "")
	for _, bad := range []struct {
		query   string
		body    any
		message string
	}{
		{"", good, "needs a name"},
		{"name=a/b", good, "needs a name"},
		{"name=a&shared=nope", good, "true or false"},
		{"name=a", `{"messages": [`, "not valid JSON"},
		{"name=a", object{"prompt": "Hello"}, "must be a request for"},
		{"name=a", object{"messages": []object{message("user", "Hello")}}, "no system prompt and no tools"},
		{"name=a", underSystem(c.Text(1, 5000), ""), "context"},
		{"name=a", good, "raise --pin-ram"},
	} {
		status, reply := c.Try("/cache/pins?"+bad.query, bad.body)
		require.Equal(t, http.StatusBadRequest, status, reply.Raw)
		require.Contains(t, reply.Get("error.message").Str, bad.message)
	}
	require.Empty(t, c.Call("/cache/pins", nil).Get("pins").Array())
}

func TestAPinFollowsTheDefaultAdapters(t *testing.T) {
	c := serve(t, "dense", func(s *setup) {
		s.loaded = func(model *llama.Model) {
			adapter, err := model.LoadLoRA(testkit.LoRA(t, "llama", 1))
			require.NoError(t, err)
			s.Adapters = []Adapter{{Adapter: adapter, Scale: 1}}
		}
	})
	request := underSystem(c.Text(1, 200), "Hello")
	maps.Copy(request, object{"logprobs": true, "top_logprobs": 20})
	tokens := c.Call("/cache/pins?name=team", request).Get("tokens").Int()
	unadapted := maps.Clone(request)
	unadapted["lora"] = []object{{"id": 0, "scale": 0}}
	require.Zero(t, cachedTokens(c, unadapted))

	c.Call("/lora-adapters", []object{{"id": 0, "scale": 0.5}})
	warm := c.Call(chatRoute, request)
	require.Equal(t, tokens, warm.Get("usage.prompt_tokens_details.cached_tokens").Int())
	request["cache_prompt"] = false
	const first = "choices.0.logprobs.content.0.top_logprobs"
	testkit.RequireSameLogprobs(t, c.Call(chatRoute, request).Get(first), warm.Get(first))
}

func TestPromisedPins(t *testing.T) {
	system, fresh := strings.Repeat("Answer in the style of the team. ", 20), t.TempDir()
	serveFrom := func(dir string) testkit.Client {
		return with(serve(t, "hybrid", acceptingKeys("owner", "stranger"), func(s *setup) { s.cacheDir = dir }), "X-Api-Key", "owner")
	}
	first := serveFrom(fresh)
	first.Call("/cache/pins?name=team", underSystem("Shared. "+system, "a question that is not kept"))
	first.Call("/cache/pins?name=mine&shared=false", underSystem("Private. "+system, "a question that is not kept"))
	written, err := filepath.Glob(filepath.Join(fresh, "prompts", "pins", "*"))
	require.NoError(t, err)
	require.Len(t, written, 2)
	for _, path := range written {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(content), "not kept")
		file, err := os.Stat(path)
		require.NoError(t, err)
		require.EqualValues(t, 0o600, file.Mode())
	}

	for _, sample := range testkit.StoredSamples(t, "pins", fmt.Sprint(pins.FormatVersion), filepath.Dir(written[0])) {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(filepath.Join(dir, "prompts", "pins"), os.DirFS(sample)))
		owner := serveFrom(dir)
		require.Greater(t, cachedTokens(with(owner, "X-Api-Key", "stranger"), underSystem("Shared. "+system, "Hello")), int64(100), sample)
		require.Less(t, cachedTokens(with(owner, "X-Api-Key", "stranger"), underSystem("Private. "+system, "Hello")), int64(10), sample)
		require.Greater(t, cachedTokens(owner, underSystem("Private. "+system, "Hello")), int64(100), sample)
	}
}

func TestConversationsAreListedAndErasedByTheirOwner(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		ann := with(serve(t, kind, acceptingKeys("ann", "bob"), func(s *setup) { s.cacheDir = t.TempDir() }), "X-Api-Key", "ann")
		bob, system := with(ann, "X-Api-Key", "bob"), ann.Text(1, 600)
		long := underSystem(system, "Fix the  <b>parser</b>\nplease")
		for turn := range uint64(3) {
			reply := ann.Call(chatRoute, long).Get("choices.0.message.content").Str
			long["messages"] = append(long["messages"].([]object), message("assistant", reply+" and more"), message("user", ann.Text(10+turn, 100)))
		}
		tokens := ann.Call(chatRoute, long).Get("usage.prompt_tokens").Int()
		short, salted := underSystem(system, "Name this file"), underSystem(system, "Salted")
		salted["cache_salt"] = "salt"
		ann.Call(chatRoute, short)
		ann.Call(chatRoute, salted)
		bob.Call(chatRoute, underSystem(system, "Bob's secret"))

		titles := func(c testkit.Client) (titles []string) {
			for _, title := range c.Call("/cache/conversations", nil).Get("conversations.#(own==true)#.title").Array() {
				titles = append(titles, title.Str)
			}
			return titles
		}
		require.ElementsMatch(t, []string{"Fix the <b>parser</b> please", "Name this file", "Salted"}, titles(ann))
		ann.AwaitZero("simmer_idle_prefills_pending", "simmer_cache_unsaved")
		require.ElementsMatch(t, []string{"Fix the <b>parser</b> please", "Name this file", "Salted"}, titles(ann))
		listed := ann.Call("/cache/conversations", nil)
		require.Len(t, listed.Get("conversations").Array(), 4)
		require.NotContains(t, listed.Raw, "secret")
		entry := listed.Get(`conversations.#(title%"Fix*")`)
		require.InDelta(t, tokens, entry.Get("tokens").Int(), 16)
		require.Positive(t, entry.Get("bytes").Int())
		require.Equal(t, kind+".gguf", entry.Get("model").Str)

		status, _ := bob.Delete("/cache/conversations/" + entry.Get("id").Str)
		require.Equal(t, http.StatusNotFound, status)
		for _, title := range []string{"Fix*", "Salted"} {
			status, _ = ann.Delete("/cache/conversations/" + listed.Get(`conversations.#(title%"`+title+`").id`).Str)
			require.Equal(t, http.StatusOK, status)
		}
		require.Equal(t, []string{"Name this file"}, titles(ann))
		require.Equal(t, []string{"Bob's secret"}, titles(bob))
		require.InDelta(t, 600, cachedTokens(ann, long), 40, "only the system prompt is left")
		require.Zero(t, cachedTokens(ann, salted))
	})
}

func TestAConversationWithAClockIsListedOnceAndErasedWhole(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		c := serve(t, kind, func(s *setup) { s.cacheDir = t.TempDir() })
		rules := c.Text(1, 300)
		at := func(minute uint64) string { return fmt.Sprintf("It is 12:%02d. %s", minute, rules) }
		c.Call(chatRoute, underSystem(at(59), "Name this file"))
		history, firstID := []object{message("user", "Fix the parser")}, ""
		var turns []object
		for turn := range uint64(4) {
			turns = append(turns, object{"messages": append([]object{message("system", at(turn))}, history...), "max_tokens": 2})
			c.Call(chatRoute, turns[turn])
			history = append(history, message("assistant", c.Text(10+turn, 20)), message("user", c.Text(20+turn, 50)))
			listed := c.Call("/cache/conversations", nil)
			require.Equal(t, `["Fix the parser","Name this file"]`, listed.Get("conversations.#.title").Raw)
			firstID = cmp.Or(firstID, listed.Get("conversations.0.id").Str)
			require.Equal(t, firstID, listed.Get("conversations.0.id").Str)
		}
		status, _ := c.Delete("/cache/conversations/" + firstID)
		require.Equal(t, http.StatusOK, status)
		require.Equal(t, `["Name this file"]`, c.Call("/cache/conversations", nil).Get("conversations.#.title").Raw)
		require.NotContains(t, c.Call("/cache/requests", nil).Raw, "parser")
		for _, turn := range turns {
			require.Less(t, cachedTokens(c, turn), int64(20))
		}
	})
}

func TestASharedCacheNamesNoOwner(t *testing.T) {
	ann := with(serve(t, "dense", acceptingKeys("ann", "bob"), func(s *setup) { s.SharedCache = true }), "X-Api-Key", "ann")
	ann.Call(chatRoute, underSystem("Be brief.", "Hello"))
	require.Equal(t, `[""]`, with(ann, "X-Api-Key", "bob").Call("/cache/conversations", nil).Get("conversations.#.owner").Raw)
}
