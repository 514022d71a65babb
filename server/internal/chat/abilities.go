package chat

import (
	"encoding/json/jsontext"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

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
	// questionFirst means that a conversation must begin with a user's turn.
	questionFirst bool
	emptyAnswer   bool
	// reasoningAsPart means that reasoning is wanted as a part of a message's content.
	reasoningAsPart bool

	tools, calls, results bool
	parallelCalls         bool
	// toolsAsJSON means that the tools are wanted as JSON text, in the variable "functions".
	toolsAsJSON bool
	// nullWithCalls means that calls are rendered only if their message's content is null.
	nullWithCalls bool
	// userAfterCalls is false if the assistant must answer between its calls and the next question.
	userAfterCalls bool
	// unionTypes is false if a schema whose type is a list breaks the template.
	unionTypes bool
	// hiddenParts are what the template does not show of a tool's schema.
	hiddenParts schemaParts
	// textArguments means that a call's arguments are wanted as JSON text, not as an object.
	textArguments bool
	// shortIDs means that a call's id must have nine letters or digits.
	shortIDs bool
	// reasoningWithCalls means that a turn with calls is rewritten at the next question unless it has reasoning, if only an empty one.
	reasoningWithCalls bool
	// preambleAsReasoning means that the text of a turn with calls has no place but in its reasoning.
	preambleAsReasoning bool
	// preambleBefore is what calls open with, if the template does not put their turn's text before that.
	preambleBefore string
}

var (
	probeTool = Function{Tool: output.Tool{
		Name: "probe_tool", Description: "ProbeDescription",
		Parameters: jsontext.Value(`{"type":"object","properties":{"key":{"type":"string","description":"A key"}},"required":["key"]}`),
	}}
	probeTools     = []Function{probeTool}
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

// prober renders probes with the abilities that it has found so far.
type prober struct {
	abilities
	template *Template
	now      time.Time
}

// try returns "" if the template fails.
func (p *prober) try(tools []Function, messages ...Message) string {
	text, _ := p.template.execute(Conversation{Messages: messages, Tools: tools}, p.abilities, p.now)
	return text
}

// needs turns an ability on if a check fails without it and passes with it. It reports whether the check passes in the end.
func needs(ability *bool, passes func() bool) bool {
	if passes() {
		return true
	}
	*ability = true
	*ability = passes()
	return *ability
}

func (t *Template) findAbilities() abilities {
	p := &prober{abilities: abilities{unionTypes: true}, template: t, now: t.now()}
	p.findRoles()
	p.findTools()
	p.findCalls()
	if p.calls {
		p.findPreambles()
	}
	p.findReasoning()
	p.questionFirst = !p.opensWithoutQuestion()
	return p.abilities
}

func (p *prober) findRoles() {
	needs(&p.partsOnly, func() bool { return strings.Contains(p.try(nil, probeUser), probeUser.Text) })
	p.system = strings.Contains(p.try(nil, probeSystem, probeUser), probeSystem.Text)
	p.laterSystem = p.keepsLaterSystem()
	p.repeatedUser = strings.Count(p.try(nil, probeUser, probeUser), probeUser.Text) == 2
	p.emptyAnswer = p.try(nil, probeUser, Message{Role: Assistant}, probeUser) != ""
}

// keepsLaterSystem reports whether a system message stays where it is, changes nothing before it, and can be answered.
func (p *prober) keepsLaterSystem() bool {
	head, _, _ := strings.Cut(p.try(probeTools, probeUser), probeUser.Text)
	before, after, _ := strings.Cut(p.try(probeTools, probeUser, probeAssistant, probeSystem, probeUser), probeAssistant.Text)
	// Some templates list all tools again in each system message.
	return strings.HasPrefix(before, head) && strings.Contains(after, probeSystem.Text) && !strings.Contains(after, probeTool.Description) &&
		p.asksForAnswer(probeUser, probeAssistant, probeSystem)
}

// asksForAnswer reports whether messages end as a question does, in the opening of the assistant's turn.
func (p *prober) asksForAnswer(messages ...Message) bool {
	const telling = 8
	_, ending, _ := strings.Cut(p.try(nil, probeUser), probeUser.Text)
	return strings.HasSuffix(p.try(nil, messages...), ending[max(0, len(ending)-telling):])
}

func (p *prober) findTools() {
	p.tools = needs(&p.toolsAsJSON, func() bool { return strings.Contains(p.try(probeTools, probeUser), probeTool.Description) })
	nullable := probeTool
	nullable.Parameters = jsontext.Value(`{"type":"object","properties":{"key":{"type":["string","null"],"description":"A key"}}}`)
	p.unionTypes = !p.tools || p.try([]Function{nullable}, probeUser) != ""
	if p.tools {
		p.hiddenParts = p.findHiddenParts(slices.Sorted(maps.Keys(partProbes))...)
	}
}

// probeCall is an exchange whose value is no part of the id, so that only rendered arguments show it.
func probeCall(text, reasoning string) []Message {
	exchange := probeExchange("call", "Alpha")
	exchange[1].Text, exchange[1].Reasoning, exchange[1].Calls[0].Arguments = text, reasoning, `{"key": "ProbeValue"}`
	return exchange
}

func (p *prober) findCalls() {
	exchange := probeCall("", "")
	needs(&p.nullWithCalls, func() bool { return strings.Contains(p.try(probeTools, exchange...), "ProbeValue") })
	text := p.try(probeTools, exchange...)
	if p.calls = strings.Contains(text, "ProbeValue") && !strings.Contains(text, `{'key': 'ProbeValue'}`); !p.calls {
		p.textArguments = true
		text = p.try(probeTools, exchange...)
		p.calls = strings.Contains(text, `{"key": "ProbeValue"}`)
	}
	// A template that knows no tools at all prints any role, though its model has never seen this one.
	p.results = (p.tools || p.calls) && strings.Contains(text, "ProbeResult")
	p.shortIDs = text != "" && p.try(probeTools, probeExchange("a_longer_id_", "Alpha")...) == ""
	p.parallelCalls = !p.calls || strings.Contains(p.try(probeTools, probeExchange("call", "Alpha", "Bravo")...), "Bravo")
	p.systemWithResults = !p.results || strings.Contains(p.try(probeTools, slices.Concat([]Message{probeSystem}, exchange)...), probeSystem.Text)
	p.userAfterCalls = !p.calls || p.try(probeTools, append(exchange, probeUser)...) != ""
}

// findPreambles finds the place for the text of a turn with calls. Without one, the calls are written into that text.
func (p *prober) findPreambles() {
	exchange, withText := probeCall("", ""), probeCall("ProbeText", "")
	once, opening := p.try(probeTools, exchange...), p.callsOpening()
	// DeepSeek's templates open only the first turn of calls, and run all later ones into it.
	twice := p.try(probeTools, slices.Concat(exchange, exchange[1:])...)
	if opening != "" && strings.Count(twice, opening) == strings.Count(once, opening) ||
		strings.Count(p.try(probeTools, slices.Concat(withText, withText[1:])...), "ProbeText") == 1 {
		p.calls, p.results = false, false
		return
	}
	both := p.try(probeTools, probeCall("ProbeText", "ProbeReasoning")...)
	beforeResult, _, _ := strings.Cut(both, "ProbeResult")
	switch {
	case strings.Contains(beforeResult, "ProbeText") && strings.Contains(both, "ProbeValue"):
	case !strings.Contains(both, "ProbeText") && strings.Contains(p.try(probeTools, probeCall("", "ProbeReasoning")...), "ProbeReasoning"):
		p.preambleAsReasoning = true
	case opening != "":
		p.preambleBefore = opening
	default:
		p.calls, p.results = false, false
	}
}

// callDetail matches the first thing in a rendered probe that differs between calls.
var callDetail = regexp.MustCompile(`probe_tool|key|callAlpha|\d`)

// callsOpening returns what every turn with calls has in the place where an answer has its text, or "" if they part before.
func (p *prober) callsOpening() string {
	_, answer, _ := strings.Cut(p.try(probeTools, probeUser, probeAssistant, probeUser), probeUser.Text)
	_, calls, _ := strings.Cut(p.try(probeTools, probeCall("", "")...), probeUser.Text)
	lead, _, _ := strings.Cut(answer, probeAssistant.Text)
	if calls, alike := strings.CutPrefix(calls, lead); alike {
		return strings.TrimLeft(callDetail.Split(calls, 2)[0], whiteSpace)
	}
	return ""
}

func (p *prober) findReasoning() {
	needs(&p.reasoningAsPart, func() bool {
		reasoned := probeAssistant
		reasoned.Reasoning = "ProbeReasoning"
		text := p.try(nil, probeUser, reasoned)
		if p.calls {
			text += p.try(probeTools, probeCall("", reasoned.Reasoning)...)
		}
		// A template that knows no parts prints the whole list.
		return strings.Contains(text, reasoned.Reasoning) && strings.Contains(text, reasoned.Text) && !listedPart.MatchString(text)
	})
	if p.calls && p.results {
		needs(&p.reasoningWithCalls, func() bool {
			before, _, _ := strings.Cut(p.try(probeTools, probeCall("", "")...), "ProbeResult")
			return strings.HasPrefix(p.try(probeTools, append(probeCall("", ""), probeAssistant, probeUser)...), before)
		})
	}
}

var listedPart = regexp.MustCompile(`['"]ProbeReasoning`)

// opensWithoutQuestion reports whether a system prompt alone, a greeting first and calls first are all rendered whole.
func (p *prober) opensWithoutQuestion() bool {
	whole := func(mark string, messages ...Message) bool {
		text := p.try(probeTools, messages...)
		return strings.Contains(text, mark) && (!p.tools || strings.Contains(text, probeTool.Description))
	}
	if p.system && (!whole(probeSystem.Text, probeSystem) || !p.asksForAnswer(probeSystem)) {
		return false
	}
	return whole(probeAssistant.Text, probeAssistant, probeUser) && (!p.calls || whole("ProbeValue", probeCall("", "")[1:]...))
}
