package syntax

import (
	"encoding/json/jsontext"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// ProbeTool is the name of the tool that probes call.
const ProbeTool = "probe_tool"

const (
	probeKey    = "probe_key"
	probeNumber = "73519"
	oneNumber   = `{"` + probeKey + `": ` + probeNumber + `}`
)

func (l *Lesson) calls(arguments ...string) []Call {
	calls := make([]Call, len(arguments))
	for i := range calls {
		calls[i] = Call{l.template.CallID(ProbeTool, i), ProbeTool, arguments[i]}
	}
	return calls
}

// pattern renders a turn's answer, with holes for the names and ids of its calls.
func (l *Lesson) pattern(turn Turn) string {
	text := strings.ReplaceAll(l.answer(l.template.Turn(turn)), ProbeTool, Name)
	for _, call := range turn.Calls {
		text = strings.ReplaceAll(text, call.ID, ID)
	}
	return text
}

func (l *Lesson) learnCalls() error {
	one := l.pattern(Turn{Calls: l.calls(oneNumber)})
	if !strings.Contains(one, probeKey) {
		return ErrNoCalls
	}
	c := &l.Calls
	if !strings.Contains(one, Name) {
		return errors.New("the template writes calls without the tool's name")
	}
	cutBody := l.learnBody(one)
	if cutBody == nil {
		return errors.New("the template writes arguments neither as JSON nor between marks")
	}
	around := func(turn Turn) []string {
		text := l.pattern(turn)
		for range turn.Calls {
			text = cutBody(text)
		}
		return strings.Split(text, body)
	}

	parts := around(Turn{Calls: l.calls(oneNumber, oneNumber, oneNumber)})
	several := len(parts) == 4
	if several {
		markNumbers(parts)
	} else if parts = strings.Split(cutBody(one), body); len(parts) != 2 {
		return errors.New("the template writes the same call in different ways")
	}
	lead, head := cutAtHole(parts[0])
	last := l.untilStop(parts[len(parts)-1])
	if c.Object == nil && !strings.Contains(head, Name) {
		return errors.New("the template writes the tool's name after its arguments")
	}
	c.Head, c.Next = head, lead
	if several {
		gap := strings.TrimSuffix(parts[1], c.Head)
		c.Tail = strings.TrimRight(sharedPrefix(gap, last), whiteSpace)
		c.Next = gap[len(c.Tail):]
	} else if c.Tagged != nil {
		c.Tail = firstMark(last)
	}
	c.Ending = l.ending(last[len(c.Tail):])

	var afterText string
	if withText := around(Turn{Text: probeText, Calls: l.calls(oneNumber)}); len(withText) > 1 {
		afterCalls, _, found := strings.Cut(withText[1], probeText)
		c.TextAfter = found && strings.HasPrefix(trim(c.Tail+c.Ending), trim(afterCalls))
		_, afterText, _ = strings.Cut(withText[0], probeText)
		// A call's number is no hole here, so the lead says where the opener ends.
		if afterText, _ = cutAtHole(afterText); strings.HasPrefix(c.Head, ID) && strings.Contains(afterText, trim(lead)) {
			afterText = before(afterText, trim(lead)) + strings.TrimLeft(lead, whiteSpace)
		}
	}
	// The mark that opens text may stand before calls too.
	if rest, opens := strings.CutPrefix(strings.TrimLeft(lead, whiteSpace), l.TextOpen); opens && l.TextOpen != "" && Distinctive(rest) {
		lead = rest
	}
	c.Openers = l.openers(lead, afterText)
	return nil
}

func cutAtHole(pattern string) (text, rest string) {
	at := strings.IndexAny(pattern+Name, holes)
	return pattern[:at], pattern[at:]
}

// markNumbers makes holes of the digits by which the heads of three calls differ.
func markNumbers(parts []string) {
	if len(parts[1]) != len(parts[2]) {
		return
	}
	for fromEnd := 1; fromEnd <= min(len(parts[0]), len(parts[1])); fromEnd++ {
		if at := len(parts[1]) - fromEnd; parts[1][at] != parts[2][at] {
			for i, part := range parts[:2] {
				parts[i] = part[:len(part)-fromEnd] + ID + part[len(part)-fromEnd+1:]
			}
		}
	}
}

// openers takes what begins the calls in a turn without text, and after text.
func (l *Lesson) openers(lead, afterText string) []Opener {
	openers := []Opener{{lead, Anywhere}}
	if !Distinctive(lead) {
		openers[0].Place = AnswerStart
		if afterText == "" {
			afterText = l.Calls.Next
		}
	}
	stops := func(stop string) bool { return strings.Contains(afterText, stop) }
	if Distinctive(afterText) && trim(afterText) != trim(lead) && !slices.ContainsFunc(l.template.Stops, stops) {
		openers = append(openers, Opener{afterText, Anywhere})
	}
	// Models leave out the outer of two tags.
	outer := startsWithTag.FindString(lead)
	if inner := strings.TrimLeft(lead[len(outer):], whiteSpace); outer != "" && strings.HasPrefix(inner, "<") {
		openers = append(openers, Opener{inner, LineStart})
	}
	return openers
}

// learnBody returns a function that makes a hole of the first body in a pattern, or nil if the shape is unknown.
func (l *Lesson) learnBody(one string) func(string) string {
	replacing := func(text string) func(string) string {
		return func(pattern string) string { return strings.Replace(pattern, text, body, 1) }
	}
	start, arguments := enclosingObject(one, strings.Index(one, probeKey))
	if arguments.Get(probeKey).Raw != probeNumber {
		if text := l.learnTagged(one); text != "" {
			return replacing(text)
		}
		return nil
	}
	_, call := enclosingObject(one, start)
	object := &Object{}
	for key, value := range call.ForEach {
		object.Keys = append(object.Keys, key.Str)
		if value.Str == Name {
			object.NameKey = key.Str
		} else if value.Raw == arguments.Raw {
			object.ArgumentsKey = key.Str
		}
	}
	if object.NameKey == "" || object.ArgumentsKey == "" {
		return replacing(arguments.Raw)
	}
	object.Indent, l.Calls.Object = strings.IndexByte(call.Raw, '"')-1, object
	// Its members may count the calls.
	return func(pattern string) string {
		start, _ := enclosingObject(pattern, strings.Index(pattern, probeKey))
		if start, call := enclosingObject(pattern, start); call.Exists() {
			return pattern[:start] + body + pattern[start+len(call.Raw):]
		}
		return pattern
	}
}

// enclosingObject finds the innermost JSON object that begins before a position and goes on after it.
func enclosingObject(pattern string, at int) (start int, object gjson.Result) {
	// JSON has no place for a hole, even in a string.
	plain := strings.NewReplacer(Name, "n", ID, "0").Replace(pattern)
	for start = at - 1; start >= 0; start-- {
		if plain[start] != '{' {
			continue
		}
		if value, err := jsontext.NewDecoder(strings.NewReader(plain[start:])).ReadValue(); err == nil && start+len(value) > at {
			raw := pattern[start : start+len(value)]
			return start, gjson.Result{Type: gjson.JSON, Raw: raw}
		}
	}
	return -1, gjson.Result{}
}
