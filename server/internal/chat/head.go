package chat

import (
	"slices"
	"strings"

	"simmer/server/internal/fault"
)

// Head returns what every conversation that begins today with this system prompt and these tools has before its first question.
func (t *Template) Head(namespace string, c Conversation) (Prompt, error) {
	system := c.Messages[:runOf(c.Messages, System)]
	switch {
	case len(c.Tools) == 0 && !slices.ContainsFunc(system, func(m Message) bool { return strings.TrimSpace(m.Text) != "" }):
		return Prompt{}, fault.Invalid("the request has no system prompt and no tools")
	case slices.ContainsFunc(system, func(m Message) bool { return len(m.Images) > 0 }):
		return Prompt{}, fault.Invalid("its system prompt has an image")
	}
	c.Messages = append(slices.Clone(system), Message{Role: User, Text: placeholder})
	rendered, err := t.adaptAndExecute(c, t.now())
	if err != nil {
		return Prompt{}, err
	}
	known, _, _ := strings.Cut(rendered, placeholder)
	head, err := t.tokenize(namespace, c, known)
	if err != nil {
		return Prompt{}, err
	}
	end := max(0, len(head.Tokens)-t.unsettled(known))
	// Models that resume only at a checkpoint need an end that nothing can merge with, such as a question's first newline.
	if starts := t.messageStarts(head.Tokens); len(starts) > 0 && starts[len(starts)-1] >= end-longestGenerationPrompt {
		end = min(end, starts[len(starts)-1])
	}
	head = head.prefix(end)
	head.Marks = t.messageStarts(head.Tokens)
	return head, nil
}
