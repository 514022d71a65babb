package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"simmer/internal/testkit"
)

// The router is asked, since it answers to more than its table lists.
func TestPromisedRoutes(t *testing.T) {
	s := New(Options{})
	s.Drain() // or the stream of /models/sse would never end
	var lines []string
	for _, route := range s.routeTable() {
		for _, path := range route.paths {
			for _, method := range []string{route.method, http.MethodHead} {
				for _, prefix := range []string{"", "/api"} {
					reply := httptest.NewRecorder()
					s.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), method, "http://localhost"+prefix+path, nil))
					// A route may answer 404 itself, for an id that it does not know.
					if !strings.Contains(reply.Body.String(), "no such route") && reply.Code != http.StatusMethodNotAllowed {
						lines = append(lines, method+" "+prefix+path)
					}
				}
			}
		}
	}
	testkit.RequireKept(t, "routes.txt", lines)
}
