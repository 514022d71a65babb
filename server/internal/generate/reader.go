package generate

import (
	"slices"
	"strings"

	"simmer/llama"
	"simmer/server/internal/output"
)

// The values of reasoning_format. The default splits reasoning from the answer.
const (
	reasoningInText = "none"
	reasoningInBoth = "deepseek-legacy"
)

var reasoningFormats = []string{"auto", "deepseek", reasoningInText, reasoningInBoth}

// replyReader parses a chat reply while it is generated, and ends reasoning that the model does not.
type replyReader struct {
	format *output.Format
	parser *output.Parser
	// splitter is set if reasoning is wanted apart, as well as in the text.
	splitter *output.Parser

	// verbatim means that a grammar governs the whole answer, and inCall that one governs it now.
	verbatim, inCall bool
	// unparsed passes all on as text. The parser still tells when reasoning is open.
	unparsed bool
	// lead is what the grammar expects of the reply, and the prompt already has.
	lead []llama.Token

	// budget is negative once it no longer applies.
	budget          int
	budgetMessage   string
	reasoningTokens int
	forced          []llama.Token
	// stopsInReasoning means that a stop string is meant for the end of reasoning.
	stopsInReasoning bool

	parts []output.Event
}

func newReplyReader(format *output.Format, options output.Options, p Params) *replyReader {
	r := &replyReader{format: format, budget: p.ReasoningBudget, budgetMessage: p.ReasoningBudgetMessage}
	r.stopsInReasoning = slices.ContainsFunc(p.Stop, format.ClosesReasoning)
	if p.ReasoningFormat == reasoningInBoth {
		r.splitter = format.NewParser(options)
	}
	options.KeepReasoning = p.ReasoningFormat == reasoningInText || p.ReasoningFormat == reasoningInBoth
	r.parser = format.NewParser(options)
	return r
}

// push takes the text of one token. Each call reuses the slice that the last returned.
func (r *replyReader) push(text string) []output.Event {
	if r.parser.InReasoning() {
		r.reasoningTokens++
	}
	parts := r.both(r.parts[:0], func(p *output.Parser) []output.Event { return p.Push(text) })
	if n := len(parts); n > 0 {
		r.inCall = parts[n-1].Kind == output.CallStart || parts[n-1].Kind == output.CallArguments
	}
	switch {
	case !r.unparsed:
		return parts
	case text == "":
		return nil
	}
	r.parts = append(parts[:0], output.Event{Kind: output.Text, Text: text})
	return r.parts
}

// finish appends what was held back to the parts of the last push.
func (r *replyReader) finish(parts []output.Event, cutOff bool) []output.Event {
	if r.unparsed {
		return parts
	}
	return r.both(parts, func(p *output.Parser) []output.Event { return p.Finish(cutOff) })
}

func (r *replyReader) both(parts []output.Event, step func(*output.Parser) []output.Event) []output.Event {
	if r.splitter != nil {
		parts = append(parts, slices.DeleteFunc(step(r.splitter), func(e output.Event) bool { return e.Kind != output.Reasoning })...)
	}
	r.parts = append(parts, step(r.parser)...)
	return r.parts
}

// beforeAnswer returns how much of the next piece comes before the answer, for which stop strings are meant.
func (r *replyReader) beforeAnswer(piece string) int {
	switch inReasoning, justAfter := r.parser.BeforeAnswer(); {
	case r.stopsInReasoning:
	case inReasoning:
		return len(piece)
	case justAfter:
		return len(piece) - len(strings.TrimLeft(piece, " \t\r\n"))
	}
	return 0
}

// closeForAnswer makes the end of reasoning due, if a model that is about to stop is still in it and so has given no answer.
func (r *replyReader) closeForAnswer(vocab *llama.Vocab) bool {
	if r.unparsed || len(r.forced) > 0 {
		return false
	}
	r.forced, _ = vocab.Tokenize(r.parser.EndReasoning(), llama.TokenizeOptions{ParseControl: true})
	return len(r.forced) > 0
}

// forcedToken returns the next token of the text that closes reasoning, once that is due.
func (r *replyReader) forcedToken(vocab *llama.Vocab) (llama.Token, bool) {
	if r.budget >= 0 && r.reasoningTokens >= r.budget && r.parser.InReasoning() {
		r.budget = -1
		message, _ := vocab.Tokenize(r.budgetMessage, llama.TokenizeOptions{})
		ending, _ := vocab.Tokenize(r.parser.EndReasoning(), llama.TokenizeOptions{ParseControl: true})
		r.forced = append(message, ending...)
	}
	if len(r.forced) == 0 {
		return llama.NoToken, false
	}
	token := r.forced[0]
	r.forced = r.forced[1:]
	return token, true
}
