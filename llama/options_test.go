package llama

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func benchWith(t *testing.T, name string, weights ModelOptions, options ContextOptions) *bench {
	model, err := Load(testkit.Model(t, name), weights)
	require.NoError(t, err)
	t.Cleanup(model.Close)
	options.Threads = 1
	context, err := model.NewContext(options)
	require.NoError(t, err)
	t.Cleanup(context.Close)
	require.NoError(t, context.Warm())
	return &bench{Context: context, t: t, tokens: testkit.Tokens(testkit.Rand(1), 300)}
}

func overriding(texts ...string) ModelOptions { return ModelOptions{Overrides: texts} }

func TestEachSettingThatChangesStateHasItsOwnLayout(t *testing.T) {
	logits := map[string][]float32{}
	for _, c := range []struct {
		weights  ModelOptions
		rope     Rope
		canShift bool
	}{
		{canShift: true},
		{rope: Rope{FreqBase: 500}, canShift: true},
		{rope: Rope{FreqScale: 0.25}, canShift: true},
		{rope: Rope{YarnAttnFactor: new(float32(1.5))}},
		{rope: Rope{FreqScale: 0.25, Scaling: "yarn"}},
		{rope: Rope{FreqScale: 0.25, Scaling: "yarn", YarnOriginalContext: 64}},
		{rope: Rope{FreqScale: 0.25, Scaling: "yarn", YarnOriginalContext: 64, YarnBetaFast: new(float32(2))}},
		{rope: Rope{FreqScale: 0.25, Scaling: "yarn", YarnOriginalContext: 64, YarnBetaSlow: new(float32(0.01))}},
		{rope: Rope{FreqScale: 0.25, YarnExtFactor: new(float32(0.5))}},
		{weights: overriding("llama.rope.freq_base=float:50"), canShift: true},
		{weights: overriding("llama.rope.scaling.type=str:yarn", "llama.rope.scaling.factor=float:32")},
	} {
		b := benchWith(t, "dense", c.weights, ContextOptions{Size: 1024, Rope: c.rope})
		got := b.append(0, 0, b.tokens)
		for layout, other := range logits {
			require.NotEqual(t, layout, b.shape.Layout)
			require.Greater(t, testkit.Distance(got, other), testkit.Tolerance, "%s against %s", b.shape.Layout, layout)
		}
		logits[b.shape.Layout] = got
		require.Equal(t, c.canShift, b.shape.CanShift, b.shape.Layout)

		if c.canShift {
			b.append(1, 0, b.tokens)
			require.True(t, b.remove(1, 0, 100))
			unshifted := b.append(1, 300, []Token{300})
			b.Clear(1)
			require.NoError(t, b.Park(0, 0, []Chunk{{100, 300, 0}}))
			b.Unpark(0, 200)
			require.Less(t, testkit.Distance(unshifted, b.append(0, 200, []Token{300})), testkit.Tolerance, b.shape.Layout)
		}
	}
}

func TestOtherSettingsKeepTheLayoutAndLogits(t *testing.T) {
	plain := benchWith(t, "dense", ModelOptions{}, ContextOptions{Size: 512})
	require.Equal(t, "k=f16 v=f16 flash=true", plain.shape.Layout)
	want := plain.append(0, 0, plain.tokens)
	for _, weights := range []ModelOptions{
		{LoadMode: "none", LazyMode: "on", NoRepack: true, NoHost: true, CheckTensors: true},
		{LoadMode: "mmap+mlock", Devices: []string{"none"}, SplitMode: "tensor"},
		{LoadMode: "dio", GPULayers: 3, SplitMode: "none", TensorSplit: []float32{1, 2}},
		{GPULayers: -1, TensorPlaces: []string{`blk\.(?=[0-2])\d\.ffn=CPU`, ExpertsOnCPU(3)}},
	} {
		b := benchWith(t, "dense", weights, ContextOptions{
			Size: 512, FullWindow: true, NoKVOffload: true, NoOpOffload: true, NoWarmup: true, BatchWorkers: Workers{Poll: new(0)},
		})
		require.Equal(t, plain.shape.Layout, b.shape.Layout)
		require.Less(t, testkit.Distance(want, b.append(0, 0, b.tokens)), testkit.Tolerance)
	}
}

func TestAnOverrideThatTheEngineIgnoresIsIgnored(t *testing.T) {
	b := benchWith(t, "yarn", overriding("llama.rope.scaling.type=int:0"), ContextOptions{Size: 256})
	require.False(t, b.shape.CanShift)
	require.Equal(t, "k=f16 v=f16 flash=true", b.shape.Layout)
}

func TestScalingLengthensASequence(t *testing.T) {
	for rope, want := range map[Rope]int{
		{}: 256, {FreqBase: 1e6}: 256, {FreqScale: 2}: 256, {FreqScale: 0.5, Scaling: "none"}: 256,
		{FreqScale: 1.0 / 3}: 768, {FreqScale: 0.25, Scaling: "yarn", YarnOriginalContext: 128}: 512, {FreqScale: 1e-30}: 1024,
	} {
		b := benchWith(t, "dense", overriding("llama.context_length=int:256"), ContextOptions{Size: 1024, Rope: rope})
		require.Equal(t, want, b.shape.SequenceSize, rope)
	}
}

func TestAFullWindowResumesFarBehindTheTip(t *testing.T) {
	b := benchWith(t, "swa", ModelOptions{}, ContextOptions{Size: 4096, BatchSize: 128, FullWindow: true, NoWarmup: true})
	require.Contains(t, b.shape.Layout, "swa=full")
	b.tokens = testkit.Tokens(testkit.Rand(1), 1600)
	b.append(0, 0, b.tokens)
	require.True(t, b.Resumable(0, 200))
	require.NoError(t, b.Fork(0, 1, 200))
	require.Less(t, b.distanceFromCold(1, 200), testkit.Tolerance)
	require.NoError(t, b.Truncate(0, 900))
	require.Less(t, b.distanceFromCold(0, 900), testkit.Tolerance)
}

func TestCheckTensorsFindsNaNs(t *testing.T) {
	data, err := os.ReadFile(testkit.Model(t, "dense"))
	require.NoError(t, err)
	copy(data[len(data)-4096:], bytes.Repeat([]byte{0xff}, 4096))
	path := filepath.Join(t.TempDir(), "nan.gguf")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	model, err := Load(path, ModelOptions{})
	require.NoError(t, err)
	model.Close()
	_, err = Load(path, ModelOptions{CheckTensors: true})
	require.ErrorContains(t, err, "invalid data")
}

func TestExpertsOnCPUNamesTheFirstLayers(t *testing.T) {
	pattern := regexp.MustCompile(strings.TrimSuffix(ExpertsOnCPU(2), "=CPU"))
	for name, want := range map[string]bool{
		"blk.0.ffn_up_exps.weight": true, "blk.1.ffn_gate_up_exps.weight": true,
		"blk.2.ffn_up_exps.weight": false, "blk.10.ffn_up_exps.weight": false, "blk.0.ffn_up_shexp.weight": false,
	} {
		require.Equal(t, want, pattern.MatchString(name), name)
	}
}
