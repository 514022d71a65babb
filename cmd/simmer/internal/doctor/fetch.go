package doctor

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const logPath = "/cache/requests"

// Fetch reads the log of a running server. The key may be empty.
func Fetch(ctx context.Context, address, key string) (Report, error) {
	u, err := ServerURL(address)
	if err != nil {
		return Report{}, err
	}
	u.Path += logPath
	status, body, err := get(ctx, u.String(), key)
	switch {
	case err != nil:
		return Report{}, fmt.Errorf("cannot read the server's log: %w", err)
	case status == http.StatusUnauthorized:
		return Report{}, fmt.Errorf("%s: %s: give --api-key with the key that sent the requests", u.Redacted(), refusal(status, body))
	case status != http.StatusOK && status != http.StatusNotFound:
		return Report{}, fmt.Errorf("%s: %s", u.Redacted(), refusal(status, body))
	}
	var entries []entry
	err = json.Unmarshal(body, &entries)
	if status != http.StatusOK || err != nil || slices.ContainsFunc(entries, func(e entry) bool { return e.Cause == "" }) {
		return Report{}, fmt.Errorf("%s has no log of requests (HTTP %d): is this a Simmer server?", u.Redacted(), status)
	}
	slices.Reverse(entries)
	return Report{entries: entries}, nil
}

// ownPath is the end of a path that is the server's own. What is before it belongs to a proxy.
var ownPath = regexp.MustCompile(`((/api)?/v1(/[a-z_/]*)?|/cache(/requests)?|/health|/metrics|/completions?|/chat/completions)?/*$`)

// ServerURL finds a server's root in its address as people paste it: from a browser, or from a client's settings.
func ServerURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return nil, err
	}
	if u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("a server's URL looks like http://HOST:PORT")
	}
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host, Path: ownPath.ReplaceAllString(u.Path, "")}, nil
}

func get(ctx context.Context, address, key string) (status int, body []byte, err error) {
	const patience, mostBytes = 30 * time.Second, 64 << 20
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	if key != "" {
		request.Header.Set("Authorization", "Bearer "+key)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, mostBytes))
	return response.StatusCode, body, err
}

// refusal returns the server's own words, which every protocol has in the same place.
func refusal(status int, body []byte) string {
	return printable(cmp.Or(gjson.GetBytes(body, "error.message").Str, fmt.Sprintf("HTTP %d without an explanation", status)))
}
