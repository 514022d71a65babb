package chat

import (
	"slices"
	"strings"
)

// NextPrefix returns what the prompt after reply will begin with, whatever comes next. A template
// renders a finished turn differently from how it was generated, so that part is not cached yet.
func (t *Template) NextPrefix(namespace string, c Conversation, reply Message) (Prompt, error) {
	if dropsReasoning(c.Messages) {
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
	// The last tokens may merge with what follows.
	var probes [2]Prompt
	for i, text := range []string{"a", "7"} {
		if probes[i], err = t.tokenize(namespace, c, known+text); err != nil {
			return Prompt{}, err
		}
	}
	next := probes[0].prefix(CommonPrefix(probes[0].Tokens, probes[1].Tokens))
	next.Marks = t.Marks(next.Tokens)
	return next, nil
}

// dropsReasoning reports whether the client has sent calls back, and never the reasoning with them.
func dropsReasoning(messages []Message) bool {
	return slices.ContainsFunc(messages, func(m Message) bool { return len(m.Calls) > 0 }) &&
		!slices.ContainsFunc(messages, func(m Message) bool { return m.Reasoning != "" })
}
