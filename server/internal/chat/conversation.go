// Package chat turns a protocol-neutral conversation into the tokens of a prompt, by the model's Jinja template.
package chat

import (
	"encoding/json/jsontext"

	"simmer/server/internal/output"
)

// Role says who a message is from.
type Role string

// The roles that templates know. A developer's message is a System one.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// PartSeparator joins the text parts of one message, in every protocol.
const PartSeparator = "\n"

// LeftOut stands for an image or a file in a tool's result, where refusing it would block the agent's conversation for good.
func LeftOut(kind string) string { return "[" + kind + " left out: this model reads only text]" }

// Message is one turn. Consecutive Assistant messages count as one.
type Message struct {
	Role Role
	Text string
	// Images has one for each ImageMark in Text.
	Images []Image
	// Reasoning and Calls are an Assistant's.
	Reasoning string
	Calls     []Call
	// CallID names the call that a Tool message answers.
	CallID string

	// reasoningEnded marks a prefill that is continued in its answer, though that is still empty.
	reasoningEnded bool
}

// Call is a call of a tool.
type Call struct {
	ID, Name string
	// Arguments should be a JSON object, but a client may send back anything.
	Arguments string
}

// Function is a tool that the model may call.
type Function struct {
	output.Tool
	// Deferred leaves the tool out of the prompt's head, so that its arrival keeps the
	// prefix. The protocol puts Describe's text where the conversation brings it in.
	Deferred bool
}

// ToolMode says whether the model may, must or must not call a tool.
type ToolMode int

// Tools stay in the prompt in every mode, so that changing it keeps the prefix.
const (
	ToolsAuto ToolMode = iota
	ToolsNone
	ToolsRequired
)

// Conversation is what every protocol's request comes down to.
type Conversation struct {
	Messages []Message
	Tools    []Function

	ToolMode ToolMode
	// AllowedTools, if any, are the only ones that this turn may call.
	AllowedTools []string
	// OneCall forbids parallel calls.
	OneCall bool
	// MaxCalls, if it is set, is the most calls that this turn may make.
	MaxCalls int
	// Schema is the JSON Schema that the answer must follow, or empty.
	Schema jsontext.Value

	// Thinking turns reasoning on or off; nil leaves that to the server.
	Thinking *bool
	// Effort is a level of reasoning such as "low", or empty.
	Effort string
	// Variables is a JSON object of further variables for the template, or empty.
	Variables jsontext.Value
	// NoGenerationPrompt leaves out the opening of the assistant's next turn.
	NoGenerationPrompt bool
	// ContextSize, if set, spares tokenizing all of a prompt that is far longer.
	ContextSize int
	// Dates keeps the conversation's date beyond the life of the template. The zero value keeps nothing.
	Dates StoredDates
}

// AnyObject is the Schema of JSON mode.
var AnyObject = jsontext.Value(`{"type":"object"}`)
