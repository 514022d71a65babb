package tests

import (
	"encoding/json/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"simmer/internal/testkit"
)

var pinnedRules = "Rules:" + strings.Repeat(" Massachusetts Mediterranean Philadelphia archaeological pharmaceutical", 20)

func underTeamRules(question string) object {
	return object{
		"messages":   []object{message("system", pinnedRules), message("user", question)},
		"max_tokens": 2, "temperature": 0, "logprobs": true, "top_logprobs": 20,
	}
}

// pinFile saves a request as Notepad does.
func pinFile(t *testing.T, request any) string {
	text, err := json.Marshal(request)
	require.NoError(t, err)
	text, err = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(append(text, "\r\n"...))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "team.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return path
}

// requirePinServes sends a first request under a key, which must have all of the one pin cached and nothing more.
func (p *process) requirePinServes(key string, request object) {
	p.T.Helper()
	p.Headers = map[string]string{"X-Api-Key": key}
	cached, _ := cachedOf(p, request)
	require.Greater(p.T, cached, int64(500))
	require.Equal(p.T, p.Call("/cache/pins", nil).Get("pins.0.tokens").Int(), cached)
}

func TestAPinOutlastsAFloodAndARestart(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		p := startSimmer(t, kind, "-t", "1", "-c", "2048", "--cache-ram", "1", "--cache-disk", "2",
			"--api-key", "flooder,first,second,third", "--pin", pinFile(t, underTeamRules("Hello")))
		p.Headers = map[string]string{"X-Api-Key": "flooder"}
		hasEvicted := func(tier string) bool { return p.Metric(`simmer_evictions_total{tier="`+tier+`"}`) > 4 }
		for seed := uint64(0); !hasEvicted("pool") || !hasEvicted("ram") || !hasEvicted("disk"); seed++ {
			require.Less(t, seed, uint64(100))
			p.Call("/completion", object{"prompt": testkit.Tokens(testkit.Rand(seed), 1500), "n_predict": 1})
		}
		request := underTeamRules("A secret that two people happen to send")
		p.requirePinServes("first", request)
		p.requirePinServes("second", request)

		p = p.restart(syscall.SIGKILL)
		p.requirePinServes("third", request)
		require.Less(t, p.Metric("llamacpp:prompt_tokens_total"), 2*len(p.PromptTokens(request))-500, "only the cold run computed the prefix")
	})
}

func TestAPinAndTheListOutlastAnUnloadAndAKill(t *testing.T) {
	p := startSeveral(t, modelsDir(t, map[string]string{"a.gguf": "hybrid", "b.gguf": "dense"}), "--models-max", "1", "--api-key", "admin,first,second")
	p.Headers = map[string]string{"X-Api-Key": "admin"}
	request := with(underTeamRules("What does \x1b[31m the parser do?"), object{"model": "a"})
	p.Call("/cache/pins?name=team", request)
	p.requirePinServes("admin", request)

	p.Call(chatRoute, with(request, object{"model": "b", "cache_prompt": false}))
	require.False(t, p.Call("/cache/pins", nil).Get("pins.0.ready").Bool())
	listed, err := runCommand(t, p.home, nil, "cache", "list", p.URL, "--api-key", "admin")
	require.NoError(t, err, listed)
	require.Regexp(t, `(?s) a +\d+ +[\d.]+ .iB +disk +(now|\d+ seconds? ago) +"What does \\x1b\[31m the parser do\?"\n.*team +a `, listed)
	require.Equal(t, `["unloaded","loaded"]`, p.modelStatuses(), "listing loads nothing")
	p.requirePinServes("first", request)

	p = p.restart(syscall.SIGKILL)
	p.requirePinServes("second", request)
	p.Call(chatRoute, with(request, object{"model": "b", "cache_prompt": false}))
	p.Headers["X-Api-Key"] = "admin"
	all := p.Call("/cache/conversations", nil)
	require.Equal(t, "[false,false,true]", all.Get("conversations.#.own").Raw)
	for _, path := range []string{"/cache/conversations/" + all.Get("conversations.2.id").Str, "/cache/pins/team"} {
		status, body := p.Delete(path)
		require.Equal(t, http.StatusOK, status, body)
	}

	p = p.restart(syscall.SIGKILL)
	p.Headers = map[string]string{"X-Api-Key": "admin"}
	cached, _ := cachedOf(p, request)
	require.Zero(t, cached)

	p.Call("/cache/pins?name=team", request)
	p.stop(syscall.SIGTERM)
	require.NotEmpty(t, filesWith(t, p.home, []byte("Massachusetts")))
	cleared, err := runCommand(t, p.home, nil, "cache", "clear")
	require.NoError(t, err, cleared)
	require.Empty(t, filesWith(t, p.home, []byte("Massachusetts")))
}

func TestAPinOutlastsSleepWithoutTheDisk(t *testing.T) {
	p := startSimmer(t, "swa", "-t", "1", "-c", "2048", "--cache-disk", "0", "--sleep-idle-seconds", "1")
	p.Call("/cache/pins?name=team", underTeamRules("Hello"))
	p.awaitReply("/props", "is_sleeping", "true")
	p.requirePinServes("", underTeamRules("Good morning"))
	require.Empty(t, filesWith(t, p.home, []byte("Massachusetts")))
}

func TestABadPinFileStopsTheStart(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.json")
	require.NoError(t, os.WriteFile(broken, []byte("{\r\n\"messages\": [\r\n,]}"), 0o600))
	for path, want := range map[string]string{
		broken: "line 3",
		pinFile(t, []object{underTeamRules("a"), underTeamRules("b")}): "it has 2 requests",
		pinFile(t, object{"prompt": "Hello"}):                          "must be a request for",
		pinFile(t, object{"messages": []object{message("user", "a")}}): "no system prompt and no tools",
	} {
		p := spawn(t, simmerBinary(t), t.TempDir(), []string{"-m", testkit.Model(t, "dense"), "-c", "2048", "--pin", path})
		require.False(t, p.awaitHealth())
		require.Contains(t, p.log.String(), want)
		require.Contains(t, p.log.String(), "--pin")
	}
}
