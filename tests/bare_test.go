package tests

import (
	"bufio"
	"fmt"
	"iter"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

const (
	bareContext, bareBatch    = "4096", "512"
	barePrompt, bareGenerated = 512, 64
	// bareTime is how long new rounds are started for.
	bareTime = 110 * time.Second
)

// continuer yields bareGenerated greedy tokens, each as soon as it has it.
type continuer func(prompt []int32) iter.Seq[int64]

// startBareLoop builds testdata/bare.cpp against the engine that package llama is set up for.
func startBareLoop(b *testing.B, threads string) continuer {
	listed, err := exec.Command("go", "list", "-f", `{{join .CgoCPPFLAGS "\n"}}{{"\n"}}{{join .CgoLDFLAGS "\n"}}`, "simmer/llama").Output()
	require.NoError(b, err)
	flags, program := strings.Split(strings.TrimSpace(string(listed)), "\n"), filepath.Join(b.TempDir(), "bare")
	built, err := exec.Command("c++", append([]string{"-O2", "-std=c++17", "-o", program, "testdata/bare.cpp"}, flags...)...).CombinedOutput()
	require.NoError(b, err, "%s", built)

	libraries := flags[slices.IndexFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "-L") })][len("-L"):]
	loop := command(program, b.TempDir(), testkit.Model(b, "trained"), libraries, threads, bareContext, bareBatch, strconv.Itoa(bareGenerated))
	log := &testkit.Log{}
	loop.Stderr = log
	input, err := loop.StdinPipe()
	require.NoError(b, err)
	output, err := loop.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, loop.Start())
	b.Cleanup(func() {
		_ = loop.Process.Kill()
		_ = loop.Wait()
	})
	lines := bufio.NewReader(output)
	return func(prompt []int32) iter.Seq[int64] {
		return func(yield func(int64) bool) {
			_, err := fmt.Fprintln(input, len(prompt), strings.Trim(fmt.Sprint(prompt), "[]"))
			require.NoError(b, err, log)
			for range bareGenerated {
				var token int64
				_, err := fmt.Fscanln(lines, &token)
				require.NoError(b, err, log)
				if !yield(token) {
					return
				}
			}
		}
	}
}

func overHTTP(server *process) continuer {
	return func(prompt []int32) iter.Seq[int64] {
		return func(yield func(int64) bool) {
			request := object{"prompt": prompt, "n_predict": bareGenerated, "temperature": 0, "ignore_eos": true, "stream": true}
			for chunk := range server.Stream("/completion", request) {
				if chunk.Get("stop").Bool() {
					require.Zero(server.T, chunk.Get("timings.cache_n").Int())
				} else if !yield(chunk.Get("tokens.0").Int()) {
					return
				}
			}
			// The cache's copying must not slow the other side down.
			awaitRest(server)
		}
	}
}

// timedRun has rates in tokens per second, as the reader of the tokens sees them.
type timedRun struct {
	tokens          []int64
	prefill, decode float64
}

func (c continuer) timed(prompt []int32) (run timedRun) {
	start := time.Now()
	var first, last time.Time
	for token := range c(prompt) {
		if last, run.tokens = time.Now(), append(run.tokens, token); first.IsZero() {
			first = last
		}
	}
	run.prefill, run.decode = float64(len(prompt))/first.Sub(start).Seconds(), float64(len(run.tokens)-1)/last.Sub(first).Seconds()
	return run
}

// Simmer has its caches on, and each round a prompt of its own. The two take turns in going first.
func BenchmarkBesideABareLoop(b *testing.B) {
	threads := strconv.Itoa(runtime.GOMAXPROCS(0))
	bare := startBareLoop(b, threads)
	simmer := overHTTP(startSimmer(b, "trained", "--spec-type", "none", "-t", threads, "-c", bareContext, "-ub", bareBatch))
	figures, sameReplies := map[string][]float64{}, 0
	for round, start := 0, time.Now(); round < 4 || time.Since(start) < bareTime; round++ {
		prompt := testkit.Tokens(testkit.Rand(uint64(round)), barePrompt)
		prompt[0] = 256 + int32(round)
		var own, other timedRun
		if round%2 == 0 {
			own, other = simmer.timed(prompt), bare.timed(prompt)
		} else {
			other, own = bare.timed(prompt), simmer.timed(prompt)
		}
		require.Len(b, own.tokens, bareGenerated)
		if round == 0 { // it has mapped the weights in
			continue
		}
		if slices.Equal(own.tokens, other.tokens) {
			sameReplies++
		}
		for unit, value := range map[string]float64{
			"prefill-tokens/s": own.prefill, "bare-prefill-tokens/s": other.prefill, "prefill-ratio": own.prefill / other.prefill,
			"decode-tokens/s": own.decode, "bare-decode-tokens/s": other.decode, "decode-ratio": own.decode / other.decode,
		} {
			figures[unit] = append(figures[unit], value)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		slices.Sort(values)
		n := len(values)
		b.ReportMetric(values[n/2], unit)
		b.Logf("%s: median %.3f, quartiles %.3f to %.3f, range %.3f to %.3f", unit, values[n/2], values[n/4], values[3*n/4], values[0], values[n-1])
	}
	// Rounding may part them, since Simmer's pool holds the cells elsewhere.
	b.Logf("%d of %d replies are the same", sameReplies, len(figures["decode-ratio"]))
	require.Positive(b, sameReplies)
}
