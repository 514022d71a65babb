package tests

import (
	"bufio"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// team is a server with the models a and b, and the people who use it. Each step of a test has a copy with its own T.
type team struct {
	*testing.T
	*box
}

// box is what lasts from step to step.
type box struct {
	server *process
	// keysFile is that of --keys, and unnamedFile that of --api-key-file.
	keysFile, unnamedFile string
	// keys has revoked ones too, by name.
	keys map[string]string
}

// step ends the whole test if it fails, since the later ones build on it.
func (tm team) step(name string, run func(team)) {
	if !tm.Run(name, func(t *testing.T) { run(team{t, tm.box}) }) {
		tm.Fatal(tm.server.log)
	}
}

func (tm team) restart(signal syscall.Signal) { tm.server = tm.server.restart(signal) }

func (tm team) as(name string) testkit.Client {
	require.Contains(tm, tm.keys, name)
	return testkit.Client{T: tm.T, URL: tm.server.URL, Headers: map[string]string{"Authorization": "Bearer " + tm.keys[name]}}
}

// simmer runs a subcommand that must succeed, and returns what it prints.
func (tm team) simmer(args ...string) (out, notes string) {
	tm.Helper()
	var stderr strings.Builder
	cmd := command(simmerBinary(tm), tm.TempDir(), args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(tm, err, stderr.String())
	return string(stdout), stderr.String()
}

func (tm team) add(name string, rights ...string) {
	key, _ := tm.simmer(append([]string{"keys", "add", name, "--keys", tm.keysFile}, rights...)...)
	tm.keys[name] = strings.TrimSpace(key)
}

func (tm team) write(file, text string) { require.NoError(tm, os.WriteFile(file, []byte(text), 0o600)) }

func (tm team) read(file string) string {
	text, err := os.ReadFile(file)
	require.NoError(tm, err)
	return string(text)
}

// awaitLog makes a change, and waits for the server to log the words after that.
func (tm team) awaitLog(words string, change func()) {
	tm.Helper()
	before := len(tm.server.log.String())
	change()
	require.Eventually(tm, func() bool { return strings.Contains(tm.server.log.String()[before:], words) }, time.Minute, 5*time.Millisecond, words)
}

// status is that of a request that needs only a key.
func (tm team) status(name string) int {
	status, _ := tm.as(name).Try("/props", nil)
	return status
}

// awaitStatus gives the server the two seconds that it may take to follow a file.
func (tm team) awaitStatus(name string, want int) {
	tm.Helper()
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if tm.status(name) == want {
			return
		}
	}
	require.Equal(tm, want, tm.status(name), name)
}

func (tm team) requireRefused(name, path string, body any, status int, cause string) {
	tm.Helper()
	got, reply := tm.as(name).Try(path, body)
	require.Equal(tm, status, got, "%s: %s", path, reply.Raw)
	require.Contains(tm, reply.Get("error.message").String(), cause)
}

// usageOf is a person's counts, as the admin sees them.
func (tm team) usageOf(name string) gjson.Result {
	return tm.as("ann").Call("/cache/usage", nil).Get(`people.#(name=="` + name + `")`)
}

func teamChat(model, system, question string) object {
	return object{"model": model, "messages": []object{message("system", system), message("user", question)}, "max_tokens": 3, "ignore_eos": true}
}

// endlessStream is a reply that is read until the server ends it, or the client leaves.
type endlessStream struct {
	events atomic.Int64
	// last is set once ended is closed.
	last  string
	ended chan struct{}
	leave func()
}

func (tm team) stream(name string) *endlessStream {
	response := tm.as(name).Send("/completion", object{"model": "a", "prompt": "Count.", "ignore_eos": true, "stream": true}) //nolint:bodyclose // leave does
	s := &endlessStream{ended: make(chan struct{}), leave: func() { _ = response.Body.Close() }}
	tm.Cleanup(s.leave)
	require.Equal(tm, http.StatusOK, response.StatusCode)
	go func() {
		defer close(s.ended)
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if data, isEvent := strings.CutPrefix(lines.Text(), "data: "); isEvent {
				s.last = data
				s.events.Add(1)
			}
		}
	}()
	return s
}

// requireFlowing waits for more events than can have been on their way.
func (tm team) requireFlowing(s *endlessStream) {
	tm.Helper()
	enough := s.events.Load() + 200
	require.Eventually(tm, func() bool { return s.events.Load() > enough }, time.Minute, time.Millisecond)
}

// startTeam starts a server whose only admin in the keys file is ann. fay has a key without a name.
func startTeam(t *testing.T, args ...string) team {
	dir := t.TempDir()
	tm := team{t, &box{keysFile: filepath.Join(dir, "keys.ini"), unnamedFile: filepath.Join(dir, "keys.txt"), keys: map[string]string{"fay": "sk-of-fay", "robot": "sk-of-robot"}}}
	tm.write(tm.unnamedFile, tm.keys["fay"]+"\n"+tm.keys["robot"]+"\n")
	tm.write(tm.keysFile, "# Ask Ann for a key.\n")
	tm.add("ann", "--admin")
	tm.add("bob", "--weight", "2")
	tm.add("cat", "--max-requests", "1")
	tm.add("dan", "--models", "b")
	tm.add("eve")
	// With a shifting context, a stream of model a goes on for as long as a step needs it.
	models := modelsDir(t, map[string]string{"a.gguf": "dense", "b.gguf": "hybrid"})
	tm.server = startSeveral(t, models, append([]string{"--keys", tm.keysFile, "--api-key-file", tm.unnamedFile, "--context-shift"}, args...)...)
	return tm
}
