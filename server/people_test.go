package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/server/internal/tenant"
)

func TestPeopleAreCountedApartInASharedCache(t *testing.T) {
	ann := serve(t, "dense", func(s *setup) {
		s.People = []Person{{Name: "ann", Key: "a", IsAdmin: true}, {Name: "bob", Key: "b", MaxRequests: 1}}
		s.SharedCache, s.Embedding.Enabled, s.PredictRoute = true, true, "/predict"
	})
	bob := ann
	ann.Headers, bob.Headers = map[string]string{"X-Api-Key": "a"}, map[string]string{"X-Api-Key": "b"}
	request := object{"prompt": testkit.Tokens(testkit.Rand(1), 100), "n_predict": 2, "ignore_eos": true, "@requestFormat": "/completion"}
	ann.Call("/completion", request)
	ann.Call("/embedding", object{"content": []int{300, 301, 302}})
	require.JSONEq(t, "[2,2,2]", bob.Call("/predict", object{"instances": []object{request, request, request}}).Get("predictions.#.tokens_predicted").Raw)
	require.JSONEq(t, `[["ann",2,103,0,2],["bob",3,300,297,6]]`,
		ann.Call("/cache/usage", nil).Get("people.#.[name,requests,prompt_tokens,cached_tokens,generated_tokens]").Raw)
}

func TestWhoIsAnAdmin(t *testing.T) {
	isAdmin := func(s *Server, url string, headers ...string) bool {
		r := httptest.NewRequest(http.MethodPost, url, nil)
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		return s.guards.admin(s.guards.identify(r, s.keys.authenticate(r))) == nil
	}
	open := New(Options{})
	require.True(t, isAdmin(open, "http://localhost/"))
	require.False(t, isAdmin(open, "http://rebound.example.com/"))
	require.False(t, isAdmin(open, "http://localhost/", "Origin", "https://app.example"))

	locked := New(Options{APIKeys: []string{"old"}, People: []Person{{Name: "bob", Key: "b"}}, CORS: CORS{Origins: []string{"https://app.example"}}})
	require.True(t, isAdmin(locked, "http://llm.example.com/", "X-Api-Key", "old"))
	require.False(t, isAdmin(locked, "http://localhost/", "X-Api-Key", "b"))
	fromListedPage := httptest.NewRequest(http.MethodPost, "http://localhost/models/unload", nil)
	fromListedPage.Header = http.Header{"X-Api-Key": {"b"}, "Origin": {"https://app.example"}}
	require.Error(t, locked.guards.controls(locked.guards.identify(fromListedPage, locked.keys.authenticate(fromListedPage))))
	require.Equal(t, "bob", locked.keys.nameOf(tenant.Name(tenant.WithKey(t.Context(), "b"))))

	locked.SetKeys(nil, nil)
	require.Nil(t, locked.keys.authenticate(httptest.NewRequest(http.MethodGet, "/", nil)), "a server that had keys never opens")
}

func TestRefusedKeysDoNotFloodTheLog(t *testing.T) {
	var refused refusedKeys
	text, start := &testkit.Log{}, time.Now()
	log := slog.New(slog.NewTextHandler(text, nil))
	for i := range 1000 {
		refused.add(refusedKey{from: fmt.Sprint("client", i/2), cause: "unknown"}, start, log)
	}
	require.Equal(t, refusalsPerWindow, strings.Count(text.String(), "\n"))
	refused.add(refusedKey{from: "client0", cause: "unknown"}, start.Add(refusalWindow), log)
	require.Contains(t, text.String(), "from=client0 cause=unknown unlogged_before=981\n")
}
