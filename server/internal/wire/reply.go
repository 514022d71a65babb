package wire

import (
	"bytes"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"net/http"
)

// Reply answers one request, with JSON or with a stream of events.
type Reply struct {
	w         http.ResponseWriter
	shape     ErrorShape
	streaming bool
	// whole means that a reply other than a stream has begun.
	whole bool
	event bytes.Buffer
	// OnStreamError, if set, ends a stream that fails, in place of an unnamed event with the error.
	OnStreamError func(*Error)
	// Record, if set, is given the bytes of the stream in place of the client, so that the stream never waits for one.
	Record func([]byte)
	// BeforeSend, if set, is told the size of a reply that is sent whole.
	BeforeSend func(bytes int)
}

// NewReply returns a reply whose errors have this shape.
func NewReply(w http.ResponseWriter, shape ErrorShape) *Reply { return &Reply{w: w, shape: shape} }

// Relay returns another reply to the same client, by which to send it what Record is given.
func (r *Reply) Relay() *Reply { return NewReply(r.w, r.shape) }

// JSON sends the whole reply.
func (r *Reply) JSON(v any) error { return r.send(http.StatusOK, v) }

func (r *Reply) send(status int, v any) error {
	body, err := Marshal(v)
	if err != nil {
		return err
	}
	if r.BeforeSend != nil {
		r.BeforeSend(len(body))
	}
	r.w.Header().Set("Content-Type", "application/json; charset=utf-8")
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests {
		r.w.Header().Set("Retry-After", "1")
	}
	r.whole = true
	r.w.WriteHeader(status)
	_, _ = r.w.Write(body) // a client that has left needs no answer
	return nil
}

// Delegate leaves the whole reply to a handler.
func (r *Reply) Delegate(handler http.Handler, request *http.Request) {
	handler.ServeHTTP(r.w, request)
}

// Event sends a server-sent event with v as its data. The name may be empty.
func (r *Reply) Event(name string, v any) error {
	r.event.Reset()
	if name != "" {
		fmt.Fprintf(&r.event, "event: %s\n", name)
	}
	r.event.WriteString("data: ")
	if err := json.MarshalWrite(&r.event, v, encodeOptions); err != nil {
		return err
	}
	r.event.WriteString("\n\n")
	return r.stream(r.event.Bytes())
}

// Raw sends lines of the event stream as they are.
func (r *Reply) Raw(lines string) error { return r.stream([]byte(lines)) }

// Ping sends a comment, which keeps a stream alive and which clients pass over.
func (r *Reply) Ping() error { return r.Raw(":\n\n") }

// Empty answers without a body.
func (r *Reply) Empty() error {
	r.whole = true
	r.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (r *Reply) stream(lines []byte) error {
	if r.Record == nil {
		return r.write(lines)
	}
	r.streaming = true
	r.Record(lines)
	return nil
}

func (r *Reply) write(lines []byte) error {
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	if _, err := r.w.Write(lines); err != nil {
		return err
	}
	return http.NewResponseController(r.w).Flush()
}

// Fail sends an error, as the last event if the stream has begun.
func (r *Reply) Fail(err error) {
	failure := AsError(err).brief()
	switch {
	case r.whole:
	case r.streaming && r.OnStreamError != nil:
		r.OnStreamError(failure)
	case r.streaming:
		_ = r.Event("", r.shape(failure))
	default:
		_ = r.send(failure.Status, r.shape(failure))
	}
}

// NewID returns an identifier that cannot be guessed.
func NewID(prefix string) string { return prefix + rand.Text() }
