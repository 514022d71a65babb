package server

import (
	"net/http"

	"simmer/server/internal/anthropic"
	"simmer/server/internal/native"
	"simmer/server/internal/openai"
	"simmer/server/internal/responses"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

func generationRoutes(stored *responses.API) []route {
	return []route{
		{method: "GET", paths: []string{"/slots"}, serve: withSlotStatus(native.Slots), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/tokenize"}, serve: withModel(native.Tokenize), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/detokenize"}, serve: withModel(native.Detokenize), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/completion", "/completions"}, serve: withCompleter(native.Completion), errors: wire.LlamaError, resumable: true},
		{method: "POST", paths: []string{"/infill"}, serve: withCompleter(native.Infill), errors: wire.LlamaError, resumable: true},
		{method: "POST", paths: []string{"/v1/completions"}, serve: withCompleter(openai.TextCompletion), errors: openai.Error, resumable: true},
		{method: "POST", paths: []string{"/apply-template"}, serve: withChatter(openai.ApplyTemplate), errors: openai.Error},
		{method: "POST", paths: []string{"/v1/chat/completions", "/chat/completions"}, serve: withChatter(openai.ChatCompletion), errors: openai.Error, resumable: true},
		{method: "POST", paths: []string{"/v1/responses", "/responses"}, serve: withChatter(stored.Create), errors: openai.Error, resumable: true},
		{method: "POST", paths: []string{"/v1/chat/completions/input_tokens", "/chat/completions/input_tokens"}, serve: withChatter(openai.CountTokens), errors: openai.Error},
		{method: "POST", paths: []string{"/v1/responses/input_tokens", "/responses/input_tokens"}, serve: withChatter(stored.CountTokens), errors: openai.Error},
		{method: "GET", paths: []string{"/v1/responses/{id}"}, handle: stored.Get, errors: openai.Error},
		{method: "DELETE", paths: []string{"/v1/responses/{id}"}, handle: stored.Delete, errors: openai.Error},
		{method: "POST", paths: []string{"/v1/messages"}, serve: withChatter(anthropic.Messages), errors: anthropic.Error, resumable: true},
		{method: "POST", paths: []string{"/v1/messages/count_tokens"}, serve: withChatter(anthropic.CountTokens), errors: anthropic.Error},
	}
}

func (s *Server) streamRoutes() []route {
	forTenant := func(handle func(string, *wire.Reply, *http.Request) error) handler {
		return func(reply *wire.Reply, r *http.Request) error {
			return handle(tenant.Name(r.Context()), reply, r)
		}
	}
	return []route{
		{method: "GET", paths: []string{"/v1/stream"}, handle: forTenant(s.streams.Replay), errors: wire.LlamaError},
		{method: "DELETE", paths: []string{"/v1/stream"}, handle: forTenant(s.streams.Stop), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/v1/streams/lookup"}, handle: forTenant(s.streams.Lookup), errors: wire.LlamaError},
	}
}
