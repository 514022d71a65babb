package generate

import (
	"crypto/rand"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/output"
)

// roomToStreamCall is how many tokens must be left for a call to be streamed while it is generated.
// With fewer it may well be cut off, and some clients run what they have been sent, so it is held until it is whole.
const roomToStreamCall = 4096

// turn gathers a chat reply from its tokens' events, and passes them on as the events of its parts.
type turn struct {
	emit   func(Event) error
	stream bool
	holds  func(name string) bool
	// active means that an event has been passed on since the last Waiting.
	active bool

	text, reasoning, arguments strings.Builder
	calls                      []chat.Call
	// call is the one being generated. Its events are in held, unless it is live.
	call      chat.Call
	live      bool
	held      []Event
	abandoned bool
	// inCall means that the last call has not ended.
	inCall bool
}

func (t *turn) add(event Event) error {
	switch event.Kind {
	case Generated:
		return t.addToken(event)
	case Waiting:
		if t.active {
			t.active = false
			return nil
		}
	}
	return t.emit(event)
}

func (t *turn) addToken(token Event) error {
	var events []Event
	for _, part := range token.parts {
		events = append(events, t.addPart(part, token.left)...)
	}
	if token.Logprobs != nil && len(events) == 0 {
		events = []Event{{Kind: Text}}
	}
	if n := len(events); n > 0 {
		events[0].Logprobs, events[n-1].Timings = token.Logprobs, token.Timings
	}
	for _, event := range events {
		t.active = true
		if err := t.emit(event); err != nil {
			return err
		}
	}
	return nil
}

// addPart returns the events to pass on now.
func (t *turn) addPart(part output.Event, tokensLeft int) []Event {
	event := Event{Text: part.Text}
	switch part.Kind {
	case output.Reasoning:
		t.reasoning.WriteString(part.Text)
		return []Event{{Kind: Reasoning, Text: part.Text}}
	case output.Text:
		t.text.WriteString(part.Text)
		return []Event{{Kind: Text, Text: part.Text}}
	case output.CallStart:
		t.abandoned, t.held = t.broken(), nil
		t.call, t.live = chat.Call{ID: "call_" + rand.Text(), Name: part.Text}, t.stream && tokensLeft >= roomToStreamCall
		t.live = t.live && (t.holds == nil || !t.holds(part.Text))
		t.arguments.Reset()
		event = Event{Kind: CallStart}
	case output.CallArguments:
		t.arguments.WriteString(part.Text)
		event.Kind = CallArguments
	case output.CallEnd:
		t.call.Arguments = t.arguments.String()
		t.calls = append(t.calls, t.call)
		event.Kind = CallEnd
	}
	event.Call, t.inCall = t.call, event.Kind != CallEnd
	t.held = append(t.held, event)
	if !t.live && event.Kind != CallEnd {
		return nil
	}
	events := t.held
	t.held, t.live = nil, t.live && event.Kind != CallEnd
	return events
}

// broken reports whether the client has been sent the start of a call that has no end.
func (t *turn) broken() bool { return t.live || t.abandoned }

func (t *turn) message() chat.Message {
	return chat.Message{Role: chat.Assistant, Text: t.text.String(), Reasoning: t.reasoning.String(), Calls: t.calls}
}
