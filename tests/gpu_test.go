package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// packGPUKit lends the clone this checkout's models.
func packGPUKit(t *testing.T, clone, archive string) {
	models := filepath.Join(clone, "testdata", "models")
	require.NoError(t, os.Symlink(testkit.Path(t, "testdata/models"), models))
	args := []string{"gpu-kit", "ARCHIVE=" + archive}
	files, err := os.ReadDir(models)
	require.NoError(t, err)
	for _, file := range files {
		args = append(args, "--assume-old=testdata/models/"+file.Name())
	}
	runIn(t, clone, "make", args...)
}

// runGPUKit checks that the kit refuses a CPU, also one that plays a GPU, and that its tests find their models.
func runGPUKit(t *testing.T, kit string) {
	run := func(variables []string, program string, args ...string) (string, error) {
		cmd := command(program, t.TempDir(), args...)
		cmd.Dir, cmd.Env = kit, slices.Concat(cmd.Env, variables, []string{"PATH=/usr/bin:/bin"})
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	devices := func(variables []string) string {
		output, err := run(variables, "bin/simmer", "--list-devices")
		require.NoError(t, err, output)
		return output
	}
	hidden := []string{"CUDA_VISIBLE_DEVICES=", "VK_DRIVER_FILES=/none"}
	if strings.Contains(devices(hidden), "MTL") {
		t.Skip("Metal cannot be hidden")
	}
	output, err := run(hidden, "make", "test-gpu")
	require.Error(t, err)
	require.Contains(t, output, "the engine sees no GPU")

	drivers, _ := filepath.Glob("/usr/share/vulkan/icd.d/lvp_icd*.json")
	lavapipe := []string{"CUDA_VISIBLE_DEVICES=", "VK_DRIVER_FILES=" + strings.Join(drivers, ":"), "GGML_VK_VISIBLE_DEVICES=0"}
	if len(drivers) == 0 || !strings.Contains(devices(lavapipe), "llvmpipe") {
		t.Skip("the rest needs Mesa's lavapipe, and an engine with Vulkan")
	}
	output, err = run(lavapipe, "make", "test-gpu")
	require.Error(t, err)
	require.Contains(t, output, "emulates a GPU")

	output, err = run(append(lavapipe, "SIMMER_TEST_ROOT="+kit), "bin/llama.test", "-test.v", "-test.run", "OnAGPU")
	require.NoError(t, err, output)
	require.Regexp(t, `weights: 7 of 7 layers on Vulkan0; .* pool: [\d.]+ MiB on Vulkan0\n`, output)
}

// The machine is played by small scripts. Its cmake prints its options and fails, so nothing is built.
func TestTheEngineIsConfiguredForItsMachine(t *testing.T) {
	const (
		native   = "-DGGML_NATIVE=ON"
		variants = "-DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON"
		cuda     = "-DGGML_CUDA=ON"
	)
	for name, machine := range map[string]struct {
		programs  map[string]string
		variables []string
		want      []string
	}{
		"a GPU":             {map[string]string{"nvcc": "", "nvidia-smi": ""}, nil, []string{cuda, native, "source-cuda-b"}},
		"nvcc off the PATH": {map[string]string{"cuda/bin/nvcc": "", "nvidia-smi": ""}, []string{"CUDA_HOME=cuda"}, []string{"-DCMAKE_CUDA_COMPILER=cuda/bin/nvcc"}},
		"nvcc and no GPU":   {map[string]string{"nvcc": "", "nvidia-smi": "exit 9"}, nil, []string{cuda, variants}},
		"a Mac":             {map[string]string{"uname": "echo Darwin"}, nil, []string{"-DGGML_METAL=ON", native, "@loader_path"}},
		"any CPU":           {nil, []string{"LLAMA_PORTABLE=1"}, []string{variants, "-DGGML_RPC=ON", "portable-b"}},
		"chosen cards":      {map[string]string{"nvcc": ""}, []string{"CUDAARCHS=86;90"}, []string{"-DCMAKE_CUDA_ARCHITECTURES=86;90"}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			play := func(program, script string) {
				require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, program)), 0o755))
				require.NoError(t, os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+script+"\n"), 0o755))
			}
			play("cmake", `echo "$@"; exit 1`)
			play("micromamba", "exit 1")
			play("uname", "echo Linux")
			for program, script := range machine.programs {
				play(program, script)
			}
			source := filepath.Join(dir, "source.tar.gz")
			runIn(t, testkit.Path(t, "."), "tar", "-czf", source, "scripts/engine.sh", "third_party/llama.cpp.version")
			runIn(t, dir, "tar", "-xzf", source)

			cmd := exec.Command("scripts/engine.sh")
			cmd.Dir, cmd.Env = dir, append(machine.variables, "PATH="+dir+":/usr/bin:/bin", "LLAMA_SOURCE_URL=file://"+source)
			output, _ := cmd.CombinedOutput()
			for _, option := range machine.want {
				require.Contains(t, string(output), option)
			}
		})
	}
}
