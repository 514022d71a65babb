package output

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/syntax"
)

// taggedReader reads the open call's arguments, where each has marks around its key and its value.
type taggedReader struct {
	*Parser
	*syntax.Tagged
	// keyOpen begins an argument, and end is as much of the call's tail as differs from it.
	keyOpen, end []string
}

func (p *Parser) taggedArguments() step {
	c := p.format.reply.Calls
	t := taggedReader{p, c.Tagged, p.format.words(c.Tagged.KeyOpen), p.format.words(c.Tail)}
	n := 0
	for n < len(t.keyOpen) && n+1 < len(t.end) && t.keyOpen[n] == t.end[n] {
		n++
	}
	t.end = t.end[:min(n+1, len(t.end))]
	arguments := p.call.schema.arguments()
	required := p.call.schema.required(p.call.schema.root)
	return repeat(func() step {
		// Nothing else says that a model that stops here had no more to give.
		p.call.complete = t.Quote == "" && !slices.ContainsFunc(required, func(name gjson.Result) bool { return !p.call.given[name.Str] })
		return sequence(p.optional(strings.TrimSpace(t.Separator)), p.skipSpace, p.lookAhead([][]string{t.end}, func(which int) step {
			if which == 0 {
				return sequence(p.endArguments, leave)
			}
			p.call.complete = false
			return t.member(0, func(key string) valueSchema {
				p.startArgument(key)
				return arguments.member(key)
			})
		}))
	})
}

// member reads a key, which it gives to begin, and its value.
func (t taggedReader) member(depth int, begin func(key string) valueSchema) step {
	var key string
	var schema valueSchema
	takeKey := func(text string) bool {
		if key = text; t.Quote != "" {
			key = strings.TrimSuffix(strings.TrimPrefix(key, t.Quote), t.Quote)
		}
		if key != "" {
			schema = begin(key)
		}
		return key != ""
	}
	var opens [][]string
	var stops []string
	for _, form := range t.Forms {
		opens, stops = append(opens, t.format.words(form.Open)), append(stops, t.format.firstWords(form.Open)...)
	}
	return sequence(t.pattern(t.KeyOpen, nil, nil), t.name(t.call.schema.keys(), takeKey, stops...), t.skipSpace, t.lookAhead(opens, func(which int) step {
		if depth > maxNesting {
			return fail
		}
		// If none fits, the last reads as much of the marks as there is.
		form := t.Forms[(which+len(t.Forms))%len(t.Forms)]
		form.Close = strings.ReplaceAll(form.Close, syntax.Key, key)
		return sequence(t.pattern(form.Open, nil, nil), t.value(depth, form, schema))
	}))
}

// value reads up to and with the form's closing mark.
func (t taggedReader) value(depth int, form syntax.Form, schema valueSchema) step {
	types := schema.types()
	if types.Has(form.Types) {
		types &= form.Types
	}
	closing, tail := t.pattern(form.Close, nil, nil), t.format.reply.Calls.Tail
	c := converter{input: &t.input, dialect: python, emit: t.emitArguments, keys: t.call.schema.keys()}
	c.scalarEnds = slices.Concat(python.scalarEnds, t.format.firstWords(form.Close, t.Separator, tail))
	switch {
	case t.Quote != "":
		if !isEscaped(t.Quote) {
			c.quotes, c.escapes = []string{t.Quote}, false
		}
		return sequence(c.argument(types, t.format.firstWords(cmp.Or(form.Close, t.Separator), tail)), closing)
	case t.Item != "":
		return t.lookAhead([][]string{{form.Close}, t.keyOpen}, func(which int) step {
			switch {
			case which == 1 && types.Has(syntax.Array|syntax.Members):
				return t.nested(depth, form, schema)
			case which == 0 && !types.Has(syntax.String) && types.Has(syntax.Array):
				return sequence(c.put("[]"), closing)
			case which == 0 && !types.Has(syntax.String) && types.Has(syntax.Members):
				return sequence(c.put("{}"), closing)
			}
			return t.text(form, types&^(syntax.Array|syntax.Members))
		})
	case !types.Has(syntax.String):
		container := sequence(c.value(0), closing)
		return t.choose(before("[", container), before("{", container), otherwise(t.text(form, types)))
	}
	return t.text(form, types)
}

func isEscaped(quote string) bool { return quote == `"` || quote == "'" }

// nested reads an array or an object that is written as tags.
func (t taggedReader) nested(depth int, form syntax.Form, schema valueSchema) step {
	lead, closing := "", ""
	begin := func(key string) valueSchema {
		if types := schema.types(); closing == "" && types.Has(syntax.Array) && (key == t.Item || !types.Has(syntax.Members)) {
			lead, closing = "[", "]"
		} else if closing == "" {
			lead, closing = "{", "}"
		}
		t.emitArguments(lead)
		if lead = ","; closing == "]" {
			return schema.item()
		}
		t.emitArguments(quote(key) + ":")
		return schema.member(key)
	}
	return sequence(repeat(func() step {
		return t.choose(on(form.Close, leave), otherwise(later(func() step { return t.member(depth+1, begin) })))
	}), do(func() { t.emitArguments(closing) }))
}

// text reads a value that is written as it is.
func (t taggedReader) text(form syntax.Form, types syntax.Types) step {
	value := &textValue{types: types, emit: t.emitArguments}
	// The padding is left for the search to find, since it also begins the end of an empty value.
	padding := trailingSpace(form.Open)
	write := func(fragment string) {
		if fragment != "" {
			value.write(strings.TrimPrefix(fragment, padding))
			padding = ""
		}
	}
	var ends [][]string
	for _, end := range t.format.stringEnds(form) {
		ends = append(ends, []string{end})
	}
	mark := strings.TrimSpace(form.Close)
	if !types.Has(syntax.String) {
		ends = append(ends, []string{mark})
	}
	return sequence(t.untilAhead(write, append(ends, t.unclosedEnds()...)), value.end, t.optional(mark))
}

func trailingSpace(text string) string { return text[len(strings.TrimRight(text, whiteSpace)):] }

// stringEnds has the closing mark as the template writes it. Without its padding it may be part of the string,
// unless the call's syntax goes on after it.
func (f *Format) stringEnds(form syntax.Form) []string {
	c, ends := f.reply.Calls, []string{form.Close}
	if mark := strings.TrimSpace(form.Close); mark != form.Close {
		for _, next := range f.firstWords(c.Tagged.KeyOpen, c.Tail) {
			ends = append(ends, mark+next, mark+c.Tagged.Separator+next)
		}
	}
	return ends
}

// unclosedEnds are what ends a value that lacks its closing mark, and is too exact to be part of it:
// a listed argument that is still missing, or the call's tail and then another call or the end of the reply.
func (t taggedReader) unclosedEnds() (ends [][]string) {
	c := t.format.reply.Calls
	for _, key := range t.call.schema.arguments().keys() {
		if !t.call.given[key] && t.Item == "" {
			ends = append(ends, append([]string{t.Separator + t.KeyOpen + key}, t.format.firstWords(t.Forms[0].Open)...))
		}
	}
	if tail := t.format.words(c.Tail); len(tail) > 0 {
		for _, space := range []string{t.Separator, ""} {
			tail := append([]string{space + tail[0]}, tail[1:]...)
			ends = append(append(ends, slices.Concat(tail, []string{syntax.Gap}, t.format.next.words)), endsOfReply(tail, t.format.words(c.Ending))...)
		}
	}
	return ends
}
