package tests

import (
	"os"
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
