package server

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

const listedOrigin, otherOrigin = "https://app.example", "https://other.example"

func TestRestrictedOriginsAreRefusedAndNotOnlyKeptFromReading(t *testing.T) {
	options := Options{CORS: CORS{Restricted: true, Origins: []string{listedOrigin}}}
	for _, c := range []struct {
		method, target string
		headers        []string
		refused        bool
		readBy         string
	}{
		{"POST", "/tokenize", nil, false, ""},
		{"POST", "/tokenize", []string{"Origin", listedOrigin}, false, listedOrigin},
		{"POST", "/tokenize", []string{"Origin", "http://localhost"}, false, ""},
		{"POST", "/tokenize", []string{"Origin", otherOrigin}, true, ""},
		{"POST", "/tokenize", []string{"Origin", listedOrigin + ":444"}, true, ""},
		{"POST", "/tokenize", []string{"Origin", "null"}, true, ""},
		{"OPTIONS", "/tokenize", []string{"Origin", otherOrigin}, false, ""},
		{"GET", "/slots", []string{"Origin", listedOrigin}, false, ""},
		{"GET", "/props", []string{"Sec-Fetch-Site", "same-site"}, true, ""},
		{"GET", "/props", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, true, ""},
		{"GET", "/", []string{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Mode", "navigate"}, false, ""},
	} {
		reply := ask(options, c.method, c.target, c.headers...)
		require.Equal(t, c.refused, reply.Code == http.StatusForbidden, c)
		require.Equal(t, c.readBy, reply.Header().Get("Access-Control-Allow-Origin"), c)
	}
}

func TestRestrictedOriginsCannotBorrowTheLoopbackAddress(t *testing.T) {
	web := httptest.NewServer(New(Options{
		CORS: CORS{Restricted: true, Origins: []string{listedOrigin}}, AllowedHosts: []string{"proxy.example"}, Log: slog.New(slog.DiscardHandler),
	}))
	defer web.Close()
	for host, status := range map[string]int{
		"localhost:8080": 200, "[::1]:8080": 200, "app.example": 200, "proxy.example": 200, "other.example": 403, "localhost.other.example": 403,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, web.URL, nil)
		require.NoError(t, err)
		request.Host = host
		response, err := web.Client().Do(request)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, status, response.StatusCode, host)
	}
}

func TestAPreflightSaysWhatTheOptionsAllow(t *testing.T) {
	preflight := func(cors CORS) (allowed []string) {
		header := ask(Options{CORS: cors}, "OPTIONS", chatRoute, "Origin", otherOrigin, "Access-Control-Request-Headers", "authorization").Header()
		for _, name := range []string{"Origin", "Methods", "Headers", "Credentials"} {
			allowed = append(allowed, header.Get("Access-Control-Allow-"+name))
		}
		return allowed
	}
	require.Equal(t, []string{otherOrigin, "GET, POST, DELETE, OPTIONS", "authorization", "true"}, preflight(CORS{}))
	require.Equal(t, []string{"*", "GET, DELETE", "X-A, X-B", ""}, preflight(CORS{Methods: []string{"GET", "DELETE"}, Headers: []string{"X-A", "X-B"}, NoCredentials: true}))
}
