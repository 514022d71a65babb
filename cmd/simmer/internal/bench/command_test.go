package bench

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/flags"
)

func readLine(args ...string) (options runOptions, err error) {
	line, err := splitLine(args)
	if err != nil {
		return options, err
	}
	line.overrideModelVariables()
	c, err := flags.Parse(slices.Concat(line.serverFlags...), os.Getenv)
	if err != nil {
		return options, err
	}
	if options, err = line.options(strings.NewReader("[]"), io.Discard); err == nil {
		options.Targets, err = line.resolveTargets(c)
	}
	return options, err
}

func inFolderWithModelAndProgram(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("my - model.gguf", nil, 0o600))
	require.NoError(t, os.WriteFile("m.gguf", nil, 0o600))
	require.NoError(t, os.WriteFile("peer", nil, 0o700))
}

func TestBenchTargetsShareTheModelAndFlags(t *testing.T) {
	inFolderWithModelAndProgram(t)
	options, err := readLine("-c", "512", "my - model.gguf", "--repeats=5", "./peer --only-its 'a b'", "simmer -m m.gguf", "localhost:1/v1/ -m big --api-key=own", "--api-key", "shared")
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	require.Equal(t, 5, options.Repeats)
	targets := options.Targets
	require.Equal(t, []string{self, "-m", "my - model.gguf", "-c", "512", "--api-key", "shared"}, targets[0].Command)
	require.Equal(t, []string{"./peer", "-m", "my - model.gguf", "-c", "512", "--api-key", "shared", "--only-its", "a b"}, targets[1].Command)
	require.Equal(t, []string{self, "-c", "512", "--api-key", "shared", "-m", "m.gguf"}, targets[2].Command)
	require.Equal(t, "simmer -m 'my - model.gguf' -c 512 --api-key hidden", targets[0].Shown)
	require.Equal(t, "shared", targets[1].Key)
	require.Equal(t, targetSpec{Name: "http://localhost:1", Shown: "http://localhost:1", URL: "http://localhost:1", Key: "own", Model: "big"}, targets[3])
}

func TestBenchSendsAURLOnlyAKeyThatWasTyped(t *testing.T) {
	inFolderWithModelAndProgram(t)
	t.Setenv("LLAMA_API_KEY", "local")
	require.NoError(t, os.WriteFile("keys", []byte("filed\r\nsecond\r\n"), 0o600))
	options, err := readLine("m.gguf", "localhost:1", "localhost:2 --api-key-file keys", "simmer --api-key-file keys")
	require.NoError(t, err)
	for i, key := range []string{"local", "", "filed", "filed"} {
		require.Equal(t, key, options.Targets[i].Key, i)
	}
	_, err = readLine("localhost:1 --api-key-file absent")
	require.ErrorContains(t, err, "no such file")
}

func TestBenchPrefersATypedModelToTheEnvironment(t *testing.T) {
	inFolderWithModelAndProgram(t)
	for line, left := range map[string]string{"m.gguf": "", "./peer|-m|m.gguf": "", "./peer -m m.gguf": "", "simmer|localhost:1 -m big": "org/repo"} {
		t.Setenv("LLAMA_ARG_HF_REPO", "org/repo")
		_, err := readLine(strings.Split(line, "|")...)
		require.NoError(t, err, line)
		require.Equal(t, left, os.Getenv("LLAMA_ARG_HF_REPO"), line)
	}
}

func TestBenchNamesWhatIsWrongWithItsArguments(t *testing.T) {
	inFolderWithModelAndProgram(t)
	for line, cause := range map[string]string{
		"":                               "needs a GGUF file or a server's URL",
		"absent.gguf":                    "no such file",
		"m.gguf absent-program":          "is not a GGUF file, a server's URL or a program",
		"./peer":                         "needs a model",
		"m.gguf -m m.gguf":               "both name a model",
		"localhost:1 -m m.gguf":          "give the file as a target",
		"localhost:1 -c 512":             "running already",
		"m.gguf --port 1":                "leave --port out",
		"m.gguf --repeat 2":              "did you mean --repeats?",
		"m.gguf --repeats 0":             "1 or more",
		"m.gguf --json":                  "needs a value",
		"m.gguf --scale NaN":             "a number above 0",
		"m.gguf --workloads turn":        `no workload "turn"`,
		"m.gguf --workloads turns:0,5":   "a number above 0",
		"m.gguf --replay -":              "standard input: there are no requests",
		"m.gguf --replay a --chart ./a":  "files of their own",
		"m.gguf --json m.gguf --scale 1": "files of their own",
	} {
		_, err := readLine(strings.Fields(line)...)
		require.ErrorContains(t, err, cause, line)
	}
}

func TestBenchUsageListsEveryWorkload(t *testing.T) {
	_, err := parseWorkloads("?", 1)
	_, names, _ := strings.Cut(err.Error(), "some of ")
	for name := range strings.SplitSeq(names, ",") {
		require.Contains(t, usage, "\n  "+name+"  ")
	}
}

func TestBenchTakesNoFlagForAValue(t *testing.T) {
	_, err := splitLine([]string{"--json", "-v"})
	require.ErrorContains(t, err, "--json needs a value")
}
