package responses

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// writer builds a response from a generation's events, and reports each step if there is a stream.
// At most one item is open. A call that never ends gets no done event and is not in the output, so no client runs it.
type writer struct {
	response         response
	tools            *toolbox
	encryptReasoning bool
	// onlyPrefills means that the response is complete without any output.
	onlyPrefills bool

	stream   *wire.Reply
	sequence int
	// err is the stream's first failure, after which nothing is sent.
	err error

	open    *outputItem
	started int
	// logprobs are those of tokens whose text is still held back.
	logprobs []*generate.TokenLogprobs
	// timings go with what the current event sends, if the request asked for them with each token.
	timings *generate.Timings
}

func (w *writer) add(event generate.Event) error {
	w.timings = event.Timings
	defer func() { w.timings = nil }()
	switch event.Kind {
	case generate.Prefilled:
		w.send("response.in_progress", wire.Object{"response": w.response, "prompt_progress": event.Progress})
		return w.err
	case generate.Accepted:
		w.send("response.created", wire.Object{"response": w.response})
		return w.sendResponse("response.in_progress")
	case generate.Waiting:
		// Codex does not count a comment as a sign of life.
		return w.sendResponse("response.in_progress")
	case generate.Text:
		w.addText(event)
		return w.err
	case generate.Reasoning:
		w.continueItem(reasoningItem)
		w.extend(event.Text)
	case generate.CallStart:
		w.startCall(event.Call)
	case generate.CallArguments:
		w.addArguments(event.Text)
	case generate.CallEnd:
		w.endCall(event.Call)
	}
	w.logprobs = nil
	return w.err
}

func (w *writer) addText(event generate.Event) {
	if event.Logprobs != nil {
		w.logprobs = append(w.logprobs, event.Logprobs)
	}
	if event.Text != "" {
		w.continueItem(messageItem)
		w.extend(event.Text)
	}
}

// startCall opens no item for a built-in tool, whose call is sent once it is whole.
func (w *writer) startCall(call chat.Call) {
	switch id, custom := w.tools.origin(call.Name); {
	case id.builtIn != nil:
		w.leaveItem(completed)
	case custom:
		w.startItem(&outputItem{kind: customItem, callID: call.ID, tool: id})
	default:
		w.startItem(&outputItem{kind: functionItem, callID: call.ID, tool: id})
	}
}

func (w *writer) addArguments(fragment string) {
	if w.open == nil {
		return
	}
	if w.open.kind == customItem {
		fragment = w.open.input.push(fragment)
	}
	w.extend(fragment)
}

func (w *writer) endCall(call chat.Call) {
	if id, _ := w.tools.origin(call.Name); id.builtIn != nil {
		w.addBuiltInCall(id.builtIn, call)
		return
	}
	if text := &w.open.text; w.open.kind == customItem {
		input := customInput(call.Arguments)
		if rest, agrees := strings.CutPrefix(input, text.String()); agrees {
			w.extend(rest)
		} else {
			text.Reset()
			text.WriteString(input)
		}
	}
	w.endItem(completed)
}

func (w *writer) addBuiltInCall(tool *builtIn, call chat.Call) {
	index, described := w.started, tool.describeCall(call.Arguments)
	w.started++
	maps.Copy(described, wire.Object{
		"type": tool.callType, "id": w.response.itemID(tool.idPrefix, index), "call_id": call.ID, "status": completed,
	})
	begun := maps.Clone(described)
	begun["status"] = inProgress
	var commands []gjson.Result
	if tool == shell {
		begun["action"], commands = wire.Object{"commands": []string{}}, gjson.Get(call.Arguments, "commands").Array()
	}
	w.send("response.output_item.added", wire.Object{"output_index": index, "item": begun})
	for i, command := range commands {
		w.send("response.shell_call_command.added", wire.Object{"output_index": index, "command_index": i, "command": ""})
		w.send("response.shell_call_command.delta", wire.Object{"output_index": index, "command_index": i, "delta": command.Str})
		w.send("response.shell_call_command.done", wire.Object{"output_index": index, "command_index": i, "command": command.Str})
	}
	w.send("response.output_item.done", wire.Object{"output_index": index, "item": described})
	w.response.Output = append(w.response.Output, described)
}

func (w *writer) continueItem(kind itemKind) {
	if w.open == nil || w.open.kind != kind {
		w.startItem(&outputItem{kind: kind})
	}
}

func (w *writer) startItem(o *outputItem) {
	w.leaveItem(completed)
	o.id, o.index = w.response.itemID(o.kind.idPrefix, w.started), w.started
	w.open, w.started = o, w.started+1
	w.send("response.output_item.added", wire.Object{"output_index": o.index, "item": o.describe(inProgress)})
	if !o.kind.isCall() {
		w.send("response.content_part.added", o.locate(wire.Object{"part": o.part()}))
	}
}

func (w *writer) extend(text string) {
	if text == "" {
		return
	}
	o, delta := w.open, wire.Object{"delta": text}
	o.text.WriteString(text)
	if o.kind == messageItem {
		delta["logprobs"], o.logprobs, w.logprobs = w.logprobs, append(o.logprobs, w.logprobs...), nil
	}
	w.send(o.kind.events+".delta", o.locate(delta))
}

// leaveItem ends any open text, and abandons any open call.
func (w *writer) leaveItem(status string) {
	if w.open != nil && !w.open.kind.isCall() {
		w.endItem(status)
	}
	w.open = nil
}

func (w *writer) endItem(status string) {
	o := w.open
	done, described := wire.Object{o.kind.field: o.text.String()}, o.describe(status)
	switch {
	case o.kind == messageItem:
		done["logprobs"] = o.logprobs
	case o.kind == functionItem:
		done["name"] = o.tool.name
	case o.kind == reasoningItem && w.encryptReasoning:
		described["encrypted_content"] = encodeReasoning(o.text.String())
	}
	w.send(o.kind.events+".done", o.locate(done))
	if !o.kind.isCall() {
		w.send("response.content_part.done", o.locate(wire.Object{"part": o.part()}))
	}
	w.send("response.output_item.done", wire.Object{"output_index": o.index, "item": described})
	w.open, w.response.Output = nil, append(w.response.Output, described)
}

// errBrokenCall makes an agent ask again, where a completed response without the call would end its task.
var errBrokenCall = errors.New("the model wrote a tool call that is not well formed, and must not be run")

// finish completes the response, but does not send it.
func (w *writer) finish(summary generate.Summary) error {
	w.response.account(summary)
	if summary.Stop == generate.StopLimit && !w.onlyPrefills {
		w.leaveItem(incomplete)
		w.response.Status, w.response.IncompleteDetails = incomplete, &wire.Object{"reason": "max_output_tokens"}
		return w.err
	}
	w.leaveItem(completed)
	if summary.BrokenCall {
		return errBrokenCall
	}
	w.response.Status, w.response.CompletedAt = completed, new(time.Now().Unix())
	return w.err
}

// fail ends a stream that has begun. Codex retries on any code but that of a request at fault.
func (w *writer) fail(failure *wire.Error) {
	code := "server_error"
	switch {
	case failure.IsOverflow():
		code = "context_length_exceeded"
	case failure.Status == http.StatusBadRequest:
		code = "invalid_prompt"
	}
	w.response.Status, w.response.Error = failed, &wire.Object{"code": code, "message": failure.Message}
	w.send("response.failed", wire.Object{"response": w.response})
}

func (w *writer) sendResponse(name string) error {
	w.send(name, wire.Object{"response": w.response})
	return w.err
}

func (w *writer) send(name string, event wire.Object) {
	if w.stream == nil || w.err != nil {
		return
	}
	if w.timings != nil {
		event["timings"] = w.timings
	}
	event["type"], event["sequence_number"] = name, w.sequence
	w.sequence, w.err = w.sequence+1, w.stream.Event(name, event)
}
