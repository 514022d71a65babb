package serve

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"simmer/cmd/simmer/internal/flags"
)

// --timeout bounds each wait for the client. net/http's own ReadTimeout and WriteTimeout
// bound the whole exchange, and so would cut off a long prefill or a long stream.

func newWebServer(c *flags.Config, handler http.Handler) *http.Server {
	if c.Timeout() > 0 {
		handler = limitBodyWaits(handler, c.Timeout())
	}
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: min(cmp.Or(c.Timeout(), time.Minute), time.Minute),
		IdleTimeout:       c.Timeout(),
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
}

func limitBodyWaits(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			body := impatientBody{r.Body, http.NewResponseController(w), timeout}
			// This covers a body that the handler leaves for net/http to discard.
			_ = body.connection.SetReadDeadline(time.Now().Add(timeout))
			r = r.WithContext(r.Context())
			r.Body = body
		}
		next.ServeHTTP(w, r)
	})
}

type impatientBody struct {
	io.ReadCloser
	connection *http.ResponseController
	timeout    time.Duration
}

func (b impatientBody) Read(p []byte) (int, error) {
	_ = b.connection.SetReadDeadline(time.Now().Add(b.timeout))
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		// net/http now reads on to notice a hang-up, and would take a timeout for one.
		_ = b.connection.SetReadDeadline(time.Time{})
	}
	return n, err
}

type impatientListener struct {
	net.Listener
	timeout time.Duration
}

// stream is a TCP or Unix connection. net/http closes one half first, so that an early error reaches the client.
type stream interface {
	net.Conn
	CloseWrite() error
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if s, ok := conn.(stream); ok {
		conn = impatientConn{s, l.timeout}
	}
	return conn, err
}

type impatientConn struct {
	stream
	timeout time.Duration
}

// Write goes in pieces, so that a slow reader of a large reply is not taken for a stalled one.
func (c impatientConn) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, 64<<10) {
		_ = c.SetWriteDeadline(time.Now().Add(c.timeout))
		n, err := c.stream.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
