package output

import (
	"encoding/json/jsontext"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

var testTools = []Tool{
	{"read", "Read a file.", jsontext.Value(`{"type": "object", "required": ["path"], "additionalProperties": false, "properties": {
		"path": {"type": "string", "description": "Where."},
		"limit": {"type": "integer", "description": "How many lines."},
		"mode": {"type": "string", "enum": ["text", "hex"], "description": "How."}}}`)},
	{"edit", "Change a file.", jsontext.Value(`{"type": "object", "required": ["text"], "properties": {
		"text": {"type": "string", "description": "What to write."},
		"force": {"type": "boolean", "description": "Overwrite."},
		"ratio": {"type": "number", "description": "A share."},
		"tags": {"type": "array", "items": {"type": "string"}, "description": "Labels."},
		"where": {"type": "object", "required": ["line"], "description": "The place.", "properties": {
			"line": {"type": "integer"}, "marks": {"type": "array", "items": {"type": "boolean"}}, "note": {"type": "string"}}}}}`)},
	{"clock", "Tell the time.", jsontext.Value(`{"type": "object", "properties": {}}`)},
}

var withTools = Options{Tools: testTools}

// turn is what a reply's events add up to.
type turn struct {
	Reasoning, Text string
	Calls           []Call
	// Abandoned has the names of calls that never ended.
	Abandoned []string
}

// parse returns the events of a reply, with neighbouring fragments joined.
func parse(f *Format, o Options, chunks []string, cutOff bool) []Event {
	var joined events
	p := f.NewParser(o)
	add := func(events []Event) {
		for _, event := range events {
			if !utf8.ValidString(event.Text) {
				panic("an event splits a character")
			}
			joined.emit(event.Kind, event.Text)
		}
	}
	for _, chunk := range chunks {
		add(p.Push(chunk))
	}
	add(p.Finish(cutOff))
	return joined.takeEvents()
}

// addUp also checks the order of the events, and that the arguments of every call that ends are an object.
func addUp(t testing.TB, events []Event) turn {
	t.Helper()
	var sum turn
	var open *Call
	abandon := func() {
		if open != nil {
			sum.Abandoned, open = append(sum.Abandoned, open.Name), nil
		}
	}
	for _, event := range events {
		switch event.Kind {
		case Reasoning:
			abandon()
			sum.Reasoning += event.Text
		case Text:
			abandon()
			sum.Text += event.Text
		case CallStart:
			abandon()
			open = &Call{Name: event.Text}
		case CallArguments:
			require.NotNil(t, open, "arguments outside a call")
			open.Arguments += event.Text
		case CallEnd:
			require.NotNil(t, open, "an end outside a call")
			require.True(t, isObject(open.Arguments), open.Arguments)
			sum.Calls, open = append(sum.Calls, Call{open.Name, canonical(open.Arguments)}), nil
		}
	}
	abandon()
	return sum
}

func randomChunks(random *rand.Rand, text string) []string {
	var chunks []string
	for characters := []rune(text); len(characters) > 0; {
		n := min(len(characters), 1+random.IntN(12))
		chunks, characters = append(chunks, string(characters[:n])), characters[n:]
	}
	return chunks
}

// requireTurn parses a reply whole, in every two-way split, character by character and in random chunks.
// Cut off anywhere, it must give only calls that the whole gives.
func requireTurn(t *testing.T, f *Format, o Options, reply string, want turn) {
	t.Helper()
	want.Calls = append([]Call(nil), want.Calls...)
	for i := range want.Calls {
		want.Calls[i].Arguments = canonical(want.Calls[i].Arguments)
	}
	whole := parse(f, o, []string{reply}, false)
	require.Equal(t, want, addUp(t, whole), reply)
	require.Equal(t, whole, parse(f, o, strings.Split(reply, ""), false), "by character")
	random := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		chunks := randomChunks(random, reply)
		require.Equal(t, whole, parse(f, o, chunks, false), "%q", chunks)
	}
	for at := range reply {
		if split := parse(f, o, []string{reply[:at], reply[at:]}, false); !slices.Equal(whole, split) {
			require.Equal(t, whole, split, "split after %q", reply[:at])
		}
		calls := addUp(t, parse(f, o, []string{reply[:at]}, true)).Calls
		require.LessOrEqual(t, len(calls), len(want.Calls), "cut off after %q", reply[:at])
		for i, call := range calls {
			require.Equal(t, want.Calls[i], call, "cut off after %q", reply[:at])
		}
	}
}

type example struct {
	name, reply string
	want        turn
}

func requireExamples(t *testing.T, f *Format, o Options, examples []example) {
	t.Helper()
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) { requireTurn(t, f, o, e.reply, e.want) })
	}
}

var (
	readA  = Call{"read", `{"path": "a"}`}
	clock  = Call{"clock", `{}`}
	onlyA  = turn{Calls: []Call{readA}}
	broken = turn{Abandoned: []string{"read"}}
)

func calling(name, arguments string) turn { return turn{Calls: []Call{{name, arguments}}} }

// unchanged is a reply that is all text.
func unchanged(name, reply string) example { return example{name, reply, turn{Text: reply}} }
