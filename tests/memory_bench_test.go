package tests

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// largeBodies have about 10 MB each, in the shapes that users send. None fits the tiny model's context.
func largeBodies() []struct{ name, route, body string } {
	const size = 10_000_000
	filled := func(item string) string { return repeated(size/(len(item)+1), item) }
	prose := func(bytes int) string { return `"` + strings.Repeat(`the file, a line\n`, bytes/18) + `"` }
	one, many := `[{"role":"user","content":`+prose(size)+`}]`, `[`+filled(`{"role":"user","content":`+prose(600)+`}`)+`]`
	hello := `[{"role":"user","content":"Hello"}]`
	var properties []string
	for i := range 28 {
		properties = append(properties, fmt.Sprintf(`"p%d":{"type":"string","description":%s}`, i, prose(60)))
	}
	schema := `{"type":"object","properties":{` + strings.Join(properties, ",") + `}}`
	// Tools that repeat a name would count as one, and fit.
	tools := func(format string) string {
		list := make([]string, size/len(schema))
		for i := range list {
			list[i] = fmt.Sprintf(format, i, schema)
		}
		return strings.Join(list, ",")
	}
	image := base64.StdEncoding.EncodeToString(make([]byte, size*3/4))
	call := `{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f","arguments":"{\"a\":[` + repeated(1000, `{\"a\":1}`) + `]}"}}]},{"role":"tool","tool_call_id":"a","content":"done"}`
	return []struct{ name, route, body string }{
		{"chat/one message", chatRoute, `{"messages":` + one + `}`},
		{"chat/many messages", chatRoute, `{"messages":` + many + `}`},
		{"chat/tools", chatRoute, `{"messages":` + hello + `,"tools":[` + tools(`{"type":"function","function":{"name":"f%d","parameters":%s}}`) + `]}`},
		{"chat/calls", chatRoute, `{"messages":[{"role":"user","content":"Hello"},` + filled(call) + `]}`},
		{"chat/calls within the limit", chatRoute, `{"messages":[{"role":"user","content":` + prose(size/2) + `},` + repeated(500, call) + `]}`},
		{"chat/image", chatRoute, `{"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,` + image + `"}}]}]}`},
		{"messages/one message", "/v1/messages", `{"max_tokens":1,"messages":` + one + `}`},
		{"messages/many messages", "/v1/messages", `{"max_tokens":1,"messages":` + many + `}`},
		{"messages/tools", "/v1/messages", `{"max_tokens":1,"messages":` + hello + `,"tools":[` + tools(`{"name":"f%d","input_schema":%s}`) + `]}`},
		{"responses/one message", "/v1/responses", `{"input":` + one + `}`},
		{"responses/many messages", "/v1/responses", `{"input":` + many + `}`},
		{"responses/tools", "/v1/responses", `{"input":"Hello","tools":[` + tools(`{"type":"function","name":"f%d","parameters":%s}`) + `]}`},
		{"completion/text", "/completion", `{"prompt":` + prose(size) + `}`},
		{"completion/tokens", "/completion", `{"prompt":[` + filled(" 100 ") + `]}`},
	}
}

// send is for goroutines other than the test's. It returns the reply's status.
func (p *process) send(route string, body ...string) int {
	var readers []io.Reader
	size := 0
	for _, part := range body {
		readers, size = append(readers, strings.NewReader(part)), size+len(part)
	}
	request, err := http.NewRequestWithContext(p.T.Context(), http.MethodPost, p.URL+route, io.MultiReader(readers...))
	if !assert.NoError(p.T, err) {
		return 0
	}
	request.ContentLength = int64(size)
	response, err := http.DefaultClient.Do(request)
	if !assert.NoError(p.T, err) {
		return 0
	}
	_, _ = io.Copy(io.Discard, response.Body)
	_ = response.Body.Close()
	return response.StatusCode
}

// BenchmarkPeakMemory fails if large requests take a server on a tiny model past its targets.
func BenchmarkPeakMemory(b *testing.B) {
	measure := func(name string, targetMiB int, load func(*process), args ...string) {
		b.Run(name, func(b *testing.B) {
			p := startSimmer(b, "dense", append(args, "--cache-ram", "16", "-t", "1")...)
			load(p)
			peakMiB := p.figure("status", "VmHWM:", 0) >> 10
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(peakMiB), "peak-MiB")
			b.ReportMetric(p.cpuTime().Seconds(), "cpu-s")
			if peakMiB >= targetMiB {
				b.Errorf("the peak is %d MiB, and the target under %d", peakMiB, targetMiB)
			}
		})
	}
	atOnce := func(clients, status int, route string, body func(client int) []string) func(*process) {
		return func(p *process) {
			var sending sync.WaitGroup
			for client := range clients {
				sending.Go(func() { assert.Equal(p.T, status, p.send(route, body(client)...)) })
			}
			sending.Wait()
		}
	}

	measure("60 times 12 MB of variables", 600, func(p *process) {
		filler := strings.Repeat("a", 12_000_000)
		for i := range 60 {
			// The template's source has this variable's name in it, so the value counts as a part of its setting.
			opening := fmt.Sprintf(`{"max_tokens":1,"messages":[{"role":"user","content":"%d"}],"chat_template_kwargs":{"content":"%[1]d`, i)
			require.Equal(p.T, http.StatusOK, p.send(chatRoute, opening, filler, `"}}`))
		}
	})
	for _, c := range largeBodies() {
		args := []string{"--chat-template-file", testkit.Path(b, "server/testdata/tools.jinja"), "--mmproj", testkit.Model(b, "projector")}
		measure("24 at once/"+c.name, 1100, atOnce(24, http.StatusBadRequest, c.route, func(int) []string { return []string{c.body} }), args...)
	}
	// Counting does all the work of a request but the model's.
	const countRoute = chatRoute + "/input_tokens"
	measure("32 agents of 120,000 tokens", 1100, atOnce(32, http.StatusOK, countRoute, func(client int) []string {
		return []string{`{"messages":[{"role":"user","content":"`, randomWords(testkit.Rand(uint64(client)), 120_000), `"}]}`}
	}))
	measure("the largest body", 1100, atOnce(1, http.StatusOK, countRoute, func(int) []string {
		opening := `{"messages":[{"role":"user","content":"` + randomWords(testkit.Rand(1), 3_000_000) + `"}],"user":"`
		return []string{opening, strings.Repeat("a", 128<<20-len(opening)-2), `"}`}
	}))
}
