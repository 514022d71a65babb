package output

import "strings"

func (p *Parser) proseKind() Kind {
	if p.inReasoning && !p.options.KeepReasoning {
		return Reasoning
	}
	return Text
}

func (p *Parser) sayUnclaimed() {
	p.say(p.text[p.claimed:p.at])
	p.claim()
}

// say emits reasoning or text, and holds back white space that may prove to be a separator.
func (p *Parser) say(text string) {
	for _, c := range text {
		p.quoting = p.quoting.next(c)
	}
	words := strings.TrimRight(text, whiteSpace)
	if words != "" {
		if p.separating {
			p.emit(p.proseKind(), trimSeparator(string(p.heldSpace)+words))
		} else {
			p.emit(p.proseKind(), string(p.heldSpace))
			p.emit(p.proseKind(), words)
		}
		p.heldSpace, p.separating = p.heldSpace[:0], false
	}
	p.heldSpace = append(p.heldSpace, text[len(words):]...)
	if len(p.options.Tools) == 0 && p.proseKind() == Text && !p.separating {
		p.emit(Text, string(p.heldSpace))
		p.heldSpace = p.heldSpace[:0]
	}
}

// separate drops the white space on both sides of the position, and starts prose afresh.
func (p *Parser) separate() { p.heldSpace, p.separating, p.quoting = p.heldSpace[:0], true, quoting{} }

// trimSeparator drops leading white space, except the indentation of a new line.
func trimSeparator(text string) string {
	words := strings.TrimLeft(text, whiteSpace)
	if newline := strings.LastIndexByte(text[:len(text)-len(words)], '\n'); newline >= 0 {
		return text[newline+1:]
	}
	return words
}
