package connect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"simmer/cmd/simmer/internal/api"
	"simmer/cmd/simmer/internal/flags"
)

const (
	// placeholderKey is for a server without keys, as most clients insist on one.
	placeholderKey = "no-key"
	connectTimeout = 10 * time.Second
)

// runningServer is what a client must know of a server.
type runningServer struct {
	// url has no /v1 and no final slash.
	url, key string
	// model is the client's default, and the first of models.
	model
	models []model
}

// locate takes the server's address from the URL, if one is given, and otherwise from the flags.
func locate(c *flags.Config, given []string) (runningServer, error) {
	server := runningServer{key: placeholderKey}
	if keys := c.Server.APIKeys; len(keys) > 0 {
		server.key = keys[0]
	}
	if !utf8.ValidString(server.key) {
		return server, errors.New("the API key is not UTF-8 text")
	}
	address := c.Address()
	if len(given) > 0 {
		address = given[0]
	}
	base, err := api.ParseURL(address)
	if err != nil {
		return server, fmt.Errorf("%q is not a server's URL, such as http://127.0.0.1:8080", api.WithScheme(address))
	}
	// A server that listens on every address is reached at one of them.
	if host := base.Hostname(); host == "" || net.ParseIP(host).IsUnspecified() {
		base.Host = strings.TrimSuffix("127.0.0.1:"+base.Port(), ":")
	}
	// Only /v1 goes, since a gateway may serve under /api, and the agent must be sent there.
	server.url = base.Scheme + "://" + base.Host + strings.TrimSuffix(strings.TrimRight(base.EscapedPath(), "/"), "/v1")
	return server, nil
}

// describe asks the server for its models and their context sizes. The default model's name may be empty.
func (s *runningServer) describe(ctx context.Context, name string, notes io.Writer) error {
	listed, err := s.listModels(ctx)
	if err != nil {
		return err
	}
	// The list of models is public, so only another route shows whether the key works. A gateway may not pass that one on.
	if _, err := s.get(ctx, "/props"); errors.Is(err, errKeyRefused) {
		return err
	}
	return s.setModels(ctx, listed, name, notes)
}

var errKeyRefused = errors.New("give one of its keys with --api-key or LLAMA_API_KEY")

func (s *runningServer) get(ctx context.Context, route string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	body, err := api.Client{URL: s.url, Key: s.key}.Call(ctx, route, "")
	if failure, isSilent := errors.AsType[*url.Error](err); isSilent {
		return "", fmt.Errorf("no server answers at %s (%w): start one, or give its URL", s.url, failure.Err)
	}
	switch refused, isRefusal := errors.AsType[api.Refusal](err); {
	case !isRefusal:
		return body, err
	case refused.StatusCode == http.StatusServiceUnavailable:
		return "", fmt.Errorf("the server at %s is still loading its model: try again when it is ready", s.url)
	case refused.StatusCode == http.StatusUnauthorized:
		return "", fmt.Errorf("the server at %s refuses the API key: %w", s.url, errKeyRefused)
	default:
		return "", fmt.Errorf("%s%s answers %s: is that a Simmer server?", s.url, route, refused.Status)
	}
}
