package bench

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const chatRoute = "/v1/chat/completions"

var web = &http.Client{Transport: &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	MaxIdleConnsPerHost: 4,
	// Servers close idle connections after a few seconds, and a POST that meets that is not sent again.
	IdleConnTimeout: 2 * time.Second,
	// A compressed stream arrives in lumps.
	DisableCompression: true,
}}

// client talks to one server.
type client struct {
	url, key, model string
	// strict is set for a server that refuses fields beyond OpenAI's.
	strict bool
}

// refusal is a reply other than 200.
type refusal struct {
	status int
	words  string
}

func (r refusal) Error() string {
	text := fmt.Sprintf("HTTP %d", r.status)
	if r.words != "" {
		text += fmt.Sprintf(": %.300q", r.words)
	}
	if r.wantsKey() {
		text += ": give the server's key with --api-key"
	}
	return text
}

func (r refusal) wantsKey() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

func errorWords(body gjson.Result) string {
	return cmp.Or(body.Get("error.message").Str, body.Get("error").Str, body.Get("response.error.message").Str, body.Get("message").Str, body.Get("detail").String())
}

// open sends a POST, or a GET if there is no body.
func (c *client) open(ctx context.Context, route, body string) (io.ReadCloser, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.key != "" {
		request.Header.Set("Authorization", "Bearer "+c.key)
	}
	response, err := web.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no server answers: %w", failure.Err)
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		data, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
		return nil, fmt.Errorf("%s: %w", route, refusal{response.StatusCode, errorWords(gjson.ParseBytes(data))})
	}
	return response.Body, nil
}

// call is for routes that compute little, and so must answer soon.
func (c *client) call(ctx context.Context, route, body string) (string, error) {
	const patience, mostBytes = 30 * time.Second, 64 << 20
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := c.open(ctx, route, body)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	data, err := io.ReadAll(io.LimitReader(reply, mostBytes))
	return string(data), err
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
	if r.natural {
		fields["temperature"], fields["stop"] = 0, []string{endOfCode}
	} else {
		// A greedy model repeats random words, and drafts would then pass for fast decoding.
		fields["temperature"], fields["top_p"], fields["seed"] = 2, 1, 1
		if !c.strict {
			fields["top_k"], fields["min_p"], fields["ignore_eos"] = 40, 0, true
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
