package serve

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestTheListOfModelsShowsTheirSetupOnlyToAKey(t *testing.T) {
	m := serveManaged(t, "--api-key", "one")
	stranger := m.Client
	m.Headers = map[string]string{"X-Api-Key": "one"}
	m.writePresets("[a]\nchat-template-kwargs = {\"team\": \"s3cret\"}\n[b]\nlora = /absent/s3cret.gguf\n")
	m.statuses("?reload=1")
	status, _ := m.Try("/completion", testkit.Object{"model": "b", "prompt": "a"})
	require.Equal(t, http.StatusInternalServerError, status)

	require.Contains(t, m.Call("/v1/models/a", nil).Get("status.args").Raw, "s3cret")
	require.Contains(t, m.Call("/v1/models/b", nil).Get("status.error").Str, "s3cret")
	for _, path := range []string{"/models", "/v1/models", "/v1/models/a", "/v1/models/b"} {
		require.NotContains(t, stranger.Call(path, nil).Raw, "s3cret", path)
	}
	require.True(t, stranger.Call("/v1/models/b", nil).Get("status.failed").Bool())
}
