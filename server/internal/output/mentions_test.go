package output

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// forMarkedFormats leaves out those in which prose cannot hold a call.
func forMarkedFormats(t *testing.T, test func(t *testing.T, f *Format, call string)) {
	forEveryFormat(t, func(t *testing.T, f *Format) {
		if f != harmony && f != llama3 {
			test(t, f, f.WriteCalls([]Call{readA}))
		}
	})
}

func TestQuotedCallsStayText(t *testing.T) {
	forMarkedFormats(t, func(t *testing.T, f *Format, call string) {
		c := Constraint{Options: withTools}
		invalid := f.WriteCalls([]Call{{"reed", `{"x": 1}`}})
		for _, form := range []string{"See:\n````xml\n@\n````\nNot run.", "~~~\n@\n~~~", "1. So:\n   ````\n@\n   ````", "So: ````xml\n@\n````", "So:````xml\n@\n````", "````md\n```xml\n@\n```\n````"} {
			for _, quoted := range []string{call, invalid} {
				reply := strings.Replace(form, "@", quoted, 1)
				requireTurn(t, f, withTools, reply, turn{Text: reply})
				requireGrammar(t, f, c, []string{reply}, nil)
			}
		}
		for _, text := range []string{"```go\nx := \"```\"\n```", "```\nx```\nSo.", "```md\n```go\nx\n```\n```", "Read `a`", "Use ``` here.", "```a``` is it.",
			"**`f(`**", "Use `` `a` ``.", "A backtick (`).", "f(x)\n~~~~^^^\nSo."} {
			requireTurn(t, f, withTools, text+call, turn{Text: text, Calls: []Call{readA}})
			requireGrammar(t, f, c, []string{text + call}, []string{text + invalid})
		}
	})
	const call = `<tool_call>{"name": "read", "arguments": {"path": "a"}}</tool_call>`
	requireExamples(t, hermes, withTools, []example{
		unchanged("in a nested fence", "```md\n```xml\n"+call+"\n```\n"+call+"\n```"),
		unchanged("in a fence that is never closed", "```\n"+call),
	})
}

func TestCallsInReasoningCountOnlyAtItsEnd(t *testing.T) {
	forMarkedFormats(t, func(t *testing.T, f *Format, call string) {
		tags, real := f.reply.Reasoning, f.WriteCalls([]Call{clock})
		open := Options{PromptTail: tags.Open, Tools: testTools}
		half := call[:strings.Index(call, "path")]
		for _, e := range []example{
			{"last", "Hm.\n" + call + "\n", turn{Reasoning: "Hm.", Calls: []Call{readA}}},
			{"before the closing mark", "Hm.\n" + call + tags.Ending, turn{Reasoning: "Hm.", Calls: []Call{readA}}},
			{"rejected", "Or\n" + call + "\nbut no." + tags.Ending + real, turn{Reasoning: "Or\n" + call + "\nbut no.", Calls: []Call{clock}}},
			{"replaced", "Or\n" + call + tags.Ending + real, turn{Reasoning: "Or\n" + call, Calls: []Call{clock}}},
			{"answered", "Or\n" + call + tags.Ending + "No.", turn{Reasoning: "Or\n" + call, Text: "No."}},
			{"rejected for another", "Or\n" + call + "\nbut no.\n" + real, turn{Reasoning: "Or\n" + call + "\nbut no.", Calls: []Call{clock}}},
			{"unfinished", "Or\n" + half + "path, no." + tags.Ending + "No.", turn{Reasoning: "Or\n" + half + "path, no.", Text: "No."}},
		} {
			t.Run(e.name, func(t *testing.T) {
				requireTurn(t, f, open, e.reply, e.want)
				requireGrammar(t, f, Constraint{Options: open}, []string{e.reply}, nil)
			})
		}
		unlisted := "Hm.\n" + f.WriteCalls([]Call{{"reed", `{}`}})
		requireTurn(t, f, open, unlisted+tags.Ending, turn{Reasoning: unlisted})
		requireGrammar(t, f, Constraint{Options: open}, []string{"Hm."}, []string{unlisted, "Hm.\n" + f.WriteCalls([]Call{{"read", `{}`}})})
		require.Empty(t, addUp(t, parse(f, open, []string{"Hm.\n" + call}, true)).Calls, "the model may have gone on to reject it")
	})
}

func TestACallInAnotherFamilysWayIsLedBack(t *testing.T) {
	requireGrammar(t, qwenXML, Constraint{Options: withTools}, []string{"Use <tool_call></tool_call> tags."}, []string{"<tool_call>\n{\"name\": \"read\"}"})
}

func TestACallInASpanOfCodeStaysText(t *testing.T) {
	for _, f := range []*Format{hermes, qwenXML, glm, typedTags, gemma4} {
		call := f.WriteCalls([]Call{readA})
		for _, reply := range []string{"Write `" + call + "` for that.", "Write ``ok: " + call + "``.", "**`" + call + "`**", "使用`" + call + "`。", "So `` " + call + " ``."} {
			requireTurn(t, f, withTools, reply, turn{Text: reply})
			requireGrammar(t, f, Constraint{Options: withTools}, []string{reply}, nil)
		}
		requireTurn(t, f, withTools, "A stray `mark.\n"+call, turn{Text: "A stray `mark.", Calls: []Call{readA}})
		requireTurn(t, f, withTools, "A stray `<b>.\n\n"+call, turn{Text: "A stray `<b>.", Calls: []Call{readA}})
	}
}

func TestAMarkerMayStartAWord(t *testing.T) {
	for _, f := range []*Format{glm, mistralArgs} {
		marker, call := f.openers[0].Text, f.WriteCalls([]Call{readA})
		mentions := []string{"Two " + marker + "s are fine.", "Two " + marker + "s\nare fine.", "用" + marker + "标签\n即可"}
		for _, reply := range mentions {
			requireTurn(t, f, withTools, reply, turn{Text: reply})
		}
		requireTurn(t, f, withTools, "So "+call, turn{Text: "So", Calls: []Call{readA}})
		requireGrammar(t, f, Constraint{Options: withTools}, append(mentions, "So "+call), []string{"So " + f.WriteCalls([]Call{{"read", `{"limit": 1}`}}), "So." + marker + "s"})
	}
}
