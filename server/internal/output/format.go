// Package output parses reasoning and tool calls from a model's stream of text, and gives the grammar that enforces them.
// One description of the model's syntax drives both.
package output

import (
	"encoding/json/jsontext"
	"slices"
	"strings"
	"sync"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	// Parameters is the JSON Schema of the arguments, or empty.
	Parameters jsontext.Value
}

// Call is one use of a tool. Arguments is a JSON object.
type Call struct{ Name, Arguments string }

// Format is one model's way of writing a reply. It is safe for concurrent use.
type Format struct {
	reply syntax.Reply
	// harmony has a reader and a grammar of its own.
	harmony bool
	callID  func(name string, index int) string
	origin  Origin

	// The rest is derived from reply.
	openers []opener
	// next begins each call after the first.
	next opener
	// textEnds are the ways in which a reply may end after text.
	textEnds [][]string
	// spelled has all of the syntax's text.
	spelled string
	prose   func() *grammar.Machine
	// known has the words of the syntax's patterns, which every call needs again.
	known map[string][]string
}

type opener struct {
	syntax.Opener
	// words end with the first hole, if one follows at once.
	words []string
	// beforeID means that words leave out the prefix of an id, and that the mark after the id proves the call.
	beforeID bool
}

// counts reports whether the opener may begin a call at a place in prose.
func (o opener) counts(at place) bool {
	return o.Place == syntax.Anywhere || o.Place == syntax.LineStart && at == lineStart
}

// mayBeWord reports whether the opener and a name may as well be a word of a sentence, as in "two <tool_call>s".
func (o opener) mayBeWord(at place) bool {
	last := len(o.words) - 1
	if o.words[last] == "{" || o.beforeID {
		return false
	}
	spaced := o.words[last-1] == syntax.Gap
	return at == afterSpace && (last == 1 || spaced) || o.Place == syntax.LineStart && spaced
}

func newFormat(reply syntax.Reply) *Format {
	c := reply.Calls
	f := &Format{reply: reply, textEnds: endsOfReply(nil, syntax.Words(reply.TextEnding)), known: map[string][]string{}}
	texts := []string{reply.Reasoning.Open, reply.Reasoning.Close, reply.TextOpen, reply.TextEnding, c.Head, c.Tail, c.Next, c.Ending}
	for _, o := range c.Openers {
		f.openers, texts = append(f.openers, f.opener(o)), append(texts, o.Text)
	}
	f.next = f.opener(syntax.Opener{Text: c.Next})
	if t := c.Tagged; t != nil {
		texts = append(texts, t.KeyOpen, t.Separator, t.Quote)
		for _, form := range t.Forms {
			texts = append(texts, form.Open, form.Close)
		}
	}
	for _, text := range texts {
		f.known[text] = slices.Clip(syntax.Words(text))
	}
	f.spelled, f.prose = strings.Join(texts, "\x00"), sync.OnceValue(f.proseMachine)
	return f
}

// words returns a slice that must not be changed.
func (f *Format) words(pattern string) []string {
	if words, found := f.known[pattern]; found {
		return words
	}
	return syntax.Words(pattern)
}

// firstWords has the first word of each pattern that has any.
func (f *Format) firstWords(patterns ...string) (first []string) {
	for _, pattern := range patterns {
		if words := f.words(pattern); len(words) > 0 {
			first = append(first, words[0])
		}
	}
	return first
}

func withoutGaps(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == syntax.Gap })
}

func (f *Format) opener(o syntax.Opener) opener {
	switch c := f.reply.Calls; {
	case c.IDPrefix != "":
		return opener{Opener: o, words: syntax.Words(f.beforeID(o.Text) + syntax.Name), beforeID: true}
	case c.Head != "":
		return opener{Opener: o, words: syntax.Words(o.Text + c.Head[:1])}
	}
	return opener{Opener: o, words: syntax.Words(o.Text + "{")}
}

// endsOfReply has a list of words for each place in ending at which the model may stop, after the words that it must write.
func endsOfReply(required, ending []string) (ends [][]string) {
	words := slices.Concat(required, ending)
	if len(required) > 0 && len(words) > len(required) {
		words = slices.Insert(words, len(required), syntax.Gap)
	}
	for n := len(words); n >= max(1, len(required)); n-- {
		if words[n-1] != syntax.Gap {
			ends = append(ends, slices.Concat(words[:n], []string{syntax.Gap, endOfReply}))
		}
	}
	return ends
}

// Uses says whether the parser must see the control token with this spelling.
func (f *Format) Uses(spelling string) bool { return strings.Contains(f.spelled, spelling) }

// CallID is the id that the format dictates for a call in history, or "". Index counts through the whole conversation.
func (f *Format) CallID(name string, index int) string {
	if f.callID == nil {
		return ""
	}
	return f.callID(name, index)
}
