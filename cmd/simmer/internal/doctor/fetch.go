package doctor

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"simmer/cmd/simmer/internal/api"
)

const logPath = "/cache/requests"

// fetchReport reads the log of a running server. The key may be empty.
func fetchReport(ctx context.Context, address, key string) (cacheReport, error) {
	root, err := api.RootURL(address)
	if err != nil {
		return cacheReport{}, err
	}
	client, shown := api.Client{URL: root.String(), Key: key}, root.Redacted()+logPath
	// A server with several models has no one answer here.
	properties, _ := client.Call(ctx, "/props", "")
	body, err := client.Call(ctx, logPath, "")
	refused, isRefusal := errors.AsType[api.Refusal](err)
	status := cmp.Or(refused.StatusCode, http.StatusOK)
	switch {
	case err != nil && !isRefusal:
		return cacheReport{}, fmt.Errorf("cannot read the server's log: %w", err)
	case status == http.StatusUnauthorized:
		return cacheReport{}, fmt.Errorf("%s: %s: give --api-key with the key that sent the requests", shown, describeRefusal(status, refused.Message))
	case isRefusal && status != http.StatusNotFound:
		return cacheReport{}, fmt.Errorf("%s: %s", shown, describeRefusal(status, refused.Message))
	}
	var entries []entry
	if isRefusal || json.Unmarshal([]byte(body), &entries) != nil || slices.ContainsFunc(entries, func(e entry) bool { return e.Cause == "" }) {
		return cacheReport{}, fmt.Errorf("%s has no log of requests (HTTP %d): is this a Simmer server?", shown, status)
	}
	slices.Reverse(entries)
	return cacheReport{entries: entries, toolCalls: gjson.Get(properties, "tool_calls.summary").Str}, nil
}

func describeRefusal(status int, message string) string {
	return printable(cmp.Or(message, fmt.Sprintf("HTTP %d without an explanation", status)))
}
