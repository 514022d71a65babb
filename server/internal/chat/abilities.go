package chat

import (
	"encoding/json/jsontext"
	"slices"
	"strings"

	"simmer/server/internal/output"
)

// abilities is what a template can render, found by trying. What it cannot, adapt writes into text.
type abilities struct {
	// partsOnly means that a message's content must be a list of parts, as for some vision models.
	partsOnly bool
	system    bool
	// systemWithResults is false if the system prompt vanishes once a tool result is last.
	systemWithResults bool
	laterSystem       bool
	repeatedUser      bool

	tools, calls, results bool
	parallelCalls         bool
	// userAfterCalls is false if the assistant must answer between its calls and the next question.
	userAfterCalls bool
	// unionTypes is false if a schema whose type is a list breaks the template.
	unionTypes bool
	// textArguments means that a call's arguments are wanted as JSON text, not as an object.
	textArguments bool
	// shortIDs means that a call's id must have nine letters or digits.
	shortIDs bool
	// textAndReasoning is false if a turn with calls may have only one of them.
	textAndReasoning bool
	// textAfterResults means that the text of a turn with calls would be rendered after their results.
	textAfterResults bool
}

var (
	probeTool = Function{Tool: output.Tool{
		Name: "probe_tool", Description: "ProbeDescription",
		Parameters: jsontext.Value(`{"type":"object","properties":{"key":{"type":"string","description":"A key"}},"required":["key"]}`),
	}}
	probeSystem    = Message{Role: System, Text: "ProbeSystem"}
	probeUser      = Message{Role: User, Text: "ProbeUser"}
	probeAssistant = Message{Role: Assistant, Text: "ProbeAssistant"}
)

// probeExchange is a question, a turn that calls the tool with each value, and the results.
func probeExchange(idPrefix string, values ...string) []Message {
	messages := []Message{probeUser, {Role: Assistant}}
	for _, value := range values {
		call := Call{ID: idPrefix + value, Name: probeTool.Name, Arguments: `{"key": "` + value + `"}`}
		messages[1].Calls = append(messages[1].Calls, call)
		messages = append(messages, Message{Role: Tool, Text: "ProbeResult", CallID: call.ID})
	}
	return messages
}

func (t *Template) findAbilities() abilities {
	a := abilities{unionTypes: true}
	// try returns "" if the template fails.
	try := func(tools []Function, messages ...Message) string {
		text, _ := t.execute(Conversation{Messages: messages, Tools: tools}, a, t.now())
		return text
	}
	if !strings.Contains(try(nil, probeUser), probeUser.Text) {
		a.partsOnly = true
		a.partsOnly = strings.Contains(try(nil, probeUser), probeUser.Text)
	}
	a.system = strings.Contains(try(nil, probeSystem, probeUser), probeSystem.Text)
	_, afterReply, _ := strings.Cut(try(nil, probeUser, probeAssistant, probeSystem, probeUser), probeAssistant.Text)
	a.laterSystem = strings.Contains(afterReply, probeSystem.Text)
	a.repeatedUser = strings.Count(try(nil, probeUser, probeUser), probeUser.Text) == 2

	tools := []Function{probeTool}
	a.tools = strings.Contains(try(tools, probeUser), probeTool.Description)
	nullable := probeTool
	nullable.Parameters = jsontext.Value(`{"type":"object","properties":{"key":{"type":["string","null"],"description":"A key"}}}`)
	a.unionTypes = !a.tools || try([]Function{nullable}, probeUser) != ""

	// The value is no part of the id, so that only rendered arguments show it.
	exchange := probeExchange("call", "Alpha")
	exchange[1].Calls[0].Arguments = `{"key": "ProbeValue"}`
	text := try(tools, exchange...)
	if a.calls = strings.Contains(text, "ProbeValue") && !strings.Contains(text, `{'key': 'ProbeValue'}`); !a.calls {
		a.textArguments = true
		text = try(tools, exchange...)
		a.calls = strings.Contains(text, `{"key": "ProbeValue"}`)
	}
	// A template that knows no tools at all prints any role, though its model has never seen this one.
	a.results = (a.tools || a.calls) && strings.Contains(text, "ProbeResult")
	a.shortIDs = text != "" && try(tools, probeExchange("a_longer_id_", "Alpha")...) == ""
	a.parallelCalls = !a.calls || strings.Contains(try(tools, probeExchange("call", "Alpha", "Bravo")...), "Bravo")
	a.systemWithResults = !a.results || strings.Contains(try(tools, slices.Insert(slices.Clone(exchange), 0, probeSystem)...), probeSystem.Text)

	a.userAfterCalls = !a.calls || try(tools, append(slices.Clone(exchange), probeUser)...) != ""

	// DeepSeek's templates open only the first turn of calls, and run all later ones into it.
	exchange[1].Text = "ProbeText"
	if strings.Count(try(tools, slices.Concat(exchange, exchange[1:])...), "ProbeText") == 1 {
		a.calls, a.results = false, false
	}

	exchange[1].Text, exchange[1].Reasoning = "ProbeText", "ProbeReasoning"
	withText := try(tools, exchange...)
	a.textAndReasoning = text == "" || withText != ""
	a.textAfterResults = a.results && strings.Index(withText, "ProbeText") > strings.Index(withText, "ProbeResult")
	return a
}
