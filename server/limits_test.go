package server

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots"
)

// serveOn returns a server whose scheduler is the real one inside wrap.
func serveOn(t *testing.T, options Options, wrap func(*slots.Scheduler) scheduler, changes ...func(*setup)) (*Server, testkit.Client) {
	var built *setup
	serve(t, "dense", append(changes, func(s *setup) { built, s.ContextShift = s, true })...)
	s := New(options)
	require.NoError(t, s.setModel(built.Model, wrap(built.Scheduler)))
	web := httptest.NewServer(s)
	t.Cleanup(func() {
		web.Close()
		s.Wait()
	})
	return s, testkit.Client{T: t, URL: web.URL}
}

func unwrapped(s *slots.Scheduler) scheduler { return s }

func greeting(stream bool) object {
	return object{"messages": []object{message("user", "Hello")}, "input": "Hello", "prompt": "Hello", "max_tokens": 2, "max_output_tokens": 2, "stream": stream}
}

// upload begins a request, and returns once the server has read size bytes of its body. finish waits for the answer.
func upload(t *testing.T, s *Server, size int) (finish func()) {
	body, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/completion", body))
	}()
	_, err := writer.Write(make([]byte, size))
	require.NoError(t, err)
	return func() {
		require.NoError(t, writer.Close())
		<-done
	}
}

func TestAFullQueueIsRefusedInEachProtocolsShape(t *testing.T) {
	s, client := serveOn(t, Options{MaxRequests: 2, Log: slog.New(slog.DiscardHandler)}, unwrapped)
	first, second := upload(t, s, 1), upload(t, s, 1)
	for route, kind := range map[string]string{
		"/completion": "unavailable_error", chatRoute: "unavailable_error", "/v1/responses": "unavailable_error",
		"/v1/embeddings": "unavailable_error", "/v1/messages": "overloaded_error",
	} {
		response := client.Send(route, greeting(true))
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusServiceUnavailable, response.StatusCode, route)
		require.Equal(t, "1", response.Header.Get("Retry-After"))
		require.Equal(t, kind, gjson.GetBytes(body, "error.type").String())
		require.Contains(t, string(body), "--max-requests")
	}
	for _, route := range []string{"/health", "/props", "/slots", "/v1/models", "/cache/requests"} {
		client.Call(route, nil)
	}
	first()
	client.Call(chatRoute, greeting(false))
	second()
}

// panicky panics in the method that it names.
type panicky struct {
	*slots.Scheduler
	method string
}

func (p *panicky) fault(method string) {
	if p.method == method {
		panic("a fault in " + method)
	}
}

func (p *panicky) Stats() slots.Stats {
	p.fault("Stats")
	return p.Scheduler.Stats()
}

func (p *panicky) Run(ctx context.Context, r slots.Request, g slots.Generator) (slots.Result, error) {
	p.fault("Run")
	return p.Scheduler.Run(ctx, r, g)
}

func (p *panicky) Prepare(slots.Request, []llama.Token) { p.fault("Prepare") }

func TestAPanicIsOne500(t *testing.T) {
	log, faulty := &testkit.Log{}, &panicky{}
	s, client := serveOn(t, Options{MaxRequests: 2, Log: slog.New(slog.NewTextHandler(log, nil))}, func(s *slots.Scheduler) scheduler {
		faulty.Scheduler = s
		return faulty
	})
	// The first is on the handler's goroutine, and the second on one that it starts.
	for _, faulty.method = range []string{"Stats", "Run"} {
		for route, kind := range map[string]string{"/completion": "server_error", chatRoute: "server_error", "/v1/messages": "api_error"} {
			status, reply := client.Try(route, greeting(false))
			require.Equal(t, http.StatusInternalServerError, status)
			require.Equal(t, kind, reply.Get("error.type").String())
		}
		require.Equal(t, 3, strings.Count(log.String(), "a fault in "+faulty.method))
		require.Contains(t, log.String(), "(*panicky)."+faulty.method)
	}
	var last gjson.Result
	for event := range client.Stream(chatRoute, greeting(true)) {
		last = event
	}
	require.EqualValues(t, http.StatusInternalServerError, last.Get("error.code").Int())

	faulty.method = "Prepare"
	client.Call(chatRoute, greeting(false))
	s.Wait()
	client.Call(chatRoute, greeting(false))
}

// stalledWriter is a client that reads nothing until it is resumed.
type stalledWriter struct {
	*httptest.ResponseRecorder
	stalled context.CancelFunc
	resumed context.Context
}

func (w stalledWriter) Write(p []byte) (int, error) {
	w.stalled()
	<-w.resumed.Done()
	// Only the last event is kept.
	w.Body.Reset()
	return w.ResponseRecorder.Write(p)
}

func TestAClientThatStopsReadingStallsNoOneAndIsDropped(t *testing.T) {
	s, client := serveOn(t, Options{Log: slog.New(slog.DiscardHandler)}, unwrapped)
	reading, stall := context.WithCancel(t.Context())
	paused, resume := context.WithCancel(t.Context())
	w, done := stalledWriter{httptest.NewRecorder(), stall, paused}, make(chan struct{})
	go func() {
		defer close(done)
		endless := `{"prompt": "Hello", "stream": true, "ignore_eos": true, "n_probs": 99999}`
		s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/completion", strings.NewReader(endless)))
	}()
	<-reading.Done()
	client.Call(chatRoute, greeting(false))
	client.AwaitZero("llamacpp:requests_processing")
	resume()
	<-done
	require.Contains(t, w.Body.String(), "too far behind")
}
