package responses

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"simmer/server/internal/chat"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

// writer builds a response from a generation's events, and reports each step if there is a stream.
// At most one item is open. A call that never ends gets no done event and is not in the output, so no client runs it.
type writer struct {
	response         response
	tools            *toolbox
	encryptReasoning bool

	stream   *wire.Reply
	sequence int
	// err is the stream's first failure, after which nothing is sent.
	err error

	open    *outputItem
	started int
	// logprobs are those of tokens whose text is still held back.
	logprobs []*infer.TokenLogprobs
	// timings go with what the current event sends, if the request asked for them with each token.
	timings *infer.Timings
}

func (w *writer) add(event infer.Event) error {
	w.timings = event.Timings
	defer func() { w.timings = nil }()
	switch event.Kind {
	case infer.Prefilled:
		w.send("response.in_progress", wire.Object{"response": w.response, "prompt_progress": event.Progress})
		return w.err
	case infer.Accepted:
		w.send("response.created", wire.Object{"response": w.response})
		return w.sendResponse("response.in_progress")
	case infer.Waiting:
		// Codex does not count a comment as a sign of life.
		return w.sendResponse("response.in_progress")
	case infer.Text:
		w.addText(event)
		return w.err
	case infer.Reasoning:
		w.continueItem(reasoningItem)
		w.extend(event.Text)
	case infer.CallStart:
		w.startCall(event.Call)
	case infer.CallArguments:
		w.addArguments(event.Text)
	case infer.CallEnd:
		w.endCall(event.Call)
	}
	w.logprobs = nil
	return w.err
}

func (w *writer) addText(event infer.Event) {
	if event.Logprobs != nil {
		w.logprobs = append(w.logprobs, event.Logprobs)
	}
	if event.Text != "" {
		w.continueItem(messageItem)
		w.extend(event.Text)
	}
}

func (w *writer) startCall(call chat.Call) {
	origin, kind := w.tools.origin(call.Name), functionItem
	if origin.custom {
		kind = customItem
	}
	w.startItem(&outputItem{kind: kind, callID: call.ID, tool: origin.toolID})
}

func (w *writer) addArguments(fragment string) {
	if w.open.kind == customItem {
		fragment = w.open.input.push(fragment)
	}
	w.extend(fragment)
}

func (w *writer) endCall(call chat.Call) {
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
func (w *writer) finish(summary infer.Summary) error {
	w.response.account(summary)
	if summary.Stop == infer.StopLimit {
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
