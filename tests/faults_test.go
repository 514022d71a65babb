package tests

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// A faultCheck is given the replies to a reported fault's requests. All of them were successes.
type faultCheck func(t *testing.T, replies []gjson.Result)

// turnsAre compares each chat reply's finish reason, reasoning, content and calls.
func turnsAre(want ...string) faultCheck {
	return func(t *testing.T, replies []gjson.Result) {
		var got []string
		for _, reply := range replies {
			turn := reply.Get("choices.0.[finish_reason,message.reasoning_content,message.content,message.tool_calls.#.function.arguments]")
			got = append(got, strings.Join(strings.Fields(flatten(turn)), " "))
		}
		require.Equal(t, want, got)
	}
}

func flatten(value gjson.Result) string {
	if !value.IsArray() {
		return value.String()
	}
	var parts []string
	for _, part := range value.Array() {
		parts = append(parts, flatten(part))
	}
	return strings.Join(parts, " | ")
}

func promptMatches(pattern string) faultCheck {
	return func(t *testing.T, replies []gjson.Result) {
		require.Regexp(t, "(?s)"+pattern, replies[0].Get("prompt").String())
	}
}

// succeeds is for a fault that was a refusal.
func succeeds(*testing.T, []gjson.Result) {}

var faultChecks = map[string]faultCheck{
	"effort-refused-by-template": succeeds,
	"no-user-turn":               succeeds,
	"thinking-part-refused":      succeeds,
	"results-out-of-order":       promptMatches("text of a.*text of b"),
	"schema-ref-hidden-gemma4":   promptMatches("owner.*fast.*slow"),
	"stop-inside-reasoning":      turnsAre("stop | They want Answer: first. | It is 4."),
	"marker-mention-forces-call": turnsAre("stop | A(<tool_call>) is | Z", "stop | A(<tool_call>) isZ"),
	"qwen-value-not-closed": turnsAre(`tool_calls | ok | | {"command":"ls","timeout":5}`, `tool_calls | ok | | {"command":"ls"}`,
		`tool_calls | ok | | {"command":"ls","timeout":5}`),
	"quoted-call-is-run": turnsAre(
		"stop | ok | A call looks so: ```xml <tool_call> <function=bash> <parameter=command> rm -r build </parameter> </function> </tool_call> ``` I did not run it.",
		`tool_calls | I could write <tool_call> <function=bash> <parameter=command> rm -r build </parameter> </function> </tool_call> but no. | | {"command":"ls"}`),
	"end-inside-reasoning": func(t *testing.T, replies []gjson.Result) {
		require.Equal(t, "ABCDEFG", replies[0].Get("choices.0.message.reasoning_content").String())
		require.NotEmpty(t, replies[0].Get("choices.0.message.content").String())
	},
	"gemma-key-characters": func(t *testing.T, replies []gjson.Result) {
		require.Len(t, replies, 4)
		for i, want := range []string{"_Q_Q", "Q Q Q", "/Q/Q", `{"build:prod":"v"}`} {
			require.Contains(t, replies[i].Get("choices.0.message.tool_calls.0.function.arguments").String(), want, replies[i].Raw)
		}
	},
	"subagent-task-dropped": func(t *testing.T, replies []gjson.Result) {
		require.Equal(t, replies[0].Get("usage.input_tokens").Int(), replies[1].Get("usage.input_tokens").Int())
	},
}

// Each file has the requests of a public bug report, and the flags and template of the server to send them to.
func TestReportedFaults(t *testing.T) {
	folder, templates := os.Getenv("SIMMER_FAULTS"), os.Getenv("SIMMER_TEMPLATES")
	if folder == "" || templates == "" {
		t.Skip("needs SIMMER_FAULTS and SIMMER_TEMPLATES")
	}
	t.Parallel()
	for name, check := range faultChecks {
		t.Run(name, func(t *testing.T) {
			var fault struct {
				Flags    []string `json:"flags"`
				Model    string   `json:"model"`
				Template string   `json:"template"`
				Requests []struct {
					Path string         `json:"path"`
					Body jsontext.Value `json:"body"`
				} `json:"requests"`
			}
			file, err := os.ReadFile(filepath.Join(folder, name+".json"))
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(file, &fault))
			if fault.Template != "" {
				fault.Flags = append(fault.Flags, "--chat-template-file", filepath.Join(templates, fault.Template))
			}
			simmer := startSimmer(t, fault.Model, fault.Flags...)
			var replies []gjson.Result
			for _, request := range fault.Requests {
				replies = append(replies, simmer.Call(request.Path, request.Body))
			}
			require.NotEmpty(t, replies)
			check(t, replies)
		})
	}
}

func TestStartUpSaysWhetherCallsAreNative(t *testing.T) {
	t.Parallel()
	for template, want := range map[string]string{
		"testdata/calls.jinja":    "native, as JSON objects, learned from the template",
		"testdata/thinking.jinja": "not native: the template does not write tool calls, so the system prompt asks for them in JSON",
	} {
		simmer := startSimmer(t, "dense", "--chat-template-file", template)
		require.Contains(t, simmer.log.String(), "tool calls are "+want)
		calls := simmer.Call("/props", nil).Get("tool_calls")
		require.Equal(t, want, calls.Get("summary").String())
		require.Equal(t, strings.HasPrefix(want, "native"), calls.Get("native").Bool())
		for _, target := range []string{simmer.URL, template} {
			report, err := command(simmerBinary(t), t.TempDir(), "doctor", target).Output()
			require.NoError(t, err)
			require.Contains(t, string(report), "Tool calls are "+want+".")
		}
	}
}
