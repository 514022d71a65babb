package output

import (
	"encoding/json/jsontext"
	"fmt"
	"regexp"
	"strings"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// Constraint is what a request demands of a reply.
type Constraint struct {
	Options
	// Required demands a call, and Parallel allows more than one. Both need Tools.
	Required, Parallel bool
	// MaxCalls, if it is set, bounds Parallel.
	MaxCalls int
	// Schema is that of a JSON answer, or empty.
	Schema jsontext.Value
}

// Grammar is the GBNF of a whole reply, or "" if any reply will do. The only error is a bad Schema.
func (f *Format) Grammar(c Constraint) (string, error) {
	if len(c.Tools) == 0 && len(c.Schema) == 0 {
		return "", nil
	}
	c.Required = c.Required && len(c.Tools) > 0
	r := &rules{Builder: grammar.New(), Constraint: c, format: f}
	r.gap = r.Rule("gap", fmt.Sprintf(`[ \t\n]{0,%d}`, f.widestGap()))
	if len(c.Schema) > 0 {
		var err error
		if r.answer, err = r.Value(c.Schema); err != nil {
			return "", err
		}
	}
	switch {
	case len(c.Tools) == 0:
	case f.harmony:
		r.calls = r.Rule("calls", all(harmonyCall(r), r.gap))
	default:
		r.calls = r.Rule("calls", r.callsRule())
	}
	if f.harmony {
		return r.GBNF(harmonyReply(r)), nil
	}
	return r.GBNF(r.reasoningThenAnswer()), nil
}

var spaces = regexp.MustCompile(`\s+`)

// widestGap is a little more than nothing, or as much as the template writes.
func (f *Format) widestGap() int {
	widest := 4
	for _, run := range spaces.FindAllString(f.spelled, -1) {
		widest = max(widest, len(run))
	}
	if o := f.reply.Calls.Object; o != nil {
		widest = max(widest, o.Indent)
	}
	return widest
}

// rules builds the grammar for one request.
type rules struct {
	*grammar.Builder
	Constraint
	format *Format
	// gap is a little white space, or none.
	gap string
	// answer and calls are empty without a Schema and without Tools.
	answer, calls string
}

func (r *rules) freeText() bool { return !r.Required && r.answer == "" }

func (r *rules) reasoningThenAnswer() string {
	tags := r.format.reply.Reasoning
	answer := r.Rule("answer", r.answerRule())
	// Reasoning is free, since a call in it may be a draft. But only a whole call may end a reply that has begun one.
	reasoning := all(r.Until(tags.Close), either(all(grammar.Literal(tags.Close), answer), r.callsEndingReasoning()))
	if r.freeText() {
		stops := []string{tags.Close}
		for _, o := range r.format.openers {
			if o.Place == syntax.Anywhere {
				stops = append(stops, strings.TrimSpace(r.format.beforeID(o.Text)))
			}
		}
		reasoning = either(reasoning, r.Until(stops...))
	}
	switch state := r.format.stateAfter(r.PromptTail); {
	case state == reasoningOpen:
		return reasoning
	// A model that does not know the tags would use them to escape the constraint, and never close them.
	case state == reasoningMayOpen && (tags.Known || r.freeText()):
		return either(answer, all(r.gap, either(all(grammar.Literal(tags.Open), reasoning), all(grammar.Literal(tags.Close), answer))))
	}
	return answer
}

func (r *rules) callsEndingReasoning() string {
	if r.calls == "" || r.format.openers[0].Place != syntax.Anywhere {
		return ""
	}
	return r.calls
}

func (r *rules) answerRule() string {
	reply := r.format.reply
	opening := r.gap
	if reply.TextOpen != "" {
		opening = all(r.gap, maybe(grammar.Literal(reply.TextOpen), r.gap))
	}
	switch {
	case r.Required && reply.Calls.Openers[0].Place == syntax.AnswerStart:
		return all(r.gap, r.calls)
	case r.Required:
		return all(opening, r.calls)
	case r.answer != "":
		return all(opening, either(all(r.answer, r.anyStartOf(reply.TextEnding)), r.calls))
	}
	prose := r.Read(r.format.prose())
	calls := r.calls
	if reply.Calls.TextAfter {
		calls = all(calls, prose)
	}
	if reply.Calls.Openers[0].Place == syntax.AnswerStart {
		return either(all(r.gap, calls), all(maybe(r.notStartingWith(r.answerStarts(), "", prose)), maybe(calls)))
	}
	return all(prose, maybe(calls))
}

// answerStarts are the starts of calls to listed tools, in a format whose opener alone may as well begin an answer.
func (r *rules) answerStarts() (starts []string) {
	c := r.format.reply.Calls
	// Each character costs a rule for each tool, and the mark after the name is proof enough.
	head := c.Head
	if words := withoutGaps(r.format.words(head)); len(words) > 1 {
		head = head[:strings.Index(head, words[1])] + words[1]
	}
	for _, tool := range r.Tools {
		start := c.Openers[0].Text + strings.ReplaceAll(head, syntax.Name, tool.Name)
		if c.Object != nil {
			start += "{" + quote(c.Object.NameKey) + ": " + quote(tool.Name) + ", " + quote(c.Object.ArgumentsKey)
		}
		starts = append(starts, start)
	}
	for _, o := range c.Openers[1:] {
		starts = append(starts, o.Text)
	}
	return starts
}

func (r *rules) anyTool(rule func(Tool) string) string {
	alternatives := make([]string, len(r.Tools))
	for i, tool := range r.Tools {
		alternatives[i] = rule(tool)
	}
	return r.Rule("tool", either(alternatives...))
}
