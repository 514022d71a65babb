package api

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPastedAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"localhost:8080":                          "http://localhost:8080",
		"[::1]:8080/cache/#top":                   "http://[::1]:8080",
		"http://a.test/cache/requests":            "http://a.test",
		"http://a.test/api/v1/":                   "http://a.test",
		"https://a.test/llm/v1/chat/completions":  "https://a.test/llm",
		"https://a.test/cache-server/v1beta/?x=1": "https://a.test/cache-server/v1beta",
	} {
		u, err := RootURL(address)
		require.NoError(t, err)
		require.Equal(t, want, u.String())
	}
}
