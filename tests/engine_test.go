package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func greedyAfter(tokens int) object {
	return object{"prompt": testkit.Tokens(testkit.Rand(1), tokens), "temperature": 0, "n_predict": 8, "n_probs": 20}
}

func requireSameGreedyReply(t *testing.T, reference, simmer *process, tokens int) {
	t.Helper()
	want, got := reference.Call("/completion", greedyAfter(tokens)), simmer.Call("/completion", greedyAfter(tokens))
	require.Positive(t, requireSameTokens(t, want.Get("completion_probabilities"), got.Get("completion_probabilities")))
}

func TestRopeAndOverridesComputeWhatLlamaServerDoes(t *testing.T) {
	for _, line := range []string{
		"dense --rope-freq-base 500 --rope-freq-scale 0.5 --yarn-attn-factor 1.2",
		"dense --rope-scaling yarn --rope-scale 8 --yarn-orig-ctx 64 --yarn-ext-factor 0.5 --yarn-beta-fast 2 --yarn-beta-slow 0.1",
		"yarn --rope-scaling none",
		"dense --shard " + testkit.Shard(t, 1),
		"dense -ctk f8_e4m3 -ctv f8_e4m3",
		"hybrid --override-kv lfm2.rope.freq_base=float:50,tokenizer.ggml.add_bos_token=bool:true",
		"swa --swa-full --override-kv gemma3.attention.sliding_window=int:32",
	} {
		t.Run(line, func(t *testing.T) {
			args := strings.Fields(line + " -c 512 -t 1")
			requireSameGreedyReply(t, startReference(t, args[0], args[1:]...), startSimmer(t, args[0], args[1:]...), 300)
		})
	}
}

func TestRopeScalingServesBeyondTheTrainedContext(t *testing.T) {
	const short, stretch = "-t 1 -c 2048 --override-kv llama.context_length=int:256", " --rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 256"
	status, _ := startSimmer(t, "dense", strings.Fields(short)...).Try("/completion", greedyAfter(900))
	require.Equal(t, http.StatusBadRequest, status)

	// Not every llama-server passes the context that the header names, so it keeps the long one.
	reference := startReference(t, "dense", strings.Fields("-t 1 -c 2048"+stretch)...)
	requireSameGreedyReply(t, reference, startSimmer(t, "dense", strings.Fields(short+stretch)...), 900)
}

func TestStoredStateServesOnlyItsOwnSettings(t *testing.T) {
	home := t.TempDir()
	for _, run := range []struct {
		flags string
		warm  bool
	}{
		{"", false},
		{"--rope-scale 2", false},
		{"--override-kv llama.rope.freq_base=float:50", false},
		{"--shard " + testkit.Shard(t, 1), false},
		{"-ctk f8_e4m3", false},
		{"-ctk f8_e4m3 -lm dio", true},
		{"--rope-freq-scale 0.5", true},
		{"--no-mmap -ngl 0 --poll 0 --no-warmup", true},
	} {
		args := append([]string{"-m", testkit.Model(t, "dense")}, strings.Fields("-t 1 -c 1024 "+run.flags)...)
		simmer := launch(t, simmerBinary(t), home, args)
		require.Equal(t, run.warm, simmer.Call("/completion", greedyAfter(600)).Get("timings.cache_n").Int() > 0, run.flags)
		simmer.stop(syscall.SIGTERM)
	}
}

func TestASlotsContextIsLlamaServers(t *testing.T) {
	for _, line := range []string{"-np 2 --kv-unified-per-slot 256", "-c 512 -no-kvu"} {
		args := strings.Fields(line + " -t 1 --no-warmup")
		var outcomes [][]int64
		for _, server := range []*process{startReference(t, "dense", args...), startSimmer(t, "dense", args...)} {
			status, _ := server.Try("/completion", greedyAfter(300))
			outcomes = append(outcomes, []int64{int64(status), server.Call("/props", nil).Get("default_generation_settings.n_ctx").Int()})
		}
		require.Equal(t, outcomes[0], outcomes[1], line)
	}
}

func TestLazyModeLeavesEmbeddingsInTheFile(t *testing.T) {
	model := generateArchitectures(t, "--arch", "^gemma4$")[0]
	for mode, lazy := range map[string]bool{"on": true, "auto": false} {
		server := launch(t, simmerBinary(t), t.TempDir(), append([]string{"-m", model, "-v", "--lazy-mode", mode}, small...))
		require.Equal(t, lazy, strings.Contains(server.log.String(), "lazy read enabled"), mode)
	}
}

func TestACacheTypeThatAModelCannotTakeIsNamed(t *testing.T) {
	model := generateArchitectures(t, "--arch", "^deepseek2$")[0]
	output, err := command(simmerBinary(t), t.TempDir(), "-m", model, "--port", "0", "-ctk", "f8_e4m3", "-ctv", "f8_e4m3").CombinedOutput()
	require.Error(t, err)
	require.Regexp(t, "cannot create the context: .*FP8 cache is not supported", string(output))
}

func TestFitSaysWhatItChose(t *testing.T) {
	const noRoom = "-t 1 -dev none --fit-target 2000000000 --fit-ctx 1000 "
	for flags, pool := range map[string]int{"": 1024, "-c 2048": 2048, "-c 0": 131072, "--fit off": 131072} {
		log := startSimmer(t, "dense", strings.Fields(noRoom+flags)...).log.String()
		require.Contains(t, log, fmt.Sprint("pool=", pool), flags)
		require.Equal(t, flags == "", strings.Contains(log, "--fit chose -c 1024"), log)
	}
}

func TestWorkersKeepToTheirCPUs(t *testing.T) {
	cpusOf := func(statusFile string) string {
		status, _ := os.ReadFile(statusFile)
		return strings.TrimPrefix(regexp.MustCompile(`Cpus_allowed_list:\t\S+`).FindString(string(status)), "Cpus_allowed_list:\t")
	}
	if runtime.GOOS != "linux" || !strings.HasPrefix(cpusOf("/proc/self/status"), "0-") {
		t.Skip("this needs Linux, and its first two CPUs")
	}
	simmer := startSimmer(t, "dense", "-c", "256", "-t", "2", "-C", "0x1", "-Cr", "1-1", "--cpu-strict", "1")
	simmer.Call("/completion", object{"prompt": "Hello", "n_predict": 2})
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", simmer.command.Process.Pid))
	require.NoError(t, err)
	threads := map[string]int{}
	for _, file := range files {
		threads[cpusOf(file)]++
	}
	require.Equal(t, []int{1, 1}, []int{threads["0"], threads["1"]}, threads)
}
