package serve

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/flags"
)

func modelsOf(t *testing.T, presets, commandLine string) ([]*flags.Config, error) {
	t.Setenv("LLAMA_CACHE", t.TempDir())
	file := filepath.Join(t.TempDir(), "presets.ini")
	require.NoError(t, os.WriteFile(file, []byte(presets), 0o600))
	args := append(strings.Fields(commandLine), "--models-preset", file)
	c, err := flags.Parse(args, os.Getenv)
	require.NoError(t, err)
	return configureModels(c, args)
}

func TestPresetsGoThroughTheFlagParser(t *testing.T) {
	const presets = "\ufeffversion = 1\r\n" + `
[*]
c = 1024
tags = shared
no-cache-prompt = true
; a comment
[qwen3]
m = a.gguf
LLAMA_ARG_N_PARALLEL = 3
hf-token = secret
[qwen3.5]
model = b.gguf
ctx-size = 2048 ; tokens
tags = own
alias = x, y
no-cache-prompt = false
t = 5
cram = 7
chat-template-kwargs = {"a": "#1;b"}
[org/repo:Q4_K_M]
`
	models, err := modelsOf(t, presets, "-t 2 -a all --models-max 2")
	require.NoError(t, err)
	hub, a, b := models[0], models[1], models[2]
	require.Equal(t, "org/repo:Q4_K_M", hub.HubRepo)
	require.Equal(t, []any{"a.gguf", 1024, 3, true, []string{"qwen3"}}, []any{a.ModelPath, a.Context.Size, a.Context.Slots, a.Serving.NoCachePrompt, a.Serving.Names})
	require.Equal(t, []any{2048, 2, false, []string{"own"}, []string{"qwen3.5", "x", "y"}, `{"a": "#1;b"}`},
		[]any{b.Context.Size, b.Context.Threads, b.Serving.NoCachePrompt, b.Serving.Tags, b.Serving.Names, b.Serving.TemplateVariables})
	require.Equal(t, []int{int(defaultRAM()>>20) / 2, 7}, []int{*a.RAMMiB, *b.RAMMiB})
	require.NotContains(t, strings.Join(namedSource(a).Args, " "), "secret")
}

func TestBadPresetsNameTheirCause(t *testing.T) {
	for presets, cause := range map[string]string{
		"":                            "no model",
		"c = 1\n[a]\nm = a":           "under [*]",
		"[a\nm = a":                   "--models-preset",
		"[a]\nc = 5":                  "model a: its section has no model",
		"[a]\nm = a\nctx-sise = 5":    "--ctx-size",
		"[a]\nm = a\nc = 4k":          "model a: -c",
		"[a]\nm = a\nslots = perhaps": `--slots "perhaps"`,
		"[a]\napi-key-file = k":       "whole server",
		"[a]\nLLAMA_API_KEY = k":      "whole server",
		"[a]\nm = a\napi-key = k":     "whole server",
		"[*]\nload-on-startup = true\n[a]\nm = a\n[b]\nm = b": "--models-max is 1",
	} {
		_, err := modelsOf(t, presets, "--models-max 1")
		require.ErrorContains(t, err, cause, presets)
	}
}
