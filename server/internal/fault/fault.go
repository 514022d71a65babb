// Package fault has the kinds of failure that a client is told apart. Package wire gives each its HTTP status.
package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Kind says whose fault a failure is, and whether trying again may help.
type Kind int

const (
	// Internal is the server's own fault, as is any error that has no kind.
	Internal Kind = iota
	InvalidRequest
	// ContextOverflow is a prompt or an input that does not fit.
	ContextOverflow
	// NotSupported is a request that this server was not started for.
	NotSupported
	// Unavailable is a request that may well succeed a little later.
	Unavailable
	// TooSlow is a client that does not read its stream.
	TooSlow
)

// Error is a failure of a known kind.
type Error struct {
	Kind    Kind
	Message string
	// PromptTokens and ContextSize are set for a ContextOverflow.
	PromptTokens, ContextSize int
	// Panic is the cause and the stack of one, for the log alone.
	Panic string
}

func (e *Error) Error() string { return e.Message }

// New returns an error of a kind.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Of returns the Error in err, or else an Internal one. err must not be nil.
func Of(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Message: err.Error()}
}

// Is reports whether err is of a kind. It may be nil.
func Is(err error, kind Kind) bool { return err != nil && Of(err).Kind == kind }

// Invalid returns the error for a request that is at fault.
func Invalid(format string, args ...any) error { return New(InvalidRequest, format, args...) }

// Overloaded returns the error for a request that the server has no room for now.
func Overloaded(format string, args ...any) error {
	return New(Unavailable, "the server is overloaded: "+format, args...)
}

// Overflow returns the error for a prompt that leaves no room for a reply. Agents compact on these very words.
func Overflow(promptTokens, contextSize int) error {
	return &Error{
		Kind: ContextOverflow, PromptTokens: promptTokens, ContextSize: contextSize,
		Message: fmt.Sprintf("prompt is too long: %d tokens > %d maximum; the request exceeds the available context size", promptTokens, contextSize-1),
	}
}

// OverflowOr makes an overflow of the cause if the prompt would not fit anyway, since an agent gets past that by compacting.
// A contextSize of 0 stands for none.
func OverflowOr(cause error, promptTokens, contextSize int) error {
	if contextSize == 0 || promptTokens < contextSize {
		return cause
	}
	overflow := Of(Overflow(promptTokens, contextSize))
	overflow.Message += ": " + cause.Error()
	return overflow
}

// Recover, when deferred, turns a panic into an Internal error.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = &Error{
			Message: "the request failed on a fault in the server, whose log has the cause",
			Panic:   fmt.Sprintf("%v\n%s", cause, debug.Stack()),
		}
	}
}
