package llama

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestTheLoadModeDecidesWhetherWeightsAreMapped(t *testing.T) {
	for mode, mapped := range map[string]bool{"": true, "none": false, "mmap": true, "mlock": false, "mmap+mlock": true, "dio": false} {
		model, log, err := open(testkit.Model(t, "dense"), ModelOptions{LoadMode: mode}, false)
		require.NoError(t, err)
		model.Close()
		require.Contains(t, log, "load_mode = "+mode)
		require.Equal(t, mapped, strings.Contains(log, "CPU_Mapped"), mode)
	}
}

func TestDenseFFNOnCPUNamesTheFirstLayers(t *testing.T) {
	pattern := regexp.MustCompile(strings.TrimSuffix(DenseFFNOnCPU(2), "=CPU"))
	for name, want := range map[string]bool{
		"blk.0.ffn_up.weight": true, "blk.1.ffn_gate.weight": true,
		"blk.2.ffn_up.weight": false, "blk.0.ffn_up_exps.weight": false, "blk.0.ffn_norm.weight": false,
	} {
		require.Equal(t, want, pattern.MatchString(name), name)
	}
}

func TestShardsReplacePartsOrFollowThem(t *testing.T) {
	t.Chdir(t.TempDir())
	first, second, third := "m-00001-of-00003.gguf", "m-00002-of-00003.gguf", "m-00003-of-00003.gguf"
	elsewhere := filepath.Join(t.TempDir(), second)
	require.NoError(t, os.WriteFile(elsewhere, nil, 0o600))
	files := func(path string, shards ...string) []string { return ModelOptions{Shards: shards}.Files(path) }
	require.Equal(t, []string{first, elsewhere, third}, files(third, elsewhere))
	require.Equal(t, []string{first, elsewhere, "ple.gguf"}, files(first, "ple.gguf", elsewhere, "ple.gguf"))
	require.Equal(t, []string{"m.gguf", "other/m.gguf"}, files("m.gguf", "m.gguf", "other/m.gguf"))

	_, err := Load(testkit.Model(t, "dense"), ModelOptions{Shards: []string{"missing.gguf"}})
	require.ErrorContains(t, err, "missing.gguf")
	_, err = Load(testkit.Model(t, "dense"), ModelOptions{Shards: []string{testkit.Model(t, "yarn")}})
	require.ErrorContains(t, err, "duplicated")
}

func TestASequenceKeepsToItsLimit(t *testing.T) {
	for want, options := range map[int]ContextOptions{
		2048: {SequenceLimit: 5000}, 300: {SequenceLimit: 300},
	} {
		options.Size = 2048
		require.Equal(t, want, benchWith(t, "dense", ModelOptions{}, options).shape.SequenceSize)
	}
}

func TestAnEightBitFloatCacheHasItsOwnLayoutAndCanBeShifted(t *testing.T) {
	for _, flash := range []string{"on", "off"} {
		b := benchWith(t, "dense", ModelOptions{}, ContextOptions{Size: 1024, KeyType: "f8_e4m3", ValueType: "f8_e4m3", FlashAttention: flash})
		require.Contains(t, b.shape.Layout, "k=f8_e4m3 v=f8_e4m3")
		require.True(t, b.shape.CanShift)
		b.append(0, 0, b.tokens)
		b.append(1, 0, b.tokens)
		require.True(t, b.remove(1, 0, 100))
		unshifted := b.append(1, 300, []Token{300})
		b.Clear(1)
		require.NoError(t, b.Park(0, 0, []Chunk{{100, 300, 0}}))
		b.Unpark(0, 200)
		shifted := b.append(0, 200, []Token{300})
		b.append(1, 0, b.tokens[:200])
		wrong := b.append(1, 200, []Token{300})
		// A shift rounds each key to three bits again, so the measure is what a wrong prefix does.
		require.Less(t, testkit.Distance(unshifted, shifted), testkit.Distance(unshifted, wrong)/3)
	}
}

func TestADraftModelTakesItsOwnBatchSize(t *testing.T) {
	b := newBench(t, "dense")
	drafter, err := loadModel(t, "dense").NewDrafter(b.Context, ContextOptions{Threads: 1, BatchSize: 16}, 0)
	require.NoError(t, err)
	defer drafter.Close()
	_, err = drafter.CatchUp(0, b.tokens[:100], 4)
	require.NoError(t, err)
	require.Len(t, drafter.seqs[0].tokens, 16)
}
