package output

import (
	"fmt"
	"slices"
	"strings"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// calls reads a turn's calls, from an opener that stands at the position.
func (p *Parser) calls(first opener) step {
	c := p.format.reply.Calls
	next := p.format.next
	if next.Place = first.Place; c.Ending == "" && !syntax.Distinctive(c.Next) {
		next.Place = syntax.AnswerStart
	}
	var ending step = leave
	for _, word := range slices.Backward(withoutGaps(p.format.words(c.Ending))) {
		ending = p.choose(on(word, do(p.claim), ending), otherwise(leave))
	}
	// With nothing between calls, the next may be text.
	ends := p.format.firstWords(c.Ending)
	return sequence(p.oneCall(first), repeat(func() step {
		return sequence(p.skipSpace, p.lookAhead([][]string{ends, next.words}, func(which int) step {
			if which == 1 {
				return p.oneCall(next)
			}
			return ending
		}))
	}))
}

func (p *Parser) oneCall(o opener) step {
	c, listedOnly := p.format.reply.Calls, o.Place != syntax.Anywhere
	var body step
	bodyStarts := []string{"{"}
	switch {
	case c.Object != nil:
		body = (&callObject{Parser: p, Object: c.Object, mayBeAnswer: listedOnly}).object()
	case c.Tagged != nil:
		body, bodyStarts = later(p.taggedArguments), p.format.firstWords(c.Tagged.KeyOpen, c.Tail)
	default:
		body = later(p.jsonArguments)
	}
	start := p.startCall
	if listedOnly {
		start = p.startListedCall
	}
	var head step
	if o.beforeID {
		head = p.headWithID(o, start)
	} else {
		head = sequence(p.pattern(o.Text, nil, nil), p.pattern(c.Head, start, bodyStarts))
	}
	return sequence(head, body, p.pattern(c.Tail, nil, nil), p.endCall)
}

// pattern gives start the first name in it, and passes over other holes. following may come after the last of them.
func (p *Parser) pattern(pattern string, start func(name string) bool, following []string) step {
	var steps []step
	words := withoutGaps(p.format.words(pattern))
	for i, word := range words {
		if word != syntax.Name && word != syntax.ID {
			steps = append(steps, p.expect(word))
			continue
		}
		stops := append([]string{"\n"}, following...)
		if i+1 < len(words) {
			stops = []string{"\n", words[i+1]}
		}
		if strings.Contains(pattern, word+" ") {
			stops = append(stops, " ")
		}
		accept, names := func(string) bool { return true }, []string(nil)
		if word == syntax.Name {
			names = p.toolNames()
			if start != nil {
				accept, start = start, nil
			}
		}
		steps = append(steps, p.skipSpace, p.name(names, accept, stops...))
	}
	return sequence(steps...)
}

// maxCountedCalls keeps a bound within what the engine will repeat.
const maxCountedCalls = 100

// callsRule matches a turn's calls.
func (r *rules) callsRule() string {
	c := r.format.reply.Calls
	// What comes before the name is read once, not once for each tool.
	toName, _, _ := strings.Cut(c.Head, syntax.Name)
	arguments := func(tool Tool) string { return r.Arguments(tool.Parameters) }
	if c.Tagged != nil {
		arguments = r.taggedArguments(c.Tagged)
	}
	head := func(name string) string { return r.pattern(c.Head[len(toName):], name) }
	opener := r.leading
	if c.IDPrefix != "" {
		head, opener = r.headWithID, r.openerBeforeID
	}
	closing := func(name string) string { return r.following(c.Tail, name) }
	var call string
	if c.Object != nil {
		call = all(r.callObject(c.Object), closing(""))
	} else {
		call = r.anyTool(func(tool Tool) string {
			return all(head(tool.Name), r.gap, arguments(tool), closing(tool.Name))
		})
	}
	call = r.Rule("call", all(r.leading(toName), call))

	var openers []string
	for _, o := range c.Openers {
		openers = append(openers, opener(o.Text))
	}
	calls := all(either(openers...), call)
	if r.Parallel && r.MaxCalls != 1 {
		next := opener(c.Next)
		if strings.TrimSpace(c.Next) == "" && c.Ending == "" {
			next = either(next, openers[0])
		}
		further := many(r.gap, next, call)
		if r.MaxCalls > 0 {
			further = fmt.Sprintf("%s{0,%d}", r.Rule("further", all(r.gap, next, call)), min(r.MaxCalls, maxCountedCalls)-1)
		}
		calls = all(calls, further)
	}
	return all(calls, r.anyStartOf(c.Ending))
}

// pattern has no white space at either end.
func (r *rules) pattern(pattern, name string) string {
	parts := []string{`""`}
	for _, word := range r.format.words(pattern) {
		switch word {
		case syntax.Gap:
			parts = append(parts, r.gap)
		case syntax.Name:
			parts = append(parts, grammar.Literal(name))
		case syntax.ID:
			parts = append(parts, r.Rule("id", "[a-zA-Z0-9_-]{1,40}"))
		default:
			parts = append(parts, grammar.Literal(word))
		}
	}
	return all(parts[min(1, len(parts)-1):]...)
}

// leading is a pattern with the white space after it, and following one with that before it. No two gaps may meet.
func (r *rules) leading(pattern string) string {
	words := strings.TrimRight(pattern, whiteSpace)
	if words != "" && (words != pattern || r.format.reply.Calls.Head == "") {
		return all(r.pattern(words, ""), r.gap)
	}
	return r.pattern(words, "")
}

func (r *rules) following(pattern, name string) string {
	if strings.TrimSpace(pattern) == "" {
		return ""
	}
	return all(r.gap, r.pattern(pattern, name))
}

// anyStartOf matches as much of an ending as the model writes, and white space after that.
func (r *rules) anyStartOf(ending string) string {
	rule := r.gap
	for _, word := range slices.Backward(withoutGaps(r.format.words(ending))) {
		rule = all(r.gap, maybe(grammar.Literal(word), rule))
	}
	return rule
}
