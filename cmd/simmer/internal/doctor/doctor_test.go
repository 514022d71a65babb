package doctor

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server"
	"simmer/slots"
)

func doctorSays(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := run(t.Context(), args, func(string) string { return "" }, strings.NewReader(stdin), &out)
	return out.String(), err
}

func doctorFile(t *testing.T, name, text string) string {
	t.Helper()
	name = filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// clockTurns is a conversation whose system prompt starts with the time.
func clockTurns(n int) []string {
	var rules strings.Builder
	for i := range 40 {
		fmt.Fprintf(&rules, `Rule %d: read the file before you change it.\n`, i)
	}
	var bodies []string
	history := `{"role":"user","content":"Hello"}`
	for i := range n {
		bodies = append(bodies, fmt.Sprintf(`{"max_tokens":1,"messages":[{"role":"system","content":"Time: 10:0%d\u001b[2J\n%s"},%s]}`, i, &rules, history))
		history += fmt.Sprintf(`,{"role":"assistant","content":"Answer %d"},{"role":"user","content":"Question %d"}`, i, i)
	}
	return bodies
}

func TestDoctorAgreesWithARunningServer(t *testing.T) {
	model := testkit.Model(t, "dense")
	weights, err := llama.Load(model, llama.ModelOptions{})
	require.NoError(t, err)
	defer weights.Close()
	pool, err := weights.NewContext(llama.ContextOptions{Size: 4096, BatchSize: 512, Threads: 1})
	require.NoError(t, err)
	defer pool.Close()
	scheduler, err := slots.Start(pool, slots.Options{NoIdleWork: true})
	require.NoError(t, err)
	defer func() { require.NoError(t, scheduler.Close(context.Background())) }()
	handler := server.New(server.Options{APIKeys: []string{"one", "two"}, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, handler.SetModel(server.Model{Path: model, Model: weights, Scheduler: scheduler, Sampling: weights.Sampling(), NoIdlePrefill: true}))
	web := httptest.NewServer(handler)
	defer web.Close()
	send := func(method, path, body string) gjson.Result {
		request, reply := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set("X-Api-Key", "one")
		handler.ServeHTTP(reply, request)
		require.Equal(t, http.StatusOK, reply.Code, reply.Body.String())
		return gjson.Parse(reply.Body.String())
	}
	for _, body := range clockTurns(2) {
		send(http.MethodPost, "/v1/chat/completions", body)
	}
	miss := send(http.MethodGet, "/cache/requests", "").Get("0")
	require.Greater(t, miss.Get("lost_tokens").Int(), int64(400))
	example := fmt.Sprintf("message 0, token %d: ", miss.Get("divergence.token").Int())

	address := strings.TrimPrefix(web.URL, "http://")
	host, port, _ := strings.Cut(address, ":")
	for _, target := range [][]string{{web.URL}, {address}, {web.URL + "/v1/"}, {address + "/cache"}, {"--host", host, "--port", port}} {
		out, err := doctorSays(t, "", append(target, "--api-key", "one")...)
		require.NoError(t, err)
		require.Contains(t, strings.ReplaceAll(out, ",", ""), fmt.Sprintf("1. volatile_text: 1 request %d tokens lost", miss.Get("lost_tokens").Int()))
		require.Contains(t, out, "request 2 against request 1, "+example)
		require.Contains(t, out, `10:01\x1b[2J`)
		require.NotContains(t, out, "\x1b")
	}

	out, err := doctorSays(t, strings.Join(clockTurns(2), "\n"), "-", "-m", model)
	require.NoError(t, err)
	require.Contains(t, strings.ReplaceAll(out, ",", ""), fmt.Sprintf("1. volatile_text: 1 request %d tokens lost\n", miss.Get("lost_tokens").Int()))
	require.Contains(t, out, "line 2 against line 1, "+example)

	out, err = doctorSays(t, "", "--api-key", "one,two", web.URL)
	require.NoError(t, err)
	require.Contains(t, out, "API key 1 of 2: 2 requests")
	require.Contains(t, out, "API key 2 of 2: The server's log has no requests yet")
	_, err = doctorSays(t, "", web.URL)
	require.ErrorContains(t, err, "Invalid API Key: give --api-key")

	// The model in a server's environment does not turn this into a check of its template.
	var report strings.Builder
	env := map[string]string{"LLAMA_ARG_MODEL": model, "LLAMA_ARG_HOST": host, "LLAMA_ARG_PORT": port, "LLAMA_API_KEY": "one"}
	require.NoError(t, run(t.Context(), nil, func(name string) string { return env[name] }, nil, &report))
	require.Contains(t, report.String(), "2 requests")
}

func TestDoctorTriesARemedyOnAFile(t *testing.T) {
	model, file := testkit.Model(t, "dense"), doctorFile(t, "requests.jsonl", strings.Join(clockTurns(5), "\n"))
	out, err := doctorSays(t, "", "-m", model, file)
	require.NoError(t, err)
	require.Contains(t, out, "1. volatile_text: 4 requests")
	require.Contains(t, out, "line 5 against line 4")

	out, err = doctorSays(t, "", "--stabilize", "volatile", file, "--model="+model)
	require.NoError(t, err)
	require.Regexp(t, `^5 requests, [5-8]\d\.\d% of`, out)
}

func TestDoctorChecksATemplate(t *testing.T) {
	out, err := doctorSays(t, "", "-m", testkit.Model(t, "dense"))
	require.NoError(t, err)
	require.Contains(t, out, "renders old turns stably.")

	file := doctorFile(t, "T.JINJA", "\ufeff{% if not steady %}{{ messages | length }} messages{% endif %}{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}")
	for _, args := range [][]string{{file}, {"--chat-template-file", file}} {
		out, err = doctorSays(t, "", args...)
		require.NoError(t, err)
		require.Contains(t, out, "rewrites earlier text in 3 of 4 situations")
		require.Contains(t, out, "REWRITTEN  a new question\n   before  \"4 messages<system>")
		require.Contains(t, out, "stable     a new conversation a day later")
	}
	out, err = doctorSays(t, "", file, "--chat-template-kwargs", `{"steady":true}`)
	require.NoError(t, err)
	require.Contains(t, out, "The template renders old turns stably.")
}

func TestDoctorNamesAMistake(t *testing.T) {
	model, file := testkit.Model(t, "dense"), doctorFile(t, "a.json", "\n{\"messages\": 1}")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") }))
	defer other.Close()
	for want, args := range map[string][]string{
		"give -m FILE":                      {file},
		"line 2: messages must be an array": {file, "-m", model},
		"no such file":                      {file + "l", "-m", model},
		"there are no requests":             {"-", "-m", model},
		"takes one URL or file":             {file, file},
		"a model goes after -m":             {model},
		"uses its own model":                {other.URL, "-m", model},
		"is this a Simmer server?":          {other.URL},
		"does not compile":                  {"--chat-template", "{{ a }}{% if %}"},
		"renders none":                      {"--chat-template", "{{ raise_exception('no') }}"},
	} {
		_, err := doctorSays(t, "", args...)
		require.ErrorContains(t, err, want)
	}
}
