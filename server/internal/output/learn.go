package output

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strings"

	"simmer/server/internal/syntax"
)

// Origin says where a format's calls come from.
type Origin struct {
	// Native means that calls are written as the model was trained to.
	Native bool
	// Learned means that the template writes them so too.
	Learned bool
	// Summary says so in plain words, or why not.
	Summary string
}

// Origin says where the format's calls come from.
func (f *Format) Origin() Origin { return f.origin }

// Learn finds the format of a template's model, and proves it on the template's own calls. It sets t.CallID.
func Learn(source string, t syntax.Template) *Format {
	family := familyOf(source)
	if family.harmony {
		return newHarmony()
	}
	t.CallID = func(name string, index int) string {
		if family.callID != nil {
			return family.callID(name, index)
		}
		// Nine letters and digits, which is all that the strictest templates take.
		return fmt.Sprintf("probeid%02d", index)
	}
	lesson, err := syntax.Learn(t, usualReasoning(source))
	reply := lesson.Reply
	origin := Origin{Native: true, Learned: true}
	if err == nil {
		if family.opener != "" && reply.Calls.Openers[0].Place == syntax.AnswerStart {
			reply.Calls.Openers = append(reply.Calls.Openers, syntax.Opener{Text: family.opener})
		}
		if hasNameInID(reply.Calls, family.idPrefix) {
			reply.Calls.IDPrefix = family.idPrefix
		}
		err = newFormat(reply).prove(lesson, t.CallID)
	}
	switch {
	case err == nil:
		origin.Summary = "native, as " + reply.Calls.Shape() + ", learned from the template"
	case family.calls != nil && errors.Is(err, syntax.ErrNoCalls):
		reply.Calls, origin = *family.calls, Origin{Native: true, Summary: "native, as " + family.calls.Shape() + ", known from the template's marks"}
	default:
		reply.Calls, origin = hermesCalls, Origin{Summary: fmt.Sprintf("not native: %v, so the system prompt asks for them in JSON", err)}
	}
	f := newFormat(reply)
	f.callID, f.origin = family.callID, origin
	return f
}

// prove parses the template's own calls back.
func (f *Format) prove(lesson *syntax.Lesson, callID func(string, int) string) error {
	tool := Tool{Name: syntax.ProbeTool, Parameters: jsontext.Value(`{"properties":{"a":{"type":"string"},"b":{"type":"integer"},` +
		`"c":{"type":"object","properties":{"d":{"type":"array","items":{"type":"boolean"}}}}}}`)}
	const values = `{"a":"Value é, <b>","b":2,"c":{"d":[true,false]}}`
	for _, arguments := range [][]string{{values}, {`{}`}, {values, values}} {
		var turn syntax.Turn
		for i, text := range arguments {
			turn.Calls = append(turn.Calls, syntax.Call{ID: callID(tool.Name, i), Name: tool.Name, Arguments: text})
		}
		written := lesson.Answer(turn)
		if len(arguments) > 1 && strings.Count(written, "Value") < 2 {
			break // one call a turn
		}
		if !slices.Equal(f.readArguments(written, tool), arguments) {
			return fmt.Errorf("the template's own call could not be read back from %.80q", written)
		}
	}
	return nil
}

// readArguments returns the canonical arguments of each call in a reply, or nil if it has anything else.
func (f *Format) readArguments(reply string, tool Tool) (calls []string) {
	p := f.NewParser(Options{Tools: []Tool{tool}})
	var arguments string
	for _, event := range append(slices.Clone(p.Push(reply)), p.Finish(false)...) {
		switch event.Kind {
		case CallStart:
			arguments = ""
		case CallArguments:
			arguments += event.Text
		case CallEnd:
			calls = append(calls, canonical(arguments))
		default:
			return nil
		}
	}
	return calls
}

// usualReasoning is for a template that drops reasoning, or takes it only in a form of its own.
func usualReasoning(source string) syntax.Reasoning {
	mentioned := func(r syntax.Reasoning) bool {
		return strings.Contains(source, r.Open) || strings.Contains(source, r.Close)
	}
	at := slices.IndexFunc(reasonings, mentioned)
	usual := reasonings[max(0, at)]
	usual.Known, usual.Ending = at >= 0, cmp.Or(usual.Ending, usual.Close)
	return usual
}
