package api

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARefusalHasTheServersOwnWords(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.Copy(w, r.Body)
	}))
	defer server.Close()
	for body, message := range map[string]string{`{"error":{"message":"no"}}`: "no", `{"error":"no"}`: "no", `{"detail":"no"}`: "no", "<html>": ""} {
		_, err := Client{URL: server.URL, Key: "wrong"}.Call(t.Context(), "/", body)
		require.Equal(t, Refusal{http.StatusUnauthorized, "401 Unauthorized", message}, err)

		reply, err := Client{URL: server.URL, Key: "right"}.Call(t.Context(), "/", body)
		require.NoError(t, err)
		require.Equal(t, body, reply)
	}
}
