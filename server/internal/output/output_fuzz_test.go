package output

import (
	"encoding/json/jsontext"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/server/internal/grammar/grammartest"
	"simmer/server/internal/syntax"
)

// syntaxPieces is what means something in a format, or in a value.
func syntaxPieces(f *Format) []string {
	return slices.Concat(strings.Split(f.spelled, "\x00"), syntax.Words(strings.ReplaceAll(f.spelled, "\x00", " ")), []string{f.reply.Reasoning.Open, f.reply.Reasoning.Close, f.WriteCalls([]Call{readA}), "", " ", "\n", "\n\n"},
		strings.Fields(`{ } [ ] ( ) < > , : = " ' \ \" \u \ud83d \u00e9 \x é 0 - . e null True None text "name" "arguments" </parameter> `+"```"))
}

// However a reply is cut into pieces, the events are the same and in order, and a call that ends has an object as its arguments.
// A reply that is cut off has no call that the whole lacks.
func FuzzParser(f *testing.F) {
	formats := everyFormat()
	for i, format := range formats {
		tags := format.reply.Reasoning
		f.Add(uint8(i), uint64(i), tags.Open+"Hm."+tags.Ending+format.WriteCalls(richCalls), testkit.RandomEdits(uint64(i), 1))
		f.Add(uint8(i), uint64(i+7), "Text. "+format.WriteCalls([]Call{readA}), testkit.RandomEdits(uint64(i), 2))
	}
	f.Fuzz(func(t *testing.T, which uint8, seed uint64, reply string, edits []byte) {
		format, cutOff, random := formats[int(which)%len(formats)], seed&1 != 0, testkit.Rand(seed)
		o := Options{Tools: testTools, KeepReasoning: seed&2 != 0}
		if seed&4 != 0 {
			o.PromptTail = format.reply.Reasoning.Open
		}
		reply = testkit.Splice(reply, edits, syntaxPieces(format))
		whole, chunks := parse(format, o, []string{reply}, cutOff), randomChunks(random, reply)
		require.Equal(t, whole, parse(format, o, strings.Split(reply, ""), cutOff), "%s: %q", formatNames[format], reply)
		require.Equal(t, whole, parse(format, o, chunks, cutOff), "%s: %q", formatNames[format], chunks)

		start := chunks[:random.IntN(len(chunks)+1)]
		calls, early := addUp(t, whole).Calls, addUp(t, parse(format, o, start, true)).Calls
		require.True(t, len(early) <= len(calls) && slices.Equal(early, calls[:len(early)]), "%s: %q of %q", formatNames[format], start, reply)
	})
}

// A reply that the grammar takes for a required call is parsed as whole calls.
func FuzzGrammarAgreesWithParser(f *testing.F) {
	formats := everyFormat()
	gbnfs := make([]string, len(formats))
	for i, format := range formats {
		var err error
		gbnfs[i], err = format.Grammar(Constraint{Options: withTools, Required: true, Parallel: true})
		require.NoError(f, err)
		f.Add(uint8(i), richCalls[0].Arguments, []byte{}, []byte{})
		f.Add(uint8(i), `{"text": "abc", "tags": ["abc"]}`, []byte{}, testkit.RandomEdits(uint64(i), 1))
	}
	f.Fuzz(func(t *testing.T, which uint8, arguments string, valueEdits, edits []byte) {
		format, gbnf := formats[int(which)%len(formats)], gbnfs[int(which)%len(formats)]
		reply := testkit.Splice(format.WriteCalls([]Call{{"edit", testkit.EditJSON(arguments, valueEdits)}}), edits, syntaxPieces(format))
		if !strings.Contains(reply, "\x00") && grammartest.Accepts(t, gbnf, reply) {
			sum := addUp(t, parse(format, withTools, []string{reply}, false))
			require.NotEmpty(t, sum.Calls, "%s: %q", formatNames[format], reply)
			require.Empty(t, sum.Abandoned, "%s: %q", formatNames[format], reply)
		}
	})
}

// Any tool has a grammar that passes the engine's check, in every format.
func FuzzToolGrammar(f *testing.F) {
	formats := everyFormat()
	for i := range formats {
		tool := testTools[i%len(testTools)]
		f.Add(uint8(i), tool.Name, string(tool.Parameters), testkit.RandomEdits(uint64(i), 3))
	}
	f.Fuzz(func(t *testing.T, which uint8, name, schema string, edits []byte) {
		tool := Tool{Name: name, Parameters: jsontext.Value(testkit.EditJSON(schema, edits))}
		gbnf, err := formats[int(which)%len(formats)].Grammar(Constraint{Options: Options{Tools: []Tool{tool}}, Required: true})
		require.NoError(t, err)
		require.False(t, grammartest.Accepts(t, gbnf, ""), "a call is required")
	})
}
