package generate

import (
	"slices"
	"strings"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/output"
)

// constrain gives a reply its grammar, and returns its reader.
func (ch *Chatter) constrain(c chat.Conversation, prefill chat.Message, prompt *chat.Prompt, p *Params) (*replyReader, error) {
	template := ch.TemplateFor(c)
	format := template.Format()
	tools, parallel := template.Callable(c)
	if !template.Thinks(c) {
		p.ReasoningBudget = 0 // for models that reason whatever their template is told
	}
	verbatim := p.Grammar != "" || len(c.Schema) > 0
	var lead string
	var err error
	if p.Grammar == "" {
		p.Grammar, err = format.Grammar(output.Constraint{
			Options:  output.Options{PromptTail: prompt.Tail, Tools: tools},
			Required: c.ToolMode == chat.ToolsRequired, Parallel: parallel, MaxCalls: c.MaxCalls, Schema: c.Schema,
		})
		if prefill.InAnswer() {
			if _, lead = format.Resume(false); verbatim {
				lead += prefill.Text
			}
		}
	} else {
		*prompt, err = ch.closeReasoning(*prompt, format, p.Grammar)
	}
	if err != nil {
		return nil, unusableSchema(err)
	}
	reader := newReplyReader(format, output.Options{PromptTail: prompt.Tail, Tools: tools}, *p)
	reader.verbatim, reader.unparsed = verbatim, ch.SkipChatParsing
	reader.lead, err = ch.Vocab.Tokenize(lead, llama.TokenizeOptions{ParseControl: true})
	return reader, err
}

func unusableSchema(cause error) error {
	return fault.Invalid("the JSON schema cannot be used: %v", cause)
}

// closeReasoning makes a request's own grammar the answer's, unless it closes the prompt's open reasoning itself.
func (ch *Chatter) closeReasoning(prompt chat.Prompt, format *output.Format, grammar string) (chat.Prompt, error) {
	closing := format.EndReasoning(prompt.Tail)
	if strings.Contains(grammar, strings.TrimSpace(closing)) {
		return prompt, nil
	}
	tokens, err := ch.Vocab.Tokenize(closing, llama.TokenizeOptions{ParseControl: true})
	prompt.Tokens, prompt.Tail = slices.Concat(prompt.Tokens, tokens), prompt.Tail+closing
	return prompt, err
}
