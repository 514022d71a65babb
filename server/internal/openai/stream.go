package openai

import (
	"net/http"
	"slices"

	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// stream sends the chunks of a request's choices, which may take turns.
type stream struct {
	reply *wire.Reply
	head  completion
	// usageChunk gives the usage a chunk without a choice. Only a client that asked for usage expects one.
	usageChunk bool
	// calls counts those of each choice of a chat, and offsets the characters of each choice of a text.
	calls, offsets []int
	finished       []generate.Choice
}

func newStream(reply *wire.Reply, head completion, choices int, usageChunk bool) *stream {
	s := &stream{reply: reply, head: head, usageChunk: usageChunk, calls: make([]int, choices), offsets: make([]int, choices)}
	reply.OnStreamError = s.fail
	return s
}

func (s *stream) sendChat(event generate.Event) error {
	var gathered logprobs
	gathered.add(event)
	next := choice{Index: event.Index, Delta: wire.Object{}, Logprobs: gathered.orNil()}
	calls := &s.calls[event.Index]
	switch event.Kind {
	case generate.Accepted:
		next.Delta = wire.Object{"role": "assistant", "content": nil}
	case generate.Finished:
		next.FinishReason = new(finishReasons[event.Choice.Stop])
		if event.Choice.BrokenCall {
			next.FinishReason = new(finishReasons[generate.StopLimit])
		}
		return s.endChoice(*event.Choice, next)
	case generate.Waiting, generate.Prefilled:
		// An empty chunk, which keeps every client alive and which every one can parse.
	case generate.Reasoning:
		next.Delta["reasoning_content"] = event.Text
	case generate.Text:
		next.Delta["content"] = event.Text
	case generate.CallStart:
		call := describeCall(event.Call)
		call["index"], *calls = *calls, *calls+1
		next.Delta["tool_calls"] = []wire.Object{call}
	case generate.CallArguments:
		next.Delta["tool_calls"] = []wire.Object{{"index": *calls - 1, "function": wire.Object{"arguments": event.Text}}}
	default:
		if event.Logprobs == nil {
			return nil
		}
	}
	return s.reply.Event("", s.head.during(event).with(next))
}

// endChoice sends a choice's last chunk. Its usage is that of all choices so far.
func (s *stream) endChoice(ended generate.Choice, described any) error {
	s.finished = append(s.finished, ended)
	chunk := s.head.verbose(ended).with(described)
	if !s.usageChunk {
		chunk.Usage, chunk.Timings = new(generate.TotalUsage(s.finished)), new(ended.Timings())
	}
	return s.reply.Event("", chunk)
}

// fail ends a stream that has begun.
func (s *stream) fail(failure *wire.Error) {
	if failure.IsOverflow() {
		// Of an error in a stream OpenCode sees only the message, and compacts only if that is this JSON.
		nested, _ := wire.Marshal(wire.Object{"type": "error", "error": wire.Object{"code": overflowCode, "message": failure.Message}})
		failure = new(*failure)
		failure.Message = string(nested)
	}
	_ = s.reply.Event("", Error(failure))
}

// errBrokenCall ends a stream in the only way that keeps every client from repairing the call and running it.
var errBrokenCall = &wire.Error{
	Status: http.StatusBadRequest, Message: "the reply ended inside a tool call, which must not be run",
}

// finish ends the stream, given all of its choices.
func (s *stream) finish(choices []generate.Choice) error {
	if s.usageChunk {
		if err := s.reply.Event("", s.head.accounted(choices)); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(choices, func(c generate.Choice) bool { return c.BrokenCall }) {
		return errBrokenCall
	}
	return s.reply.Raw("data: [DONE]\n\n")
}
