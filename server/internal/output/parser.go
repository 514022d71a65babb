package output

import "strings"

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

	// heldSpace is dropped if a call or a tag comes next.
	heldSpace []byte
	// separating says that only white space has come since a call or a tag.
	separating bool
}

// NewParser starts on a reply.
func (f *Format) NewParser(o Options) *Parser {
	p := &Parser{format: f, options: o}
	if f.readReply != nil {
		p.read = f.readReply(p)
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
	p.at = len(p.text)
	switch {
	case p.call != nil:
		if p.call.complete && !cutOff {
			p.endCall()
		}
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
	opening := sequence()
	if p.resumeReasoning() == reasoningMayOpen {
		opening = p.choose(on(p.format.reasoning.open, p.crossTag(true)), otherwise())
	}
	reasoning := repeat(func() step {
		if !p.inReasoning {
			return leave
		}
		return p.passage(on(p.format.reasoning.close, p.crossTag(false)))
	})
	unmarked := sequence()
	if p.format.readUnmarked != nil && len(p.options.Tools) > 0 {
		unmarked = p.attempt(p.format.readUnmarked(p))
	}
	return sequence(opening, reasoning, unmarked, repeat(func() step { return p.passage() }))
}

// passage reads prose, and then the calls or the one of ends that stopped it.
func (p *Parser) passage(ends ...branch) step {
	if len(p.options.Tools) > 0 {
		for _, marker := range p.format.markers {
			ends = append(ends, on(marker, p.attempt(p.format.read(p, marker))))
		}
	}
	stops := make([]string, len(ends))
	for i, end := range ends {
		stops[i] = end.marker
	}
	return sequence(p.until(func(string) { p.sayUnclaimed() }, stops...), p.chooseHere(ends...))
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
