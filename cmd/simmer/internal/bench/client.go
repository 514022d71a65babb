package bench

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"simmer/cmd/simmer/internal/api"
)

const chatRoute = "/v1/chat/completions"

// client talks to one server.
type client struct {
	server api.Client
	model  string
	// strict is set for a server that refuses fields beyond OpenAI's.
	strict bool
}

func (c *client) call(ctx context.Context, route, body string) (string, error) {
	reply, err := c.server.Call(ctx, route, body)
	return reply, explain(route, err)
}

// explain says of the error of a request, which may be nil, where it arose and what may help.
func explain(route string, err error) error {
	if failure, isSilent := errors.AsType[*url.Error](err); isSilent {
		return fmt.Errorf("no server answers: %w", failure.Err)
	}
	switch refused, isRefusal := errors.AsType[api.Refusal](err); {
	case !isRefusal:
		return err
	case refused.StatusCode == http.StatusUnauthorized || refused.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%s: %w: give the server's key with --api-key", route, err)
	}
	return fmt.Errorf("%s: %w", route, err)
}

// encode returns a request's route and body.
func (c *client) encode(r request) (route, body string) {
	if r.recorded != nil {
		route, body = r.recorded.streamed(r.reply)
		if c.model != "" {
			body = with(body, "model", c.model)
		}
		return route, body
	}
	fields := map[string]any{"messages": r.messages, "max_tokens": r.reply, "stream": true, "stream_options": map[string]bool{"include_usage": true}}
	if c.model != "" {
		fields["model"] = c.model
	}
	if !r.natural && !c.strict {
		fields["ignore_eos"] = true
	}
	switch {
	case r.natural:
		fields["temperature"], fields["stop"] = 0, []string{endOfCode}
	case r.greedy:
		fields["temperature"] = 0
	default:
		// A greedy model repeats random words, and drafts would then pass for fast decoding.
		fields["temperature"], fields["top_p"], fields["seed"] = 2, 1, 1
		if !c.strict {
			fields["top_k"], fields["min_p"] = 40, 0
		}
	}
	// These are strings of UTF-8, numbers and lists of them, which cannot fail.
	data, _ := json.Marshal(fields, json.Deterministic(true))
	return chatRoute, string(data)
}

// settle gives a Simmer server time for its background work, as an agent does while it runs a tool.
// Other servers report none.
func (c *client) settle(ctx context.Context, patience time.Duration) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		metrics, _ := c.call(ctx, "/metrics", "")
		busy := func(name string) bool {
			return strings.Contains(metrics, "\n"+name+" ") && !strings.Contains(metrics, "\n"+name+" 0\n")
		}
		if !busy("simmer_idle_prefills_pending") && !busy("simmer_cache_unsaved") {
			return
		}
	}
}
