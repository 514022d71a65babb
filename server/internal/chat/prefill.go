package chat

import (
	"cmp"
	"slices"
	"strings"

	"simmer/server/internal/fault"
)

// SplitPrefill takes a last assistant turn off a conversation, to be continued. One with calls is finished, and stays.
func (t *Template) SplitPrefill(c Conversation) (Conversation, Message) {
	start := len(c.Messages)
	for start > 0 && c.Messages[start-1].Role == Assistant {
		start--
	}
	turn := mergeTurns(c.Messages[start:], Assistant)
	if start == 0 || len(turn) == 0 || len(turn[0].Calls) > 0 || len(turn[0].Images) > 0 {
		return c, Message{}
	}
	prefill := turn[0]
	if reasoning, unfinished := t.format.UnfinishedReasoning(prefill.Text); unfinished {
		// A lone tag still opens reasoning.
		prefill.Text, prefill.Reasoning = "", cmp.Or(reasoning, "\n")
	}
	c.Messages, c.NoGenerationPrompt = c.Messages[:start], false
	return c, prefill
}

// IsEmpty reports whether a prefill leaves the whole reply to the model.
func (m Message) IsEmpty() bool { return !m.InAnswer() && m.Reasoning == "" }

// InAnswer reports whether a prefill ends after its reasoning.
func (m Message) InAnswer() bool { return m.Text != "" || m.reasoningEnded }

// UpToAnswer returns a prefill whose answer is continued, even if it has only reasoning.
func (m Message) UpToAnswer() Message {
	m.reasoningEnded = true
	return m
}

// UpToReasoning returns a prefill whose reasoning is continued. Its answer is dropped.
func (m Message) UpToReasoning() Message {
	m.Text, m.Reasoning = "", cmp.Or(m.Reasoning, "\n")
	return m
}

// Continued returns a prefill together with the reply to it.
func (m Message) Continued(reply Message) Message {
	reply.Text, reply.Reasoning = m.Text+reply.Text, strings.TrimLeft(m.Reasoning, "\n")+reply.Reasoning
	return reply
}

// PrefilledText is Text, with the start of the reply if there is one.
func (t *Template) PrefilledText(namespace string, c Conversation, prefill Message) (string, error) {
	if prefill.IsEmpty() {
		return t.Text(namespace, c)
	}
	rendered, err := t.renderPrefilled(namespace, c, prefill)
	if t.vocab.AddsBOS() {
		rendered = strings.TrimPrefix(rendered, t.bos)
	}
	return Readable(rendered), err
}

// PrefilledPrompt is Prompt, with the start of the reply if there is one.
func (t *Template) PrefilledPrompt(namespace string, c Conversation, prefill Message) (Prompt, error) {
	if prefill.IsEmpty() {
		return t.Prompt(namespace, c)
	}
	rendered, err := t.renderPrefilled(namespace, c, prefill)
	if err != nil {
		return Prompt{}, err
	}
	prompt, err := t.promptOf(namespace, c, rendered)
	prompt.Tail, _ = t.format.Resume(!prefill.InAnswer())
	return prompt, err
}

// renderPrefilled has the template write an answer's start as a turn, as it will come back, and cuts off what closes it.
// Templates drop or close reasoning that has no answer, so that follows the generation prompt.
func (t *Template) renderPrefilled(namespace string, c Conversation, prefill Message) (string, error) {
	if !prefill.InAnswer() {
		rendered, err := t.render(namespace, c)
		rendered += t.format.OpenReasoning(rendered[max(0, len(rendered)-tailBytes):])
		return rendered + t.tokenizer.protect(strings.TrimLeft(prefill.Reasoning, "\n")), err
	}
	// This also keeps a template from trimming the space before it.
	prefill.Text += placeholder
	c.Messages, c.NoGenerationPrompt = append(slices.Clone(c.Messages), prefill), true
	rendered, err := t.render(namespace, c)
	rendered, _, found := strings.CutLast(rendered, placeholder)
	if err == nil && !found {
		err = fault.Invalid("the chat template leaves the last assistant message out, so it cannot be continued")
	}
	return rendered, err
}
