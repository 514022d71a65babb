package output

import "strings"

// Kind says what an event's text is.
type Kind int

// A call is a CallStart, any number of CallArguments, and a CallEnd only if it is complete and well formed.
const (
	Reasoning Kind = iota
	Text
	// CallStart has the tool's name.
	CallStart
	// CallArguments has a fragment of a JSON object.
	CallArguments
	CallEnd
)

// Event is a piece of a reply.
type Event struct {
	Kind Kind
	Text string
}

// events gathers events, joining neighbouring fragments of one kind.
type events struct {
	ready []Event
	// said has the text of all events, so that none needs memory of its own. What follows joined is in no event yet.
	said   strings.Builder
	joined int
	// latest is the kind of the last event so far, taken or not.
	latest Kind
}

func (e *events) emit(kind Kind, text string) {
	whole := kind == CallStart || kind == CallEnd
	if text == "" && !whole {
		return
	}
	if kind != e.latest {
		e.joinFragments()
	}
	e.latest = kind
	e.said.WriteString(text)
	if whole {
		e.endEvent()
	}
}

func (e *events) joinFragments() {
	if e.joined < e.said.Len() {
		e.endEvent()
	}
}

func (e *events) endEvent() {
	e.ready, e.joined = append(e.ready, Event{e.latest, e.said.String()[e.joined:]}), e.said.Len()
}

// takeEvents returns a slice that later events overwrite.
func (e *events) takeEvents() []Event {
	e.joinFragments()
	ready := e.ready
	e.ready = e.ready[:0]
	return ready
}
