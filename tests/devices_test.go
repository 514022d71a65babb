package tests

import (
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestAnRPCServerTakesOneModelAtATime(t *testing.T) {
	dir := modelsDir(t, map[string]string{"a.gguf": "dense", "b.gguf": "swa"})
	output, err := command(simmerBinary(t), t.TempDir(), "--rpc", testkit.StartDevice(t), "--models-dir", dir, "--port", "0").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "add --models-max 1")
}

func TestPlacementFlagsReachTheDevice(t *testing.T) {
	weightsLine := func(args ...string) string {
		return regexp.MustCompile(`weights: .*`).FindString(startSmall(t, append([]string{"--rpc", testkit.StartDevice(t)}, args...)...).log.String())
	}
	require.NotEqual(t, weightsLine("-lm", "none"), weightsLine("-lm", "none", "-ncffn", "6"))

	const onDevice = ": using RPC0["
	projector := []string{"-v", "--mmproj", testkit.Model(t, "projector"), "-dev", "none"}
	require.NotContains(t, startSmall(t, append([]string{"--rpc", testkit.StartDevice(t)}, projector...)...).log.String(), onDevice)
	require.Contains(t, startSmall(t, append([]string{"--rpc", testkit.StartDevice(t), "-mmdev", "RPC0"}, projector...)...).log.String(), onDevice)
}

func TestAnExpertCacheSaysWhatItLacks(t *testing.T) {
	for lack, args := range map[string][]string{"layers on a GPU": {"-dev", "none"}, "a model with experts": {"--rpc", testkit.StartDevice(t)}} {
		args = append(args, "-m", testkit.Model(t, "dense"), "--port", "0", "--moe-cache-mib", "8")
		output, err := command(simmerBinary(t), t.TempDir(), append(args, small...)...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), "--moe-cache-mib needs "+lack)
	}
}

func TestAnExpertCacheKeepsTheReply(t *testing.T) {
	reply := func(args ...string) (tokens, log string) {
		args = slices.Concat([]string{"--rpc", testkit.StartDevice(t), "-m", generateArchitectures(t, "--arch", "^qwen3moe$")[0], "-v", "-cmoe"}, small, args)
		server := launch(t, simmerBinary(t), t.TempDir(), args)
		return server.Call("/completion", object{"prompt": []int{10, 11, 12}, "temperature": 0, "n_predict": 8, "return_tokens": true}).Get("tokens").Raw, server.log.String()
	}
	want, _ := reply()
	got, log := reply("--moe-cache-mib", "8", "--moe-cache-cpu-share", "0.5")
	require.Regexp(t, `RPC0\S+ MoE cache size = +7\.\d+ MiB .* 50% of the misses`, log)
	require.Equal(t, want, got)
}
