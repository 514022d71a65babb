package output

import (
	"encoding/json/jsontext"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	chatML     = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
	openChatML = chatML + "<think>\n"
)

func TestReasoning(t *testing.T) {
	requireExamples(t, generic, Options{PromptTail: "<|im_start|>user\n<think><|im_end|>\n<|im_start|>assistant\n"}, []example{
		{"opened by the model", "\n<think>\nOne.\n\nTwo.\n</think>\n\n    code\n", turn{Reasoning: "One.\n\nTwo.", Text: "    code\n"}},
		{"empty", "<think>\n\n</think> Yes.", turn{Text: "Yes."}},
		{"never closed", "<think>Hm. </thi", turn{Reasoning: "Hm. </thi"}},
		unchanged("not at the start", "Write <think>this</think>."),
		unchanged("half a tag", " <thin"),
	})
	requireExamples(t, generic, Options{PromptTail: openChatML}, []example{
		{"opened by the prompt", "Hm.\n</think>\n\nYes.", turn{Reasoning: "Hm.", Text: "Yes."}},
	})
	requireExamples(t, generic, Options{PromptTail: openChatML + "\n</think>\n\n"}, []example{
		unchanged("closed by the prompt", " <think>Yes."),
	})
	requireExamples(t, generic, Options{PromptTail: chatML, KeepReasoning: true}, []example{
		unchanged("kept", "<think>\nHm.\n</think>\n\nYes."),
	})
	requireExamples(t, qwenXML, Options{PromptTail: openChatML, KeepReasoning: true, Tools: testTools}, []example{
		{"kept with the prompt's tag", "Hm.\n</think>\n\n" + qwenCall("clock"), turn{Text: "<think>\nHm.\n</think>", Calls: []Call{clock}}},
	})
}

func TestPlainRepliesPassUnchanged(t *testing.T) {
	for _, f := range everyFormat() {
		for _, reply := range []string{"", " \n", "\n  a < b [c] {d}\t\n\n", "é<", "to"} {
			requireTurn(t, f, Options{}, reply, turn{Text: reply})
			requireTurn(t, f, withTools, reply, turn{Text: reply})
		}
	}
}

func TestEndReasoning(t *testing.T) {
	for _, c := range []struct {
		format *Format
		tail   string
		open   bool
	}{
		{hermes, chatML, false},
		{hermes, openChatML, true},
		{hermes, openChatML + "Hm, <think> again", true},
		{hermes, openChatML + "Hm.</think>Yes", false},
		{hermes, chatML + "Yes <think> no", false},
		{hermes, "<think><|im_end|>\n<|im_start|>assistant\n", false},
		{generic, "User: <think>\nAssistant:", false},
		{generic, "User: Hi\nAssistant: <think>\n", true},
		{glm, "<|user|>Hi<|assistant|><think>", true},
		{glm, "<|user|>Hi<|assistant|></think>", false},
		{gemma4, "<|turn>model\n<|channel>thought\n<channel|>x<tool_response|><|channel>thought\n", true},
		{harmony, "<|start|>assistant", false},
		{harmony, "<|start|>assistant<|channel|>analysis<|message|>Hm", true},
	} {
		ending := c.format.EndReasoning(c.tail)
		assert.Equal(t, c.open, ending != "", c.tail)
		assert.Empty(t, c.format.EndReasoning(c.tail+ending), c.tail)
		for _, keep := range []bool{false, true} {
			p := c.format.NewParser(Options{PromptTail: c.tail, KeepReasoning: keep})
			assert.Equal(t, c.open, p.InReasoning(), c.tail)
			assert.Equal(t, ending, p.EndReasoning(), c.tail)
			p.Push(ending)
			assert.False(t, p.InReasoning(), c.tail)
		}
	}
}

func TestReasoningIsNotEndedInsideACall(t *testing.T) {
	p := qwenXML.NewParser(Options{PromptTail: openChatML, Tools: testTools})
	p.Push("Hm.<tool_call>\n<function=re")
	assert.Empty(t, p.EndReasoning())
}

func TestCutOff(t *testing.T) {
	unclosed := `<tool_call>{"name": "read", "arguments": {"path": "a"}}`
	assert.Equal(t, broken, addUp(t, parse(hermes, withTools, []string{unclosed}, true)))
	header := "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>fin"
	assert.Equal(t, turn{Reasoning: "Hm."}, addUp(t, parse(harmony, withTools, []string{header}, true)))
}

var richCalls = []Call{
	{"edit", `{"text": "Say \"hé\", it's 日本 😀\n\tC:\\new <b>", "force": true, "ratio": -0.5, "tags": ["x", "y \"z\""], "where": {"line": 3, "marks": [true, false], "note": "a\nb"}}`},
	{"read", `{"limit": 10, "mode": "hex", "path": "123"}`},
	clock,
}

func TestWrittenCallsParseBack(t *testing.T) {
	forEveryFormat(t, func(t *testing.T, f *Format) {
		calls := richCalls
		if f == harmony {
			calls = calls[:1]
		}
		requireTurn(t, f, withTools, f.WriteCalls(calls), turn{Calls: calls})
		requireTurn(t, f, withTools, f.WriteCalls([]Call{{"clock", `{"broken`}}), calling("clock", "{}"))
		assert.Contains(t, f.Instructions(testTools), `{"name": "clock", "description": "Tell the time.", "parameters": {"type":"object","properties":{}}}`)
	})
}

func TestUses(t *testing.T) {
	for _, spelling := range []string{"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", `<|"|>`} {
		assert.True(t, gemma4.Uses(spelling), spelling)
	}
	assert.False(t, gemma4.Uses("<|turn>"))
	// A control token that is dropped would break the call.
	token := regexp.MustCompile(`<[|｜][^>]*>|</?\w+\|?>|\[[A-Z_/]+\]`)
	for _, f := range everyFormat() {
		for _, spelling := range token.FindAllString(f.reply.Reasoning.Open+f.reply.Reasoning.Ending+f.WriteCalls([]Call{readA}), -1) {
			if f == nested && (spelling == "<path>" || spelling == "</path>") {
				continue // the argument's name, which this format writes as a tag
			}
			assert.True(t, f.Uses(spelling), "%s: %s", formatNames[f], spelling)
		}
	}
}

func TestLongStringsStream(t *testing.T) {
	long := strings.Repeat("x", 200)
	for _, f := range everyFormat() {
		for _, arguments := range []string{`{"text": "%@"}`, `{"tags": ["%@"]}`, `{"unknown": "%@"}`} {
			start, _, _ := strings.Cut(f.WriteCalls([]Call{{"edit", strings.Replace(arguments, "%", long, 1)}}), "@")
			events := f.NewParser(withTools).Push(start)
			require.Len(t, events, 2, start)
			assert.True(t, strings.HasSuffix(events[1].Text, long), start)
		}
	}
}

func TestValuesFollowTheSchema(t *testing.T) {
	for _, c := range []struct{ schema, text, want string }{
		{`{"type": ["string", "null"]}`, "123", `"123"`},
		{`{"type": ["string", "null"]}`, "None", `null`},
		{`{"anyOf": [{"type": "string"}, {"type": "integer"}]}`, "1", `1`},
		{`{"anyOf": [{"type": "string"}, {"type": "integer"}]}`, "1.5", `"1.5"`},
		{`{"oneOf": [{"type": "string"}, {"type": "array"}]}`, `["a"]`, `["a"]`},
		{`{"enum": ["1", "2"]}`, "1", `"1"`},
		{`{"const": "true"}`, "true", `"true"`},
		{`{"allOf": [{"$ref": "#/$defs/name"}]}`, "{}", `"{}"`},
		{`{"$ref": "#/$defs/n%61me"}`, "123", `"123"`},
		{`{"$ref": "#/$defs/loop"}`, "1", `1`},
		{`{}`, `"quoted"`, `"\"quoted\""`},
	} {
		schema := `{"properties": {"a.b": ` + c.schema + `}, "$defs": {"name": {"type": "string"}, "loop": {"$ref": "#/$defs/loop"}}}`
		o := Options{Tools: []Tool{{Name: "f", Parameters: jsontext.Value(schema)}}}
		requireTurn(t, qwenXML, o, qwenCall("f", "a.b", c.text), calling("f", `{"a.b": `+c.want+`}`))
	}
}

// A quadratic parser would take minutes.
func TestTimeIsLinear(t *testing.T) {
	const pieces = 200_000
	for _, c := range []struct {
		format       *Format
		start, piece string
	}{
		{hermes, "", " \n"},
		{hermes, "a", " \n"},
		{hermes, "", `<tool_call>{"a":"`},
		{hermes, `<tool_call>{"arguments": {"text": "`, "word"},
		{qwenXML, "<tool_call><function=edit><parameter=unknown>[", "1, 2, "},
		{lfm, `<|tool_call_start|>[edit(text="`, `a\n`},
	} {
		began := time.Now()
		p := c.format.NewParser(withTools)
		p.Push(c.start)
		for range pieces {
			p.Push(c.piece)
		}
		p.Finish(true)
		assert.Less(t, time.Since(began), 20*time.Second, c.start+c.piece)
	}
}
