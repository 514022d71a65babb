package flags

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/llama"
)

func TestEngineFlagsReachTheOptions(t *testing.T) {
	c, err := parse("-ngl all -dev none -sm row -ts 3/1 -mg 1 -ot a=CPU,b=CPU -ncmoe 2 -ncffn 1 -lm dio -lzm off --shard a,b -nr --no-host --check-tensors "+
		"--numa numactl --override-kv a=int:1,b=str:x --swa-full -nkvo --no-op-offload --no-warmup --rope-scaling yarn --rope-scale 4 "+
		"--yarn-ext-factor 0 --yarn-beta-fast -1 -C 0x5 -Cr 4-5 --cpu-strict 1 --prio 2 --poll 0 -Crb 1-1 --prio-batch 0 -fitt 1,2 -c 0 "+
		"--moe-cache-mib 2 --moe-cache-cpu-share 0.5", nil)
	require.NoError(t, err)
	require.Equal(t, llama.ModelOptions{
		GPULayers: -2, Devices: []string{"none"}, SplitMode: "row", MainGPU: 1, TensorSplit: []float32{3, 1},
		TensorPlaces: []string{"a=CPU", "b=CPU", llama.ExpertsOnCPU(2), llama.DenseFFNOnCPU(1)},
		LoadMode:     "dio", LazyMode: "off", Shards: []string{"a", "b"},
		NoRepack: true, NoHost: true, CheckTensors: true, NUMA: "numactl", Overrides: []string{"a=int:1", "b=str:x"},
	}, c.Weights)
	require.Equal(t, llama.ContextOptions{
		BatchSize: 512, FullWindow: true, NoKVOffload: true, NoOpOffload: true, NoWarmup: true,
		ExpertCache:  llama.ExpertCache{Bytes: 2 << 20, CPUShare: 0.5},
		Rope:         llama.Rope{Scaling: "yarn", FreqScale: 0.25, YarnExtFactor: new(float32(0))},
		Workers:      llama.Workers{CPUs: []int{0, 2, 4, 5}, Strict: true, Priority: 2, Poll: new(0)},
		BatchWorkers: llama.Workers{CPUs: []int{1}, Strict: true, Poll: new(0)},
	}, c.Context)
	require.Equal(t, llama.FitOptions{Margins: []int64{1 << 20, 2 << 20}, LeastContext: math.MaxInt32}, c.Fit)
}

func TestBadEngineFlagsAreNamed(t *testing.T) {
	for line, cause := range map[string]string{
		"-dev CUDA99":                      `unknown device "CUDA99": use one of`,
		"-ot exps=CUDA99":                  `unknown buffer type "CUDA99": use one of CPU`,
		"-mmdev CUDA99":                    `--mmproj-device: unknown device "CUDA99"`,
		"-lm lock":                         "must be one of auto dio mlock",
		"-lzm yes":                         "auto, off, on",
		"--moe-cache-cpu-share 2":          "between 0 and 1",
		"--kv-unified-per-slot 2000000000": "out of range",
		"-ot exps":                         "PATTERN=BUFFER",
		"-ot (=CPU":                        "not a regular expression",
		"-sm half":                         "layer, none, row, tensor",
		"-ts 1,-1":                         "negative",
		"-ts ,":                            "must be a number",
		"-fitt 1G":                         "without a unit",
		"--numa all":                       "distribute, isolate, numactl",
		"--override-kv a=1":                "KEY=TYPE:VALUE",
		"--override-kv a=int:x":            `cannot override "a=int:x"`,
		"--override-kv a=list:1":           "int, float, bool or str",
		"--rope-scaling ntk":               "linear, none, yarn",
		"--rope-scale 0":                   "above 0",
		"--rope-freq-base -1":              "not negative",
		"--yarn-attn-factor nan":           "must be a number",
		"-C xyz":                           "hexadecimal",
		"-Cr 3-1":                          "range",
		"-Crb 0-9999":                      "range",
		"--prio 4":                         "between -1 and 3",
		"--poll-batch 101":                 "between 0 and 100",
	} {
		_, err := parse(line, nil)
		require.ErrorContains(t, err, cause, line)
	}
}

func TestTheSwitchesForLoadingMakeAMode(t *testing.T) {
	modes := map[string]string{
		"": "auto", "--no-mmap": "none", "--mlock": "mmap+mlock", "--mlock --no-mmap": "mlock", "-dio": "dio",
		"-dio --mlock -lm mmap": "mmap", "-lm none --mlock": "mlock", "-lm dio -ndio": "auto",
	}
	for mode := range switchesOfMode {
		modes["-lm "+mode] = mode
	}
	for line, mode := range modes {
		c, err := parse(line, nil)
		require.NoError(t, err)
		require.Equal(t, mode, c.Weights.LoadMode, line)
	}
}

func TestTheProjectorAndTheDraftModelFollowTheServedModel(t *testing.T) {
	c, err := parse("-dev none -lm mlock -ub 64", nil)
	require.NoError(t, err)
	draft := c.Draft.Model
	require.Equal(t, []any{true, []string{"none"}, "mlock", 0}, []any{c.Media.options.NoOffload, draft.Weights.Devices, draft.Weights.LoadMode, draft.Context.BatchSize})

	c, err = parse("-mmdev none --spec-draft-n-ubatch 16", nil)
	require.NoError(t, err)
	require.Equal(t, []any{true, 16}, []any{c.Media.options.NoOffload, c.Draft.Model.Context.BatchSize})
}
