package llama

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// engineSource returns a path in llama.cpp's source, or skips the test: an engine in LLAMA_PREFIX comes without it.
func engineSource(t *testing.T, name string) string {
	path := filepath.Join(os.Getenv("ENGINE_PREFIX"), "source", name)
	if _, err := os.Stat(path); err != nil {
		t.Skip("the engine's source is not at hand: ", err)
	}
	return path
}

func loadVocabulary(t *testing.T, kind testkit.Vocabulary) *Vocab {
	model, err := Load(kind.Path, ModelOptions{VocabOnly: true, Overrides: kind.Overrides})
	require.NoError(t, err)
	t.Cleanup(model.Close)
	return model.Vocab()
}

func withPreTokenizer(path, pre string) testkit.Vocabulary {
	return testkit.Vocabulary{Name: pre, Path: path, Overrides: []string{"tokenizer.ggml.pre=str:" + pre}}
}

// eachTokenizer tests every type of vocabulary, and some pre-tokenizers. At full size it goes on
// to all that the engine's source names, and to the vocabularies of real models that come with it.
func eachTokenizer(t *testing.T, test func(t *testing.T, kind testkit.Vocabulary, vocab *Vocab)) {
	run := func(t *testing.T, kind testkit.Vocabulary) {
		t.Run(kind.Name, func(t *testing.T) { test(t, kind, loadVocabulary(t, kind)) })
	}
	trained := testkit.Model(t, "trained")
	piece := loadVocabulary(t, testkit.Vocabulary{Path: trained}).Piece
	kinds := slices.Concat(testkit.Vocabularies(t, piece), testkit.RareVocabularies(t, piece), []testkit.Vocabulary{withPreTokenizer(trained, "exaone-moe")})
	for _, kind := range kinds {
		if testkit.Full() || !slices.Contains([]string{"smollm", "qwen35", "llama3", "tekken", "deepseek-v3", "kimi-k2", "default"}, kind.Name) {
			run(t, kind)
		}
	}
	if !testkit.Full() {
		return
	}
	t.Run("source", func(t *testing.T) {
		for _, pre := range preTokenizers(t) {
			if !slices.ContainsFunc(kinds, func(kind testkit.Vocabulary) bool { return kind.Name == pre }) {
				run(t, withPreTokenizer(trained, pre))
			}
		}
		files, _ := filepath.Glob(filepath.Join(engineSource(t, "models"), "ggml-vocab-*.gguf"))
		require.NotEmpty(t, files)
		for _, file := range files {
			run(t, testkit.Vocabulary{Name: filepath.Base(file), Path: file})
		}
	})
}

// preTokenizers returns one name for each pattern of words that the engine has, with whole words looked up and without.
func preTokenizers(t *testing.T) (names []string) {
	source, err := os.ReadFile(engineSource(t, "src/llama-vocab.cpp"))
	require.NoError(t, err)
	branch := regexp.MustCompile(`tokenizer_pre == "([^"]+)"[^{;]*\{([^}]*?pre_type = (\w+);[^}]*)\}`)
	seen, patterns := map[[2]any]bool{}, map[string]bool{}
	for _, match := range branch.FindAllStringSubmatch(string(source), -1) {
		if way := [2]any{match[3], strings.Contains(match[2], "ignore_merges")}; !seen[way] {
			names, seen[way], patterns[match[3]] = append(names, match[1]), true, true
		}
	}
	for _, match := range regexp.MustCompile(`pre_type = (LLAMA_\w+);`).FindAllStringSubmatch(string(source), -1) {
		require.True(t, patterns[match[1]], "no name was found for %s", match[1])
	}
	require.Greater(t, len(names), 50)
	return names
}
