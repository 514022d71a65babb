package llama

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestWhatGivesWayWhenMemoryIsShort(t *testing.T) {
	// Ten layers of 1,000 and an output of 500; 10 bytes a token; 100 for work, and 50 for staging.
	const whole, least = 10500 + 100 + 10*8192, 10500 + 100 + 10*1024
	one, even := []float32{1}, []float32{1, 1}
	moe := func(f *fitProblem) {
		f.layers, f.moveExperts = append(slices.Repeat([]layerBytes{{200, 800}}, 10), layerBytes{dense: 500}), true
	}
	ownContext := func(f *fitProblem) { f.leastContext = 8192 }
	ownLayers := func(f *fitProblem) { f.moveLayers = false }
	cached := func(f *fitProblem) { moe(f); f.expertCache = 1500 }
	pinned := func(f *fitProblem) { f.expertCache, f.pinnedExperts = 5000, []int{0} }
	anySplit := func(f *fitProblem) { f.moveSplit = true }
	for name, c := range map[string]struct {
		room    []int64
		change  func(*fitProblem)
		want    placement
		tooMuch bool
	}{
		"nothing":               {room: []int64{whole}, want: placement{8192, 11, 0, one}},
		"the context":           {room: []int64{whole - 1}, want: placement{7936, 11, 0, one}},
		"all spare context":     {room: []int64{least}, want: placement{1024, 11, 0, one}},
		"then layers":           {room: []int64{least - 2000}, want: placement{1024, 9, 0, one}},
		"every layer":           {room: []int64{-5}, want: placement{1024, 0, 0, one}},
		"experts before them":   {room: []int64{least - 2000}, change: moe, want: placement{1024, 11, 3, one}},
		"more for their cache":  {room: []int64{least - 2000}, change: cached, want: placement{1024, 11, 5, one}},
		"not for an idle cache": {room: []int64{whole}, change: cached, want: placement{8192, 11, 0, one}},
		"a cache on one device": {room: []int64{6100 + 6*8192 + 4999, whole}, change: pinned, want: placement{7936, 11, 0, even}},
		"layers after all":      {room: []int64{least - 9000}, change: moe, want: placement{1024, 10, 10, one}},
		"not a given context":   {room: []int64{whole - 1}, change: ownContext, want: placement{8192, 10, 0, one}},
		"not given layers":      {room: []int64{least - 1}, change: ownLayers, want: placement{1024, 11, 0, one}, tooMuch: true},
		"the split first":       {room: []int64{20000, 80000}, change: anySplit, want: placement{8192, 11, 0, []float32{2, 9}}},
		"not a given split":     {room: []int64{20000, 80000}, want: placement{2304, 11, 0, even}},
		"a full device":         {room: []int64{-5, whole}, change: anySplit, want: placement{8192, 11, 0, []float32{0, 11}}},
	} {
		f := fitProblem{
			layers:  append(slices.Repeat([]layerBytes{{dense: 1000}}, 10), layerBytes{dense: 500}),
			pool:    func(context int) poolBytes { return poolBytes{10 * int64(context), 100} },
			staging: 50, room: c.room, leastContext: 1024, moveLayers: true,
		}
		if c.change != nil {
			c.change(&f)
		}
		got, fits := f.solve(placement{8192, 11, 0, even[:len(c.room)]})
		require.Equal(t, c.want, got, name)
		require.Equal(t, !c.tooMuch, fits, name)
	}
}

func TestLayerCountsAsASplitDealThoseLayers(t *testing.T) {
	for n := 1; n < 130; n++ {
		for first := range n + 1 {
			for i := range n {
				if onFirst := deviceOf(i, n, []float32{float32(first), float32(n - first)}) == 0; onFirst != (i < first) {
					t.Fatalf("layer %d of %d, with %d on the first device", i, n, first)
				}
			}
		}
	}
}

func TestADryRunMeasuresThePool(t *testing.T) {
	// A cell of one layer is 128 bytes. Of six layers, one is full on swa and three attend on hybrid.
	for kind, fullLayers := range map[string]int{"dense": 6, "swa": 1, "hybrid": 3} {
		m, _, err := open(testkit.Model(t, kind), ModelOptions{}, true)
		require.NoError(t, err)
		t.Cleanup(m.Close)
		pool, err := m.measurePool(ContextOptions{}, 1<<17)
		require.NoError(t, err)
		require.InEpsilon(t, fullLayers*128<<17, pool.state, 0.06, kind)
		require.Positive(t, pool.work, kind)
	}
}

func TestFitShrinksOnlyAnUnsetContextToRAM(t *testing.T) {
	fit := func(size int, ram int64) (int, error) {
		context := ContextOptions{Size: size, BatchSize: 32}
		_, err := Fit(testkit.Model(t, "dense"), &ModelOptions{}, &context, FitOptions{Margins: []int64{1 << 30}, LeastContext: 4096, RAM: 1<<30 + ram})
		return context.Size, err
	}
	size, err := fit(0, 1<<30)
	require.NoError(t, err)
	require.Zero(t, size)

	size, err = fit(0, 48<<20)
	require.NoError(t, err)
	require.Less(t, size*768, 48<<20)
	require.Greater(t, size*768, 24<<20)

	size, err = fit(0, 0)
	require.ErrorContains(t, err, "more memory")
	require.Equal(t, 4096, size)

	size, err = fit(100000, 0)
	require.NoError(t, err)
	require.Equal(t, 100000, size)
}

// fittedSize returns the context that Fit chooses for so much RAM.
func fittedSize(t *testing.T, path string, weights ModelOptions, limits FitOptions) int {
	context := ContextOptions{BatchSize: 32}
	_, err := Fit(path, &weights, &context, limits)
	require.NoError(t, err)
	require.Positive(t, context.Size, "it had to shrink")
	return context.Size
}

func TestFitLeavesRoomForTheProjector(t *testing.T) {
	path, limits := testkit.Model(t, "dense"), FitOptions{RAM: 48 << 20, Projector: testkit.Model(t, "projector")}
	limits.ProjectorOptions.NoOffload = true
	needs, err := measureProjector(limits.Projector, limits.ProjectorOptions)
	require.NoError(t, err)
	var bytes int64
	for _, size := range needs.bytes {
		bytes += size
	}
	file, err := os.Stat(limits.Projector)
	require.NoError(t, err)
	require.Greater(t, bytes, 2*file.Size(), "its work buffer counts too")

	beside := fittedSize(t, path, ModelOptions{}, limits)
	require.Less(t, beside, fittedSize(t, path, ModelOptions{}, FitOptions{RAM: limits.RAM}))
	require.Equal(t, beside, fittedSize(t, path, ModelOptions{}, FitOptions{RAM: limits.RAM - bytes}))
}

// Without a GPU, an engine that has Vulkan can run this on Mesa's software device:
//
//	VK_DRIVER_FILES=/usr/share/vulkan/icd.d/lvp_icd.x86_64.json GGML_VK_VISIBLE_DEVICES=0 go test -run OffAGPU ./llama
func TestFitMovesLayersOffAGPU(t *testing.T) {
	gpus := ModelOptions{}.gpus()
	if len(gpus) == 0 {
		t.Skip("there is no GPU")
	}
	// The pool alone is 768 MiB.
	path, weights, context := testkit.Model(t, "dense"), ModelOptions{GPULayers: -1, SplitMode: "none"}, ContextOptions{Size: 1 << 20, BatchSize: 16}
	_, err := Fit(path, &weights, &context, FitOptions{Margins: []int64{int64(gpus[0].FreeBytes) - 600<<20}})
	require.NoError(t, err)
	require.InDelta(t, 4, weights.GPULayers, 2)
	require.Equal(t, 1<<20, context.Size)
}
