package chat

import (
	"slices"
	"strings"

	"simmer/llama"
)

// NextPrefix returns what the prompt after reply will begin with, whatever comes next. A template
// renders a finished turn differently from how it was generated, so that part is not cached yet.
func (t *Template) NextPrefix(namespace string, c Conversation, reply Message) (Prompt, error) {
	if dropsReasoning(c.Messages, reply) {
		reply.Reasoning = ""
	}
	c.Messages = append(slices.Clone(c.Messages), reply)
	for _, call := range reply.Calls {
		c.Messages = append(c.Messages, Message{Role: Tool, Text: placeholder, CallID: call.ID})
	}
	if len(reply.Calls) == 0 {
		c.Messages = append(c.Messages, Message{Role: User, Text: placeholder})
	}
	rendered, err := t.render(namespace, c)
	if err != nil {
		return Prompt{}, err
	}
	known, _, _ := strings.Cut(rendered, placeholder)
	next, err := t.tokenize(namespace, c, known)
	if err != nil {
		return Prompt{}, err
	}
	next = next.prefix(max(0, len(next.Tokens)-t.unsettled(known)))
	next.Marks = t.Marks(next.Tokens)
	return next, nil
}

// unsettled counts the last tokens of a text that may merge with a word or a number after it.
func (t *Template) unsettled(text string) int {
	tokens := func(following string) []llama.Token {
		// These never come again, so they are not remembered.
		tokens, _ := t.vocab.Tokenize(text[max(0, len(text)-tailBytes):]+following, llama.TokenizeOptions{ParseControl: true})
		return tokens
	}
	alone := tokens("")
	return len(alone) - min(CommonPrefix(alone, tokens("a")), CommonPrefix(alone, tokens("7")))
}

// dropsReasoning reports whether the client has sent turns back, and never the reasoning with them.
// Some return it only with calls, so answers without it say nothing about a reply that has calls.
func dropsReasoning(messages []Message, reply Message) bool {
	telling := func(m Message) bool { return len(m.Calls) > 0 || m.Role == Assistant && len(reply.Calls) == 0 }
	return slices.ContainsFunc(messages, telling) &&
		!slices.ContainsFunc(messages, func(m Message) bool { return m.Reasoning != "" })
}
