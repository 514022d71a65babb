package pins

import (
	"bytes"
	"encoding/json/jsontext"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"simmer/internal/protocol"
	"simmer/server/internal/anthropic"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/openai"
	"simmer/server/internal/responses"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// maxRequestBytes is some million tokens.
const maxRequestBytes = 4 << 20

// Definition is what to pin. It is text, so it holds under any template, adapters and engine.
type Definition struct {
	Name string `json:"name"`
	// Audience is the namespace that the pin serves, or empty for all.
	Audience string `json:"audience"`
	// Request is a body for Route, with an empty conversation.
	Route   string         `json:"route"`
	Request jsontext.Value `json:"request"`
}

var readers = map[string]func(*generate.Chatter, *http.Request) (chat.Conversation, generate.Params, error){
	protocol.Chat: openai.Read, protocol.Messages: anthropic.Read, protocol.Responses: responses.Read,
}

// Define takes a request's body, and leaves out its conversation and who sent it. If route is empty, the body's shape decides.
func Define(name, route string, body []byte) (Definition, error) {
	if err := wire.Unmarshal(body, &struct{}{}); err != nil {
		return Definition{}, err
	}
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if route == "" {
		route = protocol.RouteOf(gjson.ParseBytes(body))
	}
	if readers[route] == nil {
		return Definition{}, fault.Invalid("it must be a request for %s, %s or %s", protocol.Chat, protocol.Responses, protocol.Messages)
	}
	turns := "messages"
	if route == protocol.Responses {
		turns = "input"
	}
	// These fail only on a bad path.
	body, _ = sjson.SetRawBytes(body, turns, withoutConversation(gjson.GetBytes(body, turns)))
	for _, field := range []string{"cache_salt", "metadata", "client_metadata", "user", "safety_identifier", "prompt_cache_key", "previous_response_id"} {
		body, _ = sjson.DeleteBytes(body, field)
	}
	if len(body) > maxRequestBytes {
		return Definition{}, fault.Invalid("its system prompt and tools are over %d MiB", maxRequestBytes>>20)
	}
	return Definition{Name: name, Route: route, Request: body}, nil
}

// withoutConversation keeps what comes before the first turn, and adds a question, which a request must have.
func withoutConversation(turns gjson.Result) []byte {
	var kept []string
	for _, turn := range turns.Array() {
		if role := turn.Get("role").Str; role != "system" && role != "developer" {
			break
		}
		kept = append(kept, turn.Raw)
	}
	return []byte("[" + strings.Join(append(kept, `{"role":"user","content":"?"}`), ",") + "]")
}

// render returns the prefix as a request would have it now.
func (d Definition) render(chatter *generate.Chatter) (slots.PinRequest, error) {
	read := readers[d.Route]
	if read == nil {
		return slots.PinRequest{}, fault.Invalid("%q is no route of a chat protocol", d.Route)
	}
	r := &http.Request{Method: http.MethodPost}
	wire.SetBody(r, d.Request)
	c, p, err := read(chatter, r)
	if err != nil {
		return slots.PinRequest{}, err
	}
	head, err := chatter.Head(c, p)
	return slots.PinRequest{Name: d.Name, Audience: d.Audience, Tokens: head.Tokens, Marks: head.Marks, Adapters: chatter.Adapters.Applied(p.Placement)}, err
}
