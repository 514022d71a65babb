package flags

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"simmer/llama"
	"simmer/server"
)

func parse(line string, env map[string]string) (*Config, error) {
	return Parse(strings.Fields(line), func(name string) string { return env[name] })
}

func TestALlamaServerCommandLine(t *testing.T) {
	c, err := parse("-m a.gguf --ctx_size=4096 -np -1 -t 3 -b 128 -ngl all -fa -ctk q8_0 --jinja --alias a,b -n -1 "+
		"--temp 0.6 --top-k 20 -s -1 -l 5-inf --sampler-seq kt --dry-sequence-breaker x --dry-sequence-breaker y -cram 0", nil)
	require.NoError(t, err)
	require.Equal(t, llama.ContextOptions{Size: 4096, Threads: 3, BatchSize: 128, FlashAttention: "on", KeyType: "q8_0"}, c.Context)
	require.Equal(t, []string{"a", "b"}, c.Serving.Names)
	require.Equal(t, "127.0.0.1:8080", c.Address())

	// Flags win over a model's own defaults, and leave the others alone.
	recommended := llama.DefaultSampling()
	recommended.Temperature, recommended.TopP = 1, 0.5
	want := recommended
	want.Temperature, want.TopK, want.Seed, want.DryBreakers = 0.6, 20, -1, []string{"x", "y"}
	want.Samplers, want.LogitBias = []string{"top_k", "temperature"}, map[llama.Token]float32{5: float32(math.Inf(-1))}
	got, err := c.ApplySampling(recommended)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestTheCommandLineWinsOverVariables(t *testing.T) {
	c, err := parse("--port 1 --api-key new", map[string]string{
		"LLAMA_ARG_PORT": "2", "LLAMA_API_KEY": "old", "LLAMA_ARG_CTX_SIZE": "3", "LLAMA_ARG_CACHE_PROMPT": "false",
	})
	require.NoError(t, err)
	require.Equal(t, []any{1, []string{"new"}, 3, true}, []any{c.Port, c.Server.APIKeys, c.Context.Size, c.Serving.NoCachePrompt})
}

func TestSwitchesAndTheirVariables(t *testing.T) {
	for _, test := range []struct {
		line string
		env  map[string]string
		want bool
	}{
		{"", nil, true},
		{"--no_cache_prompt", nil, false},
		{"--no-cache-prompt --cache-prompt", nil, true},
		{"--no-cache-prompt=true", nil, false},
		{"--cache-prompt=0", nil, false},
		{"", map[string]string{"LLAMA_ARG_CACHE_PROMPT": "disabled"}, false},
		{"", map[string]string{"LLAMA_ARG_CACHE_PROMPT": "1", "LLAMA_ARG_NO_CACHE_PROMPT": "0"}, false},
		{"--cache-prompt", map[string]string{"LLAMA_ARG_NO_CACHE_PROMPT": "1"}, true},
	} {
		c, err := parse(test.line, test.env)
		require.NoError(t, err)
		require.Equal(t, test.want, !c.Serving.NoCachePrompt, test)
	}
	c, err := parse("", map[string]string{"LLAMA_ARG_NO_HOST": "1", "LLAMA_ARG_BACKEND_SAMPLING": "0", "LLAMA_OFFLINE": "true"})
	require.NoError(t, err)
	require.Equal(t, []any{[]string{"127.0.0.1"}, true, 0}, []any{c.Hosts, c.Offline, len(c.Notices)})
}

func TestAFlagWithoutEffectGetsANotice(t *testing.T) {
	c, err := parse("--draft-p-split 0.2 --no-ui-mcp-proxy --no-agent --port 1", map[string]string{"LLAMA_ARG_PORT": "2", "LLAMA_ARG_CONT_BATCHING": "1"})
	require.NoError(t, err)
	require.Equal(t, []string{
		"LLAMA_ARG_PORT has no effect: --port is on the command line",
		"LLAMA_ARG_CONT_BATCHING has no effect: batching is always continuous",
		"--draft-p-split has no effect: the length of a draft follows from what it is measured to gain",
	}, c.Notices)
}

func TestListsAndEscapes(t *testing.T) {
	c, err := parse(`--tags a,"b,c" --tags d -r x\n\x41\'\q -r ,`, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b,c", "d"}, c.Serving.Tags)
	require.Equal(t, []string{"x\nA'\\q", ","}, c.Serving.Stop)

	c, err = parse(`-r \n --dry-sequence-breaker \t --no-escape`, nil)
	require.NoError(t, err)
	sampling, err := c.ApplySampling(llama.DefaultSampling())
	require.NoError(t, err)
	require.Equal(t, []string{`\n`, `\t`}, append(c.Serving.Stop, sampling.DryBreakers...))
}

func TestAPresetActsWhereItStands(t *testing.T) {
	for _, preset := range presets {
		c, err := parse("--port 1 "+preset.name+" -c 512", nil)
		require.NoError(t, err, preset.name)
		require.Contains(t, c.HubRepo, "ggml-org/")
		require.Greater(t, c.Port, 8000)
		require.Equal(t, 512, c.Context.Size)
	}
}

func TestAKeyFileAsPeopleSaveIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(file, []byte("\ufeffone\r\n# the team\r\n\r\n  t#w,o \t# Ann\r\nthree"), 0o600))
	c, err := parse("--api-key zero --api-key-file "+file, nil)
	require.NoError(t, err)
	require.Equal(t, []string{"zero", "one", "t#w,o", "three"}, c.Server.APIKeys)

	c, err = parse("", map[string]string{"LLAMA_ARG_API_KEY_FILE": file})
	require.NoError(t, err)
	require.Equal(t, []string{"one", "t#w,o", "three"}, c.Server.APIKeys)

	require.NoError(t, os.WriteFile(file, []byte("# none yet\n"), 0o600))
	_, err = parse("--api-key-file "+file, nil)
	require.ErrorContains(t, err, "has no key")
}

func TestBadFlagsAreNamed(t *testing.T) {
	for line, cause := range map[string]string{
		"--nonsense":                         "unknown flag --nonsense",
		"--ctx-szie 1":                       "did you mean --ctx-size?",
		"-ctx-size 1":                        "did you mean --ctx-size?",
		"–model x":                           "did you mean --model?",
		"--ctx 1":                            "did you mean --ctx-size?",
		"--tools all":                        "--tools is not supported: the server runs no tools",
		"--ui-mcp-proxy":                     "--ui-mcp-proxy is not supported",
		"--control-vector-layer-range 1":     "needs a value: START END",
		"--offline=maybe":                    "must be on or off",
		"-hff a.gguf":                        "needs --hf-repo",
		"-j {":                               "valid JSON",
		"--host ,[]":                         "must not be empty",
		"--agent":                            "--agent is not supported",
		"--connect":                          "opens no tunnel",
		"--video-fps 2":                      "video is not read",
		"--spec-synth-len 3":                 "cannot be simulated",
		"--cors-origins app.example":         "origins such as",
		"--cors-origins https://a.example/x": "origins such as",
		"--cors-origins https://*.example":   "origins such as",
		"--cors-origins *,https://a.example": "origins such as",
		"--host=":                            "must not be empty",
		"model.gguf":                         "after -m",
		"-c":                                 "-c needs a value",
		"-c 8k":                              `-c "8k": must be a whole number`,
		"--temp 0,7":                         `--temp "0,7"`,
		"--top-k 1.5":                        "whole number",
		"--top-p 2":                          "top_p must be between",
		"-ctk q9":                            `"q9"`,
		"-ctv q8_0 -fa off":                  "needs flash attention",
		"-np 1000":                           "number of slots",
		"--api-key ,":                        "must not be empty",
		"--chat-template-file nope":          "no such file",
	} {
		_, err := parse(line, nil)
		require.ErrorContains(t, err, cause, line)
	}
}

func TestNoNameIsTakenTwice(t *testing.T) {
	seen := map[string]bool{}
	for _, f := range allFlags() {
		for _, name := range append(f.spellings(), strings.Fields(f.variable)...) {
			require.False(t, seen[name], name)
			seen[name] = true
		}
	}
}

func TestATemplateFileInAnyUnicodeEncoding(t *testing.T) {
	const template = "{{ 'é' }}"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(template)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "template.jinja")
	for _, saved := range []string{template, "\ufeff" + template, utf16} {
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		c, err := parse("--chat-template-file "+file, nil)
		require.NoError(t, err)
		require.Equal(t, template, c.Serving.ChatTemplate)
	}
}

func TestWhichDraftsTheFlagsAskFor(t *testing.T) {
	for line, want := range map[string][2]bool{
		"":                                    {true, false},
		"-md d.gguf":                          {true, true},
		"-md d.gguf --spec-type draft-simple": {false, true},
		"-md d.gguf --spec-type draft-mtp":    {true, true},
		"-md d.gguf --spec-default --spec-type none": {false, false},
		"--spec-type none --spec-type ngram-mod":     {true, false},
		"-md d.gguf --spec-type draft-dflash":        {true, true},
		"-md d.gguf --spec-type draft-dspark":        {true, false},
		"-md d.gguf --draft-max 0":                   {false, false},
	} {
		c, err := parse(line, nil)
		require.NoError(t, err)
		require.Equal(t, want, [2]bool{c.Draft.UsesNGrams(), c.Draft.UsesFile()}, line)
	}
}

func TestARenamedVariableWinsOverItsOldName(t *testing.T) {
	c, err := parse("", map[string]string{"LLAMA_ARG_LOG_FILE": "new", "LLAMA_LOG_FILE": "old", "LLAMA_LOG_VERBOSITY": "1", "LLAMA_ARG_NO_WEBUI": "1"})
	require.NoError(t, err)
	require.Equal(t, []any{"new", 1, true}, []any{c.Log.File, c.Log.Verbosity, c.Server.NoUI})
}

func TestFlagsThatOpenTheServerToOthers(t *testing.T) {
	for line, want := range map[string]server.CORS{
		"":                         {},
		"--cors-origins localhost": {Restricted: true},
		"--cors-origins=":          {Restricted: true},
		"--cors-origins localhost --cors-origins *":                          {},
		"--cors-origins https://A.example/,http://[::1]:3000":                {Restricted: true, Origins: []string{"https://a.example", "http://[::1]:3000"}},
		"--cors-methods GET,DELETE --cors-headers X-A --no-cors-credentials": {Methods: []string{"GET", "DELETE"}, Headers: []string{"X-A"}, NoCredentials: true},
	} {
		c, err := parse(line, nil)
		require.NoError(t, err)
		require.Equal(t, want, c.Server.CORS, line)
	}
	for line, hosts := range map[string][]string{
		"": nil, "--media-allow-private-urls": {"*"}, "--media-allow-private-urls --media-hosts a": {"a"},
	} {
		c, err := parse(line, nil)
		require.NoError(t, err)
		require.Equal(t, hosts, c.Serving.Media.Hosts, line)
	}
}

func TestLlamaServersConfigFileGetsANoticeAndItsKeyAnError(t *testing.T) {
	home := t.TempDir()
	file := filepath.Join(home, ".config", "llama.cpp", "config.ini")
	check := func(line string) (notices string, err error) {
		c, err := parse(line, nil)
		require.NoError(t, err)
		err = c.CheckUnreadConfig(func(name string) string { return map[string]string{"HOME": home}[name] })
		return strings.Join(c.Notices, "\n"), err
	}
	notices, _ := check("")
	require.NotContains(t, notices, file)
	require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o700))
	for line, locks := range map[string]bool{
		"api-key = s3cret": true, "api-key-file=s3cret": true, "  LLAMA_API_KEY = s3cret": true, "LLAMA_ARG_API_KEY_FILE = s3cret": true,
		"; api-key = s3cret": false, "api-key =\nc = 512": false, "ssl-key-file = s3cret": false,
	} {
		require.NoError(t, os.WriteFile(file, []byte("[*]\r\n"+line+"\r\n"), 0o600))
		if _, err := check(""); locks {
			require.ErrorContains(t, err, file+" sets an API key", line)
			require.NotContains(t, err.Error(), "s3cret")
		} else {
			require.NoError(t, err, line)
		}
		notices, err := check("--api-key k")
		require.NoError(t, err, line)
		require.Contains(t, notices, file+" is not read")
	}
}

func TestDirectIOSaysThatItOverridesMlock(t *testing.T) {
	for line, want := range map[string]bool{"--mlock --direct-io": true, "--mlock": false, "--direct-io": false} {
		c, err := parse(line, nil)
		require.NoError(t, err)
		require.Equal(t, want, strings.Contains(strings.Join(c.Notices, "\n"), "--mlock has no effect"), line)
	}
}
