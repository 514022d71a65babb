package connect

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestConnectListsTheModelsThatGenerate(t *testing.T) {
	server := serverOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/v1/models":
			_, _ = io.WriteString(w, `{"data": [
				{"id": "broken", "status": {"failed": true}}, {"id": "cold&new", "status": {}}, {"id": "embedder", "status": {}, "meta": {"n_ctx": 512}},
				{"id": "big", "status": {}, "meta": {"n_ctx": 65536}}, {"id": "small", "aliases": ["fast"], "status": {}, "meta": {"n_ctx": 8192}}],
				"models": [{}, {}, {"capabilities": ["embedding"]}, {"capabilities": ["completion"]}, {}]}`)
		case "/props?model=cold%26new":
			_, _ = io.WriteString(w, `{"default_generation_settings": {"n_ctx": 32768}}`)
		case "/props?model=broken":
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, `{"error": {"message": "cut off"}}`)
		}
	})
	for name, want := range map[string]string{
		"big":      `[["big",65536],["cold&new",65536],["small",8192]]`,
		"fast":     `[["small",8192],["cold&new",8192],["big",65536]]`,
		"cold&new": `[["cold&new",32768],["big",65536],["small",8192]]`,
	} {
		pi, _ := mustConnect(t, "pi", server, "--model", name)
		require.JSONEq(t, want, gjson.Get(pi, "providers.simmer.models.#.[id,contextWindow]").Raw)
	}
	openCode, notes := mustConnect(t, "opencode", server)
	require.JSONEq(t, `["simmer/big",{"context":8192,"output":2048}]`, gjson.Get(openCode, "[model,provider.simmer.models.small.limit]").Raw)
	require.Contains(t, notes, `"cold&new" has not been loaded yet, so it is given the context size of "big"`)
	claude, notes := mustConnect(t, "claude", server, "-m", "small")
	require.Contains(t, claude, "ANTHROPIC_MODEL=small\nexport CLAUDE_CODE_MAX_CONTEXT_TOKENS=8192\n")
	require.Contains(t, notes, `For "big", run connect again with --model`)

	for name, cause := range map[string]string{"embedder": `choose "broken", "cold&new", "big", "small"`, "broken": "cut off"} {
		configuration, _, err := tryConnect(t, nil, "codex", server, "--model", name)
		require.ErrorContains(t, err, cause)
		require.Empty(t, configuration)
	}
}
