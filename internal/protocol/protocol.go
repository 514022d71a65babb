// Package protocol tells which protocol a request's body is in, for a body that comes without its route.
package protocol

import (
	"slices"

	"github.com/tidwall/gjson"
)

// The route of each protocol.
const (
	Chat       = "/v1/chat/completions"
	Responses  = "/v1/responses"
	Messages   = "/v1/messages"
	Completion = "/completion"
)

// RouteOf returns the route that takes a body, or "" if none does.
func RouteOf(body gjson.Result) string {
	switch {
	case has(body, "messages") && isAnthropic(body):
		return Messages
	case has(body, "messages"):
		return Chat
	case has(body, "input", "instructions", "previous_response_id"):
		return Responses
	case has(body, "prompt"):
		return Completion
	}
	return ""
}

// isAnthropic looks for what only one of the two protocols with "messages" has.
func isAnthropic(body gjson.Result) bool {
	if has(body, "tools.#(function)", "messages.#(tool_calls)", `messages.#(role=="tool")`) {
		return false
	}
	if has(body, "system", "anthropic_version", "tools.#(input_schema)") {
		return true
	}
	for _, kind := range body.Get("messages.#.content.#.type|@flatten").Array() {
		if slices.Contains([]string{"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}, kind.Str) {
			return true
		}
	}
	// Some providers of chat completions have borrowed these.
	return has(body, "thinking", "stop_sequences", "output_config") && !has(body, `messages.#(role=="system")`, `messages.#(role=="developer")`)
}

// has reports whether any of the paths leads to a value other than null.
func has(value gjson.Result, paths ...string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return value.Get(path).Type != gjson.Null })
}
