package connect

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"simmer/cmd/simmer/internal/settings"
)

// client is a coding agent that simmer connect can configure.
type client struct {
	// directions say what to do with the printed configuration, and command how to start the client then.
	configuration, directions, command func(runningServer) string
	// files are what --write merges into.
	files func(userHome) []clientFile
	// leastContext holds the client's own prompt and tools, a reply, and some work between two compactions.
	leastContext int
	// listsModels is false of a client whose configuration has one model.
	listsModels bool
}

var clients = map[string]client{
	"pi":       {piConfiguration, piDirections, piCommand, piFiles, 8192, true},
	"opencode": {openCodeConfiguration, always(openCodeDirections), always("opencode"), openCodeFiles, 24576, true},
	"codex":    {codexConfiguration, always(codexDirections), always("codex"), codexFiles, 24576, false},
	"claude":   {claudeConfiguration, always(claudeDirections), always("claude"), claudeFiles, 49152, false},
}

// Clients returns the clients that can be configured, sorted.
func Clients() []string { return slices.Sorted(maps.Keys(clients)) }

func always(text string) func(runningServer) string {
	return func(runningServer) string { return text }
}

func piConfiguration(s runningServer) string {
	return fmt.Sprintf(`{
  "providers": {
    "simmer": {
      "baseUrl": %s,
      "api": "openai-completions",
      "apiKey": %s,
      "models": [
        %s
      ]
    }
  }
}
`, quoted(s.url+"/v1"), quoted(piLiteral(s.key)), s.eachModel(func(m model) string {
		return fmt.Sprintf(`{"id": %s, "reasoning": true, "contextWindow": %d, "maxTokens": %d}`, quoted(m.name), m.context, m.outputLimit())
	}))
}

// piCompaction goes into a second file. Pi's defaults assume a context of over 64k.
func piCompaction(s runningServer) string {
	return fmt.Sprintf(`{"compaction": {"reserveTokens": %d, "keepRecentTokens": %d}}`+"\n", s.outputLimit(), min(20000, s.context/4))
}

func piDirections(s runningServer) string {
	return `Save this as ~/.pi/agent/models.json, or merge it into that file.
So that compaction suits the context, put this in ~/.pi/agent/settings.json:
  ` + piCompaction(s)
}

func piCommand(s runningServer) string { return "pi --provider simmer --model " + shellWord(s.name) }

func piFiles(home userHome) []clientFile {
	dir := home.path("PI_CODING_AGENT_DIR", ".pi/agent")
	return []clientFile{
		{filepath.Join(dir, "models.json"), settings.JSON, piConfiguration},
		{filepath.Join(dir, "settings.json"), settings.JSON, piCompaction},
	}
}

// openCodeConfiguration needs no compaction settings: OpenCode derives them from the two limits.
func openCodeConfiguration(s runningServer) string {
	return fmt.Sprintf(`{
  "model": %s,
  "provider": {
    "simmer": {
      "name": "Simmer",
      "npm": "@ai-sdk/openai-compatible",
      "options": {"baseURL": %s, "apiKey": %s},
      "models": {
        %s
      }
    }
  }
}
`, quoted("simmer/"+s.name), quoted(s.url+"/v1"), quoted(s.key), s.eachModel(func(m model) string {
		return fmt.Sprintf(`%s: {"reasoning": true, "tool_call": true, "limit": {"context": %d, "output": %d}}`, quoted(m.name), m.context, m.outputLimit())
	}))
}

const openCodeDirections = "Save this as ~/.config/opencode/opencode.json, or merge it into that file.\n"

// openCodeFiles returns, of the user's files that OpenCode reads, the one that has the last word.
func openCodeFiles(home userHome) []clientFile {
	dir := cmp.Or(home.variable("OPENCODE_CONFIG_DIR"), filepath.Join(home.path("XDG_CONFIG_HOME", ".config"), "opencode"))
	file := filepath.Join(dir, "opencode.jsonc")
	if _, err := os.Lstat(file); err != nil {
		file = filepath.Join(dir, "opencode.json")
	}
	if home.variable("OPENCODE_CONFIG_DIR") == "" {
		file = cmp.Or(home.variable("OPENCODE_CONFIG"), file)
	}
	return []clientFile{{file, settings.JSON, openCodeConfiguration}}
}

// codexConfiguration has no output limit, as Codex sends none. Compacting early keeps the same room free.
func codexConfiguration(s runningServer) string {
	return fmt.Sprintf(`model = %s
model_provider = "simmer"
model_context_window = %d
model_auto_compact_token_limit = %d
check_for_update_on_startup = false

[analytics]
enabled = false

[model_providers.simmer]
name = "Simmer"
base_url = %s
wire_api = "responses"
http_headers = { Authorization = %s }
`, quoted(s.name), s.context, s.context-s.outputLimit(), quoted(s.url+"/v1"), quoted("Bearer "+s.key))
}

const codexDirections = "Save this as ~/.codex/config.toml, or merge it into that file.\n"

func codexFiles(home userHome) []clientFile {
	return []clientFile{{filepath.Join(home.path("CODEX_HOME", ".codex"), "config.toml"), settings.TOML, codexConfiguration}}
}

func claudeVariables(s runningServer) [][2]string {
	return [][2]string{
		{"ANTHROPIC_BASE_URL", s.url},
		{"ANTHROPIC_API_KEY", s.key},
		{"ANTHROPIC_MODEL", s.name},
		{"CLAUDE_CODE_MAX_CONTEXT_TOKENS", strconv.Itoa(s.context)},
		{"CLAUDE_CODE_MAX_OUTPUT_TOKENS", strconv.Itoa(s.outputLimit())},
		{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
	}
}

func claudeConfiguration(s runningServer) string {
	lines := ""
	for _, variable := range claudeVariables(s) {
		lines += "export " + variable[0] + "=" + shellWord(variable[1]) + "\n"
	}
	return lines
}

const claudeDirections = "Set these in your shell, as with: eval \"$(simmer connect claude)\"\n"

func claudeSettings(s runningServer) string {
	var members []string
	for _, variable := range claudeVariables(s) {
		members = append(members, "    "+quoted(variable[0])+": "+quoted(variable[1]))
	}
	return "{\n  \"env\": {\n" + strings.Join(members, ",\n") + "\n  }\n}\n"
}

func claudeFiles(home userHome) []clientFile {
	return []clientFile{{filepath.Join(home.path("CLAUDE_CONFIG_DIR", ".claude"), "settings.json"), settings.JSON, claudeSettings}}
}
