package anthropic

import (
	"cmp"
	"encoding/json/jsontext"

	"simmer/server/internal/chat"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

type response struct {
	ID      string        `json:"id"`
	Type    string        `json:"type"`
	Role    string        `json:"role"`
	Model   string        `json:"model"`
	Content []wire.Object `json:"content"`
	ending
	Usage usage `json:"usage"`
}

func newResponse(model string) response {
	return response{ID: wire.NewID("msg_"), Type: "message", Role: "assistant", Model: model}
}

// signature is there because clients send back only thinking that has one. It is never checked.
const signature = "c2ltbWVy"

func thinkingBlock(text, signature string) wire.Object {
	return wire.Object{"type": "thinking", "thinking": text, "signature": signature}
}

func textBlock(text string) wire.Object { return wire.Object{"type": "text", "text": text} }

func toolUseBlock(id, name, arguments string) wire.Object {
	return wire.Object{
		"type": "tool_use", "id": id, "name": name, "input": jsontext.Value(cmp.Or(arguments, "{}")), "caller": wire.Object{"type": "direct"},
	}
}

func describeMessage(m chat.Message) []wire.Object {
	var blocks []wire.Object
	if m.Reasoning != "" {
		blocks = append(blocks, thinkingBlock(m.Reasoning, signature))
	}
	if m.Text != "" {
		blocks = append(blocks, textBlock(m.Text))
	}
	for _, call := range m.Calls {
		blocks = append(blocks, toolUseBlock(call.ID, call.Name, call.Arguments))
	}
	return blocks
}

// ending is null throughout while a message is being streamed.
type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

var stopReasons = map[infer.StopReason]string{
	infer.StopLimit: "max_tokens", infer.StopEndOfTurn: "end_turn", infer.StopString: "stop_sequence", infer.StopCalls: "tool_use",
}

func describeEnding(summary infer.Summary) ending {
	e := ending{StopReason: new(stopReasons[summary.Stop])}
	switch {
	case summary.Stop == infer.StopString:
		e.StopSequence = &summary.StopString
	case summary.Stop == infer.StopLimit && summary.Truncated:
		e.StopReason = new("model_context_window_exceeded")
	}
	return e
}
