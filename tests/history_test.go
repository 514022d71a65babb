package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

const responsesRoute = "/v1/responses"

// interruption is what may come between two turns, on a server with several models.
type interruption struct {
	flags []string
	do    func(*process) *process
}

var interruptions = map[string]interruption{
	"nothing": {nil, func(p *process) *process { return p }},
	"reload": {nil, func(p *process) *process {
		for _, model := range p.Call("/models", nil).Get(`data.#(status.value=="loaded")#.id`).Array() {
			p.Call("/models/unload", object{"model": model.Str})
		}
		p.awaitReply("/models", `data.#(status.value!="unloaded")#.id`, "[]")
		return p
	}},
	"sleep": {[]string{"--sleep-idle-seconds", "1"}, func(p *process) *process {
		p.awaitReply("/models", `data.#(status.value!="sleeping")#.id`, "[]")
		return p
	}},
	"restart": {nil, func(p *process) *process { return p.restart(syscall.SIGTERM) }},
}

func eachInterruption(t *testing.T, test func(t *testing.T, name string, between interruption)) {
	t.Parallel()
	for name, between := range interruptions {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name, between)
		})
	}
}

func (p *process) explained(route string, request object) gjson.Result {
	p.Call(route, with(object{"model": "a", "max_tokens": 1, "temperature": 0}, request))
	return p.Call("/cache/requests", nil).Get("0")
}

func TestEachCauseOutlastsAnInterruption(t *testing.T) {
	tools, err := os.ReadFile(testkit.Path(t, "server/testdata/tools.jinja"))
	require.NoError(t, err)
	models := modelsDir(t, map[string]string{"a.gguf": "dense", "b.gguf": "hybrid"})
	eachInterruption(t, func(t *testing.T, _ string, between interruption) {
		p := startSeveral(t, models, append(between.flags, "--chat-template", "{{ tone }}"+string(tools), "--no-idle-prefill")...)
		text := func(seed uint64, words int) string {
			random, all := testkit.Rand(seed), strings.Fields("the file name value line error request server data list and of to in is for")
			picked := make([]string, words)
			for i := range picked {
				picked[i] = all[random.IntN(len(all))]
			}
			return strings.Join(picked, " ")
		}
		rules := text(1, 150)
		system := message("system", "Now: 09:59:58\n"+rules)
		history := []object{message("user", text(2, 60)), message("assistant", text(3, 30)), message("user", text(4, 60)), message("assistant", text(5, 30)), message("user", text(6, 60))}
		next := []object{message("assistant", "Yes."), message("user", "Go on.")}
		tool := func(name string) object {
			return object{"type": "function", "function": object{"name": name, "description": "Tells of " + name, "parameters": object{"type": "object"}}}
		}
		chat := func(system object, messages ...[]object) object {
			return object{"messages": append([]object{system}, slices.Concat(messages...)...), "tools": []object{tool("weather"), tool("tides")}}
		}
		first, second := chat(system, history), chat(system, history, next)
		calling := []object{history[0], {
			"role": "assistant", "reasoning_content": "Hmm.", "tool_calls": []object{{"id": "a", "function": object{"name": "weather", "arguments": "{}"}}},
		}, message("tool", text(7, 100))}
		cases := map[string]struct {
			route         string
			first, second object
		}{
			"append":           {chatRoute, first, second},
			"new":              {chatRoute, first, chat(system, []object{message("user", "Hello")})},
			"volatile_text":    {chatRoute, first, chat(message("system", "Now: 10:00:03\n"+rules), history, next)},
			"system_changed":   {chatRoute, first, chat(message("system", "Answer like a pirate.\n"+rules), history, next)},
			"tools_reordered":  {chatRoute, first, with(second, object{"tools": []object{tool("tides"), tool("weather")}})},
			"tools_changed":    {chatRoute, first, with(second, object{"tools": []object{tool("weather")}})},
			"history_edited":   {chatRoute, first, chat(system, history[:2], []object{message("user", "Cleared.")}, history[3:], next)},
			"compacted":        {chatRoute, first, chat(system, []object{message("user", "Summary of the conversation so far: files.")})},
			"template_changed": {chatRoute, first, with(second, object{"chat_template_kwargs": object{"tone": "dry"}})},
			"template_rewrote": {chatRoute, chat(system, calling), chat(system, calling, next)},
			"model_changed":    {chatRoute, first, with(second, object{"model": "b"})},
			"disabled":         {chatRoute, first, with(second, object{"cache_prompt": false})},
			"no_checkpoint": {
				"/completion", object{"model": "b", "prompt": rules + "\n" + text(8, 60)}, object{"model": "b", "prompt": rules + "\n" + text(9, 60)},
			},
		}
		earlier := map[string]gjson.Result{}
		for cause, c := range cases {
			earlier[cause] = p.explained(c.route, with(c.first, object{"cache_salt": cause}))
		}
		p = between.do(p)
		// Another conversation under nearly the same instructions comes first.
		p.explained(chatRoute, with(chat(message("system", "Be brief.\n"+rules), []object{message("user", "Hello")}), object{"cache_salt": "volatile_text"}))
		for cause, c := range cases {
			entry, id := p.explained(c.route, with(c.second, object{"cache_salt": cause})), earlier[cause].Get("id").Int()
			require.Equal(t, cause, entry.Get("cause").Str, entry.Raw)
			require.Equal(t, cause != "new" && cause != "no_checkpoint", entry.Get("conversation").Int() == id, entry.Raw)
			if against := entry.Get("divergence.request"); cause != "append" && cause != "new" && cause != "disabled" {
				require.Equal(t, id, against.Int(), entry.Raw)
			}
		}
		all := p.Call("/cache/requests", nil).Array()
		require.Len(t, all, 2*len(cases)+1)
		for _, entry := range earlier {
			require.JSONEq(t, entry.Raw, all[len(all)-int(entry.Get("id").Int())].Raw)
		}
		require.True(t, strings.HasPrefix(earlier["append"].Get("title").Str, text(2, 10)), earlier["append"].Raw)
	})
}

func TestEvictedIsToldFromUnloaded(t *testing.T) {
	models := modelsDir(t, map[string]string{"a.gguf": "dense"})
	prompt := func(token int) object { return object{"prompt": slices.Repeat([]int{token}, 600)} }
	eachInterruption(t, func(t *testing.T, name string, between interruption) {
		p := startSeveral(t, models, append(between.flags, "-c", "1024", "-np", "1", "-cram", "0", "--cache-disk", "1")...)
		for token := range 5 {
			p.explained("/completion", prompt(300+token))
			p.AwaitZero("simmer_cache_unsaved")
		}
		entry := between.do(p).explained("/completion", prompt(300))
		require.Equal(t, "evicted", entry.Get("cause").Str, entry.Raw)

		p = startSeveral(t, models, append(between.flags, "--cache-disk", "0")...)
		p.explained("/completion", prompt(300))
		entry = between.do(p).explained("/completion", prompt(300))
		want := map[string]string{"nothing": "append", "reload": "unloaded", "sleep": "unloaded", "restart": "new"}[name]
		require.Equal(t, want, entry.Get("cause").Str, entry.Raw)
		require.NotContains(t, entry.Get("advice").Str, "--cache-ram")
		require.Empty(t, filesWith(t, p.home, nil))
	})
}

func TestARestartWithOtherSettingsIsNoEviction(t *testing.T) {
	t.Parallel()
	p := startSimmer(t, "dense", "-t", "1", "-c", "1024", "--alias", "a")
	request := object{"messages": []object{message("user", p.Text(1, 100))}}
	p.explained(chatRoute, request)
	p.args = append(p.args, "-ctk", "f32")
	p = p.restart(syscall.SIGTERM)
	entry := p.explained(chatRoute, request)
	require.Equal(t, "unloaded", entry.Get("cause").Str)
	require.Contains(t, entry.Get("advice").Str, "-ctk")

	p.args[1] = testkit.Model(t, "swa")
	require.Equal(t, "model_changed", p.restart(syscall.SIGTERM).explained(chatRoute, request).Get("cause").Str, "another file under the same name")
}

func TestWhatStabilizeHasLearnedOutlastsAnInterruption(t *testing.T) {
	models := modelsDir(t, map[string]string{"a.gguf": "dense"})
	eachInterruption(t, func(t *testing.T, _ string, between interruption) {
		p, history := startSeveral(t, models, append(between.flags, "--stabilize", "volatile")...), []object{}
		turn := func(clock string) (prompt string, entry gjson.Result) {
			history = append(history, message("user", "And now?"))
			request := object{"model": "a", "messages": append([]object{message("system", "It is "+clock+strings.Repeat("\nRead a file first.", 20))}, history...)}
			history = append(history, message("assistant", "Yes."))
			return p.Call("/apply-template", request).Get("prompt").Str, p.explained(chatRoute, request)
		}
		turn("9:00")
		second, _ := turn("9:05")
		p = between.do(p)
		third, entry := turn("9:10")
		require.True(t, strings.HasPrefix(third, second), third)
		require.Contains(t, third[len(second):], "It is 9:10")
		require.Equal(t, "append", entry.Get("cause").Str)

		history = []object{message("user", "Another matter.")}
		other, entry := turn("9:15")
		require.Regexp(t, `(?s)It is 9:00.*Another matter.*It is 9:15`, other)
		require.Equal(t, "new", entry.Get("cause").Str)
		require.Greater(t, entry.Get("cached_tokens").Int(), int64(100))
	})
}

func asKey(p *process, key string) *process {
	p.Headers = map[string]string{"X-Api-Key": key}
	return p
}

func respond(p *process, input string, fields object) gjson.Result {
	return p.Call(responsesRoute, with(object{"input": input, "max_output_tokens": 2}, fields))
}

func statusOf(p *process, response gjson.Result) int {
	status, _ := p.Try(responsesRoute+"/"+response.Get("id").Str, nil)
	return status
}

// awaitHistory waits for a whole record of each kind that has the text. A busy disk may take longer than a reply waits for it.
func awaitHistory(t *testing.T, dir, text string, kinds ...string) {
	t.Helper()
	for _, kind := range kinds {
		whole := regexp.MustCompile(`/history/` + kind + `-\w+/\w+$`)
		for deadline := time.Now().Add(time.Minute); !slices.ContainsFunc(filesWith(t, dir, []byte(text)), whole.MatchString); time.Sleep(10 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "none of the %s has %s", kind, text)
		}
	}
}

func TestStoredResponsesOutlastAKill(t *testing.T) {
	t.Parallel()
	p, dir := startErasable(t, "dense", "--api-key", "ann,bob")
	asKey(p, "ann")
	after := func(response gjson.Result) object {
		return object{"previous_response_id": response.Get("id").Str, "cache_salt": "pepper", "input": "More?"}
	}
	first := respond(p, "Say \"é\" <now>", object{"cache_salt": "pepper"})
	second := respond(p, "", after(first))
	uncached := respond(p, "off-the-record", object{"cache_prompt": false})
	unstored := respond(p, "Hello", object{"store": false})
	count := p.Call(responsesRoute+"/input_tokens", after(second)).Raw
	require.Equal(t, http.StatusOK, statusOf(p, uncached))
	// Records are written in order, and this is the last.
	awaitHistory(t, dir, `"Hello"`, "prompts")
	require.Empty(t, filesWith(t, dir, []byte("off-the-record")))

	beside := asKey(launch(t, simmerBinary(t), p.home, p.args), "ann")
	require.Equal(t, http.StatusOK, statusOf(beside, second), "a second server on the folder")
	p = asKey(p.restart(syscall.SIGKILL), "bob")
	require.Equal(t, http.StatusNotFound, statusOf(p, second))
	require.Equal(t, "[]", p.Call("/cache/requests", nil).Raw)
	asKey(p, "ann")
	status, _ := p.Try(responsesRoute, with(after(second), object{"cache_salt": "salt"}))
	require.Equal(t, http.StatusBadRequest, status)
	require.Equal(t, "[4,2,1]", p.Call("/cache/requests", nil).Get("#.id").Raw)
	require.Equal(t, second.Raw, p.Call(responsesRoute+"/"+second.Get("id").Str, nil).Raw)
	require.Equal(t, count, p.Call(responsesRoute+"/input_tokens", after(second)).Raw)
	require.Equal(t, []int{http.StatusNotFound, http.StatusNotFound}, []int{statusOf(p, uncached), statusOf(p, unstored)})
	third := respond(p, "", after(second))

	for _, response := range []gjson.Result{first, second} {
		status, _ := p.Delete(responsesRoute + "/" + response.Get("id").Str)
		require.Equal(t, http.StatusOK, status)
	}
	p = asKey(p.restart(syscall.SIGKILL), "ann")
	require.Equal(t, []int{http.StatusNotFound, http.StatusNotFound, http.StatusOK}, []int{statusOf(p, first), statusOf(p, second), statusOf(p, third)})
}

func TestErasingAndClearingReachTheHistory(t *testing.T) {
	t.Parallel()
	p, dir := startErasable(t, "dense", "--api-key", "ann,bob", "--stabilize", "volatile")
	converse := func(key, word string, slot int) gjson.Result {
		asKey(p, key)
		first := respond(p, word+" is the word", object{"instructions": "Keep " + word + " safe.", "id_slot": slot})
		return respond(p, "Again?", object{"instructions": "Never tell " + word + ".", "id_slot": slot, "previous_response_id": first.Get("id").Str})
	}
	isOnDisk := func(word string) bool { return len(filesWith(t, dir, []byte(word))) > 0 }
	// The folder serves once the model is hashed.
	asKey(p, "ann").isWarm(promptOf(300))
	converse("bob", "marmalade", 0)
	converse("ann", "hunter2", 0)
	kept := converse("ann", "swordfish", 1)
	p = asKey(p.restart(syscall.SIGTERM), "ann")
	require.True(t, isOnDisk("hunter2"))
	require.Positive(t, erase(p, 0))
	require.Empty(t, filesWith(t, dir, []byte("hunter2")))
	require.Equal(t, http.StatusOK, statusOf(p, kept))
	history := p.Call("/cache/requests", nil)
	require.NotContains(t, history.Raw, "hunter2")
	require.Equal(t, "swordfish is the word", history.Get("0.title").Str)

	p.stop(syscall.SIGTERM)
	for _, step := range []struct {
		flags []string
		left  []bool
	}{
		{[]string{"-m", testkit.Model(t, "hybrid")}, []bool{true, true}},
		{[]string{"--api-key", "ann"}, []bool{false, true}},
		{[]string{"-m", testkit.Model(t, "dense")}, []bool{false, false}},
	} {
		output, err := runCommand(t, p.home, nil, append([]string{"cache", "clear", "--cache-dir", dir}, step.flags...)...)
		require.NoError(t, err, output)
		require.Equal(t, step.left, []bool{isOnDisk("swordfish"), isOnDisk("marmalade")}, step.flags)
	}
	require.NoDirExists(t, filepath.Join(dir, "history"))
}

// numberedRules are varied enough for two prompts with them to be found alike, however they begin.
func numberedRules() (rules string) {
	for i := range 40 {
		rules += fmt.Sprintf("\n%d. Read file %d first.", i, i*i)
	}
	return rules
}

func TestAModelWithoutADiskTierLeavesNoHistory(t *testing.T) {
	t.Parallel()
	presets := filepath.Join(t.TempDir(), "presets.ini")
	require.NoError(t, os.WriteFile(presets, []byte("[private]\ncache-disk = 0\n"), 0o600))
	p := startSeveral(t, modelsDir(t, map[string]string{"a.gguf": "dense", "private.gguf": "dense"}), "--models-preset", presets, "--stabilize", "volatile")
	respond(p, "Hello", object{"model": "private", "instructions": "hunter2" + numberedRules()})
	respond(p, "Hello", object{"model": "a", "instructions": "swordfish" + numberedRules()})
	require.Contains(t, p.Call("/cache/requests", nil).Get("0.divergence.before").Str, "hunter2", "the other model's entry quotes it")
	p.stop(syscall.SIGTERM)
	require.NotEmpty(t, filesWith(t, p.home, []byte("swordfish")))
	require.Empty(t, filesWith(t, p.home, []byte("hunter2")))
}

func TestARunningServerForgetsTheResponsesOfAnErasedConversation(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"on disk too": nil, "in memory only": {"--cache-disk", "0"}, "read from disk": nil} {
		t.Run(name, func(t *testing.T) {
			p := startSimmer(t, "dense", append(flags, "-t", "1", "-c", "2048", "--slot-save-path", t.TempDir(), "--api-key", "ann,bob")...)
			// The folder serves once the model is hashed.
			if asKey(p, "ann"); flags == nil {
				p.isWarm(promptOf(300))
			}
			bobs := respond(asKey(p, "bob"), "hunter2", object{"id_slot": 0})
			first := respond(asKey(p, "ann"), "hunter2", object{"id_slot": 0, "instructions": "Be brief."})
			second := respond(p, "Again?", object{"id_slot": 0, "previous_response_id": first.Get("id").Str})
			kept := respond(p, "swordfish", object{"id_slot": 1})
			salted := respond(p, "hunter2", object{"id_slot": 1, "cache_salt": "pepper"})
			if name == "read from disk" {
				p = asKey(p.restart(syscall.SIGTERM), "ann")
			}
			require.Equal(t, http.StatusOK, statusOf(p, first))

			require.Positive(t, erase(p, 0))
			require.Equal(t, []int{http.StatusNotFound, http.StatusNotFound, http.StatusOK, http.StatusOK},
				[]int{statusOf(p, first), statusOf(p, second), statusOf(p, kept), statusOf(p, salted)})
			require.Equal(t, http.StatusOK, statusOf(asKey(p, "bob"), bobs))
		})
	}
}

func TestTheHistoryFollowsTheDiskBudget(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := startSimmer(t, "dense", "-t", "1", "-c", "1024", "--cache-dir", dir, "--cache-disk", "1")
	const requests, mostFiles = 40, (1 << 20) / 4 / 4096
	for range requests {
		respond(p, "hunter2", nil)
	}
	p.stop(syscall.SIGTERM)
	require.LessOrEqual(t, len(filesWith(t, filepath.Join(dir, "history"), nil)), mostFiles)

	cache := func(args ...string) string {
		output, err := runCommand(t, p.home, nil, append([]string{"cache", "--cache-dir", dir}, args...)...)
		require.NoError(t, err, output)
		return output
	}
	require.Regexp(t, `stored responses take \d+ KiB`, cache("list"))
	require.NotContains(t, cache("list", "--api-key", "another"), "stored responses")
	require.NotContains(t, cache("trim", "--cache-disk", "0"), "stored responses")
	require.Empty(t, filesWith(t, dir, []byte("hunter2")))
}

func TestErasingAConversationReachesItsTurnsUnderAnEarlierClock(t *testing.T) {
	t.Parallel()
	// With idle work, an earlier turn could be the last to be used.
	p, dir := startErasable(t, "dense", "--no-idle-prefill")
	history := []object{message("user", "hunter2 is the word")}
	for _, clock := range []string{"9:00", "9:05", "9:10"} {
		system := message("system", "It is "+clock+numberedRules())
		entry := p.explained(chatRoute, object{"messages": append([]object{system}, history...)})
		require.EqualValues(t, 1, entry.Get("conversation").Int())
		history = append(history, message("assistant", "Yes."), message("user", "And now?"))
	}
	status, _ := p.Delete("/cache/conversations/" + p.Call("/cache/conversations", nil).Get("conversations.0.id").Str)
	require.Equal(t, http.StatusOK, status)
	require.Empty(t, filesWith(t, filepath.Join(dir, "history"), []byte("hunter2")))
	require.NotContains(t, p.Call("/cache/requests", nil).Raw, "hunter2")
}
