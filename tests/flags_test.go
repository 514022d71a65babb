package tests

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
)

var small = []string{"-c", "256", "-t", "1", "--no-warmup"}

func startSmall(t *testing.T, args ...string) *process {
	return startSimmer(t, "dense", slices.Concat(small, args)...)
}

// requireSameRendering allows one difference: where a format drops the system prompt, Simmer must keep it.
func requireSameRendering(t *testing.T, reference, simmer *process) {
	turns := []object{message("system", " Be brief. "), message("user", "Grüße\n"), message("assistant", " Hello. "), message("user", "Bye")}
	for _, messages := range [][]object{turns, turns[:2], turns[1:]} {
		request := object{"messages": messages}
		want, got := reference.Call("/apply-template", request).Get("prompt").Str, simmer.Call("/apply-template", request).Get("prompt").Str
		if messages[0]["role"] == "system" && !strings.Contains(want, "Be brief.") {
			require.Contains(t, got, "Be brief.")
		} else {
			require.Equal(t, want, got)
		}
	}
}

func TestBuiltInTemplatesRenderAsLlamaServers(t *testing.T) {
	require.Contains(t, llama.ChatFormats(), "llama3")
	for _, name := range llama.ChatFormats() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Without --no-jinja, llama-server takes the name itself for the template.
			reference := startReference(t, "dense", slices.Concat(small, []string{"--no-jinja", "--chat-template", name})...)
			requireSameRendering(t, reference, startSmall(t, "--chat-template", name))
		})
	}
}

func TestNoJinjaTakesTheNearestBuiltInTemplate(t *testing.T) {
	args := slices.Concat(small, []string{"--no-jinja", "--chat-template", "{{ '<start_of_turn>' }}"})
	requireSameRendering(t, startReference(t, "dense", args...), startSimmer(t, "dense", args...))
}

func TestFlagsGiveRequestsTheirDefaults(t *testing.T) {
	complete := func(p *process) string { return p.Call("/completion", object{"prompt": "a"}).Get("content").Str }
	chat := func(p *process) string {
		return p.Call(chatRoute, object{"messages": []object{message("user", "a")}}).Get("choices.0.message.content").Str
	}
	server := startSmall(t, "--grammar", `root ::= "one\ntwo"`, "-r", `\n`)
	require.Equal(t, []string{"one", "one"}, []string{complete(server), chat(server)})
	server = startSmall(t, "-j", `{"const": true}`)
	require.Equal(t, []string{"true", "true"}, []string{strings.TrimSpace(complete(server)), strings.TrimSpace(chat(server))})
	require.Equal(t, "own", server.Call("/completion", object{"prompt": "a", "grammar": `root ::= "own"`}).Get("content").Str)
}

func TestAModelFromAURL(t *testing.T) {
	server := launch(t, simmerBinary(t), t.TempDir(), append([]string{"-mu", startHub(t).URL + "/tiny.gguf"}, small...))
	require.Equal(t, "tiny.gguf", server.Call("/v1/models", nil).Get("data.0.id").Str)
}

func TestTheLogFlags(t *testing.T) {
	const notice = "--threads-http has no effect: each connection has its own goroutine"
	logOf := func(args ...string) string {
		server := startSmall(t, append(args, "--threads-http", "2")...)
		server.stop(syscall.SIGTERM)
		return server.log.String()
	}
	file := filepath.Join(t.TempDir(), "log")
	require.Empty(t, logOf("--log-disable"))
	warnings := logOf("-lv", "2", "--no-log-prefix")
	require.Regexp(t, "^"+notice+"\n", warnings)
	require.NotContains(t, warnings, "listening")
	require.Contains(t, logOf("--no-log-timestamps", "--log-colors", "on", "--log-file", file), "\x1b[33mWARN "+notice+"\x1b[0m\nINFO ")
	verbose := logOf("-v", "--log-file", file)
	require.Regexp(t, `(?m)^\d{4}/\d\d/\d\d [\d:]{8} INFO listening on`, verbose)
	require.Contains(t, verbose, "llama_model_loader")
	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	require.True(t, strings.HasPrefix(string(saved), "WARN "+notice+"\n"))
	require.Contains(t, string(saved), "llama_model_loader")
}

func TestEachLineOfAJSONLogIsAnObject(t *testing.T) {
	file := filepath.Join(t.TempDir(), "log")
	server := startSmall(t, "--log-jsonl", "-v", "--log-colors", "on", "--log-file", file, "--threads-http", "2")
	server.awaitListening()
	server.stop(syscall.SIGTERM)
	levels := map[string]string{}
	for line := range strings.Lines(server.log.String()) {
		require.True(t, gjson.Valid(line), line)
		require.Equal(t, `["type","time","level","msg"]`, gjson.Get(line, "@keys").Raw)
		word, _, _ := strings.Cut(gjson.Get(line, "msg").Str, " ")
		levels[word] = gjson.Get(line, "level").Str
	}
	require.Subset(t, levels, map[string]string{"--threads-http": "warn", "listening": "info", "llama_model_loader:": "debug"})
	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	require.ElementsMatch(t, strings.Split(server.log.String(), "\n"), strings.Split(string(saved), "\n"))

	failure, err := command(simmerBinary(t), t.TempDir(), "-m", "missing.gguf", "--port", "0", "--log-jsonl").Output()
	require.Error(t, err)
	require.Regexp(t, `"level":"error","msg":"[^\n]*missing.gguf`, string(failure))
}

func TestEachHostIsServed(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's name must be short.
	launch(t, simmerBinary(t), t.TempDir(), append([]string{"-m", testkit.Model(t, "dense"), "--host", "s.sock,127.0.0.1"}, small...))
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", "s.sock") }}}
	response, err := client.Get("http://localhost/health")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

func TestBashCompletesFlags(t *testing.T) {
	script := `source <("$0" --completion-bash); _simmer simmer --ctx-s; echo "${COMPREPLY[@]}"`
	output, err := exec.Command("bash", "-c", script, testkit.Path(t, "bin/simmer")).Output()
	require.NoError(t, err)
	require.Equal(t, "--ctx-size\n", string(output))
}
