package tests

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// The steps run in order on one server. Each leaves ann, bob, cat, dan and eve with a key that works.
func TestATeamOnOneServer(t *testing.T) {
	tm := startTeam(t)
	tm.step("connect lists the models", connectListsTheModels)
	tm.step("a key has only its models", aKeyHasOnlyItsModels)
	tm.step("only an admin changes the server", onlyAnAdminChangesTheServer)
	tm.step("a key is held to its requests at once", aKeyIsHeldToItsRequests)
	tm.step("usage is counted by name", usageIsCountedByName)
	tm.step("a key that gets a name keeps its cache", aNamedKeyKeepsItsCache)
	tm.step("a revoked key is out while others go on", aRevokedKeyIsOut)
	tm.step("a bad file keeps the old keys", aBadFileKeepsTheOldKeys)
	tm.step("a restart keeps the keys", aRestartKeepsTheKeys)
	tm.step("a pin serves all, and what follows it is private", aPinServesAll)
	tm.step("each sees and erases what is theirs", eachErasesTheirOwn)
	tm.step("a stored response outlasts a kill, for its owner", aStoredResponseOutlastsAKill)
}

var teamRules = "Rules:" + strings.Repeat(" Read a file before you change it.", 20)

func connectListsTheModels(tm team) {
	connect := func(client, name string, args ...string) (configuration, notes string) {
		return tm.simmer(append([]string{"connect", client, tm.server.URL, "--api-key", tm.keys[name]}, args...)...)
	}
	pi, notes := connect("pi", "bob", "--model", "b")
	require.JSONEq(tm, `[["b",4096],["a",4096]]`, gjson.Get(pi, "providers.simmer.models.#.[id,contextWindow]").Raw)
	require.Contains(tm, notes, `"a" has not been loaded yet`)
	require.Contains(tm, notes, "pi --provider simmer --model b")
	require.JSONEq(tm, `["unloaded","loaded"]`, tm.server.modelStatuses())

	codex, _ := connect("codex", "bob", "--model", "a")
	require.Contains(tm, codex, "model = \"a\"\n")
	openCode, _ := connect("opencode", "dan")
	require.JSONEq(tm, `["simmer/b",["b"]]`, gjson.Get(openCode, "[model,provider.simmer.models.@keys]").Raw)
}

func aKeyHasOnlyItsModels(tm team) {
	tm.as("dan").Call(chatRoute, teamChat("b", teamRules, "Hello"))
	for _, path := range []string{chatRoute, "/v1/messages", "/v1/responses", "/completion", "/tokenize", "/v1/embeddings", "/slots/0?action=erase"} {
		tm.requireRefused("dan", path, object{"model": "a"}, http.StatusForbidden, "may not use the model a, only b")
	}
	tm.requireRefused("dan", "/props?model=a", nil, http.StatusForbidden, "only b")
	tm.requireRefused("dan", "/tokenize?model=b", object{"model": "a"}, http.StatusForbidden, "only b")
	require.JSONEq(tm, `["b"]`, tm.as("dan").Call("/v1/models", nil).Get("data.#.id").Raw)
	require.EqualValues(tm, 9, tm.usageOf("dan").Get("refused").Int())
}

func onlyAnAdminChangesTheServer(tm team) {
	for _, path := range []string{"/models/load", "/models/unload", "/models", "/lora-adapters"} {
		tm.requireRefused("bob", path, object{"model": "a"}, http.StatusForbidden, "admin")
	}
	tm.requireRefused("bob", "/models?reload=1", nil, http.StatusForbidden, "admin")
	status, reply := tm.as("bob").Delete("/models?model=a")
	require.Equal(tm, http.StatusForbidden, status, reply)
	require.JSONEq(tm, `["loaded","loaded"]`, tm.server.modelStatuses())

	for _, admin := range []string{"ann", "robot"} {
		tm.as(admin).Call("/models/unload", object{"model": "a"})
		require.JSONEq(tm, `["unloaded","loaded"]`, tm.server.modelStatuses())
		tm.as("bob").Call(chatRoute, teamChat("a", teamRules, "Anyone may have a model loaded by asking it."))
	}
}

func aKeyIsHeldToItsRequests(tm team) {
	stream := tm.stream("cat")
	require.EqualValues(tm, 1, tm.usageOf("cat").Get("running").Int())
	refused := tm.as("cat").Send(chatRoute, teamChat("b", teamRules, "Hello"))
	require.NoError(tm, refused.Body.Close())
	require.Equal(tm, []any{http.StatusTooManyRequests, "1"}, []any{refused.StatusCode, refused.Header.Get("Retry-After")})
	require.EqualValues(tm, 1, tm.as("cat").Call("/cache/usage", nil).Get("people.0.refused").Int())
	tm.as("bob").Call(chatRoute, teamChat("a", teamRules, "Hello"))

	stream.leave()
	tm.as("cat").Call(chatRoute, teamChat("b", teamRules, "Hello"))
}

func usageIsCountedByName(tm team) {
	var prompt, cached int64
	for i, clock := range []string{"10:01", "10:01", "10:02"} {
		request := teamChat("a", "Time: "+clock+". "+teamRules, "What is eve's secret?")
		request["n"] = i + 1
		usage := tm.as("eve").Call(chatRoute, request).Get("usage")
		prompt, cached = prompt+usage.Get("prompt_tokens").Int(), cached+usage.Get("prompt_tokens_details.cached_tokens").Int()
	}
	require.Positive(tm, cached)
	counts := tm.usageOf("eve")
	require.JSONEq(tm, fmt.Sprintf(`[3,%d,%d,18,0,{"new":1,"append":1,"volatile_text":1}]`, prompt, cached),
		counts.Get("[requests,prompt_tokens,cached_tokens,generated_tokens,refused,causes]").Raw)
	require.Eventually(tm, func() bool { return strings.Count(tm.server.log.String(), "name=eve") == 3 }, time.Minute, time.Millisecond)
	require.EqualValues(tm, prompt, tm.as("ann").Metric(`simmer_person_prompt_tokens_total{name="eve"}`))
	require.JSONEq(tm, `[{"name":"ann","admin":true},["ann","bob","cat","dan","eve","key#1","key#2"]]`,
		tm.as("ann").Call("/cache/usage", nil).Get("[you,people.#.name]").Raw)
	require.JSONEq(tm, `[{"name":"bob","admin":false},["bob"]]`, tm.as("bob").Call("/cache/usage", nil).Get("[you,people.#.name]").Raw)

	seenBy := func(name string) (all string) {
		for _, path := range []string{"/metrics", "/cache/usage", "/cache/requests", "/slots?model=a"} {
			_, text := tm.as(name).TryText(path, nil)
			all += text
		}
		report, _ := tm.simmer("doctor", tm.server.URL, "--api-key", tm.keys[name])
		return all + report
	}
	admins, bobs := seenBy("ann"), seenBy("bob")
	require.Regexp(tm, `\neve +3 +0 +0 .* 18 +volatile_text \(1\)\n`, admins)
	require.NotContains(tm, admins, "secret")
	require.Contains(tm, bobs, `simmer_person_requests_total{name="bob"}`)
	require.NotRegexp(tm, `\b(ann|cat|dan|eve|key#\d)\b`, bobs)
}

func aNamedKeyKeepsItsCache(tm team) {
	request := teamChat("b", teamRules, "Is this still cached?")
	first := tm.as("fay").Call(chatRoute, request)
	require.True(tm, tm.as("fay").Call("/cache/usage", nil).Get("you.admin").Bool())

	tm.write(tm.unnamedFile, tm.keys["robot"])
	tm.awaitStatus("fay", http.StatusUnauthorized)
	tm.add("fay", "--key", tm.keys["fay"])
	tm.awaitStatus("fay", http.StatusOK)
	require.JSONEq(tm, `{"name":"fay","admin":false}`, tm.as("fay").Call("/cache/usage", nil).Get("you").Raw)
	require.Greater(tm, tm.as("fay").Call(chatRoute, request).Get("timings.cache_n").Float(), 0.9*first.Get("usage.prompt_tokens").Float())
}

func aRevokedKeyIsOut(tm team) {
	bobs, eves := tm.stream("bob"), tm.stream("eve")
	tm.simmer("keys", "remove", "eve", "--keys", tm.keysFile)
	tm.awaitStatus("eve", http.StatusUnauthorized)
	select {
	case <-eves.ended:
		require.EqualValues(tm, http.StatusUnauthorized, gjson.Get(eves.last, "error.code").Int(), eves.last)
	case <-time.After(time.Minute):
		tm.Fatal("the revoked key's stream goes on")
	}
	tm.requireFlowing(bobs)
	tm.awaitLog("reloaded the keys", func() { require.NoError(tm, tm.server.command.Process.Signal(syscall.SIGHUP)) })
	tm.requireFlowing(bobs)

	refusedBefore := tm.as("ann").Metric("simmer_refused_keys_total")
	for range 50 {
		require.Equal(tm, http.StatusUnauthorized, tm.status("eve"))
	}
	require.Equal(tm, refusedBefore+50, tm.as("ann").Metric("simmer_refused_keys_total"))
	log := tm.server.log.String()
	require.Contains(tm, []int{1, 2}, strings.Count(log, `refused a key from=127.0.0.1 cause="revoked from eve"`), "a new minute may have begun")
	for _, key := range tm.keys {
		require.NotContains(tm, log, key)
	}

	tm.add("eve")
	tm.awaitStatus("eve", http.StatusOK)
	require.Contains(tm, tm.read(tm.keysFile), "# Ask Ann for a key.")
}

func aBadFileKeepsTheOldKeys(tm team) {
	good := tm.read(tm.keysFile)
	tm.keys["stranger"] = "sk-of-stranger"
	for cause, spoil := range map[string]func(){
		`keys.ini": line 3: admin must be`: func() { tm.write(tm.keysFile, "[stranger]\nkey = sk-of-stranger\nadmin = maybe\n") },
		`keys.ini": the file is empty`:     func() { tm.write(tm.keysFile, "") },
		`keys.ini: no such file`:           func() { require.NoError(tm, os.Remove(tm.keysFile)) },
		`keys.txt": the file has no key`:   func() { tm.write(tm.unnamedFile, "# none") },
	} {
		tm.awaitLog(cause, spoil)
		require.Equal(tm, []int{200, 200, 401}, []int{tm.status("bob"), tm.status("robot"), tm.status("stranger")}, cause)
		status, _ := tm.server.Try("/props", nil)
		require.Equal(tm, http.StatusUnauthorized, status)
		tm.as("ann").Call("/models?reload=1", nil)
	}
	tm.awaitLog("reloaded the keys", func() {
		tm.write(tm.keysFile, good)
		tm.write(tm.unnamedFile, tm.keys["robot"])
	})
}

func aRestartKeepsTheKeys(tm team) {
	tm.restart(syscall.SIGTERM)
	require.Positive(tm, tm.as("dan").Call(chatRoute, teamChat("b", teamRules, "Hello")).Get("timings.cache_n").Int())
	require.JSONEq(tm, `["ann","bob","cat","dan","eve","fay","key#1"]`, tm.as("ann").Call("/cache/usage", nil).Get("people.#.name").Raw)
}

func pinnedChat(question string) object { return teamChat("a", pinnedRules, question) }

func aPinServesAll(tm team) {
	tm.requireRefused("bob", "/cache/pins?name=rules", pinnedChat("Hello"), http.StatusForbidden, "admin")
	tm.as("ann").Call("/cache/pins?name=rules", pinnedChat("Hello"))
	for _, name := range []string{"bob", "eve"} {
		cached := tm.as(name).Call(chatRoute, pinnedChat("The same secret from two people")).Get("timings.cache_n").Int()
		require.Equal(tm, tm.as(name).Call("/cache/pins", nil).Get("pins.0.tokens").Int(), cached, name)
	}
	status, _ := tm.as("bob").Delete("/cache/pins/rules")
	require.Equal(tm, http.StatusForbidden, status)
	require.Empty(tm, tm.as("dan").Call("/cache/pins", nil).Get("pins").Array(), "dan may not use that model")
	require.JSONEq(tm, `["b"]`, tm.as("dan").Call("/cache/queue", nil).Get("models.#.name").Raw)
}

func eachErasesTheirOwn(tm team) {
	const secrets = `conversations.#(title%"The same secret*")#`
	tm.as("ann").AwaitZero("simmer_idle_prefills_pending", "simmer_cache_unsaved")
	own := tm.as("bob").Call("/cache/conversations", nil).Get(secrets).Array()
	require.Len(tm, own, 1)
	path, admins := "/cache/conversations/"+own[0].Get("id").Str, tm.as("ann").Call("/cache/conversations", nil)
	require.Equal(tm, "bob", admins.Get(`conversations.#(id=="`+own[0].Get("id").Str+`").owner`).Str)
	require.NotContains(tm, admins.Raw, "secret")
	for _, attempt := range []struct {
		name   string
		status int
	}{{"eve", http.StatusNotFound}, {"ann", http.StatusNotFound}, {"bob", http.StatusOK}} {
		status, reply := tm.as(attempt.name).Delete(path)
		require.Equal(tm, attempt.status, status, reply)
	}
	require.Empty(tm, tm.as("bob").Call("/cache/conversations", nil).Get(secrets).Array())
	require.NotContains(tm, tm.as("bob").Call("/cache/requests", nil).Raw, "The same secret")
	require.Len(tm, tm.as("eve").Call("/cache/conversations", nil).Get(secrets).Array(), 1)
}

func aStoredResponseOutlastsAKill(tm team) {
	request := object{"model": "b", "input": "Remember this.", "max_output_tokens": 16}
	request["previous_response_id"] = tm.as("cat").Call("/v1/responses", request).Get("id").Str
	awaitHistory(tm.T, tm.server.home, "Remember this.", "responses", "entries", "prompts")
	tm.restart(syscall.SIGKILL)
	tm.as("cat").Call("/v1/responses", request)
	status, _ := tm.as("dan").Try("/v1/responses", request)
	require.Equal(tm, http.StatusBadRequest, status)
	require.Equal(tm, "append", tm.as("cat").Call("/cache/requests", nil).Get("0.cause").Str)
}

func TestAHangupLeavesAServerWithoutKeysRunning(t *testing.T) {
	tm := team{t, &box{server: startSimmer(t, "dense", "-t", "1")}}
	tm.awaitLog("SIGHUP has no effect", func() { require.NoError(t, tm.server.command.Process.Signal(syscall.SIGHUP)) })
	tm.server.Call("/completion", object{"prompt": "a", "n_predict": 1})
	require.JSONEq(t, `[{"name":"","admin":true},[1]]`, tm.server.Call("/cache/usage", nil).Get("[you,people.#.requests]").Raw)
}
