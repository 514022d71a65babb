package output

import "strings"

type reasoningState int

const (
	reasoningMayOpen reasoningState = iota
	reasoningOpen
	reasoningClosed
)

// resumed stands for a prefill's words in a prompt's tail.
const resumed = "\x00…"

func (f *Format) stateAfter(promptTail string) reasoningState {
	tags := f.reply.Reasoning
	turn, isResumed := strings.CutSuffix(promptTail, resumed)
	if _, last, found := strings.CutLast(turn, f.reply.TurnStart); found && !isResumed && f.reply.TurnStart != "" {
		turn = last
	}
	switch turn = strings.Trim(turn, whiteSpace); {
	case strings.HasSuffix(turn, tags.Close):
		return reasoningClosed
	case strings.HasSuffix(turn, tags.Open), strings.HasPrefix(turn, tags.Open) && !strings.Contains(turn, tags.Close):
		return reasoningOpen
	}
	return reasoningMayOpen
}

// EndReasoning is the text that closes reasoning that is open at the end of promptTail, or "".
// The tail must reach back to where the reasoning began; [Parser.EndReasoning] has no such need.
func (f *Format) EndReasoning(promptTail string) string {
	if f.stateAfter(promptTail) != reasoningOpen {
		return ""
	}
	return f.reply.Reasoning.Ending
}

// ClosesReasoning reports whether a text has the mark that closes reasoning.
func (f *Format) ClosesReasoning(text string) bool {
	return strings.Contains(text, f.reply.Reasoning.Close)
}

// InReasoning says whether the reply so far ends inside reasoning, and not in what may be a call.
func (p *Parser) InReasoning() bool { return p.inReasoning && !p.attempting }

// BeforeAnswer says whether the reply so far ends in reasoning or a draft in it, or just after reasoning.
func (p *Parser) BeforeAnswer() (inReasoning, justAfter bool) {
	return p.inReasoning, p.separating && p.latest == Reasoning && !p.attempting
}

// EndReasoning is the text that closes the reasoning that the reply is in, or "".
func (p *Parser) EndReasoning() string {
	if !p.InReasoning() {
		return ""
	}
	return p.format.reply.Reasoning.Ending
}

// resumeReasoning takes over from the prompt.
func (p *Parser) resumeReasoning() reasoningState {
	tags, tail := p.format.reply.Reasoning, p.options.PromptTail
	state := p.format.stateAfter(tail)
	p.inReasoning = state == reasoningOpen
	opensLast := p.inReasoning && strings.HasSuffix(strings.TrimRight(tail, whiteSpace), tags.Open)
	switch {
	case !p.options.KeepReasoning:
		p.separating = opensLast || strings.HasSuffix(tail, tags.Close)
	case opensLast:
		// A client can only find the reasoning if it gets both tags.
		p.say(tail[strings.LastIndex(tail, tags.Open):])
	}
	return state
}

// crossTag enters or leaves reasoning at the tag that was just read.
func (p *Parser) crossTag(inReasoning bool) step {
	return do(func() {
		if p.options.KeepReasoning {
			p.sayUnclaimed()
		} else {
			p.claim()
			p.separate()
		}
		p.inReasoning, p.quoting = inReasoning, quoting{}
	})
}
