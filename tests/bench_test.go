package tests

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
)

// benchRun is simmer bench, with a temporary folder of its own.
type benchRun struct {
	t               *testing.T
	dir, temp, json string
}

func newBenchRun(t *testing.T) benchRun {
	dir := t.TempDir()
	return benchRun{t, dir, t.TempDir(), filepath.Join(dir, "results.json")}
}

func (b benchRun) arguments(args ...string) []string {
	return slices.Concat([]string{"TMPDIR=" + b.temp, simmerBinary(b.t), "bench", "--json", b.json}, args)
}

func (b benchRun) run(args ...string) (output string, err error) {
	data, err := command("/usr/bin/env", b.dir, b.arguments(args...)...).CombinedOutput()
	b.requireNoFolder()
	return string(data), err
}

func (b benchRun) requireNoFolder() {
	left, err := os.ReadDir(b.temp)
	require.NoError(b.t, err)
	require.Empty(b.t, left)
}

func (b benchRun) results() gjson.Result {
	data, err := os.ReadFile(b.json)
	require.NoError(b.t, err)
	return gjson.ParseBytes(data)
}

// values returns a target's figure for each repeat.
func (b benchRun) values(workload, figure string, target int) (values []float64) {
	for _, value := range b.results().Get(`workloads.#(name=="` + workload + `").figures.#(name=="` + figure + `").targets.` + strconv.Itoa(target) + ".values").Array() {
		values = append(values, value.Float())
	}
	require.NotEmpty(b.t, values, workload+" "+figure)
	return values
}

func TestBenchComparesSimmerWithLlamaServer(t *testing.T) {
	t.Parallel()
	reference := os.Getenv("SIMMER_REFERENCE_SERVER")
	if reference == "" {
		t.Skip("this engine came without llama-server")
	}
	b := newBenchRun(t)
	chart := filepath.Join(b.dir, "chart.svg")
	output, err := b.run(testkit.Model(t, "dense"), reference, "-t", "1", "-c", "2048", "--api-key", "sesame",
		"--workloads", "restart:0.2,turns:0.001,turns", "--repeats", "2", "--chart", chart)
	require.NoError(t, err, output)
	require.Contains(t, output, "A over B")
	require.Contains(t, output, "Skipped: it needs a context of about 26")
	require.NotContains(t, output+b.results().Raw, "sesame")
	require.FileExists(t, chart)

	require.Equal(t, "[0,1,1,0]", b.results().Get("workloads.0.runs.#.target").Raw)
	require.Greater(t, slices.Min(b.values("restart", "hit_rate", 0)), 0.9)
	require.Less(t, slices.Max(b.values("restart", "hit_rate", 1)), 0.01)
	require.Equal(t, b.values("turns", "sent_tokens", 0), b.values("turns", "sent_tokens", 1))
	require.InDelta(t, 1, b.values("turns", "prefilled_over_least", 0)[1], 0.05)
}

func TestBenchFindsARunningServerColdInEachRepeat(t *testing.T) {
	t.Parallel()
	server, b := startSimmer(t, "dense", "-t", "1", "--api-key", "sesame"), newBenchRun(t)
	output, err := b.run(server.URL)
	require.Error(t, err)
	require.Contains(t, output, "give the server's key with --api-key")

	// A request in each protocol, which all render to the same prompt.
	system := strings.Repeat("Answer in a word. ", 60)
	file := filepath.Join(b.dir, "requests.jsonl")
	require.NoError(t, os.WriteFile(file, []byte(strings.ReplaceAll(`{"messages":[{"role":"system","content":"S"},{"role":"user","content":"Hi"}]}
{"system":"S","max_tokens":4000,"messages":[{"role":"user","content":"Hi"}]}
{"broken
{"instructions":"S","input":"Hi"}
{"prompt":"S","n_predict":3}`, `"S"`, `"`+system+`"`)), 0o600))
	output, err = b.run(server.URL+"/v1", server.URL, "--api-key", "sesame", "--workloads", "prefill:0.3,restart", "--replay", file, "--repeats", "2")
	require.NoError(t, err, output)
	require.Contains(t, output, "cannot be restarted")
	require.Contains(t, output, "leaving out line 3")
	for target := range 2 {
		require.Less(t, slices.Max(b.values("prefill", "hit_rate", target)), 0.05)
	}
	runs := b.results().Get(`workloads.#(name=="replay").runs.#.requests`).Array()
	require.Len(t, runs, 4)
	for _, requests := range runs {
		size := requests.Get("0.prompt_tokens").Int()
		require.Less(t, requests.Get("0.cached_tokens").Int(), size/10)
		for _, later := range []string{"1", "2"} {
			require.InDelta(t, size, requests.Get(later+".prompt_tokens").Int(), 20)
			require.Greater(t, requests.Get(later+".cached_tokens").Int(), size*8/10)
		}
		require.EqualValues(t, 3, requests.Get("3.generated_tokens").Int())
	}
}

func TestAnInterruptedBenchKeepsItsResultsAndLeavesNothingElse(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGQUIT} {
		t.Run(signal.String(), func(t *testing.T) { interruptBench(t, signal) })
	}
}

func interruptBench(t *testing.T, signal os.Signal) {
	b := newBenchRun(t)
	// Like a user's script, it does not hand its process over to the server.
	script, ids := filepath.Join(b.dir, "serve.sh"), filepath.Join(b.dir, "ids")
	require.NoError(t, os.WriteFile(script, []byte("#!/bin/sh\n[ $1 = --list-devices ] || echo $$ >>"+ids+"\n"+simmerBinary(t)+" \"$@\"\n"), 0o700))
	cmd := command("/usr/bin/env", b.dir, b.arguments(script, "-m", testkit.Model(t, "dense"), "-t", "1", "--workloads", "prefill:0.1,decode:100", "--repeats", "1")...)
	progress, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	for lines := bufio.NewScanner(progress); lines.Scan() && !strings.Contains(lines.Text(), "decode on A"); {
	}
	var groups []string
	require.Eventually(t, func() bool {
		data, _ := os.ReadFile(ids)
		groups = strings.Fields(string(data))
		return len(groups) == 3
	}, time.Minute, 20*time.Millisecond)
	require.NoError(t, cmd.Process.Signal(signal))
	require.Error(t, cmd.Wait())

	b.requireNoFolder()
	require.Len(t, b.values("prefill", "cold_prefill", 0), 1)
	for _, group := range groups {
		require.Eventually(t, func() bool { return !isRunning(t, group) }, 10*time.Second, 20*time.Millisecond)
	}
}

// isRunning reports whether a process group has a member that is not a zombie.
func isRunning(t *testing.T, group string) bool {
	listing, err := exec.Command("ps", "-A", "-o", "pgid=,stat=").Output()
	require.NoError(t, err)
	return regexp.MustCompile(`(?m)^\s*` + group + `\s+[^Z\s]`).Match(listing)
}

func TestBenchQuotesAServerThatDoesNotStart(t *testing.T) {
	b := newBenchRun(t)
	model := filepath.Join(b.dir, "text.gguf")
	require.NoError(t, os.WriteFile(model, []byte("hello"), 0o600))
	output, err := b.run(model)
	require.Error(t, err)
	require.Contains(t, output, "not a GGUF file")
	require.NoFileExists(t, b.json)
}
