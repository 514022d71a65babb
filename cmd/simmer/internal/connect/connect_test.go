package connect

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// fakeServer lists its model to anyone, and wants its key, if it has one, on other routes.
func fakeServer(t *testing.T, model string, context int, key string) string {
	name, err := json.Marshal(model)
	require.NoError(t, err)
	return serverOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.TrimPrefix(r.URL.Path, "/api") == "/v1/models":
			_, _ = fmt.Fprintf(w, `{"data":[{"id":%s,"meta":{"n_ctx":%d,"n_ctx_train":262144}}]}`, name, context)
		case key != "" && r.Header.Get("Authorization") != "Bearer "+key:
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func serverOf(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func tryConnect(t *testing.T, env map[string]string, args ...string) (configuration, directions string, err error) {
	var out, notes strings.Builder
	err = run(t.Context(), args, func(name string) string { return env[name] }, &out, &notes)
	return out.String(), notes.String(), err
}

func mustConnect(t *testing.T, args ...string) (configuration, directions string) {
	configuration, directions, err := tryConnect(t, nil, args...)
	require.NoError(t, err)
	return configuration, directions
}

func shellOutput(t *testing.T, script string) string {
	output, err := exec.Command("sh", "-c", script).Output()
	require.NoError(t, err)
	return string(output)
}

func TestConnectSuitsTheLimitsToTheContext(t *testing.T) {
	for context, output := range map[int]int{65536: 16384, 262144: 32000} {
		server := fakeServer(t, "m", context, "")
		for client, lines := range map[string][]string{
			"pi":       {fmt.Sprintf(`"contextWindow": %d, "maxTokens": %d}`, context, output), `"` + server + `/v1"`},
			"opencode": {fmt.Sprintf(`{"context": %d, "output": %d}`, context, output), `"` + server + `/v1"`},
			"codex":    {fmt.Sprintf("window = %d\nmodel_auto_compact_token_limit = %d\n", context, context-output), `"` + server + `/v1"`},
			"claude":   {fmt.Sprintf("CONTEXT_TOKENS=%d\n", context), fmt.Sprintf("OUTPUT_TOKENS=%d\n", output), "URL=" + server + "\n"},
		} {
			configuration, directions := mustConnect(t, client, server)
			for _, line := range lines {
				require.Contains(t, configuration, line)
			}
			require.Contains(t, directions, "Then run: "+client)
			require.NotContains(t, directions, "Warning")
		}
	}
	_, directions := mustConnect(t, "pi", fakeServer(t, "m", 4096, ""))
	require.Contains(t, directions, `{"compaction": {"reserveTokens": 1024, "keepRecentTokens": 1024}}`)
	require.Contains(t, directions, "Warning: a context of 4096 tokens")
}

func TestConnectKeepsNamesAndKeysText(t *testing.T) {
	const model, key = "a \"b\" 'c' \\ $(echo d) `e` {env:HOME} %s é😀\n\x7f", `!echo "it's" \ $HOME {file:x}`
	server := fakeServer(t, model, 65536, key)
	configure := func(client string) string {
		configuration, directions := mustConnect(t, client, server, "--api-key", key)
		require.NotContains(t, directions, key)
		return configuration
	}

	pi := configure("pi")
	require.True(t, gjson.Valid(pi), pi)
	require.Equal(t, model, gjson.Get(pi, "providers.simmer.models.0.id").String())
	printKey, isCommand := strings.CutPrefix(gjson.Get(pi, "providers.simmer.apiKey").String(), "!")
	require.True(t, isCommand)
	require.Equal(t, key, shellOutput(t, printKey))

	openCode := configure("opencode")
	require.True(t, gjson.Valid(openCode), openCode)
	require.NotRegexp(t, `\{(env|file):`, openCode)
	require.Equal(t, "simmer/"+model, gjson.Get(openCode, "model").String())
	require.Contains(t, gjson.Get(openCode, "provider.simmer.models").Map(), model)
	require.Equal(t, key, gjson.Get(openCode, "provider.simmer.options.apiKey").String())

	codex := configure("codex")
	require.Contains(t, codex, `model = "a \"b\" 'c' \\ $(echo d) `+"`e`"+` \u007benv:HOME} %s é😀\u000a\u007f"`+"\n")
	require.Contains(t, codex, `Authorization = "Bearer !echo \"it's\" \\ $HOME \u007bfile:x}"`)

	require.Equal(t, model+key, shellOutput(t, configure("claude")+`printf %s "$ANTHROPIC_MODEL" "$ANTHROPIC_API_KEY"`))
}

func TestConnectFindsTheServer(t *testing.T) {
	server := fakeServer(t, "m", 65536, "k1")
	address, err := url.Parse(server)
	require.NoError(t, err)
	env := map[string]string{"LLAMA_ARG_PORT": address.Port(), "LLAMA_API_KEY": "k1,k2", "LLAMA_ARG_CHAT_TEMPLATE_FILE": "elsewhere"}
	for args, want := range map[string]string{
		"claude":                server,
		"claude --host 0.0.0.0": server,
		"--host :: --api-key k1 claude --port=" + address.Port(): server,
		"claude " + address.Host:                                 server,
		"claude " + server + "/v1/":                              server,
		"claude " + server + "/api/v1":                           server + "/api",
	} {
		configuration, _, err := tryConnect(t, env, strings.Fields(args)...)
		require.NoError(t, err, args)
		require.Contains(t, configuration, "URL="+want+"\nexport ANTHROPIC_API_KEY=k1\n", args)
	}
}

func TestConnectFailsInOneLine(t *testing.T) {
	answering := func(status int, body string) string {
		return serverOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}
	hangingUp := serverOf(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	locked := fakeServer(t, "m", 65536, "key")
	for args, cause := range map[string]string{
		"":                                    "usage:",
		"pi " + locked + " more":              "usage:",
		"cursor " + locked:                    `unknown client "cursor"`,
		"pi --port":                           "--port needs a value",
		"pi ftp://" + locked[len("http://"):]: "not a server's URL",
		"pi " + hangingUp:                     "no server answers at " + hangingUp,
		"pi " + answering(503, "{}"):          "still loading",
		"pi " + answering(404, "a\nb"):        "404 Not Found",
		"pi " + answering(200, "<html>\n"):    "lists no model",
		"pi " + fakeServer(t, "m", 0, ""):     "lists no model",
		"pi " + locked:                        "refuses the API key",
		"pi " + locked + " --api-key wrong":   "refuses the API key",
		"pi " + locked + " --api-key \xff":    "not UTF-8",
	} {
		configuration, directions, err := tryConnect(t, nil, strings.Fields(args)...)
		require.ErrorContains(t, err, cause, args)
		require.NotContains(t, err.Error(), "\n")
		require.Empty(t, configuration+directions)
	}
}
