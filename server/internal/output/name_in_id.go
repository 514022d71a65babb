package output

import (
	"slices"
	"strings"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// Kimi K2 names a tool inside the call's id, as in functions.read:0, and at times leaves out the prefix or the number.

// hasNameInID reports whether the calls have such an id, with a tag after it.
func hasNameInID(c syntax.Calls, prefix string) bool {
	lacksPrefix := func(o syntax.Opener) bool { return !strings.HasSuffix(o.Text, prefix) }
	return prefix != "" && strings.HasPrefix(c.Head, syntax.NameInID+"<") && strings.HasSuffix(c.Next, prefix) &&
		!slices.ContainsFunc(c.Openers, lacksPrefix)
}

// beforeID is an opener without the prefix of an id, if it has one. afterID is the pattern between the id and the body.
func (f *Format) beforeID(opener string) string {
	return strings.TrimSuffix(opener, f.reply.Calls.IDPrefix) + syntax.Gap
}

func (f *Format) afterID() string { return strings.TrimPrefix(f.reply.Calls.Head, syntax.NameInID) }

// headWithID reads from the opener to the body. It starts the call last, since a mention of the opener has words after it too.
func (p *Parser) headWithID(o opener, start func(name string) bool) step {
	var name string
	keep := func(text string) bool {
		name = text
		return true
	}
	number := p.label(identifier.MatchString, "<", " ", "\n")
	return sequence(
		p.pattern(p.format.beforeID(o.Text), nil, nil), p.optional(p.format.reply.Calls.IDPrefix), p.skipSpace,
		p.name(p.toolNames(), keep, ":", "<", " ", "\n"), p.choose(on(":", p.skipSpace, number), otherwise()),
		p.pattern(p.format.afterID(), nil, nil), check(func() bool { return start(name) }))
}

func (r *rules) openerBeforeID(opener string) string {
	return all(r.leading(r.format.beforeID(opener)), maybe(grammar.Literal(r.format.reply.Calls.IDPrefix)))
}

func (r *rules) headWithID(name string) string {
	return all(either(r.pattern(syntax.NameInID, name), grammar.Literal(name)), r.following(r.format.afterID(), name))
}
