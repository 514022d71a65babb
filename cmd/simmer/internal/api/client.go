package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// MostConnections is how many connections to one server are kept for reuse.
const MostConnections = 1024

var web = &http.Client{Transport: &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	MaxIdleConnsPerHost: MostConnections,
	// Servers close idle connections after a few seconds, and a POST that meets that is not sent again.
	IdleConnTimeout: 2 * time.Second,
	// A compressed stream arrives in lumps.
	DisableCompression: true,
}}

// Client talks to one server. URL has no final slash, and Key may be empty.
type Client struct{ URL, Key string }

// Open sends a POST, or a GET if there is no body. The error is a Refusal, or a *url.Error if no server answered.
func (c Client) Open(ctx context.Context, route, body string) (io.ReadCloser, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		request.Header.Set("Authorization", "Bearer "+c.Key)
	}
	response, err := web.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		data, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
		return nil, Refusal{response.StatusCode, response.Status, ErrorMessage(gjson.ParseBytes(data))}
	}
	return response.Body, nil
}

// Call is Open for routes that compute little, and so must answer soon. It returns the whole reply.
func (c Client) Call(ctx context.Context, route, body string) (string, error) {
	const timeout, mostBytes = 30 * time.Second, 64 << 20
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := c.Open(ctx, route, body)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	data, err := io.ReadAll(io.LimitReader(reply, mostBytes))
	return string(data), err
}

// Refusal is a reply other than 200.
type Refusal struct {
	StatusCode int
	// Status is such as "404 Not Found".
	Status string
	// Message is the server's own, if it gave one. It may hold control characters.
	Message string
}

func (r Refusal) Error() string {
	if r.Message == "" {
		return fmt.Sprintf("HTTP %d", r.StatusCode)
	}
	return fmt.Sprintf("HTTP %d: %.300q", r.StatusCode, r.Message)
}

// ErrorMessage finds a server's own words in a reply or an event, wherever its kind of server puts them.
func ErrorMessage(body gjson.Result) string {
	return cmp.Or(body.Get("error.message").Str, body.Get("error").Str, body.Get("response.error.message").Str, body.Get("message").Str, body.Get("detail").String())
}
