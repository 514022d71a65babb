package output

import (
	"encoding/json/jsontext"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/server/internal/grammar/grammartest"
)

func requireGrammar(t *testing.T, f *Format, c Constraint, good, bad []string) {
	t.Helper()
	gbnf, err := f.Grammar(c)
	require.NoError(t, err)
	for _, reply := range good {
		assert.True(t, grammartest.Accepts(t, gbnf, reply), "refused: %s", reply)
	}
	for _, reply := range bad {
		assert.False(t, grammartest.Accepts(t, gbnf, reply), "accepted: %s", reply)
	}
}

func forEveryFormat(t *testing.T, test func(t *testing.T, f *Format)) {
	for _, f := range everyFormat() {
		t.Run(formatNames[f], func(t *testing.T) { test(t, f) })
	}
}

func writeEach(f *Format, calls ...Call) []string {
	var replies []string
	for _, call := range calls {
		replies = append(replies, f.WriteCalls([]Call{call}))
	}
	return replies
}

func answering(f *Format, text string) string {
	if f == harmony {
		return "<|channel|>final<|message|>" + text
	}
	return text
}

func TestGrammarEnforcesCalls(t *testing.T) {
	forEveryFormat(t, func(t *testing.T, f *Format) {
		good := append(writeEach(f, richCalls...), writeEach(f,
			Call{"read", `{"path": "", "limit": 1}`},
			Call{"edit", `{"where": {"note": "", "line": 0}, "tags": [], "text": "a"}`})...)
		bad := writeEach(f,
			Call{"reed", `{"path": "a"}`},
			Call{"read", `{"limit": 1}`},
			Call{"read", `{"path": "a", "limit": "many"}`},
			Call{"read", `{"path": "a", "limit": 1.5}`},
			Call{"read", `{"path": "a", "mode": "other"}`},
			Call{"read", `{"path": "a", "other": 1}`},
			Call{"edit", `{"text": "a", "force": 1}`},
			Call{"edit", `{"text": "a", "tags": [1]}`},
			Call{"edit", `{"text": "a", "where": {"note": "b"}}`})
		call, pair := f.WriteCalls([]Call{readA}), f.WriteCalls([]Call{readA, clock})
		bad = append(bad, pair, call+strings.Repeat("\n", 20))
		switch f {
		case gemma4:
			bad = bad[:len(bad)-1] // its text follows its calls
		case nested:
			bad = slices.Delete(bad, 7, 8) // it writes 1 and "1" alike
		}
		text := answering(f, "Some <text> {here}.")
		if f == llama3 {
			// Without a marker, JSON that names no tool is an answer.
			requireTurn(t, f, withTools, bad[0], turn{Text: bad[0]})
			requireGrammar(t, f, Constraint{Options: withTools}, append(good, text, bad[0]), bad[1:])
		} else {
			requireGrammar(t, f, Constraint{Options: withTools}, append(good, text), bad)
		}
		requireGrammar(t, f, Constraint{Options: withTools, Required: true}, good, append(bad, text, "", "Text. "+call, strings.Repeat(" ", 20)+call))
		if f != harmony {
			requireGrammar(t, f, Constraint{Options: withTools, Parallel: true}, []string{pair, "Text.\n" + pair}, nil)
			requireGrammar(t, f, Constraint{Options: withTools, Parallel: true, MaxCalls: 2}, []string{call, pair}, []string{f.WriteCalls([]Call{clock, clock, clock})})
		}
	})
}

func TestGrammarLeavesReasoningFree(t *testing.T) {
	schema := jsontext.Value(`{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}`)
	forEveryFormat(t, func(t *testing.T, f *Format) {
		tags := f.reply.Reasoning
		thought, call, answer := "Hm {.", f.WriteCalls([]Call{readA}), answering(f, `{"n": 1}`)
		ended := thought + tags.Ending
		requireGrammar(t, f, Constraint{Schema: schema},
			[]string{answer, tags.Open + ended + answer},
			[]string{answering(f, `{"n": "1"}`), answer + " Done.", call, tags.Open + thought})
		open := Options{PromptTail: tags.Open, Tools: testTools}
		requireGrammar(t, f, Constraint{Options: open, Schema: schema}, []string{ended + answer, ended + call}, []string{answer, ended + "Text."})
		requireGrammar(t, f, Constraint{Options: open, Required: true}, []string{ended + call}, []string{ended + answer})
		closed := Options{PromptTail: tags.Open + tags.Ending}
		requireGrammar(t, f, Constraint{Options: closed, Schema: schema}, []string{answer}, []string{tags.Open + ended + answer})
	})
	open := Options{PromptTail: openChatML, Tools: testTools}
	requireGrammar(t, qwenXML, Constraint{Options: open, Required: true}, []string{"Hm.\n" + qwenCall("clock")}, []string{"Hm.\n" + qwenCall("read")})
	requireGrammar(t, generic, Constraint{Schema: schema}, nil, []string{`<think></think>{"n": 1}`})
}

func TestGrammarAllowsHowModelsVary(t *testing.T) {
	c := Constraint{Options: withTools}
	requireGrammar(t, llama3, c,
		[]string{`{"city": "Oslo"}`, `Use {"name": 1}`, `Hm. <|python_tag|>{"type": "function", "name": "clock", "arguments": {}}`},
		[]string{"<|python_tag|>print(1)", `Hm. <|python_tag|>{"name": "print"}`})
	requireGrammar(t, harmony, c,
		[]string{"<|channel|>commentary<|message|>Looking.<|end|><|start|>assistant<|channel|>analysis to=functions.clock<|message|>{}"},
		[]string{"No header."})
	requireGrammar(t, mistralArray, c, []string{`[TOOL_CALLS] [{"name": "clock", "arguments": {}}]`}, nil)
	requireGrammar(t, qwenXML, c,
		[]string{"<function=clock>\n</function>\n</tool_call>", "<tool_call>\n<function=read>\n<parameter=path>\na\n</function>\n</tool_call>", qwenCall("edit", "text", "a </parameter> b", "force", "True")},
		[]string{qwenCall("edit", "text", "a\n</parameter> b")})
}

// The parser would take these for text, and an agent would stall.
func TestGrammarLeadsACallBackToItsTemplatesForm(t *testing.T) {
	c := Constraint{Options: withTools, Parallel: true}
	requireGrammar(t, mistralArgs, c, []string{"[TOOL_CALLS]clock[ARGS]{}"}, []string{"[TOOL_CALLS]clock[CALL_ID]a1b2c3d4e[ARGS]{}"})
	const call = `{"name": "read", "parameters": {"path": "a"}}`
	requireGrammar(t, llama3, c, []string{call}, []string{call + "; " + call})
}

func TestGrammarTakesAnyTools(t *testing.T) {
	var tools []Tool
	for i, schema := range []string{
		``, `null`, `{"broken`, `false`, `{"type": "string"}`, `{"$ref": "#"}`,
		`{"properties": {"": {"type": "odd"}, "a\"b": {"enum": []}, "c": {"enum": [""]}, "d": {"$ref": "#/properties/d"}, "e": false}}`,
		`{"properties": {"tree": {"type": "array", "items": {"$ref": "#"}}, "n": {"type": "integer", "minimum": 2, "maximum": 1}}}`,
		`{"properties": {"a": {"anyOf": [{"$ref": "#/properties/a"}, {"const": [1]}, {"type": "null"}]}, "b": {"type": "object", "properties": 3}}}`,
	} {
		tools = append(tools, Tool{Name: "odd \"é\" " + strings.Repeat("x", i+1), Parameters: jsontext.Value(schema)})
	}
	tools = append(tools, Tool{}, tools[0], Tool{Name: "open", Parameters: jsontext.Value(`{"properties": {"n": {"type": "integer"}}, "additionalProperties": true}`)})
	forEveryFormat(t, func(t *testing.T, f *Format) {
		good := writeEach(f, Call{tools[0].Name, `{"any": [1, {"b": null}]}`}, Call{"open", `{"x": "y", "n": 1, "z": 2}`})
		requireGrammar(t, f, Constraint{Options: Options{Tools: tools}, Required: true}, good, writeEach(f, Call{"open", `{"n": "one"}`}))
	})
}

func TestGrammarIsEmptyOrRefused(t *testing.T) {
	gbnf, err := hermes.Grammar(Constraint{Required: true})
	require.NoError(t, err)
	assert.Empty(t, gbnf)
	_, err = hermes.Grammar(Constraint{Schema: jsontext.Value(`{"type":`)})
	assert.Error(t, err)
}
