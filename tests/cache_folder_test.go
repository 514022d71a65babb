package tests

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// runCommand returns what a subcommand prints, with further variables set.
func runCommand(t *testing.T, home string, variables []string, args ...string) (string, error) {
	cmd := command(simmerBinary(t), home, args...)
	cmd.Env = append(cmd.Env, variables...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func promptOf(token int) object {
	return object{"prompt": slices.Repeat([]int{token}, 100), "n_predict": 1, "n_probs": 20, "temperature": 0}
}

// isWarm sends a request, and waits for its state to be stored.
func (p *process) isWarm(request object) bool {
	defer p.AwaitZero("simmer_cache_unsaved")
	return p.Call("/completion", request).Get("timings.cache_n").Int() > 0
}

func TestTheCacheCommandsLeaveAProjectAlone(t *testing.T) {
	project, old := t.TempDir(), time.Now().Add(-time.Hour)
	for _, name := range []string{"prompts/items/a.txt", "prompts/tmp/b.txt"} {
		path := filepath.Join(project, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte("mine"), 0o644))
		require.NoError(t, os.Chtimes(path, old, old))
	}
	files := func() []string {
		names, err := fs.Glob(os.DirFS(project), "*/*")
		require.NoError(t, err)
		deeper, err := fs.Glob(os.DirFS(project), "*/*/*")
		require.NoError(t, err)
		return append(names, deeper...)
	}
	before := files()
	for _, action := range []string{"list", "verify", "clear"} {
		output, err := runCommand(t, t.TempDir(), nil, "cache", action, "--cache-dir", project)
		require.NoError(t, err, output)
		require.Equal(t, before, files(), action)
	}
	startSimmer(t, "dense", "-c", "256", "--cache-dir", project).isWarm(promptOf(300))
	require.Subset(t, files(), before)
}

func TestClearRemovesOnlyWhatIsNamed(t *testing.T) {
	home, dense, hybrid := t.TempDir(), testkit.Model(t, "dense"), testkit.Model(t, "hybrid")
	lora := testkit.LoRA(t, "llama", 1)
	// warm tells which were stored, and stores them all: keys one and two, and two with a salt and with an adapter.
	warm := func() (found []bool) {
		p := launch(t, simmerBinary(t), home, []string{"-m", dense, "-c", "256", "--api-key", "one,two", "--lora", lora, "--lora-init-without-apply"})
		defer p.stop(syscall.SIGTERM)
		salted, adapted := promptOf(300), promptOf(300)
		salted["cache_salt"], adapted["lora"] = "pepper", []object{{"id": 0, "scale": 1}}
		p.Headers = map[string]string{"Authorization": "Bearer one"}
		// The folder serves once the model is hashed.
		p.isWarm(promptOf(301))
		found = append(found, p.isWarm(promptOf(300)))
		p.Headers["Authorization"] = "Bearer two"
		return append(found, p.isWarm(promptOf(300)), p.isWarm(salted), p.isWarm(adapted))
	}
	shell := []string{"LLAMA_API_KEY=one", "LLAMA_ARG_MODEL=" + hybrid, "LLAMA_ARG_HF_REPO=org/other"}
	cache := func(args ...string) string {
		output, err := runCommand(t, home, shell, append([]string{"cache"}, args...)...)
		require.NoError(t, err, output)
		return output
	}
	require.Equal(t, []bool{false, false, false, false}, warm())
	require.Contains(t, cache("clear", "-m", hybrid), "Nothing of that is stored")
	require.Regexp(t, `\n\w{12} +200 +2 +0 `, cache("list", "--api-key", "two", "-m", dense))
	require.Contains(t, cache("clear", "--api-key", "two"), "--cache-salt")
	require.Equal(t, []bool{true, false, true, false}, warm())
	cache("--api-key", "two", "--cache-salt", "pepper", "clear")
	require.Equal(t, []bool{true, true, false, true}, warm())
	cache("clear", "-m", dense)
	require.Equal(t, []bool{false, false, false, false}, warm())
	cache("clear")
	require.Contains(t, cache("list"), "Nothing is stored")
}

func TestASubcommandRefusesWhatItWouldIgnore(t *testing.T) {
	for want, args := range map[string][]string{
		"cache clear does not use --cache-remote": {"cache", "clear", "--cache-remote", "s3://bucket/prefix"},
		"cache clear does not use --lora":         {"cache", "clear", "--lora", "style.gguf"},
		"cache list does not use -c":              {"cache", "-c", "512"},
		"cache verify does not use --api-key":     {"cache", "verify", "--api-key", "one"},
		"cache verify does not use --cache-salt":  {"cache", "verify", "--cache-salt", "pepper"},
		"--api-key":                               {"cache", "clear", "--api-key", ""},
		"-m":                                      {"cache", "clear", "-m", ""},
		"--cache-dir":                             {"cache", "clear", "--cache-dir="},
		"--cache-salt needs a value":              {"cache", "clear", "--cache-salt"},
		"no such file":                            {"cache", "clear", "-m", "absent.gguf"},
		"needs the size":                          {"cache", "trim"},
		"usage: simmer cache":                     {"cache", "clear", "model.gguf"},
		"pull does not use --cache-dir":           {"pull", "org/tiny", "--offline", "--cache-dir", "here"},
		"doctor does not use -ngl":                {"doctor", "--chat-template", "{{ messages }}", "-ngl", "9"},
		"doctor does not use --stabilize":         {"doctor", "--chat-template", "{{ messages }}", "--stabilize", "tools"},
	} {
		output, err := runCommand(t, t.TempDir(), nil, args...)
		require.Error(t, err, args)
		require.Contains(t, output, want)
	}
}

func TestASecondServersSmallBudgetCostsTheFirstNothing(t *testing.T) {
	home := t.TempDir()
	start := func(args ...string) *process {
		return launch(t, simmerBinary(t), home, append([]string{"-m", testkit.Model(t, "dense"), "-c", "1024"}, args...))
	}
	items := func() []string {
		files, err := filepath.Glob(filepath.Join(home, "cache", "prompts", "items", "*", "*"))
		require.NoError(t, err)
		return files
	}
	dir := "--cache-dir=" + filepath.Join(home, "cache")
	first := start(dir)
	for token := 300; first.Metric(`simmer_cache_bytes{tier="disk"}`) < 2<<20; token++ {
		first.isWarm(object{"prompt": slices.Repeat([]int{token}, 1000), "n_predict": 1})
	}
	stored := items()
	second := start(dir, "--cache-disk", "1")
	second.isWarm(promptOf(299))
	require.Subset(t, items(), stored)
	require.Contains(t, second.log.String(), "simmer cache trim --cache-disk 1")

	output, err := runCommand(t, home, nil, "cache", "trim", "--cache-disk", "1", dir)
	require.NoError(t, err, output)
	require.Less(t, len(items()), len(stored))
}

func TestAModelsFileChangesUnderItsServer(t *testing.T) {
	const top = "completion_probabilities.0.top_logprobs"
	original := readModel(t, "dense")
	altered := slices.Clone(original)
	for i := len(altered) / 2 &^ 3; i < len(altered); i += 4 {
		altered[i+1] ^= 1
	}
	cold := startSimmer(t, "dense", "-c", "256").Call("/completion", promptOf(301))
	for _, change := range []string{"overwritten", "overwritten, not mapped", "renamed over"} {
		t.Run(change, func(t *testing.T) {
			home := t.TempDir()
			model, stamp := filepath.Join(home, "model.gguf"), time.Now().Add(-time.Hour)
			write := func(path string, weights []byte) {
				file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
				require.NoError(t, err)
				_, err = file.Write(weights)
				require.NoError(t, err)
				require.NoError(t, file.Close())
				require.NoError(t, os.Chtimes(path, stamp, stamp))
			}
			write(model, original)
			args := []string{"-m", model, "-c", "256"}
			if change == "overwritten, not mapped" {
				args = append(args, "--no-mmap")
			}
			p := launch(t, simmerBinary(t), home, args)
			p.isWarm(promptOf(300))
			if change == "renamed over" {
				write(model+".new", altered)
				require.NoError(t, os.Rename(model+".new", model))
			} else {
				write(model, altered)
			}
			status, reply := p.Try("/completion", promptOf(301))
			p.stop(syscall.SIGTERM)

			write(model, original)
			next := launch(t, simmerBinary(t), home, args)
			require.False(t, next.isWarm(promptOf(302)))
			require.True(t, next.isWarm(promptOf(300)))
			again := next.Call("/completion", promptOf(301))
			testkit.RequireSameLogprobs(t, cold.Get(top), again.Get(top))
			require.Equal(t, change != "overwritten", again.Get("timings.cache_n").Int() > 0)
			if change == "overwritten" {
				require.GreaterOrEqual(t, status, http.StatusInternalServerError)
				require.Contains(t, p.log.String(), "was overwritten")
			} else {
				testkit.RequireSameLogprobs(t, cold.Get(top), reply.Get(top))
			}
		})
	}
}
