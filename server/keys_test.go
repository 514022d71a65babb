package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

func TestKeysShareNothingUnlessTheServerSaysSo(t *testing.T) {
	for _, shared := range []bool{false, true} {
		owner := serve(t, "dense", withSlotDir(t.TempDir()), func(s *setup) { s.APIKeys, s.SharedCache = []string{"one", "two"}, shared })
		other := owner
		owner.Headers, other.Headers = map[string]string{"X-Api-Key": "one"}, map[string]string{"X-Api-Key": "two"}
		request := object{"prompt": testkit.Tokens(testkit.Rand(1), 100), "n_predict": 1, "id_slot": 0}
		owner.Call("/completion", request)
		owner.Call("/slots/0?action=save", file("mine"))
		stored := owner.Call("/v1/responses", object{"input": "Hello", "max_output_tokens": 1, "id_slot": 1}).Get("id").String()

		allowed := func(path string, body any) bool {
			status, _ := other.Try(path, body)
			return status == http.StatusOK
		}
		require.Equal(t, shared, len(other.Call("/cache/requests", nil).Array()) > 0)
		require.Equal(t, shared, allowed("/v1/responses/"+stored, nil))
		require.Equal(t, shared, other.Call("/slots/0?action=save", file("theirs")).Get("n_saved").Int() > 0)
		require.Equal(t, shared, allowed("/slots/0?action=restore", file("mine")))
		require.Equal(t, shared, allowed("/slots/0?action=save", file("mine")))
		require.Equal(t, shared, other.Call("/completion", request).Get("timings.cache_n").Int() > 0)
		other.Call("/slots/0?action=erase", object{})
		require.Equal(t, shared, owner.Call("/completion", request).Get("timings.cache_n").Int() == 0)
	}
}

func TestAPageElsewhereCannotReachPromptsOrSlots(t *testing.T) {
	status := func(options Options, method, url string, headers ...string) int {
		request, reply := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		New(options).ServeHTTP(reply, request)
		return reply.Code
	}
	for host, want := range map[string]int{
		"localhost:8080": 200, "127.0.0.1": 200, "[::1]:8080": 200, "gpu-box": 200, "box.local:80": 200, "LLM.example.org": 200,
		"rebound.example.com:8080": 403, "localhost.example.com": 403,
	} {
		require.Equal(t, want, status(Options{AllowedHosts: []string{"llm.example.org"}}, "GET", "http://"+host+"/cache/requests"), host)
		for path, method := range map[string]string{"/v1/stream": "GET", "/v1/streams/lookup": "POST"} {
			got := status(Options{AllowedHosts: []string{"llm.example.org"}}, method, "http://"+host+path)
			require.Equal(t, want == 403, got == 403, host+path)
		}
	}
	require.Equal(t, 200, status(Options{APIKeys: []string{"one"}}, "GET", "http://llm.example.org/cache/requests", "X-Api-Key", "one"))
	require.Equal(t, 403, status(Options{}, "POST", "http://localhost/slots/0?action=erase", "Sec-Fetch-Site", "cross-site"))
}
