package anthropic

import (
	"cmp"
	"encoding/json/jsontext"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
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

func toolUseBlock(id string, tool toolID, arguments string) wire.Object {
	use := wire.Object{
		"type": "tool_use", "id": id, "name": tool.name, "input": jsontext.Value(cmp.Or(arguments, "{}")), "caller": wire.Object{"type": "direct"},
	}
	if tool.toolset != "" {
		use["toolset_name"] = tool.toolset
	}
	return use
}

func describeMessage(m chat.Message, toolsets members) []wire.Object {
	var blocks []wire.Object
	if m.Reasoning != "" {
		blocks = append(blocks, thinkingBlock(m.Reasoning, signature))
	}
	if m.Text != "" {
		blocks = append(blocks, textBlock(m.Text))
	}
	for _, call := range m.Calls {
		blocks = append(blocks, toolUseBlock(call.ID, toolsets.origin(call.Name), call.Arguments))
	}
	return blocks
}

// ending is null throughout while a message is being streamed.
type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

var stopReasons = map[generate.StopReason]string{
	generate.StopLimit: "max_tokens", generate.StopEndOfTurn: "end_turn", generate.StopString: "stop_sequence", generate.StopCalls: "tool_use",
}

func describeEnding(summary generate.Summary) ending {
	e := ending{StopReason: new(stopReasons[summary.Stop])}
	switch {
	case summary.Stop == generate.StopString:
		e.StopSequence = &summary.StopString
	case summary.Stop == generate.StopLimit && summary.Truncated:
		e.StopReason = new("model_context_window_exceeded")
	}
	return e
}
