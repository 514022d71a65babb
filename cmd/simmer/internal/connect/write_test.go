package connect

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

const (
	codexFile    = ".codex/config.toml"
	openCodeFile = ".config/opencode/opencode.json"
	piFile       = ".pi/agent/models.json"
	piSettings   = ".pi/agent/settings.json"
	claudeFile   = ".claude/settings.json"
)

// testHome is a user's home, with a server to connect to.
type testHome struct {
	t           *testing.T
	dir, server string
	env         map[string]string
}

func newHome(t *testing.T, files map[string]string) *testHome {
	h := &testHome{t: t, dir: t.TempDir(), server: fakeServer(t, "m.1", 65536, "")}
	h.env = map[string]string{"HOME": h.dir}
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(h.path(name)), 0o700))
		require.NoError(t, os.WriteFile(h.path(name), []byte(content), 0o600))
	}
	return h
}

func (h *testHome) path(name string) string { return filepath.Join(h.dir, name) }

func (h *testHome) write(client string, args ...string) (notes string, err error) {
	out, notes, err := tryConnect(h.t, h.env, append([]string{client, "--write", h.server}, args...)...)
	require.Empty(h.t, out)
	return notes, err
}

// mustWrite also checks that a second run changes nothing. It returns all files.
func (h *testHome) mustWrite(client string, args ...string) map[string]string {
	_, err := h.write(client, args...)
	require.NoError(h.t, err)
	files := h.files()
	notes, err := h.write(client, args...)
	require.NoError(h.t, err)
	require.Contains(h.t, notes, "is up to date")
	require.Equal(h.t, files, h.files())
	return files
}

func (h *testHome) files() map[string]string {
	files := map[string]string{}
	require.NoError(h.t, fs.WalkDir(os.DirFS(h.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(h.path(name))
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func (h *testHome) mode(name string) fs.FileMode {
	info, err := os.Lstat(h.path(name))
	require.NoError(h.t, err)
	return info.Mode()
}

func TestConnectWritesWhatItWouldPrint(t *testing.T) {
	const key = `!k"{env:HOME}`
	for client, file := range map[string]string{"pi": piFile, "opencode": openCodeFile, "codex": codexFile} {
		h := newHome(t, nil)
		printed, _ := mustConnect(t, client, h.server, "--api-key", key)
		require.Equal(t, printed, h.mustWrite(client, "--api-key", key)[file])
		require.Equal(t, fs.FileMode(0o600), h.mode(file))
	}
	require.JSONEq(t, `{"compaction": {"reserveTokens": 16384, "keepRecentTokens": 16384}}`, newHome(t, nil).mustWrite("pi")[piSettings])

	h := newHome(t, map[string]string{claudeFile: `{"env":{"MINE":"1"},"theme":"dark"}`})
	require.JSONEq(t, `{"theme": "dark", "env": {"MINE": "1", "ANTHROPIC_BASE_URL": "`+h.server+`", "ANTHROPIC_API_KEY": "!k\"{env:HOME}",
		"ANTHROPIC_MODEL": "m.1", "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "65536", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "16384",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}}`, h.mustWrite("claude", "--api-key", key)[claudeFile])
}

func TestConnectKeepsCommentsAndOrderInTOML(t *testing.T) {
	const before = `# Mine
model   = "gpt" # the best
notes = """
[analytics]
model = "no"
""" # long

# Tools
[mcp_servers.docs]
model = "other"

[model_providers.simmer]
base_url = 'old'
http_headers = { X-Team = "a" }
`
	for _, newline := range []string{"\n", "\r\n"} {
		saved := strings.ReplaceAll(before, "\n", newline)
		h := newHome(t, map[string]string{codexFile: saved})
		require.Equal(t, map[string]string{codexFile + ".bak": saved, codexFile: strings.ReplaceAll(`# Mine
model   = "m.1" # the best
notes = """
[analytics]
model = "no"
""" # long
model_provider = "simmer"
model_context_window = 65536
model_auto_compact_token_limit = 49152
check_for_update_on_startup = false

# Tools
[mcp_servers.docs]
model = "other"

[model_providers.simmer]
base_url = "`+h.server+`/v1"
http_headers = { X-Team = "a", Authorization = "Bearer no-key" }
name = "Simmer"
wire_api = "responses"

[analytics]
enabled = false
`, "\n", newline)}, h.mustWrite("codex"))
	}
}

func TestConnectMergesIntoEveryFormOfTOML(t *testing.T) {
	decode := func(text string) (settings map[string]any) {
		require.NoError(t, toml.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &settings), text)
		return settings
	}
	var requireHas func(got, want any)
	requireHas = func(got, want any) {
		table, isTable := want.(map[string]any)
		if !isTable {
			require.Equal(t, want, got)
		}
		for name, value := range table {
			require.Contains(t, got, name)
			requireHas(got.(map[string]any)[name], value)
		}
	}
	for _, before := range []string{
		"", "# only a comment", "\ufeffa = 1", "[a]\nb = 1", "#:schema x\n\n# about a\n[[a]]\nmodel = 1\n[[a]]\n",
		"analytics.a = 1\nmodel_providers.other.name = 'o'",
		"model_providers.simmer.a = 1\n[b]",
		"analytics = {}\nmodel_providers = { other = { name = 'o' } }",
		"model_providers = { simmer.a = [1, {b = 2}] }",
		"[model_providers]\nsimmer = { a = 1 }",
		"[model_providers]\nother.a = 1",
		"[ \"model_providers\" . 'simmer' ] # mine",
		"[model_providers.simmer.http_headers]\nA = 'b'\n[analytics]",
		"\"model_providers.simmer\" = 1\nlist = [\n  1, # one\n]",
	} {
		h := newHome(t, map[string]string{codexFile: before})
		printed, _ := mustConnect(t, "codex", h.server)
		after := decode(h.mustWrite("codex")[codexFile])
		requireHas(after, decode(printed))
		requireHas(after, decode(before))
	}
}

func TestConnectKeepsCommentsAndOrderInJSON(t *testing.T) {
	h := newHome(t, map[string]string{openCodeFile: "{}", openCodeFile + "c": `// Mine
{
  "theme": "dark", /* or light */
  "provider": {
    "other": {"options": {"apiKey": "{env:KEY}"}} // paid
  },
  "model": "other/big", // the best
}
// end`})
	files := h.mustWrite("opencode")
	require.Equal(t, "{}", files[openCodeFile])
	require.Equal(t, `// Mine
{
  "theme": "dark", /* or light */
  "provider": {
    "other": {"options": {"apiKey": "{env:KEY}"}}, // paid
    "simmer": {
      "name": "Simmer",
      "npm": "@ai-sdk/openai-compatible",
      "options": {"baseURL": "`+h.server+`/v1", "apiKey": "no-key"},
      "models": {
        "m.1": {"reasoning": true, "tool_call": true, "limit": {"context": 65536, "output": 16384}}
      }
    }
  },
  "model": "simmer/m.1", // the best
}
// end`, files[openCodeFile+"c"])
}

func TestConnectUpdatesPisModelAmongOthers(t *testing.T) {
	h := newHome(t, map[string]string{piFile: `{"providers": {"simmer": {"models": [{"id": "old"}, {"id": "m.1", "name": "Mine", "maxTokens": 5}]}}}`})
	h.mustWrite("pi")
	h.server = fakeServer(t, "new", 8192, "")
	after := h.mustWrite("pi")[piFile]
	require.True(t, gjson.Valid(after), after)
	require.JSONEq(t, `[{"id": "old"}, {"id": "m.1", "name": "Mine", "maxTokens": 16384, "reasoning": true, "contextWindow": 65536},
		{"id": "new", "maxTokens": 2048, "reasoning": true, "contextWindow": 8192}]`, gjson.Get(after, "providers.simmer.models").Raw)
}

func TestConnectKeepsEveryBackup(t *testing.T) {
	h := newHome(t, map[string]string{codexFile: "a = 1\n", codexFile + ".bak": "the user's own"})
	first := h.mustWrite("codex")[codexFile]
	files := h.mustWrite("codex", "--api-key", "new")
	require.Equal(t, []string{"the user's own", "a = 1\n", first}, []string{files[codexFile+".bak"], files[codexFile+".bak.2"], files[codexFile+".bak.3"]})
	require.Len(t, files, 4)
}

func TestConnectKeepsLinksAndModes(t *testing.T) {
	h := newHome(t, map[string]string{"dotfiles/codex.toml": "a = 1\n", "dotfiles/codex/other": ""})
	require.NoError(t, os.Chmod(h.path("dotfiles/codex.toml"), 0o664))
	require.NoError(t, os.Symlink("dotfiles/codex", h.path(".codex")))
	require.NoError(t, os.Symlink("../codex.toml", h.path(codexFile)))
	h.mustWrite("codex")
	require.Equal(t, fs.FileMode(0o664), h.mode("dotfiles/codex.toml"), "without a key there is nothing to hide")
	notes, err := h.write("codex", "--api-key", "s3cret")
	require.NoError(t, err)
	require.Contains(t, notes, "other users can no longer read")
	require.NotContains(t, notes, "s3cret")
	require.Contains(t, h.files()["dotfiles/codex.toml"], "a = 1\nmodel = ")
	require.Equal(t, []fs.FileMode{fs.ModeSymlink, 0o600}, []fs.FileMode{h.mode(codexFile).Type(), h.mode("dotfiles/codex.toml")})

	require.NoError(t, os.Chmod(h.path("dotfiles/codex.toml"), 0o444))
	_, err = h.write("codex")
	require.ErrorContains(t, err, "read-only")

	require.NoError(t, os.Remove(h.path("dotfiles/codex.toml")))
	_, err = h.write("codex")
	require.ErrorContains(t, err, "link")
	require.Equal(t, fs.ModeSymlink, h.mode(codexFile).Type())
}

func TestConnectLeavesAloneWhatItCannotMerge(t *testing.T) {
	for _, test := range []struct{ client, file, content, cause string }{
		{"codex", codexFile, "a = 1\nkey = \"s3cret\n", "line 2"},
		{"codex", codexFile, "a = 1\na = 2\n", "already defined"},
		{"codex", codexFile, "analytics = true\n", "analytics.enabled"},
		{"codex", codexFile, "\xff\xfea\x00=\x001\x00", "UTF-8"},
		{"opencode", openCodeFile, "{\n\"key\": s3cret}", "line 2"},
		{"opencode", openCodeFile, `{"provider": "s3cret"}`, "provider"},
		{"claude", claudeFile, `[]`, "object"},
		{"pi", piSettings, `{,}`, "line 1"},
	} {
		before := map[string]string{test.file: test.content}
		h := newHome(t, before)
		_, err := h.write(test.client)
		assert.ErrorContains(t, err, h.path(test.file))
		assert.ErrorContains(t, err, test.cause)
		assert.NotContains(t, err.Error(), "s3cret")
		assert.Equal(t, before, h.files())
	}
}

func TestConnectFollowsTheClientsVariables(t *testing.T) {
	for _, test := range [][3]string{
		{"codex", "CODEX_HOME", "own/config.toml"},
		{"pi", "PI_CODING_AGENT_DIR", "own/models.json"},
		{"claude", "CLAUDE_CONFIG_DIR", "own/settings.json"},
		{"opencode", "XDG_CONFIG_HOME", "own/opencode/opencode.json"},
		{"opencode", "OPENCODE_CONFIG_DIR", "own/opencode.json"},
		{"opencode", "OPENCODE_CONFIG", "own"},
	} {
		h := newHome(t, nil)
		h.env[test[1]] = h.path("own")
		require.Contains(t, h.mustWrite(test[0]), test[2])
	}
	h := newHome(t, nil)
	h.env = nil
	_, err := h.write("codex")
	require.ErrorContains(t, err, "HOME")
}

func TestConnectRefusesFlagsThatItDoesNotUse(t *testing.T) {
	h := newHome(t, nil)
	for args, cause := range map[string]string{
		"--alias=big":       "does not use --alias",
		"--alias big":       "does not use --alias",
		"-c 4096":           "does not use -c",
		"--version":         "does not use --version",
		"--wirte":           "--wirte",
		"--api-key --write": "--api-key needs a value",
	} {
		_, _, err := tryConnect(t, h.env, append([]string{"codex", h.server}, strings.Fields(args)...)...)
		assert.ErrorContains(t, err, cause, args)
	}
	keys := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(keys, []byte("k1\nk2"), 0o600))
	configuration, _ := mustConnect(t, "claude", "--api-key-file", keys, h.server)
	require.Contains(t, configuration, "API_KEY=k1\n")
}
