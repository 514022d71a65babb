package tests

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// startDevice returns the address of an RPC server, which the engine takes for a GPU.
func startDevice(t *testing.T) string {
	reference := os.Getenv("SIMMER_REFERENCE_SERVER")
	if reference == "" {
		t.Skip("this engine came without its servers")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	host, port, _ := net.SplitHostPort(address)
	server := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(reference), "ggml-rpc-server"), "-H", host, "-p", port, "-t", "1", "-d", "CPU")
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 10*time.Millisecond)
	return address
}

func greedyOn(model string) object {
	request := greedyAfter(40)
	request["model"], request["cache_prompt"] = model, false
	return request
}

func TestTheMemoryMarginUnloadsOnlyWhereADeviceIsFull(t *testing.T) {
	const beyondAnyDevice = "2000000000"
	dir := modelsDir(t, map[string]string{"a.gguf": "dense", "b.gguf": "swa"})
	for _, c := range []struct{ margin, layers, statuses string }{
		{"1", "all", `["loaded","loaded"]`},
		{beyondAnyDevice, "all", `["unloaded","loaded"]`},
		{beyondAnyDevice, "0", `["loaded","loaded"]`},
	} {
		server := startSeveral(t, dir, "--rpc", startDevice(t), "--models-memory-margin", c.margin, "-ngl", c.layers)
		server.Call("/completion", greedyOn("a"))
		server.Call("/completion", greedyOn("b"))
		require.Equal(t, c.statuses, server.modelStatuses(), c)
	}
}

func TestTwoModelsShareAnRPCServer(t *testing.T) {
	server := startSeveral(t, modelsDir(t, map[string]string{"a.gguf": "dense", "b.gguf": "swa"}), "--rpc", startDevice(t), "-ngl", "all")
	replies := map[string][]string{"a": make([]string, 6), "b": make([]string, 6)}
	var clients sync.WaitGroup
	for model, texts := range replies {
		clients.Go(func() {
			for i := range texts {
				_, reply := server.Try("/completion", greedyOn(model))
				texts[i] = reply.Get("content").Str
			}
		})
	}
	clients.Wait()
	for model, texts := range replies {
		require.Equal(t, []string{server.Call("/completion", greedyOn(model)).Get("content").Str}, slices.Compact(texts))
	}
}

func TestPlacementFlagsReachTheDevice(t *testing.T) {
	weightsLine := func(args ...string) string {
		return regexp.MustCompile(`weights: .*`).FindString(startSmall(t, append([]string{"--rpc", startDevice(t)}, args...)...).log.String())
	}
	require.NotEqual(t, weightsLine("-lm", "none"), weightsLine("-lm", "none", "-ncffn", "6"))

	const onDevice = ": using RPC0["
	projector := []string{"-v", "--mmproj", testkit.Model(t, "projector"), "-dev", "none"}
	require.NotContains(t, startSmall(t, append([]string{"--rpc", startDevice(t)}, projector...)...).log.String(), onDevice)
	require.Contains(t, startSmall(t, append([]string{"--rpc", startDevice(t), "-mmdev", "RPC0"}, projector...)...).log.String(), onDevice)
}

func TestAnExpertCacheSaysWhatItLacks(t *testing.T) {
	for lack, args := range map[string][]string{"layers on a GPU": {"-dev", "none"}, "a model with experts": {"--rpc", startDevice(t)}} {
		args = append(args, "-m", testkit.Model(t, "dense"), "--port", "0", "--moe-cache-mib", "8")
		output, err := command(simmerBinary(t), t.TempDir(), append(args, small...)...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), "--moe-cache-mib needs "+lack)
	}
}

func TestAnExpertCacheKeepsTheReply(t *testing.T) {
	reply := func(args ...string) (tokens, log string) {
		args = slices.Concat([]string{"--rpc", startDevice(t), "-m", generateArchitectures(t, "--arch", "^qwen3moe$")[0], "-v", "-cmoe"}, small, args)
		server := launch(t, simmerBinary(t), t.TempDir(), args)
		return server.Call("/completion", object{"prompt": []int{10, 11, 12}, "temperature": 0, "n_predict": 8, "return_tokens": true}).Get("tokens").Raw, server.log.String()
	}
	want, _ := reply()
	got, log := reply("--moe-cache-mib", "8", "--moe-cache-cpu-share", "0.5")
	require.Regexp(t, `RPC0\S+ MoE cache size = +7\.\d+ MiB .* 50% of the misses`, log)
	require.Equal(t, want, got)
}
