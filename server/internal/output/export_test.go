package output

import (
	"strings"
	"testing"

	"simmer/server/internal/syntax"
)

// These serve the tests that go through package chat, which imports this one.

type Turn = turn

var (
	SampleTools    = testTools
	SampleCalls    = richCalls
	RequireTurn    = requireTurn
	RequireGrammar = requireGrammar
)

// Read parses a reply character by character.
func (f *Format) Read(t *testing.T, o Options, reply string) Turn {
	return addUp(t, parse(f, o, strings.Split(reply, ""), false))
}

// Markers returns the texts by which a model would mention the start of a call.
func (f *Format) Markers() (markers []string) {
	for _, o := range f.reply.Calls.Openers {
		// What ends a message cannot be mentioned in one.
		if o.Place != syntax.AnswerStart && !f.harmony && !f.ClosesReasoning(o.Text) && !strings.Contains(o.Text, "<|close|>") {
			markers = append(markers, syntax.Words(o.Text)[0], strings.TrimSpace(o.Text))
		}
	}
	return markers
}
