package output

import (
	"strings"
	"unicode/utf8"

	"simmer/server/internal/syntax"
)

// Options is what a parser must know of the request.
type Options struct {
	// PromptTail is the last few hundred bytes of the prompt, which may have opened or closed reasoning.
	PromptTail string
	// Without Tools nothing is parsed as a call.
	Tools []Tool
	// KeepReasoning leaves reasoning in the text, with its tags.
	KeepReasoning bool
}

// Parser splits one reply into events. Joined, they are the same however the reply was cut into pieces.
type Parser struct {
	input
	events
	format  *Format
	options Options
	reply   strings.Builder
	read    step

	// claimed is where the text begins that is not accounted for. It comes out as text unless it proves to be syntax.
	claimed     int
	inReasoning bool
	// attempting is set from a call's marker on, and call from its name on.
	attempting bool
	call       *openCall
	// inHeader says that the unclaimed text is syntax, even if it is cut off.
	inHeader bool
	// draft has read the calls that reasoning has ended with so far.
	draft   *Parser
	quoting quoting

	// heldSpace is dropped if a call or a tag comes next.
	heldSpace []byte
	// separating says that only white space has come since a call or a tag.
	separating bool
}

// NewParser starts on a reply.
func (f *Format) NewParser(o Options) *Parser {
	p := &Parser{format: f, options: o}
	if f.harmony {
		p.read = readHarmony(p)
	} else {
		p.read = p.reasoningThenAnswer()
	}
	return p
}

// Push takes whole characters, and returns what has become certain, in a slice that the next call reuses.
func (p *Parser) Push(text string) []Event {
	p.reply.WriteString(text)
	p.text = p.reply.String()
	p.read()
	return p.takeEvents()
}

// Finish returns what was held back. With cutOff, a limit ended the reply and not the model.
func (p *Parser) Finish(cutOff bool) []Event {
	if p.ended = !cutOff; p.ended {
		p.read()
	}
	if p.draft != nil {
		p.finishDraft(cutOff)
	}
	p.at = len(p.text)
	switch {
	case p.call != nil:
		p.finishCall(cutOff)
	case !p.inHeader || !cutOff:
		p.sayUnclaimed()
	}
	if !p.separating && p.proseKind() == Text {
		p.emit(Text, string(p.heldSpace))
	}
	p.call, p.heldSpace, p.claimed, p.read = nil, nil, p.at, fail
	return p.takeEvents()
}

func (p *Parser) reasoningThenAnswer() step {
	reply := p.format.reply
	state := p.resumeReasoning()
	opening := sequence()
	if state == reasoningMayOpen {
		// Some models say with the closing mark alone that they will not reason.
		opening = p.choose(on(reply.Reasoning.Open, p.crossTag(true)), on(reply.Reasoning.Close, p.crossTag(false)), otherwise())
	}
	reasoning := repeat(func() step {
		if !p.inReasoning {
			return leave
		}
		return p.passage([][]string{{reply.Reasoning.Close}}, func() step { return sequence(p.expect(reply.Reasoning.Close), p.crossTag(false)) })
	})
	passText := func() step { return do(func() { p.at = len(p.text); p.claim(); p.separate() }) }
	return sequence(opening, reasoning, later(p.answerStart), repeat(func() step { return p.passage(p.format.textEnds, passText) }))
}

// answerStart reads what counts only there.
func (p *Parser) answerStart() step {
	textOpen := p.format.reply.TextOpen
	starts := [][]string{nil}
	if textOpen != "" && !strings.HasSuffix(p.options.PromptTail, resumed) {
		starts[0] = []string{textOpen}
	}
	first := p.format.openers[0]
	if first.Place == syntax.AnswerStart && len(p.options.Tools) > 0 {
		starts = append(starts, first.words)
	}
	if len(starts) == 1 && starts[0] == nil {
		return sequence()
	}
	return sequence(p.skipSpace, p.lookAhead(starts, func(which int) step {
		switch which {
		case 0:
			return sequence(p.expect(textOpen), do(p.claim), do(p.separate))
		case 1:
			return p.attempt(p.calls(first))
		}
		return sequence()
	}))
}

// passage reads prose, and then the calls or the one of ends that stopped it.
func (p *Parser) passage(ends [][]string, end func() step) step {
	stops, openers := append([][]string{}, ends...), []opener(nil)
	for _, o := range p.format.openers {
		if o.Place != syntax.AnswerStart && len(p.options.Tools) > 0 {
			stops, openers = append(stops, o.words), append(openers, o)
		}
	}
	return sequence(p.untilAhead(func(string) { p.sayUnclaimed() }, stops), p.lookAhead(stops, func(which int) step {
		if which < len(ends) {
			return end()
		}
		o := openers[which-len(ends)]
		c, _ := utf8.DecodeRuneInString(p.rest())
		switch at, unquoted := p.quoting.placeOf(c); {
		case !unquoted || !o.counts(at):
			return do(func() { p.at += len(o.words[0]); p.sayUnclaimed() })
		case p.inReasoning:
			return p.callsInReasoning(o)
		case o.mayBeWord(at):
			o.Place = syntax.LineStart // so that only a listed name will do
		}
		return p.attempt(p.calls(o))
	}))
}

// attempt reads calls and never fails. A call that has started is given up, and what was not yet a call is prose.
// Either way reading goes on from where the syntax broke, so that nothing is read twice.
func (p *Parser) attempt(calls step) step {
	return func() status {
		result := calls()
		if p.attempting = result == waiting; p.attempting {
			return waiting
		}
		if result == done || p.call != nil {
			p.claim()
		}
		p.call = nil
		p.sayUnclaimed()
		return done
	}
}

func (p *Parser) claim() { p.claimed = p.at }
