package generate

import (
	"encoding/json/jsontext"

	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

// Continuation is what a request asks to be done with a last assistant message.
type Continuation int

const (
	// NotAsked leaves it to the server.
	NotAsked Continuation = iota
	// ContinueAtEnd goes on wherever the message ends.
	ContinueAtEnd
	ContinueAnswer
	ContinueReasoning
)

var continuations = map[string]Continuation{
	`null`: NotAsked, `false`: NotAsked, `true`: ContinueAtEnd, `"content"`: ContinueAnswer, `"reasoning_content"`: ContinueReasoning,
}

// UnmarshalJSONFrom reads continue_final_message.
func (c *Continuation) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	value, err := d.ReadValue()
	if err != nil {
		return err
	}
	asked, known := continuations[string(value)]
	if !known {
		return jsonvalue.Expected(`true, false, "content" or "reasoning_content"`)
	}
	*c = asked
	return nil
}

// splitPrefill takes the start of the reply off a conversation, if it ends with one that is to be continued.
func (ch *Chatter) splitPrefill(c chat.Conversation, asked Continuation) (chat.Conversation, chat.Message, error) {
	if asked == NotAsked && (ch.NoPrefillAssistant || c.NoGenerationPrompt) {
		return c, chat.Message{}, nil
	}
	rest, prefill := ch.TemplateFor(c).SplitPrefill(c)
	switch {
	case asked != NotAsked && len(c.Messages[len(c.Messages)-1].Calls) > 0:
		return c, prefill, fault.Invalid("continue_final_message cannot continue a message with tool calls")
	case prefill.Role != chat.Assistant:
	case asked == ContinueAnswer:
		prefill = prefill.UpToAnswer()
	case asked == ContinueReasoning:
		prefill = prefill.UpToReasoning()
	}
	return rest, prefill, nil
}
