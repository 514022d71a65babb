package output_test

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/server/internal/chat"
	"simmer/server/internal/grammar/grammartest"
	"simmer/server/internal/output"
)

// A template is the oracle for its format: what Jinja2 renders of a turn must parse back to it, and satisfy the grammar.
func TestTemplatesParseBack(t *testing.T) {
	folder := os.Getenv("SIMMER_TEMPLATES")
	if folder == "" {
		t.Skip("SIMMER_TEMPLATES does not name a folder of chat templates")
	}
	paths, _ := filepath.Glob(filepath.Join(folder, "*.jinja"))
	more, _ := filepath.Glob(filepath.Join(folder, "more", "*.jinja"))
	require.NotEmpty(t, paths)
	sources := map[string]string{}
	for _, path := range append(paths, more...) {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		sources[strings.TrimSuffix(filepath.Base(path), ".jinja")] = string(source)
	}
	checkTemplates(t, sources)
}

const (
	question = "What now? <think>"
	answer   = "Two lines, \"quoted\":\n\n  é < 日本."
	thought  = "First \"this\".\n\nThen 😀."
)

// awkward has values that look like syntax, or like another type.
var awkward = output.Call{Name: "edit", Arguments: `{"text": "if a<b && c {\n\t\"x\": [1], y=2\n}\n` + "```" + `\n</p> true", "ratio": 12, "tags": ["1", "null"], "where": {"line": 0, "note": "7"}}`}

func sampleTurns() []output.Turn {
	calls := output.SampleCalls
	turns := []output.Turn{{Text: answer}, {Calls: calls[:1]}, {Calls: calls[2:]}, {Calls: []output.Call{awkward}}, {Calls: calls}, {Text: answer, Calls: calls[1:2]}}
	return append(turns, output.Turn{Reasoning: thought, Text: answer}, output.Turn{Reasoning: thought, Calls: calls[1:2]})
}

// A spelling is one of the ways in which templates want a turn.
type spelling struct{ argumentsAsText, nullContent bool }

var spellings = []spelling{{}, {argumentsAsText: true}, {nullContent: true}, {true, true}}

func variables(f *output.Format, turn *output.Turn, s spelling) map[string]any {
	var tools, calls []any
	// One is enough for the prompt, and Command R+ fails on an object among the parameters.
	for _, tool := range output.SampleTools[:1] {
		tools = append(tools, map[string]any{"type": "function", "function": map[string]any{"name": tool.Name, "description": tool.Description, "parameters": tool.Parameters}})
	}
	messages := []any{testkit.Message("user", question)}
	if turn != nil {
		message := testkit.Message("assistant", turn.Text)
		if s.nullContent && turn.Text == "" {
			message["content"] = nil
		}
		for _, key := range []string{"reasoning_content", "thinking", "reasoning"} {
			if turn.Reasoning != "" {
				message[key] = turn.Reasoning
			}
		}
		for i, call := range turn.Calls {
			var arguments any = jsontext.Value(call.Arguments)
			if s.argumentsAsText {
				arguments = call.Arguments
			}
			id := cmp.Or(f.CallID(call.Name, i), fmt.Sprintf("a1b2c3d4%d", i))
			calls = append(calls, map[string]any{"id": id, "type": "function", "function": function{call.Name, arguments}})
			message["tool_calls"] = calls
		}
		messages = append(messages, message)
	}
	return map[string]any{
		"messages": messages, "tools": tools, "functions": "[]", "datetime": "today", "bos_token": "<s>", "eos_token": "</s>",
		"add_generation_prompt": turn == nil, "enable_thinking": true, "preserve_thinking": true,
	}
}

type function struct {
	Name      string `json:"name"`
	Arguments any    `json:"arguments"`
}

type job struct {
	Source   string           `json:"source"`
	Contexts []map[string]any `json:"contexts"`
}

func renderWithJinja2(t *testing.T, jobs []job) (rendered [][]string) {
	input, err := json.Marshal(jobs, json.Deterministic(true))
	require.NoError(t, err)
	python := exec.Command(testkit.Path(t, "third_party/venv/bin/python"), testkit.Path(t, "scripts/render_templates.py"))
	python.Stdin, python.Stderr = bytes.NewReader(input), os.Stderr
	printed, err := python.Output()
	require.NoError(t, err, "make models installs Jinja2")
	require.NoError(t, json.Unmarshal(printed, &rendered))
	return rendered
}

func checkTemplates(t *testing.T, sources map[string]string) {
	var names []string
	var formats []*output.Format
	var jobs []job
	turns := sampleTurns()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		source := sources[name]
		template, err := chat.NewTemplate(source, nil, grammartest.Vocab(t))
		require.NoError(t, err, name)
		j := job{source, []map[string]any{variables(nil, nil, spelling{})}}
		for _, turn := range turns {
			for _, s := range spellings {
				j.Contexts = append(j.Contexts, variables(template.Format(), &turn, s))
			}
		}
		names, formats, jobs = append(names, name), append(formats, template.Format()), append(jobs, j)
	}
	// Many templates write alike, and reading at every split is slow.
	checked := map[string]bool{}
	for i, rendered := range renderWithJinja2(t, jobs) {
		t.Run(names[i], func(t *testing.T) {
			f, sawCalls := formats[i], false
			for n, turn := range turns {
				for _, whole := range rendered[1+n*len(spellings):][:len(spellings)] {
					tail, reply, want, written := modelsPart(rendered[0], whole, turn)
					if !written {
						continue
					}
					sawCalls = sawCalls || len(want.Calls) > 0
					if key := fmt.Sprint(f.Origin(), f.Markers(), tail, reply); !checked[key] {
						checked[key] = true
						checkTurn(t, f, tail, reply, want)
					}
					break
				}
			}
			require.Equal(t, sawCalls, f.Origin().Learned, "%s: %q", f.Origin().Summary, rendered[1+len(spellings)])
		})
	}
}

// turnEnds are the tokens that end generation, so the parser never sees them.
var turnEnds = regexp.MustCompile(`<\|(im_end|eot_id|eom_id|end_of_text|call|calls|return|end_of_msg|eot|END_OF_TURN_TOKEN)\|>|</s>|<｜(end▁of▁sentence|hy_eos:opensource)｜>|` +
	`<end_of_(turn|sentence)>|<turn\|>|<\|tool_response>|<seed:eos>|\[e~\[|\n?</assistant>|\n\n<sep>|\n?<SPECIAL_12>|\n?(<\|end\|>|<\|message_sep\|>\n)\n?(</s>)?$|<\|end\|>\n</s>|\n\n$|\n<\|START_OF_TURN_TOKEN\|>`)

// modelsPart cuts a rendered conversation where the model's words begin and end. want is what the template kept of the turn.
func modelsPart(prompt, whole string, turn output.Turn) (tail, reply string, want output.Turn, written bool) {
	_, opening, _ := strings.Cut(prompt, question)
	_, whole, _ = strings.Cut(whole, question)
	// One template has instructions between the question and the prompt for the answer, and none before a past answer.
	if _, last, found := strings.CutLast(opening, "```<|END_OF_TURN_TOKEN|>"); found {
		opening = "<|END_OF_TURN_TOKEN|>" + last
	}
	asked := opening
	// A prompt may end with marks that the template leaves out of history.
	for !strings.HasPrefix(whole, opening) {
		last := opening[:len(opening)-1]
		opening = opening[:max(strings.LastIndex(last, "<"), strings.LastIndex(last, "\n")+1)]
	}
	reply = whole[len(opening):]
	if end := turnEnds.FindStringIndex(reply); end != nil {
		reply = reply[:end[0]]
	}
	if want = turn; strings.HasPrefix(reply, thought) && !strings.Contains(asked, "</") {
		opening = asked
	}
	if !strings.Contains(reply, thought) {
		want.Reasoning = ""
	}
	if !strings.Contains(reply, answer) {
		want.Text = ""
	}
	if strings.Contains(reply, "analysis<|message|>"+answer) {
		want.Reasoning, want.Text = answer, "" // gpt-oss writes the text before a call as reasoning
	}
	missing := func(call output.Call) bool { return !strings.Contains(reply, call.Name) }
	// A template that prints its arguments as Python does, and wants them as text, has not written them.
	written = whole != "" && !slices.ContainsFunc(turn.Calls, missing) && !strings.Contains(reply, "{'text'") && !strings.Contains(reply, "{'limit'")
	return question + opening, reply, want, written && (want.Text != "" || len(want.Calls) > 0)
}

var kimiID = regexp.MustCompile(`functions\.(\w+):\d+`)

func checkTurn(t *testing.T, f *output.Format, tail, reply string, want output.Turn) {
	options := output.Options{PromptTail: tail, Tools: output.SampleTools}
	if open := f.EndReasoning(tail); open != "" && !strings.Contains(reply, strings.TrimSpace(open)) {
		// The template has dropped the end of reasoning that its prompt began.
		options.PromptTail += open
	}
	if strings.Contains(reply, `<|tool_call_start|>`) && len(want.Calls) > 0 {
		// LFM's template does not escape a backslash, which its model does.
		reply = strings.ReplaceAll(reply, `C:\new`, `C:\\new`)
	}
	output.RequireTurn(t, f, options, reply, want)
	constraint := output.Constraint{Options: options, Parallel: true}
	output.RequireGrammar(t, f, constraint, []string{reply}, nil)
	if want.Text == "" {
		constraint.Required = true
		output.RequireGrammar(t, f, constraint, []string{reply}, nil)
	}
	if len(want.Calls) == 1 && want.Calls[0].Name == "read" {
		constraint.Required = false
		output.RequireGrammar(t, f, constraint, nil, []string{regexp.MustCompile(`\bhex\b`).ReplaceAllString(reply, "hux")})
	}
	if shortened := kimiID.ReplaceAllString(reply, "$1"); shortened != reply {
		output.RequireTurn(t, f, options, shortened, want)
		output.RequireGrammar(t, f, constraint, []string{shortened}, nil)
	}
	if len(want.Calls) == 0 {
		checkMentions(t, f, options, reply, want)
	}
}

// checkMentions has the reply talk about calls, in its reasoning and its text. The grammar must let it, and none may come of it.
func checkMentions(t *testing.T, f *output.Format, options output.Options, reply string, want output.Turn) {
	mention := "Say"
	for _, marker := range slices.Compact(f.Markers()) {
		if !turnEnds.MatchString(marker) {
			mention += " (" + marker + ") or " + marker + " alone or **`" + marker + "read`**"
		}
	}
	mentioning := strings.NewReplacer("Two lines", mention, "First", mention)
	reply, want.Text, want.Reasoning = mentioning.Replace(reply), mentioning.Replace(want.Text), mentioning.Replace(want.Reasoning)
	require.Equal(t, want, f.Read(t, options, reply))
	output.RequireGrammar(t, f, output.Constraint{Options: options}, []string{reply}, nil)
}
