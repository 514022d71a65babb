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

// playedMachine runs the engine's scripts among small stand-ins for cmake and the machine's other programs.
type playedMachine struct {
	t   *testing.T
	dir string
}

// playedCMake notes its arguments, and leaves the files that a build would.
const playedCMake = `echo "$@" >>"$HOME/cmake.log"
[ "$1" = --build ] || exit 0
mkdir -p "$2/bin" && cd "$2/bin" && touch libllama.so libggml.so libggml-base.so
case "$*" in *llama-server*) touch llama-server && chmod +x llama-server ;; esac`

func newPlayedMachine(t *testing.T, programs map[string]string) playedMachine {
	m := playedMachine{t, t.TempDir()}
	m.play("cmake", playedCMake)
	m.play("uname", "echo Linux")
	m.play("python3", "exit 1")
	for program, script := range programs {
		m.play(program, script)
	}
	for _, header := range []string{"include/llama.h", "ggml/include/ggml.h", "ggml/include/ggml-backend.h", "ggml/include/gguf.h", "tools/mtmd/mtmd.h", "tools/mtmd/mtmd-helper.h"} {
		m.write("upstream/"+header, "llama_batch_ext")
	}
	m.pack()
	for _, clone := range []string{"one", "two"} {
		require.NoError(t, os.CopyFS(filepath.Join(m.dir, clone, "scripts"), os.DirFS(testkit.Path(t, "scripts"))))
		checksum := runIn(t, m.dir, "bash", "-c", "source one/scripts/engine-source.sh && tree_checksum upstream")
		m.write(clone+"/third_party/llama.cpp.pin", "pin_version=1.2.3 pin_commit=0123456789ab pin_package=1 pin_package_sha256=0 pin_tree_sha256="+checksum)
	}
	return m
}

func (m playedMachine) write(name, text string) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(filepath.Join(m.dir, name)), 0o755))
	require.NoError(m.t, os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o755))
}

func (m playedMachine) play(program, script string) { m.write(program, "#!/bin/sh\n"+script+"\n") }

func (m playedMachine) pack() { runIn(m.t, m.dir, "tar", "-czf", "upstream.tar.gz", "upstream") }

// run returns what a clone's engine.sh prints, and the calls of cmake that it makes.
func (m playedMachine) run(clone string, variables []string, args ...string) (output, cmake string, err error) {
	m.write("cmake.log", "")
	cmd := exec.Command(clone+"/scripts/engine.sh", args...)
	cmd.Dir = m.dir
	cmd.Env = slices.Concat([]string{"HOME=" + m.dir, "PATH=" + m.dir + ":/usr/bin:/bin", "LLAMA_SOURCE_URL=file://" + m.dir + "/upstream.tar.gz"}, variables)
	printed, err := cmd.CombinedOutput()
	calls, readErr := os.ReadFile(filepath.Join(m.dir, "cmake.log"))
	require.NoError(m.t, readErr)
	return string(printed), string(calls), err
}

func (m playedMachine) build(clone string, variables []string, args ...string) (cmake string) {
	output, cmake, err := m.run(clone, variables, args...)
	require.NoError(m.t, err, output)
	require.Contains(m.t, output, "using llama.cpp 1.2.3 (012345678)")
	return cmake
}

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
		"a GPU":             {map[string]string{"nvcc": "", "nvidia-smi": ""}, nil, []string{cuda, native}},
		"nvcc off the PATH": {map[string]string{"cuda/bin/nvcc": "", "nvidia-smi": ""}, []string{"CUDA_HOME=cuda"}, []string{"-DCMAKE_CUDA_COMPILER=cuda/bin/nvcc"}},
		"nvcc and no GPU":   {map[string]string{"nvcc": "", "nvidia-smi": "exit 9"}, nil, []string{cuda, variants}},
		"a Mac": {
			map[string]string{"uname": "echo Darwin", "sysctl": "echo M4", "shasum": `shift 2; exec sha256sum "$@"`},
			nil, []string{"-DGGML_METAL=ON", native, "@loader_path"},
		},
		"any CPU":      {nil, []string{"LLAMA_PORTABLE=1"}, []string{variants, "-DGGML_RPC=ON"}},
		"chosen cards": {map[string]string{"nvcc": ""}, []string{"CUDAARCHS=86;90"}, []string{"-DCMAKE_CUDA_ARCHITECTURES=86;90"}},
	} {
		t.Run(name, func(t *testing.T) {
			cmake := newPlayedMachine(t, machine.programs).build("one", machine.variables)
			for _, option := range machine.want {
				require.Contains(t, cmake, option)
			}
		})
	}
}

func TestTheEngineIsBuiltOnceForEachUserAndMachine(t *testing.T) {
	m := newPlayedMachine(t, map[string]string{"nvcc": "", "nvidia-smi": "echo 8.6"})
	require.NotContains(t, m.build("one", nil), "llama-server")
	require.NoError(t, os.Remove(filepath.Join(m.dir, "upstream.tar.gz")))
	require.Empty(t, m.build("two", nil))
	require.Contains(t, m.build("two", nil, "--with", "llama-server"), "--target llama-server")
	require.Empty(t, m.build("one", nil, "--with", "llama-server"))
	m.play("nvidia-smi", "echo 9.0")
	require.NotEmpty(t, m.build("one", nil), "another card needs another build")
}

func TestAnInterruptedBuildIsResumed(t *testing.T) {
	m := newPlayedMachine(t, map[string]string{"cmake": `echo "no space left"; exit 1`})
	output, _, err := m.run("one", nil)
	require.Error(t, err)
	require.Contains(t, output, "no space left")
	// As a killed build leaves it. No process has this number.
	host, err := os.Hostname()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(host+":99999999", filepath.Join(m.dir, ".cache", "simmer-engine", "lock")))
	m.play("cmake", playedCMake)
	require.NotEmpty(t, m.build("one", nil))
}

func TestOtherSourceThanThePinsIsRefused(t *testing.T) {
	m := newPlayedMachine(t, nil)
	m.write("upstream/include/llama.h", "llama_batch_ext, altered")
	m.pack()
	output, cmake, err := m.run("one", nil)
	require.Error(t, err)
	require.Contains(t, output, "that is not llama.cpp at 0123456789ab")
	require.Empty(t, cmake)
}

func TestAnEngineFromBeforeVersion1IsRefused(t *testing.T) {
	m := newPlayedMachine(t, nil)
	for name := range strings.FieldsSeq("include/llama.h include/ggml.h include/ggml-backend.h include/gguf.h include/mtmd.h include/mtmd-helper.h lib/libllama.so lib/libggml.so lib/libggml-base.so") {
		m.write("old/"+name, "")
	}
	output, _, err := m.run("one", []string{"LLAMA_PREFIX=old"})
	require.Error(t, err)
	require.Contains(t, output, "Simmer needs 1.x")
}
