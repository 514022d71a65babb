package bench

import (
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// recordedRequest is a request from a user's file.
type recordedRequest struct {
	// Place is where the file has it.
	Place, Route, Body string
}

// replayWorkload is the workload that sends recorded requests, one after another.
func replayWorkload(requests []recordedRequest, scale float64) workload {
	return workload{name: "replay", scale: scale, charted: true, metrics: sessionMetrics, write: func(s *script) string {
		tag, reply := fmt.Sprintf("%08d\n", s.random.IntN(1e8)), s.scaled(32)
		for _, r := range requests {
			r.Body = tagged(r.Body, tag)
			s.steps = append(s.steps, step{requests: []request{{role: "turn", reply: reply, recorded: &r}}})
		}
		return describe("%d recorded requests, with replies of up to %d tokens", len(requests), reply)
	}}
}

// tagged puts a tag before each text that a template may render first, so that no earlier run's cache serves this one.
func tagged(body, tag string) string {
	// Servers look for a header in the first of several system blocks.
	lastSystem := fmt.Sprintf("system.%d.text", max(0, gjson.Get(body, "system.#").Int()-1))
	for _, path := range []string{
		"tools.0.function.description", "tools.0.description", "system", lastSystem, "instructions", "prompt", "prompt.0",
		"messages.0.content", "messages.0.content.0.text", "input", "input.0.content", "input.0.content.0.text",
	} {
		if text := gjson.Get(body, path); text.Type == gjson.String {
			body = with(body, path, tag+text.Str)
		}
	}
	return body
}

// with sets a field, and keeps the order of the others, which is prompt text.
func with(body, path string, value any) string {
	// Only a malformed path can fail, or a field of the wrong type, which the server will name.
	if changed, err := sjson.Set(body, path, value); err == nil {
		return changed
	}
	return body
}

// streamed returns the route and body that ask for a stream of at most reply tokens.
func (r *recordedRequest) streamed(reply int) (route, body string) {
	route, body, limit := r.Route, r.Body, "max_tokens"
	for _, name := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"} {
		if own := gjson.Get(body, name).Int(); own > 0 {
			reply = min(reply, int(own))
		}
		body, _ = sjson.Delete(body, name)
	}
	switch route {
	case "/v1/responses":
		limit = "max_output_tokens"
	case "/completion":
		route = "/v1/completions"
		fallthrough
	case chatRoute:
		body = with(body, "stream_options.include_usage", true)
	}
	return route, with(with(body, limit, reply), "stream", true)
}
