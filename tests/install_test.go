package tests

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// runIn runs a program that must succeed, with the test's environment, and returns its output.
func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %q:\n%s", program, args, output)
	return string(output)
}

func needProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skip(name + " is not installed")
	}
}

// cloneWithEngine clones the last commit, and gives it a copy of the engine, to be deleted with it.
func cloneWithEngine(t *testing.T, clone string) {
	checkout, engine := testkit.Path(t, "."), os.Getenv("ENGINE_PREFIX")
	if _, err := os.Stat(filepath.Join(checkout, ".git")); err != nil || engine == "" {
		t.Skip("this needs a git checkout, and to be run through scripts/engine.sh")
	}
	runIn(t, "", "git", "clone", "--quiet", "--depth", "1", "file://"+checkout, clone)
	// An engine that Simmer did not install may be as large as /usr.
	if _, err := os.Stat(filepath.Join(engine, "simmer-engine.txt")); err == nil {
		copied := filepath.Join(clone, "third_party", "engine")
		runIn(t, engine, "sh", "-c", `mkdir -p "$0/source" && cp -RH include lib simmer-engine.txt "$0" && cp -R source/licenses "$0/source" && ln -s lib "$0/bin"`, copied)
		engine = copied
	}
	t.Setenv("LLAMA_PREFIX", engine)
	t.Setenv("MAKEFLAGS", "") // Those of the make that runs the tests would override the variable.
}

func TestAnInstallationOutlivesItsClone(t *testing.T) {
	if !testkit.Full() {
		t.Skip("this builds Simmer four times: make test-full runs it")
	}
	// Not t.TempDir, which the image's user could not enter.
	base, err := os.MkdirTemp("", "simmer")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(base) })
	require.NoError(t, os.Chmod(base, 0o755))
	base, err = filepath.EvalSymlinks(base)
	require.NoError(t, err)
	old, moved := filepath.Join(base, "old place"), filepath.Join(base, "new place")
	clone := filepath.Join(old, "the clone")
	cloneWithEngine(t, clone)
	commit := strings.TrimSpace(runIn(t, clone, "git", "rev-parse", "--short=12", "HEAD"))

	// The archives are plain tar, as compressing them would take longer than all the rest.
	runIn(t, clone, "make", "install", "PREFIX="+filepath.Join(old, "prefix"))
	runIn(t, clone, "make", "dist", "ARCHIVE="+filepath.Join(old, "dist.tar"))
	packGPUKit(t, clone, filepath.Join(old, "kit.tar"))
	buildImage(t, clone, filepath.Join(base, "image"))

	require.NoError(t, os.Mkdir(moved, 0o755))
	require.NoError(t, os.Rename(filepath.Join(old, "prefix"), filepath.Join(moved, "prefix")))
	for _, archive := range []string{"dist.tar", "kit.tar"} {
		runIn(t, moved, "tar", "-xf", filepath.Join(old, archive))
	}
	require.NoError(t, os.RemoveAll(old))

	for route, folder := range map[string]string{"installed": "prefix", "unpacked": "simmer"} {
		t.Run(route, func(t *testing.T) {
			tree := filepath.Join(moved, folder)
			// Through a link, as from /usr/local/bin.
			program := filepath.Join(t.TempDir(), "simmer")
			require.NoError(t, os.Symlink(filepath.Join(tree, "bin", "simmer"), program))
			require.Regexp(t, `^simmer `+commit+`\nllama\.cpp .+\nbackends: .*CPU`, runIn(t, "", program, "--version"))

			server := launch(t, program, t.TempDir(), []string{"-m", testkit.Model(t, "dense"), "-c", "1024", "-t", "1"})
			requireColdThenWarm(t, server)
			require.Regexp(t, `weights: .* MiB .*\n.* pool: [\d.]+ MiB `, server.log.String())
			if runtime.GOOS == "linux" {
				requireOwnLibraries(t, server, tree)
			}
			require.EqualValues(t, 599, cachedOf600(server.restart(syscall.SIGTERM)))
			requireLicences(t, tree)
			require.Contains(t, runIn(t, "", filepath.Join(tree, "lib", "simmer", "rpc-server"), "--help"), "--port")
		})
	}
	t.Run("unit", func(t *testing.T) { verifyUnit(t, filepath.Join(moved, "prefix")) })
	t.Run("image", func(t *testing.T) { runImage(t, filepath.Join(base, "image")) })
	t.Run("gpu kit", func(t *testing.T) { runGPUKit(t, filepath.Join(moved, "simmer-gpu-kit")) })
}

func cachedOf600(server *process) int64 {
	return server.Call("/completion", greedyAfter(600)).Get("timings.cache_n").Int()
}

func requireColdThenWarm(t *testing.T, server *process) {
	t.Helper()
	require.Zero(t, cachedOf600(server))
	require.EqualValues(t, 599, cachedOf600(server))
}

var mappedLibrary = regexp.MustCompile(`(?m) (/.*\.so[.\d]*)( \(deleted\))?$`)

// requireOwnLibraries checks that the server would look nowhere but in its tree and the system, and has not.
func requireOwnLibraries(t *testing.T, server *process, tree string) {
	program, err := elf.Open(server.command.Path)
	require.NoError(t, err)
	defer program.Close()
	runPath, _ := program.DynString(elf.DT_RUNPATH)
	rPath, _ := program.DynString(elf.DT_RPATH)
	require.Equal(t, []string{"$ORIGIN/../lib/simmer"}, append(runPath, rPath...))

	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", server.command.Process.Pid))
	require.NoError(t, err)
	own := filepath.Join(tree, "lib", "simmer")
	require.Contains(t, string(maps), own+"/libllama.so")
	for _, match := range mappedLibrary.FindAllStringSubmatch(string(maps), -1) {
		if filepath.Dir(match[1]) != own {
			require.Regexp(t, `^/(usr|lib|lib64|opt)/`, match[1])
			require.NotRegexp(t, `^lib(llama|ggml|mtmd)`, filepath.Base(match[1]))
		}
	}
}

func requireLicences(t *testing.T, tree string) {
	info, err := buildinfo.ReadFile(filepath.Join(tree, "bin", "simmer"))
	require.NoError(t, err)
	owners := []string{"simmer", "llama.cpp", "go"}
	for _, module := range info.Deps {
		owners = append(owners, module.Path)
	}
	for _, owner := range owners {
		texts, _ := os.ReadDir(filepath.Join(tree, "share", "doc", "simmer", "licenses", owner))
		require.NotEmpty(t, texts, owner)
	}
}

func verifyUnit(t *testing.T, tree string) {
	needProgram(t, "systemd-analyze")
	unit, err := os.ReadFile(filepath.Join(tree, "lib", "systemd", "system", "simmer.service"))
	require.NoError(t, err)
	// systemd wants the program to exist, and does not look in the tree.
	placed := strings.Replace(string(unit), "\nExecStart=simmer\n", fmt.Sprintf("\nExecStart=%q\n", filepath.Join(tree, "bin", "simmer")), 1)
	file := filepath.Join(t.TempDir(), "simmer.service")
	require.NoError(t, os.WriteFile(file, []byte(placed), 0o644))
	// An unknown key is only a warning, which names the file.
	require.NotContains(t, runIn(t, "", "systemd-analyze", "verify", file), "simmer.service")
}
