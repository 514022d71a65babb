package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func spawnWithVariables(t *testing.T, variables ...string) *process {
	return spawn(t, "/usr/bin/env", t.TempDir(), slices.Concat(variables, []string{simmerBinary(t), "-m", testkit.Model(t, "dense")}, small))
}

func TestTheKeyFileVariableLocksTheServer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(file, []byte("---\n[keys]\n; team keys\n// old\n\"one\"\n"), 0o600))
	server := spawnWithVariables(t, "LLAMA_ARG_API_KEY_FILE="+file)
	require.True(t, server.awaitHealth(), server.log)
	status := func(key string) int {
		request, err := http.NewRequest(http.MethodGet, server.URL+"/props", nil)
		require.NoError(t, err)
		request.Header.Set("X-Api-Key", key)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	for _, key := range []string{"", "---", "[keys]", "; team keys", "// old"} {
		require.Equal(t, http.StatusUnauthorized, status(key), key)
	}
	require.Equal(t, http.StatusOK, status("one"))
}

func TestAnUnknownKeyVariableStopsTheServer(t *testing.T) {
	server := spawnWithVariables(t, "LLAMA_ARG_API_KEY=s3cret")
	require.False(t, server.awaitHealth())
	require.Contains(t, server.log.String(), "did you mean LLAMA_API_KEY?")
	require.NotContains(t, server.log.String(), "s3cret")
}

func TestVariablesWithoutEffectGetAWarning(t *testing.T) {
	const warning = "unknown variable SIMMER_CACHEDIR: did you mean SIMMER_CACHE_DIR?"
	server := spawnWithVariables(t, "SIMMER_CACHEDIR=x", "LLAMA_API_KEY=")
	server.awaitListening()
	require.Contains(t, server.log.String(), warning)
	require.Contains(t, server.log.String(), "LLAMA_API_KEY is empty")

	output, err := command("/usr/bin/env", t.TempDir(), "SIMMER_CACHEDIR=x", simmerBinary(t), "cache", "list").CombinedOutput()
	require.NoError(t, err)
	require.Contains(t, string(output), warning)
}

func TestPullDownloadsNothingWhenOffline(t *testing.T) {
	hub, home := startHub(t, "tiny-F16.gguf"), t.TempDir()
	pull := func(variable string) (string, error) {
		output, err := command("/usr/bin/env", home, "HF_ENDPOINT="+hub.URL, variable, simmerBinary(t), "pull", "org/tiny:f16").CombinedOutput()
		return string(output), err
	}
	for _, variable := range []string{"LLAMA_OFFLINE=1", "LLAMA_ARG_OFFLINE=true"} {
		output, err := pull(variable)
		require.Error(t, err, output)
		require.Contains(t, output, "offline")
	}
	for _, variable := range []string{"LLAMA_OFFLINE=0", "LLAMA_OFFLINE=1"} {
		output, err := pull(variable)
		require.NoError(t, err, output)
		require.Contains(t, output, "tiny-F16.gguf")
	}
}
