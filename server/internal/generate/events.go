package generate

import (
	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/output"
	"simmer/slots"
)

// EventKind says what has happened.
type EventKind int

// Events come in this order: Accepted, Begun, and then those of the reply. Waiting may come at any time after Accepted.
const (
	// Accepted means that the request is valid, so a stream may start. It has PromptTokens.
	Accepted EventKind = iota
	// Begun means that the request has a slot and its prefill starts. It has Cached.
	Begun
	// Prefilled has the Progress of the prefill, for a stream that asked for it.
	Prefilled
	// Waiting means that a stream has been silent for a while, and its client needs a sign of life.
	Waiting

	// Generated is a token of a plain completion.
	Generated

	// Reasoning and Text are pieces of a chat reply. Text may be empty, to carry Logprobs.
	Reasoning
	Text
	// CallStart has the Call's ID and Name, CallArguments a piece of its JSON in Text, and CallEnd the whole Call.
	CallStart
	CallArguments
	CallEnd

	// Finished has a Choice of GenerateAll or ChatAll.
	Finished
)

// Event is a step of a generation.
type Event struct {
	Kind EventKind
	// Index is that of the choice.
	Index                int
	PromptTokens, Cached int
	Token                llama.Token
	// Text is whole characters and no part of a stop string, so it may lag behind the tokens.
	Text     string
	Call     chat.Call
	Logprobs *TokenLogprobs
	// Timings are those so far, if the request asked for them with each token.
	Timings  *Timings
	Progress *Progress
	Choice   *Choice

	// parts is what the token adds to a chat reply, and left how many tokens may follow it.
	parts []output.Event
	left  int
	// odds become Logprobs once the event has left the scheduler's goroutine.
	odds []odds
}

// Progress is llama-server's account of a prefill under way. Processed includes the cached tokens.
type Progress struct {
	Total     int   `json:"total"`
	Cached    int   `json:"cache"`
	Processed int   `json:"processed"`
	TimeMS    int64 `json:"time_ms"`
}

// StopReason says why a reply ended.
type StopReason int

// The limit is any of the request's, or the context's. StopCalls is the end of a turn that made calls.
const (
	StopLimit StopReason = iota
	StopEndOfTurn
	StopString
	StopCalls
)

// Summary is a finished generation.
type Summary struct {
	slots.Result
	PromptTokens, Generated int
	// ReasoningTokens is a part of Generated.
	ReasoningTokens int
	Stop            StopReason
	StopString      string
	HasNewLine      bool
	Prompt          []llama.Token
	// RawText is the reply before it was parsed. Only a verbose request keeps it.
	RawText string
	// BrokenCall means that a stream has had a CallStart without a CallEnd.
	// The protocol must end it in a way that keeps the client from running that call.
	BrokenCall bool
	// Prefill is the last assistant message, if the reply continues it.
	Prefill chat.Message
	// cachedPositions is the scheduler's Cached, which indexes the prompt's tokens. An image may count for more.
	cachedPositions int
	begun           bool
}

// CachedAs returns the tokens by which an erase finds the request: its prompt, or the base that is cached in its place.
func (s Summary) CachedAs() []llama.Token {
	if s.Base != nil {
		return s.Base
	}
	return s.Prompt
}
