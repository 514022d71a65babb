package wire

import (
	"fmt"
	"io"
	"net/http"

	"simmer/server/internal/fault"
)

// MaxBodyBytes is far above a million tokens of text.
const MaxBodyBytes = 128 << 20

// ErrBodyTooLarge refuses a body of over MaxBodyBytes.
var ErrBodyTooLarge = &Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("the request body is over %d MiB", MaxBodyBytes>>20)}

// receivedBody is a body that is all in memory.
type receivedBody struct{ unread []byte }

func (b *receivedBody) Read(p []byte) (int, error) {
	if len(b.unread) == 0 {
		return 0, io.EOF
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func (*receivedBody) Close() error { return nil }

// SetBody gives a request a body that ReadBody and PeekBody return without a copy.
func SetBody(r *http.Request, body []byte) { r.Body = &receivedBody{body} }

// PeekBody returns the request's body, which can then be read again.
func PeekBody(r *http.Request) ([]byte, error) {
	if received, ok := r.Body.(*receivedBody); ok {
		return received.unread, nil
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBodyBytes+1))
	switch {
	case err != nil:
		return nil, fault.Invalid("cannot read the request body: %v", err)
	case len(body) > MaxBodyBytes:
		return nil, ErrBodyTooLarge
	}
	SetBody(r, body)
	return body, nil
}

// ReadBody takes the body out of the request, so that it is not kept while the request waits or runs.
func ReadBody(r *http.Request) ([]byte, error) {
	body, err := PeekBody(r)
	if received, ok := r.Body.(*receivedBody); ok {
		received.unread = nil
	}
	return body, err
}
