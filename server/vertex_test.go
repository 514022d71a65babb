package server

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestVertexInstancesGoThroughTheirRoutes(t *testing.T) {
	c := serve(t, "dense", func(s *setup) {
		s.PredictRoute, s.HealthRoute, s.Prefix, s.APIKeys = "/v1/models/m:predict", "/v1/models/m", "/llm", []string{"key"}
	})
	c.URL += "/llm"
	require.Equal(t, "ok", c.Call("/v1/models/m", nil).Get("status").String())
	chat := object{"@requestFormat": "chatCompletions", "messages": []object{message("user", "hi")}, "grammar": script("Yes."), "stream": true}
	request := object{"instances": []any{
		chat, object{"@requestFormat": "/tokenize", "content": "a"}, object{"@requestFormat": "completions"}, object{"@requestFormat": "/models/unload"}, 7,
	}}
	status, _ := c.Try("/v1/models/m:predict", request)
	require.Equal(t, http.StatusUnauthorized, status)

	c.Headers = map[string]string{"X-Api-Key": "key"}
	predictions := c.Call("/v1/models/m:predict", request).Get("predictions")
	require.Equal(t, `["Yes.",1,400,400,400]`, predictions.Get("[0.choices.0.message.content,1.tokens.#,2.error.code,3.error.code,4.error.code]").Raw)
}
