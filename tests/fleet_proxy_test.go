package tests

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// standIn is a replica that only shows how it was chosen. At /stream it sends one event, and stays until the client leaves.
type standIn struct {
	*httptest.Server
	loading, crashing atomic.Bool
	streams           atomic.Int32
}

func startStandIns(t *testing.T) (first, second *standIn, proxy testkit.Client) {
	start := func() *standIn {
		s := &standIn{}
		s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			switch {
			case r.URL.Path == "/health":
				if s.loading.Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
			case s.crashing.Load():
				panic(http.ErrAbortHandler)
			case r.URL.Path == "/stream":
				s.streams.Add(1)
				defer s.streams.Add(-1)
				_, _ = io.WriteString(w, "data: {}\n\n")
				w.(http.Flusher).Flush()
				<-r.Context().Done()
			}
		}))
		t.Cleanup(s.Close)
		return s
	}
	first, second = start(), start()
	return first, second, startHAProxy(t, first.URL, second.URL).Client
}

// chosen counts the replicas that answer the requests of a conversation.
func chosen(t *testing.T, proxy testkit.Client, headers map[string]string, bodies ...string) map[string]int {
	proxy.Headers = headers
	replicas := map[string]int{}
	for _, body := range bodies {
		response := proxy.Send(chatRoute, body)
		replicas[replicaOf(t, response)]++
		require.NoError(t, response.Body.Close())
	}
	return replicas
}

func TestTheProxyKeepsEachClientsConversationsTogether(t *testing.T) {
	_, _, proxy := startStandIns(t)
	// In a body, ID is the conversation's, and TURN is text that differs in each request.
	for client, c := range map[string]struct{ header, body string }{
		"Claude Code": {"X-Claude-Code-Session-Id", `{"messages": [{"content": "TURN"}]}`},
		"OpenCode":    {"x-session-id", `{"messages": [{"content": "TURN"}], "prompt_cache_key": "TURN"}`},
		"Codex":       {"x-other", `{"input": [{"content": "TURN"}], "prompt_cache_key": "ID"}`},
		"Pi":          {"x-other", `{"messages": [{"content": "Rules"}, {"content": [{"type": "text", "text": "ID"}]}, {"content": "TURN"}]}`},
		"text":        {"x-other", `{"messages": [{"content": "Rules"}, {"content": "ID"}, {"content": "TURN"}]}`},
	} {
		used := map[string]bool{}
		for i := range 16 {
			id, bodies := fmt.Sprintf("conversation-%d", i), []string{}
			for _, length := range []int{1, 100, 3000, 800_000} {
				bodies = append(bodies, strings.NewReplacer("ID", id, "TURN", strings.Repeat("x", length)).Replace(c.body))
			}
			replicas := chosen(t, proxy, map[string]string{c.header: id}, bodies...)
			require.Len(t, replicas, 1, client)
			for replica := range replicas {
				used[replica] = true
			}
		}
		require.Len(t, used, 2, client)
	}
	require.Len(t, chosen(t, proxy, nil, `{"prompt": "`+strings.Repeat("x", 5<<20)+`"}`), 1, "a body beyond the buffer")
}

func TestTheProxyStreamsAndBoundsTheLoad(t *testing.T) {
	first, second, proxy := startStandIns(t)
	proxy.Headers = map[string]string{"x-session-id": "one"}
	var bodies []io.Closer
	for range 20 {
		body := proxy.Send("/stream", "{}").Body //nolint:bodyclose // closed below
		_, err := io.ReadFull(body, make([]byte, len("data: {}\n\n")))
		require.NoError(t, err)
		bodies = append(bodies, body)
	}
	require.InDelta(t, 15, max(first.streams.Load(), second.streams.Load()), 1)
	for _, body := range bodies {
		require.NoError(t, body.Close())
	}
	require.Eventually(t, func() bool { return first.streams.Load()+second.streams.Load() == 0 }, time.Minute, 10*time.Millisecond)
}

func TestTheProxyGoesAroundABrokenReplica(t *testing.T) {
	first, _, proxy := startStandIns(t)
	var bodies []string
	for i := range 16 {
		bodies = append(bodies, fmt.Sprintf(`{"prompt_cache_key": "%d"}`, i))
	}
	usesBoth := func() bool { return len(chosen(t, proxy, nil, bodies...)) == 2 }
	require.True(t, usesBoth())
	first.crashing.Store(true)
	require.False(t, usesBoth())
	first.crashing.Store(false)
	first.loading.Store(true)
	require.Eventually(t, func() bool { return !usesBoth() }, time.Minute, 100*time.Millisecond)
}
