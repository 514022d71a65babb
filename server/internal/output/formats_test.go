package output

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestHermes(t *testing.T) {
	const call = "<tool_call>\n{\"name\": \"read\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>"
	requireExamples(t, hermes, withTools, []example{
		{"all parts", "<think>\nHm.\n</think>\n\nLooking.\n" + call + "\n" + call + "\n", turn{Reasoning: "Hm.", Text: "Looking.", Calls: []Call{readA, readA}}},
		{"text after a call", call + "\nDone.", turn{Text: "Done.", Calls: []Call{readA}}},
		{"arguments first", `<tool_call>{"arguments": {"path": "a"}, "name": "read"}</tool_call>`, onlyA},
		{"no arguments", `<tool_call>{"name": "clock"}</tool_call>`, calling("clock", "{}")},
		{"unknown tool", `<tool_call>{"name": "guess", "arguments": {}}</tool_call>`, calling("guess", "{}")},
		{"markers in a string", `<tool_call>{"name": "read", "arguments": {"path": "}</tool_call>\"\\"}}</tool_call>`, calling("read", `{"path": "}</tool_call>\"\\"}`)},
		{"no closing tag", `<tool_call>{"name": "read", "arguments": {"path": "a"}}`, onlyA},
		{"ends in the arguments", `<tool_call>{"name": "read", "arguments": {"path": "a"`, broken},
		{"invalid JSON", `<tool_call>{"name": "read", "arguments": {"path" "a"}`, broken},
		{"a good call after a broken one", `<tool_call>{"name": "read", "arguments": {"path": ` + call, turn{Calls: []Call{readA}, Abandoned: []string{"read"}}},
		{"doubled marker", "<tool_call>" + call, turn{Text: "<tool_call>", Calls: []Call{readA}}},
		{"marker in reasoning", "<think>Use <tool_call> here?</think>No.", turn{Reasoning: "Use <tool_call> here?", Text: "No."}},
		unchanged("marker in text", "Write <tool_call> and then JSON. "),
		unchanged("half a marker", "a <tool_ca"),
		unchanged("no name", `<tool_call>{"x": 1}</tool_call>`),
	})
	requireExamples(t, hermes, Options{}, []example{unchanged("no tools", call)})
	requireExamples(t, hermes2Pro, withTools, []example{
		{"second call unopened", call + ` { "arguments": {}, "name": "clock"}` + "\n</tool_call> ", turn{Calls: []Call{readA, clock}}},
		{"second call opened", call + "\n" + call, turn{Calls: []Call{readA, readA}}},
	})
}

// qwenCall takes keys and values in turn.
func qwenCall(name string, arguments ...string) string {
	text := "<tool_call>\n<function=" + name + ">\n"
	for i := 0; i < len(arguments); i += 2 {
		text += "<parameter=" + arguments[i] + ">\n" + arguments[i+1] + "\n</parameter>\n"
	}
	return text + "</function>\n</tool_call>"
}

func TestQwenXML(t *testing.T) {
	long := strings.Repeat("word ", 30)
	requireExamples(t, qwenXML, withTools, []example{
		{"white space in a string", qwenCall("edit", "text", "\n  a\t\n"), calling("edit", `{"text": "\n  a\t\n"}`)},
		{"empty string", qwenCall("edit", "text", ""), calling("edit", `{"text": ""}`)},
		{"empty string on no line", "<tool_call><function=edit><parameter=text>\n</parameter></function></tool_call>", calling("edit", `{"text": ""}`)},
		{"markup", qwenCall("edit", "text", `<b>"é"</b> </parameter> </tool_call>`), calling("edit", `{"text": "<b>\"é\"</b> </parameter> </tool_call>"}`)},
		{"Python", qwenCall("edit", "force", "True", "where", "{'marks': [False], 'note': None}"), calling("edit", `{"force": true, "where": {"marks": [false], "note": null}}`)},
		{"markers in JSON", qwenCall("edit", "tags", `["</parameter>"]`), calling("edit", `{"tags": ["</parameter>"]}`)},
		{"guesses", qwenCall("edit", "a", "1.5", "b", "None", "c", "[1]", "d", "[x", "e", "007", "f", long), calling("edit", `{"a": 1.5, "b": null, "c": [1], "d": "[x", "e": "007", "f": "`+long+`"}`)},
		{"no number", qwenCall("read", "limit", "many"), calling("read", `{"limit": "many"}`)},
		{"on one line", "<tool_call><function=read><parameter=path>a</parameter>\n</function></tool_call>", onlyA},
		{"no outer tag", "<function=read>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>", onlyA},
		{"no closing tags", "<tool_call>\n<function=read>\n<parameter=path>\na\n</parameter>\n", onlyA},
		{"ends before a required argument", "<tool_call>\n<function=read>\n<parameter=limit>\n1\n</parameter>\n", broken},
		{"ends in a value", "<tool_call>\n<function=read>\n<parameter=path>\na", broken},
		{"value not closed", "<tool_call>\n<function=read>\n<parameter=path>\na\n<parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>", calling("read", `{"path": "a", "limit": 5}`)},
		{"last value not closed", "<tool_call>\n<function=read>\n<parameter=path>\na\n</function>\n</tool_call>\n", onlyA},
		{"not closed before a call", "<tool_call>\n<function=read>\n<parameter=path>\na\n</function>\n</tool_call>\n" + qwenCall("clock"), turn{Calls: []Call{readA, clock}}},
		{"no line between values", "<tool_call>\n<function=read>\n<parameter=path>a</parameter><parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>", calling("read", `{"path": "a", "limit": 5}`)},
		{"syntax in a string", qwenCall("edit", "text", "a\n<parameter=x>\n</function>\n</tool_call>\nb"), calling("edit", `{"text": "a\n<parameter=x>\n</function>\n</tool_call>\nb"}`)},
		unchanged("listed function within a line", "Write <function=read> first."),
		unchanged("unlisted function without the outer tag", "Write <function=name> first."),
	})
}

func TestGLM(t *testing.T) {
	requireExamples(t, glm, withTools, []example{
		{"with newlines", "\n<think>Hm.</think>\nLooking.\n<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>", turn{Reasoning: "Hm.", Text: "Looking.", Calls: []Call{readA}}},
		{"without", "<tool_call>read<arg_key>path</arg_key><arg_value>\n1 </arg_value><arg_key>limit</arg_key><arg_value>1</arg_value></tool_call><tool_call>clock</tool_call>", turn{Calls: []Call{{"read", `{"path": "\n1 ", "limit": 1}`}, clock}}},
		{"no closing tag", "<tool_call>read<arg_key>path</arg_key><arg_value>a</arg_value>", onlyA},
		{"values not closed", "<tool_call>read<arg_key>path</arg_key><arg_value>a<arg_key>limit</arg_key><arg_value>1</tool_call>", calling("read", `{"path": "a", "limit": 1}`)},
		{"no value", "<tool_call>read<arg_key>path</arg_key>", broken},
		unchanged("marker in text", "The <tool_call> tag is special.\nReally."),
	})
}

func TestLlama(t *testing.T) {
	const call = `{"name": "read", "parameters": {"path": "a"}}`
	requireExamples(t, llama3, withTools, []example{
		{"bare", call, onlyA},
		{"tagged", `Looking. <|python_tag|>{"type": "function", "name": "read", "arguments": {"path": "a"}}`, turn{Text: "Looking.", Calls: []Call{readA}}},
		{"name as function", `<|python_tag|>{"type": "function", "function": "read", "parameters": {"path": "a"}}`, onlyA},
		{"several", call + " " + call + "\n" + call, turn{Calls: []Call{readA, readA, readA}}},
		unchanged("JSON answer", ` {"name": "Ada", "parameters": {}}`),
		unchanged("JSON answer with a tool's name", `{"name": "read", "kind": "verb"}`),
		unchanged("object inside text", "Send "+call),
		unchanged("code", "<|python_tag|>print(1)"),
	})
}

func TestMistral(t *testing.T) {
	requireExamples(t, mistralArray, withTools, []example{
		{"parallel", `[TOOL_CALLS] [{"name": "read", "arguments": {"path": "a"}, "id": "a1b2c3d4e"}, {"name": "clock", "arguments": {}}]`, turn{Calls: []Call{readA, clock}}},
		{"no closing bracket", `[TOOL_CALLS][{"name": "read", "arguments": {"path": "a"}}`, onlyA},
		unchanged("no call", "[TOOL_CALLS][] [TOOL"),
	})
	requireExamples(t, mistralArgs, withTools, []example{
		{"all parts", `[THINK]Hm.[/THINK]Looking.[TOOL_CALLS]read[ARGS]{"path": "a"}[TOOL_CALLS]clock[ARGS]{}`, turn{Reasoning: "Hm.", Text: "Looking.", Calls: []Call{readA, clock}}},
		{"no arguments", `[TOOL_CALLS]read[ARGS]`, broken},
	})
}

func TestDeepSeek(t *testing.T) {
	requireExamples(t, deepSeek, withTools, []example{
		{"no outer tags", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>read\n```json\n{\"path\": \"a\"}\n```<｜tool▁call▁end｜>", onlyA},
	})
	requireExamples(t, deepSeek31, withTools, []example{
		unchanged("no call", "<｜tool▁calls▁begin｜> is a token."),
	})
}

func TestKimi(t *testing.T) {
	const start = "<|tool_calls_section_begin|><|tool_call_begin|>"
	requireExamples(t, kimi, withTools, []example{
		{"all parts", "<think>Hm.</think>" + start + ` functions.read:12 <|tool_call_argument_begin|> {"path": "a"} <|tool_call_end|> <|tool_calls_section_end|>`, turn{Reasoning: "Hm.", Calls: []Call{readA}}},
		{"no closing tags", start + `functions.read:0<|tool_call_argument_begin|>{"path": "a"}`, onlyA},
		{"bare id, no closing tags", start + `read<|tool_call_argument_begin|>{"path": "a"}`, onlyA},
		{"doubled marks", start + start + `read<|tool_call_argument_begin|>{"path": "a"}`, turn{Text: start, Calls: []Call{readA}}},
	})
}

func TestKimiMayShortenItsIDs(t *testing.T) {
	const section, open = "<|tool_calls_section_begin|>", "<|tool_call_begin|>"
	c := Constraint{Options: withTools, Parallel: true}
	for _, id := range []string{"read", "read:0", "functions.read", " read ", "functions.read:0"} {
		call := open + id + `<|tool_call_argument_begin|>{"path": "a"}<|tool_call_end|>`
		for reply, want := range map[string]turn{
			call:                          onlyA,
			"So " + section + call:        {Text: "So", Calls: []Call{readA}},
			section + call + call:         {Calls: []Call{readA, readA}},
			"<think>Hm." + section + call: {Reasoning: "Hm.", Calls: []Call{readA}},
		} {
			requireTurn(t, kimi, withTools, reply, want)
			requireGrammar(t, kimi, c, []string{reply}, []string{strings.Replace(reply, `"a"`, "1", 1), strings.Replace(reply, "read", "reed", 1)})
		}
		for _, quoted := range []string{"```\n" + section + call + "\n```", "Write `" + section + call + "`."} {
			requireTurn(t, kimi, withTools, quoted, turn{Text: quoted})
			requireGrammar(t, kimi, c, []string{quoted}, nil)
		}
	}
	for _, after := range []string{"", "read", "read\nis it.", "read: a tool", "read:0 is an id.", "s are marks, as is <|tool_call_argument_begin|>."} {
		for _, mention := range []string{section + open + after, "See " + open + after} {
			requireTurn(t, kimi, withTools, mention, turn{Text: mention})
			requireGrammar(t, kimi, c, []string{mention}, nil)
		}
	}
}

func TestGemma(t *testing.T) {
	call := func(text string) string {
		return "<|tool_call>call:" + strings.ReplaceAll(text, "~", `<|"|>`) + "<tool_call|>"
	}
	requireExamples(t, gemma4, withTools, []example{
		{"all parts", "<|channel>thought\nHm.\n<channel|>" + call("read{path:~a~}") + call("clock{}") + "Looking.", turn{Reasoning: "Hm.", Text: "Looking.", Calls: []Call{readA, clock}}},
		{"no escapes", call("edit{text:~\"a\\n\"\n},<tool_call|>~}"), calling("edit", `{"text": "\"a\\n\"\n},<tool_call|>"}`)},
		{"nested", call("edit{tags:[~x~, ~y~],where:{~line~:-1,marks:[true,null]},ratio:1e-05}"), calling("edit", `{"tags": ["x", "y"], "where": {"line": -1, "marks": [true, null]}, "ratio": 1e-5}`)},
		{"types by schema", call("read{path:123,limit:~4~}"), calling("read", `{"path": "123", "limit": 4}`)},
		{"no closing tag", `<|tool_call>call:read{path:<|"|>a<|"|>}`, onlyA},
		{"odd keys", call("edit{a/b @c:{x y:1}}"), calling("edit", `{"a/b @c": {"x y": 1}}`)},
		{"no closing brace", `<|tool_call>call:read{path:<|"|>a<|"|>`, broken},
	})
}

func TestLFM(t *testing.T) {
	calls := func(text string) string { return "<|tool_call_start|>[" + text + "]<|tool_call_end|>" }
	requireExamples(t, lfm, withTools, []example{
		{"parallel", calls(`read(path="a"), clock()`) + "Looking.", turn{Text: "Looking.", Calls: []Call{readA, clock}}},
		{"escapes", calls(`edit(text="\"\n\\\d\xe9\u00e9\ud83d\ude00\U0001F600\uz)")`), calling("edit", `{"text": "\"\n\\\\déé😀😀\\uz)"}`)},
		{"unescaped quotes", calls(`edit(text='it's 'so'', force=False)`), calling("edit", `{"text": "it's 'so'", "force": false}`)},
		{"nested", calls(`edit(tags=['x', "y",], where={"line": 1, 'note': None})`), calling("edit", `{"tags": ["x", "y"], "where": {"line": 1, "note": null}}`)},
		{"no closing bracket", `<|tool_call_start|>[read(path='a')`, onlyA},
		{"ends in a string", `<|tool_call_start|>[read(path="a)]`, broken},
		unchanged("no call", calls("")),
	})
}

func TestHarmony(t *testing.T) {
	const (
		analysis = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
		preamble = "<|channel|>commentary<|message|>Looking.<|end|><|start|>assistant"
		final    = "<|channel|>final<|message|>"
	)
	requireExamples(t, harmony, withTools, []example{
		{"answer", analysis + final + " Yes.\n", turn{Reasoning: "Hm.", Text: "Yes.\n"}},
		{"only an answer", final + " Yes.\n", turn{Text: " Yes.\n"}},
		{"recipient last", analysis + preamble + `<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a"}`, turn{Reasoning: "Hm.", Text: "Looking.", Calls: []Call{readA}}},
		{"recipient first", ` to=functions.read<|channel|>commentary json<|message|>{"path": "a"}`, onlyA},
		{"call in analysis", `<|channel|>analysis to=read code<|message|>{"path": "a"}`, onlyA},
		{"messages of one kind", analysis + analysis + preamble + final + "Yes.", turn{Reasoning: "Hm.\n\nHm.", Text: "Looking.\n\nYes."}},
		{"built-in tool", "<|channel|>analysis to=python<|message|>print(1)", turn{Reasoning: "print(1)"}},
		{"ends in the arguments", `<|channel|>commentary to=functions.read<|message|>{"path"`, broken},
		unchanged("no header", " Yes, to=functions.read. "),
		unchanged("endless header", "<|start|>"+strings.Repeat("é", maxLabelBytes)),
	})
	requireExamples(t, harmony, Options{KeepReasoning: true}, []example{
		{"kept", analysis + final + "Yes.", turn{Text: "<|channel|>analysis<|message|>Hm.<|end|>Yes."}},
	})
}

func TestListedNamesMayHoldSyntax(t *testing.T) {
	requireCallable(t, "mcp:a(b)>c", `{"required": ["build:prod", "x=y>z"], "properties": {"build:prod": {"type": "string"},
		"x=y>z": {"type": "object", "properties": {"a:b": {"type": "integer"}}}}}`, `{"build:prod": "v", "x=y>z": {"a:b": 1}}`)
}

func TestFreeKeysMayHoldPunctuation(t *testing.T) {
	requireCallable(t, "f", `{"additionalProperties": {"type": "object"}}`, `{"src/a b.go": {"@types/node": 1, "a (b)": 2}}`)
}

func requireCallable(t *testing.T, name, schema, arguments string) {
	o, calls := Options{Tools: []Tool{{Name: name, Parameters: []byte(schema)}}}, []Call{{name, arguments}}
	forEveryFormat(t, func(t *testing.T, f *Format) {
		requireTurn(t, f, o, f.WriteCalls(calls), turn{Calls: calls})
		requireGrammar(t, f, Constraint{Options: o, Required: true}, []string{f.WriteCalls(calls)}, nil)
	})
}

func TestOriginSaysWhyCallsAreNotNative(t *testing.T) {
	for _, f := range everyFormat() {
		require.True(t, f.Origin().Learned, f.Origin().Summary)
	}
	for want, x := range map[string]fixture{
		"does not write tool calls":   {},
		"without the tool's name":     {call: plainly("<call>{ARGS}</call>", nil)},
		"name after its arguments":    {call: plainly("<call>{ARGS}<to>NAME</call>", nil)},
		"neither as JSON nor":         {call: plainly("<call>NAME {ARGS}</call>", tags("%s %s "))},
		"call could not be read back": {call: plainly("<call>NAME{ARGS}</call>", tags("<k>%s<v>%.5s</v>"))},
	} {
		origin := x.learn().Origin()
		require.False(t, origin.Native, want)
		require.Contains(t, origin.Summary, want)
	}
	unclosed := fixture{only: true, call: plainly("<call>NAME:{ARGS}", func(arguments gjson.Result) string {
		return joinMembers(arguments, "", func(key string, value gjson.Result) string { return "<k>" + key + "=" + value.Raw })
	})}
	require.Contains(t, unclosed.learn().Origin().Summary, "could not be read back")
}
