package bench

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/cmd/simmer/internal/api"
)

func TestNoWarmUpCanBeServedFromAnEarlierOne(t *testing.T) {
	bodies := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
		_, _ = io.WriteString(w, "data: [DONE]\n\n")
	}))
	defer server.Close()
	measured := &target{client: client{server: api.Client{URL: server.URL}}}
	require.NoError(t, measured.warmUp(t.Context()))
	require.NoError(t, measured.warmUp(t.Context()))
	require.NotEqual(t, <-bodies, <-bodies)
}
