package flags

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPresetValuesAreReadAsMeant(t *testing.T) {
	for typed, want := range map[string]string{
		`"/x"`:                       "/x",
		`'/x y' ; it's "z"`:          "/x y",
		`“/x”`:                       "/x",
		"`/x`":                       "/x",
		`" a ; b #c "#d`:             " a ; b #c ",
		"/x\t; comment":              "/x",
		"/x\t# comment":              "/x",
		"/x\u00a0# comment":          "/x",
		"; comment":                  "",
		`""`:                         "",
		`"{\"a\": \"\.\\\"}"`:        `{"a": "\.\"}`,
		`'{"a": "\\"}'`:              `{"a": "\\"}`,
		"\"\"\"a\n  b ; c\"\"\" ; d": "a\n  b ; c",
		`a#b;c: "d" \`:               `a#b;c: "d" \`,
		`"a,b", "c" ; d`:             `"a,b", "c"`,
		`### User:`:                  `### User:`,
		`"`:                          `"`,
	} {
		models, err := listedModels(t, "[a]\nm = a\nreasoning-budget-message = "+typed+"\n", "")
		if assert.NoError(t, err, typed) {
			assert.Equal(t, want, models[0].Serving.ReasoningBudgetMessage, typed)
		}
	}
}

func TestPresetFilesAsPeopleSaveThem(t *testing.T) {
	const presets = "[*]\nc = 512\n[é] ; see [b]\nm = a\n"
	for _, saved := range []string{
		inUTF16(t, presets),
		strings.ReplaceAll(presets, "\n", "\r"),
		"\ufeff" + strings.Replace(presets, "\n[", "\n\ufeff[", 1),
		strings.Replace(presets, "é", `"é"`, 1),
	} {
		models, err := listedModels(t, saved, "")
		if assert.NoError(t, err, saved) {
			assert.Equal(t, []any{1, []string{"é"}, "a", 512}, []any{len(models), models[0].Serving.Names, models[0].ModelPath, models[0].Context.Size})
		}
	}
}

func TestARepeatedPresetKeyActsAsARepeatedFlag(t *testing.T) {
	models, err := listedModels(t, `
[*]
r = shared
tags = x
tags = y
[a]
m = a
r = one
reverse-prompt = two
r = three
c = 512
c = 1024
special = true
special = false
`, "")
	require.NoError(t, err)
	a := models[0]
	require.Equal(t, []any{[]string{"one", "two", "three"}, []string{"x", "y"}, 1024, false}, []any{a.Serving.Stop, a.Serving.Tags, a.Context.Size, a.Serving.Special})
}

func TestABadPresetLineIsNamedUnprinted(t *testing.T) {
	for line, cause := range map[string]string{
		`hf-token = "s3cret`:      "quote",
		`hf-token = "s3cret"x`:    "quote",
		`hf-token = """s3cret`:    "quote",
		`alias = 's3cret', 'b'`:   "quote",
		`alias = ["s3cret", "b"]`: "brackets",
		`hf-token s3cret`:         "key = value",
		`hf-token: s3cret==`:      "key = value",
		`[b] c = 5`:               "key = value",
		`[]`:                      "key = value",
		"alias = s3cret\xe9":      "UTF-8",
	} {
		_, err := listedModels(t, "[a]\r\nm = a\r\n"+line+"\r\n", "")
		if assert.ErrorContains(t, err, "line 3: ", line) {
			assert.ErrorContains(t, err, cause)
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

func TestAServersFlagInAPresetGetsANotice(t *testing.T) {
	models, err := listedModels(t, "[a]\nm = a\ncors-origins = localhost", "")
	require.NoError(t, err)
	require.Equal(t, []string{"--cors-origins has no effect in a preset: it holds for the whole server, so give it on the command line"}, models[0].Notices)
}

func listedModels(t *testing.T, presets, commandLine string) ([]*Config, error) {
	t.Setenv("LLAMA_CACHE", t.TempDir())
	args := append(strings.Fields(commandLine), "--models-preset", savedFile(t, presets))
	c, err := Parse(args, os.Getenv)
	require.NoError(t, err)
	return ListModels(c, args)
}
