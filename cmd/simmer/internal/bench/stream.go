package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/api"
)

var acceptedFromSource = regexp.MustCompile(`^draft_(\w+)_n_accepted$`)

// exchange is a request as it was measured. A count that the server did not report is nil.
type exchange struct {
	Role      string  `json:"role"`
	Step      int     `json:"step"`
	Agent     int     `json:"agent,omitzero"` // from 1, in a step of agents
	Wait      float64 `json:"first_token_seconds"`
	Seconds   float64 `json:"seconds"`
	Prompt    *int    `json:"prompt_tokens,omitzero"`
	Cached    *int    `json:"cached_tokens,omitzero"`
	Least     *int    `json:"least_tokens,omitzero"`
	Generated int     `json:"generated_tokens"`
	Drafted   *int    `json:"drafted_tokens,omitzero"`
	// DraftedBy has the parts of Drafted, by their source.
	DraftedBy map[string]int `json:"drafted_tokens_by_source,omitzero"`

	// first is when the wait ended, and arrivals when each event with output came.
	first    time.Time
	arrivals []time.Time
	text     string
}

// outputPaths are where the events of chat completions, completions, Messages and Responses have output.
var outputPaths = []string{
	"choices.0.delta.content", "choices.0.delta.reasoning_content", "choices.0.delta.reasoning", "choices.0.delta.tool_calls.0.function.name",
	"choices.0.delta.tool_calls.0.function.arguments", "choices.0.text", "delta.text", "delta.thinking", "delta.partial_json", "content_block.name", "delta",
}

// stream sends a request and times its events.
func (c *client) stream(ctx context.Context, route, body string) (e exchange, err error) {
	began := time.Now()
	reply, err := c.server.Open(ctx, route, body)
	if err != nil {
		return e, explain(route, err)
	}
	defer reply.Close()
	var text strings.Builder
	var finished time.Time
	lines := bufio.NewScanner(reply)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		now := time.Now()
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		if !isData {
			continue
		}
		event := gjson.Parse(data)
		if event.Get("error").Type != gjson.Null || event.Get("type").Str == "error" || event.Get("type").Str == "response.failed" {
			return e, fmt.Errorf("%s failed in its stream: %.300q", route, api.ErrorMessage(event))
		}
		if output := outputOf(event); output != "" {
			e.arrivals = append(e.arrivals, now)
			text.WriteString(output)
		}
		if finished.IsZero() && (isLast(event) || strings.TrimSpace(data) == "[DONE]") {
			finished = now
		}
		e.readCounts(event)
	}
	switch {
	case lines.Err() != nil:
		return e, fmt.Errorf("%s: the stream broke off: %w", route, lines.Err())
	case finished.IsZero() && len(e.arrivals) > 0:
		return e, errors.New(route + ": the stream ended before the reply did")
	case finished.IsZero():
		return e, errors.New(route + " did not answer with a stream: is this an OpenAI-compatible server?")
	}
	// A reply may have no text.
	e.first = append(e.arrivals, finished)[0]
	e.Wait, e.Seconds, e.text = e.first.Sub(began).Seconds(), finished.Sub(began).Seconds(), text.String()
	if e.Generated == 0 {
		e.Generated = len(e.arrivals)
	}
	return e, nil
}

func outputOf(event gjson.Result) string {
	for _, path := range outputPaths {
		if output := event.Get(path).Str; output != "" {
			return output
		}
	}
	return ""
}

func isLast(event gjson.Result) bool {
	kind := event.Get("type").Str
	return event.Get("choices.0.finish_reason").Str != "" || kind == "message_stop" || kind == "response.completed" || kind == "response.incomplete"
}

// readCounts takes the counts that an event has, in any of the protocols.
func (e *exchange) readCounts(event gjson.Result) {
	read := func(into **int, from gjson.Result, paths ...string) {
		for _, path := range paths {
			if value := from.Get(path); value.Type == gjson.Number {
				*into = new(int(value.Int()))
			}
		}
	}
	read(&e.Cached, event, "timings.cache_n")
	read(&e.Drafted, event, "timings.draft_n_accepted")
	for name, count := range event.Get("timings").Map() {
		if source := acceptedFromSource.FindStringSubmatch(name); source != nil {
			if e.DraftedBy == nil {
				e.DraftedBy = map[string]int{}
			}
			e.DraftedBy[source[1]] = int(count.Int())
		}
	}
	for _, path := range []string{"usage", "message.usage", "response.usage"} {
		usage := event.Get(path)
		if !usage.IsObject() {
			continue
		}
		read(&e.Prompt, usage, "prompt_tokens", "input_tokens")
		read(&e.Cached, usage, "prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cache_read_input_tokens")
		// Messages counts the parts of the input apart.
		if usage.Get("input_tokens").Type == gjson.Number {
			*e.Prompt += int(usage.Get("cache_read_input_tokens").Int() + usage.Get("cache_creation_input_tokens").Int())
		}
		e.Generated = max(e.Generated, int(usage.Get("completion_tokens").Int()), int(usage.Get("output_tokens").Int()))
	}
}
