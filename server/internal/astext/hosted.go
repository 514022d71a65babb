package astext

import (
	"regexp"
	"slices"

	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
)

// hostedTool takes in later versions, and the searches of other providers, since agents send those by default.
var hostedTool = regexp.MustCompile(
	`search|retrieval|web_fetch|^(code_interpreter|code_execution|image_generation|programmatic_tool_calling|mcp|advisor|clock)(_|$)`)

// CheckHosted refuses a type of tool that is not a hosted one. Those are left out, since only their makers' servers can run them.
func CheckHosted(toolType string) error {
	if !hostedTool.MatchString(toolType) {
		return fault.Invalid("type %q is not supported: describe the tool as a function", toolType)
	}
	return nil
}

// ForcedHosted is the error for a tool_choice that leaves the model only a hosted tool.
func ForcedHosted(tool string) error {
	return fault.Invalid("tool_choice requires a call of %q, a hosted tool that this server cannot run", tool)
}

// AppendHosted adds the text of a past call of a hosted tool, or of its result.
// It is not a call in the prompt, nor the assistant's text, since a model would copy either.
func AppendHosted(messages []chat.Message, text string) []chat.Message {
	at := len(messages)
	if at > 0 && len(messages[at-1].Calls) > 0 {
		at-- // a user's turn would part those calls from their results
	}
	return slices.Insert(messages, at, chat.Message{Role: chat.User, Text: chat.ResultText(text)})
}
