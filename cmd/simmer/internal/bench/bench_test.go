package bench

import (
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// plainServer has only OpenAI's two routes, and a word for a token.
func plainServer(t *testing.T, models string, chat func(w http.ResponseWriter, body gjson.Result)) targetSpec {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":`+models+`}`) })
	routes.HandleFunc("POST "+chatRoute, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		chat(w, gjson.ParseBytes(body))
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return targetSpec{Name: "plain", Shown: server.URL, URL: server.URL}
}

const (
	oneModel  = `[{"id":"m"}]`
	textEvent = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\r\n\r\n"
)

func answer(w http.ResponseWriter, body gjson.Result) {
	tokens := 0
	for _, content := range body.Get("messages.#.content").Array() {
		tokens += 1 + strings.Count(content.Str, " ")
	}
	_, _ = fmt.Fprintf(w, "%sdata:{\"usage\":{\"prompt_tokens\":%d,\"prompt_tokens_details\":{\"cached_tokens\":0}}}\n\ndata: [DONE]\n\n", textEvent, tokens)
}

func runOn(t *testing.T, target targetSpec, list string, options runOptions) (table string, results gjson.Result, err error) {
	var out strings.Builder
	options.Targets, options.Repeats, options.Out, options.Progress = []targetSpec{target}, 1, &out, io.Discard
	options.JSON = filepath.Join(t.TempDir(), "results.json")
	options.Workloads, err = parseWorkloads(list, 1)
	require.NoError(t, err)
	err = measureAll(t.Context(), options)
	data, _ := os.ReadFile(options.JSON)
	return out.String(), gjson.ParseBytes(data), err
}

func TestEveryWorkloadRunsOnAServerThatKnowsOnlyOpenAIsFields(t *testing.T) {
	strict := plainServer(t, oneModel, func(w http.ResponseWriter, body gjson.Result) {
		if body.Get("ignore_eos").Exists() || body.Get("model").Str != "m" {
			http.Error(w, `{"error":{"message":"unknown field"}}`, http.StatusBadRequest)
			return
		}
		answer(w, body)
	})
	table, results, err := runOn(t, strict, "all", runOptions{})
	require.NoError(t, err)
	require.Len(t, results.Get("workloads").Array(), len(workloads)-1, "all but traces")
	require.Equal(t, `["restart"]`, results.Get("workloads.#(repeats==0)#.name").Raw)
	require.Contains(t, table, "estimated from characters")
	// With no cache, 4 sub-agents prefill their shared prompt 4 times.
	require.InDelta(t, 4*1535.0/(1500+4*35), results.Get(`workloads.#(name=="agents").figures.#(name=="prefilled_over_least").targets.0.median`).Float(), 0.05)
}

func TestTheSessionAtFullSize(t *testing.T) {
	chosen, err := parseWorkloads("turns", 1)
	require.NoError(t, err)
	s, _ := (&benchmark{tokensPerWord: 1}).write(chosen[0], 1)
	sent := 0
	for _, step := range s.steps {
		for _, m := range step.requests[0].messages {
			sent += 1 + strings.Count(m.Content, " ")
		}
	}
	require.Equal(t, 13_775_000, sent)
}

func TestAServerThatCannotBeMeasuredIsNamed(t *testing.T) {
	replying := func(text string) targetSpec {
		return plainServer(t, oneModel, func(w http.ResponseWriter, _ gjson.Result) { _, _ = io.WriteString(w, text) })
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	for cause, target := range map[string]targetSpec{
		"no server answers":                 {Name: "plain", URL: gone.URL},
		"did not answer with a stream":      replying("<html>"),
		"ended before the reply did":        replying(textEvent),
		`failed in its stream: "no memory"`: replying(textEvent + `data: {"error":{"message":"no memory"}}` + "\n\n"),
		`-m NAME': ["a","b"]`:               plainServer(t, `[{"id":"a"},{"id":"b"}]`, answer),
	} {
		_, _, err := runOn(t, target, "decode", runOptions{})
		require.ErrorContains(t, err, "plain: ")
		require.ErrorContains(t, err, cause)
	}
}

func TestAFailedWorkloadCostsOnlyItself(t *testing.T) {
	small := plainServer(t, oneModel, func(w http.ResponseWriter, body gjson.Result) {
		if len(body.Raw) > 2000 {
			http.Error(w, `{"error":"too long"}`, http.StatusBadRequest)
			return
		}
		answer(w, body)
	})
	table, results, err := runOn(t, small, "prefill,decode", runOptions{})
	require.EqualError(t, err, "failed: prefill")
	require.Contains(t, table, `HTTP 400: "too long"`)
	require.Equal(t, "[0,1]", results.Get("workloads.#.repeats").Raw)
}

func TestTheChartKeepsNamesAsText(t *testing.T) {
	target := plainServer(t, `[{"id":"<b>&\u001b"}]`, answer)
	path := filepath.Join(t.TempDir(), "chart.svg")
	_, _, err := runOn(t, target, "turns:0.01", runOptions{Chart: path})
	require.NoError(t, err)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"g>text"`
		Line  struct {
			Points string `xml:"points,attr"`
		} `xml:"g>polyline"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	require.Contains(t, svg.Texts, "plain, <b>&")
	require.Len(t, strings.Fields(svg.Line.Points), 10+1)
}

func TestAReplayedRequestKeepsItsOrderAndAsksForAShortStream(t *testing.T) {
	r := recordedRequest{Route: chatRoute, Body: tagged(`{"tools":[{"z":1,"function":{"description":"D"},"a":2}],"max_completion_tokens":9,"messages":[{"content":"S"}]}`, "T")}
	_, body := r.streamed(32)
	require.Equal(t, `{"tools":[{"z":1,"function":{"description":"TD"},"a":2}],"messages":[{"content":"TS"}],"stream_options":{"include_usage":true},"max_tokens":9,"stream":true}`, body)
}
