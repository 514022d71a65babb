package syntax

import (
	"cmp"
	"errors"
	"strings"
)

// Call is one use of a tool. Arguments is a JSON object.
type Call struct{ ID, Name, Arguments string }

// Turn is an assistant's message.
type Turn struct {
	Reasoning, Text string
	Calls           []Call
}

// Template is a chat template under examination. Its functions return what follows a user's words, or "" if it fails.
type Template struct {
	Prompt func(thinking bool) string
	Turn   func(Turn) string
	// CallID is the id to give a call.
	CallID func(name string, index int) string
	// Stops are the spellings of the tokens that end generation.
	Stops []string
}

// ErrNoCalls is the error for a template that leaves calls out.
var ErrNoCalls = errors.New("the template does not write tool calls")

const (
	probeText      = "ProbeText"
	probeReasoning = "ProbeReasoning"
	// maxEndingWords leaves out the next prompt, which some templates append to every conversation.
	maxEndingWords = 8
)

// Lesson is what was learned from a template.
type Lesson struct {
	Reply
	template Template
	// header is what a finished turn shares with the prompt for it.
	header string
	// stops has the template's, and the last mark of a turn, which the model can only stop at or before.
	stops []string
}

// Learn finds a template's syntax. An error is about its calls alone, and the rest holds in spite of it.
// usual are the marks of reasoning for a template that does not write any.
func Learn(t Template, usual Reasoning) (*Lesson, error) {
	l := &Lesson{template: t}
	prompt := t.Prompt(true)
	beforeText, afterText, _ := strings.Cut(t.Turn(Turn{Text: probeText}), probeText)
	l.header = overlap(prompt, beforeText)
	if called := t.Turn(Turn{Calls: l.calls(oneNumber)}); strings.Contains(called, probeKey) {
		l.header = sharedPrefix(l.header, called)
	}
	l.stops = t.Stops
	if last := trim(lastMark(afterText)); last != "" {
		l.stops = append([]string{last}, t.Stops...)
	}
	l.Reasoning = cmp.Or(l.learnReasoning(prompt, beforeText), usual)
	l.TurnStart = cmp.Or(trim(lastMark(before(before(l.header, l.Reasoning.Open), l.Reasoning.Close))), trim(lastMark(l.header)))
	l.TextOpen = strings.TrimLeft(before(l.answer(beforeText), l.Reasoning.Open), whiteSpace)
	l.TextEnding = l.ending(afterText)
	return l, l.learnCalls()
}

func before(text, mark string) string {
	text, _, _ = strings.Cut(text, mark)
	return text
}

// between is "" and false unless the text has both marks, in that order.
func between(text, first, second string) (string, bool) {
	_, text, _ = strings.Cut(text, first)
	if text, _, found := strings.Cut(text, second); found {
		return text, true
	}
	return "", false
}

// overlap is the start of a finished turn that the prompt for it has too, at its own start or at its end.
func overlap(prompt, turn string) string {
	common := sharedPrefix(prompt, turn)
	for n := len(turn); n > len(common); n-- {
		if strings.HasSuffix(prompt, turn[:n]) {
			return turn[:n]
		}
	}
	return common
}

// Answer renders a turn, and returns what the model itself would write after its reasoning.
func (l *Lesson) Answer(turn Turn) string {
	answer := l.untilStop(l.answer(l.template.Turn(turn)))
	if calls, _, found := strings.CutLast(answer, l.Calls.Ending); found {
		return calls + l.Calls.Ending
	}
	return answer
}

func (l *Lesson) answer(turn string) string {
	rest := strings.TrimPrefix(turn, l.header)
	// An empty block of reasoning may be split between the header and the rest.
	if empty, answer, found := strings.Cut(rest, l.Reasoning.Close); found && trim(strings.TrimPrefix(trim(empty), l.Reasoning.Open)) == "" {
		return answer
	}
	return rest
}

func (l *Lesson) untilStop(text string) string {
	// The calls of a few formats begin with what ends a turn of text.
	start := max(0, strings.LastIndex(text, ProbeTool), strings.LastIndex(text, Name))
	rest := text[start:]
	for _, stop := range l.stops {
		rest = before(rest, stop)
	}
	return text[:start+len(rest)]
}

// ending is what the model writes of the text that closes a turn.
func (l *Lesson) ending(text string) string {
	text = l.untilStop(text)
	if at := word.FindAllStringIndex(text, maxEndingWords); len(at) > 0 {
		return text[:at[len(at)-1][1]]
	}
	return ""
}

// learnReasoning returns the zero value if the template writes none.
func (l *Lesson) learnReasoning(prompt, beforeText string) Reasoning {
	withText := l.template.Turn(Turn{Reasoning: probeReasoning, Text: probeText})
	withCall := l.template.Turn(Turn{Reasoning: probeReasoning, Calls: l.calls(oneNumber)})
	toText, _ := between(withText, probeReasoning, probeText)
	toCall, _ := between(withCall, probeReasoning, probeKey)
	ending, opened := toText, before(withText, probeReasoning)
	switch common := sharedPrefix(toText, toCall); {
	case trim(toText) == "" && trim(toCall) == "":
		return Reasoning{}
	case trim(toText) == "":
		ending, opened = firstMark(toCall), before(withCall, probeReasoning)
	case toCall != "" && trim(common) != "" && startsWithTag.MatchString(toText[len(common):]):
		ending = common
	case toCall != "" && trim(common) != trim(toText):
		// The rest opens the text.
		ending = cmp.Or(common[:strings.LastIndexAny(common, ">] \n")+1], common)
	}
	r := Reasoning{Close: trim(ending), Ending: strings.TrimRight(ending, " "), Known: true}

	r.Open = trim(opened[len(overlap(prompt, opened)):])
	if beyond, extends := strings.CutPrefix(prompt, opened); extends && !strings.Contains(beyond, r.Close) {
		r.Open = trim(beyond)
	}
	for _, other := range []string{l.template.Prompt(false), beforeText} {
		r.Open = cmp.Or(r.Open, trim(lastMark(opened[len(overlap(other, opened)):])))
	}
	if r.Open = cmp.Or(r.Open, trim(lastMark(opened))); r.Open == "" || r.Close == "" {
		return Reasoning{}
	}
	return r
}
