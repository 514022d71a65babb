package generate

import (
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
)

// Head returns the part of a conversation's prompt that comes before its first question.
func (ch *Chatter) Head(c chat.Conversation, p Params) (chat.Prompt, error) {
	// namespace is what the tokenization is remembered under. No tenant has it.
	const namespace = "heads"
	c, err := complete(c, p)
	if err != nil {
		return chat.Prompt{}, err
	}
	if c.ContextSize = ch.ContextSize(); ch.SortTools {
		c.Tools = chat.SortTools(c.Tools)
	}
	template := ch.TemplateFor(c)
	defer template.ForgetTokenizations(namespace)
	head, err := template.Head(namespace, c)
	switch {
	case err != nil:
		return head, err
	case len(head.Tokens) == 0:
		return head, fault.Invalid("the chat template puts nothing before the first question")
	}
	return head, ch.checkPrompt(head)
}
