package output

import (
	"regexp"
	"strings"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"
	harmonyNext      = harmonyEnd + harmonyStart + "assistant"
	harmonyAnalysis  = harmonyChannel + "analysis" + harmonyMessage
	harmonyCallOpen  = harmonyChannel + "commentary to=functions."
)

// newHarmony is the format of gpt-oss. A reply is a series of messages, each with a header. It cannot be learned:
// the model puts the recipient before or after the channel, and its template only before.
//
//	<|channel|>analysis<|message|>Reasoning.<|end|>
//	<|start|>assistant<|channel|>commentary<|message|>Text before a call.<|end|>
//	<|start|>assistant<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path": "a"}
func newHarmony() *Format {
	f := newFormat(syntax.Reply{
		TurnStart: harmonyStart + "assistant",
		Reasoning: syntax.Reasoning{Open: harmonyAnalysis, Close: harmonyEnd, Ending: harmonyNext, Known: true},
		// This serves only to write calls.
		Calls: syntax.Calls{
			Openers: []syntax.Opener{{Text: harmonyCallOpen}}, Next: harmonyNext + harmonyCallOpen,
			Head: syntax.Name + " " + harmonyConstrain + "json" + harmonyMessage,
		},
	})
	f.harmony, f.origin = true, Origin{Native: true, Learned: true, Summary: "native, as Harmony messages"}
	return f
}

var (
	harmonyRecipient   = regexp.MustCompile(`\bto=(functions\.)?([^\s<]+)`)
	harmonyChannelName = regexp.MustCompile(`<\|channel\|>\s*(\w+)`)
)

func readHarmony(p *Parser) step {
	begun := sequence()
	if p.resumeReasoning() == reasoningOpen {
		begun = readHarmonyBody(p)
	}
	return sequence(begun, repeat(func() step { return readHarmonyMessage(p) }))
}

// readHarmonyMessage takes text without a header for an answer.
func readHarmonyMessage(p *Parser) step {
	var text string
	label := p.label(func(header string) bool { text = header; return true }, harmonyMessage)
	header := func() status {
		result := label()
		p.inHeader = result == waiting
		return result
	}
	headed := orElse(sequence(header, p.expect(harmonyMessage), later(func() step { return readHarmonyContent(p, text) })),
		// The marker is passed, or it would end the body at once.
		sequence(p.chooseHere(on(harmonyStart), otherwise()), readHarmonyBody(p)))
	return p.choose(before(harmonyStart, headed), before(harmonyChannel, headed), before("to=functions.", headed),
		on(harmonyEnd, do(p.claim)), otherwise(readHarmonyBody(p)))
}

func readHarmonyContent(p *Parser, header string) step {
	if to := harmonyRecipient.FindStringSubmatch(header); to != nil && len(p.options.Tools) > 0 {
		// A recipient outside of functions is one that the model was trained with, such as python, unless it is listed.
		if to[1] != "" && p.startCall(to[2]) || p.startListedCall(to[2]) {
			return p.attempt(sequence(p.jsonArguments(), p.endCall))
		}
	}
	channel := harmonyChannelName.FindStringSubmatch(header)
	p.inReasoning = channel != nil && channel[1] == "analysis"
	p.claim()
	switch {
	case p.inReasoning && p.options.KeepReasoning:
		p.say(harmonyAnalysis)
	case p.latest == p.proseKind() && p.said.Len() > 0 && !p.options.KeepReasoning:
		// Two messages of one kind are two paragraphs.
		p.separate()
		p.emit(p.proseKind(), "\n\n")
	case p.inReasoning:
		p.separate()
	}
	return readHarmonyBody(p)
}

func readHarmonyBody(p *Parser) step {
	end := later(func() step {
		if p.inReasoning {
			return p.crossTag(false)
		}
		return do(p.claim)
	})
	return sequence(p.until(func(string) { p.sayUnclaimed() }, harmonyEnd, harmonyStart), p.chooseHere(on(harmonyEnd, end), otherwise(end)))
}

func harmonyCall(r *rules) string {
	channel := all(grammar.Literal(harmonyChannel), `("commentary" | "analysis")`)
	contentType := maybe(either(`" "`, all(`" "?`, grammar.Literal(harmonyConstrain), `" "?`)), `"json"`)
	to := grammar.Literal(" to=functions.")
	call := func(between string) string {
		return r.anyTool(func(tool Tool) string {
			return all(grammar.Literal(tool.Name), between, contentType, grammar.Literal(harmonyMessage), r.Arguments(tool.Parameters))
		})
	}
	return either(all(to, call(channel)), all(channel, to, call("")))
}

func harmonyReply(r *rules) string {
	body := r.Until(harmonyEnd, harmonyStart)
	ended := all(body, grammar.Literal(harmonyNext))
	final := grammar.Literal(harmonyChannel + "final")
	answer := r.calls
	switch {
	case r.freeText():
		answer = either(all(final, grammar.Literal(harmonyMessage), body), r.calls)
		answer = all(maybe(grammar.Literal(harmonyChannel+"commentary"+harmonyMessage), ended), answer)
	case !r.Required:
		contentType := maybe(`" "?`, grammar.Literal(harmonyConstrain), `" "? "json"`)
		answer = either(all(final, contentType, grammar.Literal(harmonyMessage), r.answer), r.calls)
	}
	answer = r.Rule("answer", answer)
	reasoned := all(ended, answer)
	if r.freeText() {
		reasoned = all(body, maybe(grammar.Literal(harmonyNext), answer))
	}
	switch {
	case r.format.stateAfter(r.PromptTail) == reasoningOpen:
		return reasoned
	case strings.HasSuffix(r.PromptTail, harmonyAnalysis+harmonyNext):
		return answer
	}
	return either(all(grammar.Literal(harmonyAnalysis), reasoned), answer)
}
