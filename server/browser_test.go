package server

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// ask sends a request to a server without a model. headers are names and values in turn.
func ask(options Options, method, target string, headers ...string) *httptest.ResponseRecorder {
	options.Log = slog.New(slog.DiscardHandler)
	request, reply := httptest.NewRequest(method, "http://localhost"+target, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	New(options).ServeHTTP(reply, request)
	return reply
}

func TestOtherOriginsGetTheAPIButNotWhatClientsHaveSent(t *testing.T) {
	const origin = "https://app.example"
	for target, allowed := range map[string]string{
		"/v1/chat/completions": origin, "/v1/responses": origin, "/api/v1/messages": origin, "/models": origin, "/props": origin,
		"/cache": "", "/cache/requests": "", "/cache/tiers": "", "//cache/requests/": "", "/v1/../cache/requests": "", "/%63ache/requests": "",
		"/slots": "", "/slots/0?action=save": "", "/v1/responses/resp_1": "", "/api/v1/responses/resp_1": "",
	} {
		for _, method := range []string{"OPTIONS", "GET", "POST", "DELETE"} {
			reply := ask(Options{Prefix: "/llm"}, method, "/llm"+target, "Origin", origin)
			require.Equal(t, allowed, reply.Header().Get("Access-Control-Allow-Origin"), "%s %s", method, target)
		}
	}
	preflight := ask(Options{APIKeys: []string{"key"}}, "OPTIONS", chatRoute, "Origin", origin, "Access-Control-Request-Headers", "authorization")
	require.Equal(t, http.StatusOK, preflight.Code)
	require.Equal(t, "authorization", preflight.Header().Get("Access-Control-Allow-Headers"))
}

func TestRouteOptions(t *testing.T) {
	prefixed := Options{Prefix: "llm/"}
	for _, c := range []struct {
		options Options
		target  string
		status  int
	}{
		{Options{}, "/", 200}, {Options{}, "/cache/tiers", 200}, {Options{NoUI: true}, "/", 404}, {Options{NoSlots: true}, "/slots", 501},
		{prefixed, "/llm/", 200}, {prefixed, "/llm/cache", 200}, {prefixed, "/llm/health", 503}, {prefixed, "/health", 404}, {prefixed, "/llmcache", 404},
	} {
		require.Equal(t, c.status, ask(c.options, "GET", c.target).Code, c.target)
	}
	require.Equal(t, "./llm/", ask(prefixed, "GET", "/llm").Header().Get("Location"))
}

func TestRefusalsHaveTheProtocolsShape(t *testing.T) {
	for target, want := range map[string]string{
		"/v1/messages": `["error","invalid_request_error"]`, "/api/v1/messages/batches": `["error","not_found_error"]`, "/v1/nothing": `["not_found_error"]`,
	} {
		require.JSONEq(t, want, gjson.Get(ask(Options{}, "GET", target).Body.String(), "[type,error.type]").Raw, target)
	}
}

func TestStaticFiles(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"outside", "site/index.html", "site/.env", "site/app/index.html", "site/files/notes.txt", "site/cache"} {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(name), 0o600))
	}
	options := Options{StaticDir: filepath.Join(root, "site"), Prefix: "/llm"}
	for target, content := range map[string]string{
		"/": "site/index.html", "/index.html": "site/index.html", "/app/": "site/app/index.html", "/files/notes.txt": "site/files/notes.txt",
	} {
		require.Equal(t, content, ask(options, "GET", "/llm"+target).Body.String())
	}
	for _, target := range []string{"/.env", "/files/", "/../outside", "/%2e%2e/outside", "/missing"} {
		require.Equal(t, http.StatusNotFound, ask(options, "GET", "/llm"+target).Code, target)
	}
	require.Equal(t, "./app/", ask(options, "GET", "/llm/app").Header().Get("Location"))
	require.NotEqual(t, "site/cache", ask(options, "GET", "/llm/cache").Body.String())

	options.APIKeys = []string{"key"}
	require.Equal(t, http.StatusOK, ask(options, "GET", "/llm/").Code)
	require.Equal(t, http.StatusUnauthorized, ask(options, "GET", "/llm/files/notes.txt").Code)
}
