package output

import (
	"slices"
	"strings"
)

// callsInReasoning reads calls that a model writes while it reasons. They count only if the reply ends with them:
// with anything after them they were a draft, and are reasoning. So they are held, and read by a parser of their own.
func (p *Parser) callsInReasoning(first opener) step {
	reasoning := p.format.reply.Reasoning
	draft := &Parser{format: p.format, options: p.options}
	draft.at, draft.claimed = p.at, p.at
	start, read := p.at, sequence(draft.calls(first), draft.skipSpace)
	giveUp := func(end int) status {
		p.draft, p.attempting = nil, false
		p.at = max(end, start+len(first.words[0]))
		p.sayUnclaimed()
		return done
	}
	untilClose := func() status {
		closed := p.advance(len(p.text), []string{reasoning.Close})
		p.draft, p.attempting, draft.text = draft, true, p.text[:p.at]
		switch {
		case read() != waiting:
			giveUp(draft.at)
			return left
		case closed == waiting:
			return waiting
		}
		return done
	}
	// A reply that closes its reasoning and then has no answer ends with the calls too.
	afterClose := later(func() step {
		end := p.at
		p.attempting, p.inReasoning = false, false
		return sequence(p.expect(reasoning.Close), p.skipSpace, func() status {
			p.inReasoning = true
			return giveUp(end)
		})
	})
	return repeat(func() step { return sequence(untilClose, afterClose, leave) })
}

// finishDraft takes the held calls if they are whole, and call listed tools.
func (p *Parser) finishDraft(cutOff bool) {
	draft := p.draft
	end := len(draft.text)
	draft.finishCall(cutOff)
	events, open := draft.takeEvents(), false
	p.draft = nil
	whole := !cutOff && len(events) > 0 && !slices.ContainsFunc(events, func(e Event) bool {
		broken := e.Kind == CallStart && (open || p.toolIndex(e.Text) < 0)
		open = e.Kind != CallEnd
		return broken
	})
	if whole && !open && (draft.claimed == end || strings.Trim(p.text[draft.claimed:end], whiteSpace) == "") {
		p.separate()
		for _, event := range events {
			p.emit(event.Kind, event.Text)
		}
		p.claimed = len(p.text)
		return
	}
	if !p.inReasoning {
		p.at, p.inReasoning = end, true
		p.sayUnclaimed()
		p.at += len(p.format.reply.Reasoning.Close)
		p.crossTag(false)()
	}
}
