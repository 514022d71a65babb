package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/internal/protocol"
)

const (
	chatRoute       = protocol.Chat
	responsesRoute  = protocol.Responses
	messagesRoute   = protocol.Messages
	completionRoute = protocol.Completion
)

// wrappers are the fields in which batches and logs keep a request's body.
var wrappers = []string{"body", "request", "params", "request_body"}

// unwrap finds the body in a record, as it was written, and the route that takes it.
func unwrap(value gjson.Result) (route, body, problem string) {
	address := ""
	for {
		// Logs often keep a body as a string.
		if value.Type == gjson.String && gjson.Valid(value.Str) {
			value = gjson.Parse(value.Str)
		}
		if !value.IsObject() {
			return "", "", "not a JSON object"
		}
		i := slices.IndexFunc(wrappers, func(name string) bool {
			inner := value.Get(name)
			return inner.IsObject() || strings.HasPrefix(strings.TrimSpace(inner.Str), "{")
		})
		if i < 0 || value.Get("messages").Type != gjson.Null {
			break
		}
		address = cmp.Or(value.Get("url").Str, value.Get("path").Str, address)
		value = value.Get(wrappers[i])
	}
	address, _, _ = strings.Cut(address, "?")
	address = strings.TrimRight(address, "/")
	switch route = cmp.Or(routeOfAddress(address), protocol.RouteOf(value)); {
	case strings.HasSuffix(address, "/count_tokens"), strings.HasSuffix(address, "/embeddings"):
		// These look like requests for a reply.
		return "", "", fmt.Sprintf("%s does not use the prompt cache", address)
	case route == "":
		return "", "", `not a request body: it has no "messages", "input" or "prompt"`
	case value.Get("previous_response_id").Str != "":
		return "", "", "previous_response_id cannot be resolved from a file, which has no replies: send the requests to a server and give doctor its URL"
	}
	return route, value.Raw, ""
}

func routeOfAddress(address string) string {
	for _, route := range []string{chatRoute, responsesRoute, messagesRoute} {
		if strings.HasSuffix(address, strings.TrimPrefix(route, "/v1")) {
			return route
		}
	}
	return ""
}
