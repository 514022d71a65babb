package responses

import (
	"strings"

	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// itemKind is how one type of output item is streamed.
type itemKind struct {
	name, idPrefix string
	// events begins the names of its delta and done events, and field is where the latter has the whole text.
	events, field string
	// partType is empty for calls, which have no content parts.
	partType string
}

var (
	reasoningItem = itemKind{"reasoning", "rs", "response.reasoning_text", "text", "reasoning_text"}
	messageItem   = itemKind{"message", "msg", "response.output_text", "text", "output_text"}
	functionItem  = itemKind{"function_call", "fc", "response.function_call_arguments", "arguments", ""}
	customItem    = itemKind{"custom_tool_call", "ctc", "response.custom_tool_call_input", "input", ""}
)

func (k itemKind) isCall() bool { return k.partType == "" }

// outputItem is an item that is being generated.
type outputItem struct {
	kind  itemKind
	id    string
	index int
	// text is the reasoning, the answer, a function's arguments or a custom tool's input.
	text     strings.Builder
	logprobs []*generate.TokenLogprobs

	callID string
	tool   toolID
	input  inputReader
}

func (o *outputItem) describe(status string) wire.Object {
	described := wire.Object{"type": o.kind.name, "id": o.id, "status": status}
	if o.kind.isCall() {
		described["call_id"], described["name"], described[o.kind.field] = o.callID, o.tool.name, o.text.String()
		if o.tool.namespace != "" {
			described["namespace"] = o.tool.namespace
		}
		return described
	}
	described["content"] = []wire.Object{}
	if status != inProgress {
		described["content"] = []wire.Object{o.part()}
	}
	if o.kind == messageItem {
		described["role"] = "assistant"
	} else {
		// Codex drops a reasoning item that has no such field.
		described["summary"] = []wire.Object{}
	}
	return described
}

func (o *outputItem) part() wire.Object {
	part := wire.Object{"type": o.kind.partType, "text": o.text.String()}
	if o.kind == messageItem {
		part["annotations"], part["logprobs"] = []wire.Object{}, o.logprobs
	}
	return part
}

// locate adds the fields that tell which text an event is about.
func (o *outputItem) locate(event wire.Object) wire.Object {
	event["item_id"], event["output_index"] = o.id, o.index
	if !o.kind.isCall() {
		event["content_index"] = 0
	}
	return event
}
