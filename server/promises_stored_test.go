package server

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/slotfile"
	"simmer/server/internal/tenant"
)

// fixedWeights stands for a model file. Those of the test models differ between machines.
func fixedWeights(t *testing.T) string {
	data, path := make([]byte, 3<<20), filepath.Join(t.TempDir(), "weights")
	for i := range data {
		data[i] = byte(i % 251)
	}
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func TestPromisedSlotFiles(t *testing.T) {
	weights, prompt := fixedWeights(t), make([]llama.Token, 200)
	for i := range prompt {
		prompt[i] = llama.Token(300 + i)
	}
	request := object{"prompt": prompt, "n_predict": 1, "n_probs": 20, "id_slot": 0}
	as := func(c testkit.Client, key string) testkit.Client {
		c.Headers = map[string]string{"X-Api-Key": key}
		return c
	}
	serveFrom := func(dir string) testkit.Client {
		return as(serve(t, "hybrid", withSlotDir(dir), func(s *setup) {
			s.APIKeys, s.loaded = []string{"owner", "stranger"}, func(*llama.Model) { s.Path = weights }
		}), "owner")
	}
	fresh := t.TempDir()
	first := serveFrom(fresh)
	cold := first.Call("/completion", request)
	first.Call("/slots/0?action=save", file("slot.bin"))
	saved, err := os.ReadFile(filepath.Join(fresh, "slot.bin"))
	require.NoError(t, err)

	for _, sample := range testkit.StoredSamples(t, "slot", fmt.Sprint(binary.LittleEndian.Uint32(saved[4:])), fresh) {
		c := serveFrom(sample)
		status, _ := as(c, "stranger").Try("/slots/0?action=restore", file("slot.bin"))
		require.NotEqual(t, http.StatusOK, status, sample)
		require.EqualValues(t, len(prompt), c.Call("/slots/0?action=restore", file("slot.bin")).Get("n_restored").Int(), sample)
		warm := c.Call("/completion", request)
		require.EqualValues(t, 1, warm.Get("timings.prompt_n").Int(), sample)
		const top = "completion_probabilities.0.top_logprobs"
		testkit.RequireSameLogprobs(t, cold.Get(top), warm.Get(top))
	}
}

// Stored state is found by these names, so it would be lost if one of them changed.
func TestPromisedStorageKeys(t *testing.T) {
	id, err := slotfile.Identify(fixedWeights(t))
	require.NoError(t, err)
	lines := []string{"model of fixed weights: " + hex.EncodeToString(id[:])}
	for _, given := range [][2]string{{"", ""}, {"key", ""}, {"key", "salt"}} {
		lines = append(lines, fmt.Sprintf("namespace of %q: %s", given, tenant.Namespace(tenant.WithKey(t.Context(), given[0]), given[1])))
	}
	model, err := llama.Load(testkit.Model(t, "swa"), llama.ModelOptions{})
	require.NoError(t, err)
	defer model.Close()
	for name, options := range map[string]llama.ContextOptions{
		"defaults": {},
		"options":  {KeyType: "q8_0", FlashAttention: "off", FullWindow: true, Rope: llama.Rope{Scaling: "linear"}},
	} {
		options.Size, options.Threads = 512, 1
		pool, err := model.NewContext(options)
		require.NoError(t, err)
		lines = append(lines, "layout with "+name+": "+pool.Shape().Layout)
		pool.Close()
	}
	testkit.RequireKept(t, "storage.txt", lines)
}
