// Package wire is what all protocols share on the wire: errors, JSON and server-sent events.
package wire

import (
	"errors"
	"net/http"
	"strings"

	"simmer/server/internal/fault"
)

// Error is a failure with the HTTP status that it deserves. Each protocol gives it its own shape.
type Error struct {
	Status  int
	Message string
	// PromptTokens and ContextSize are set if the prompt does not fit.
	PromptTokens, ContextSize int
}

func (e *Error) Error() string { return e.Message }

// IsOverflow reports whether the prompt does not fit the context.
func (e *Error) IsOverflow() bool { return e.ContextSize > 0 }

var statuses = map[fault.Kind]int{
	fault.Internal:        http.StatusInternalServerError,
	fault.InvalidRequest:  http.StatusBadRequest,
	fault.ContextOverflow: http.StatusBadRequest,
	fault.NotSupported:    http.StatusNotImplemented,
	fault.Unavailable:     http.StatusServiceUnavailable,
	fault.TooSlow:         http.StatusRequestTimeout,
}

// AsError returns the Error in err, or else one with the status of its kind.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	f := fault.Of(err)
	return &Error{Status: statuses[f.Kind], Message: f.Message, PromptTokens: f.PromptTokens, ContextSize: f.ContextSize}
}

// brief leaves out the middle of a message that quotes much of the request.
func (e *Error) brief() *Error {
	const half = 1024
	if len(e.Message) <= 2*half {
		return e
	}
	short := *e
	short.Message = strings.ToValidUTF8(e.Message[:half]+" … "+e.Message[len(e.Message)-half:], "")
	return &short
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:        "authentication_error",
	http.StatusForbidden:           "permission_error",
	http.StatusNotFound:            "not_found_error",
	http.StatusTooManyRequests:     "rate_limit_error",
	http.StatusInternalServerError: "server_error",
	http.StatusNotImplemented:      "not_supported_error",
	http.StatusServiceUnavailable:  "unavailable_error",
}

// ErrorShape returns the JSON body for an error.
type ErrorShape func(*Error) any

// ErrorBody is llama-server's error, which is also OpenAI's.
type ErrorBody struct {
	Error struct {
		Code         any    `json:"code"`
		Message      string `json:"message"`
		Type         string `json:"type"`
		PromptTokens int    `json:"n_prompt_tokens,omitzero"`
		ContextSize  int    `json:"n_ctx,omitzero"`
	} `json:"error"`
}

// NewErrorBody describes an error as llama-server does.
func NewErrorBody(e *Error) ErrorBody {
	var body ErrorBody
	body.Error.Code, body.Error.Message, body.Error.Type = e.Status, e.Message, "invalid_request_error"
	if name, ok := errorTypes[e.Status]; ok {
		body.Error.Type = name
	}
	if e.IsOverflow() {
		body.Error.Type, body.Error.PromptTokens, body.Error.ContextSize = "exceed_context_size_error", e.PromptTokens, e.ContextSize
	}
	return body
}

// LlamaError is the ErrorShape of llama-server's own routes.
func LlamaError(e *Error) any { return NewErrorBody(e) }
