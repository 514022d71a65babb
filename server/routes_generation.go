package server

import (
	"net/http"

	"simmer/server/internal/anthropic"
	"simmer/server/internal/infer"
	"simmer/server/internal/native"
	"simmer/server/internal/openai"
	"simmer/server/internal/responses"
	"simmer/server/internal/wire"
)

func generationRoutes() []route {
	stored := responses.New()
	return []route{
		{method: "GET", paths: []string{"/slots"}, handle: native.Slots, errors: wire.LlamaError},
		{method: "POST", paths: []string{"/tokenize"}, handle: native.Tokenize, errors: wire.LlamaError},
		{method: "POST", paths: []string{"/detokenize"}, handle: native.Detokenize, errors: wire.LlamaError},
		{method: "POST", paths: []string{"/completion", "/completions"}, handle: native.Completion, errors: wire.LlamaError, resumable: true},
		{method: "POST", paths: []string{"/infill"}, handle: native.Infill, errors: wire.LlamaError, resumable: true},
		{method: "POST", paths: []string{"/v1/completions"}, handle: openai.TextCompletion, errors: openai.Error, resumable: true},
		{method: "POST", paths: []string{"/apply-template"}, handle: openai.ApplyTemplate, errors: openai.Error},
		{method: "POST", paths: []string{"/v1/chat/completions", "/chat/completions"}, handle: openai.ChatCompletion, errors: openai.Error, resumable: true},
		{method: "POST", paths: []string{"/v1/responses", "/responses"}, handle: stored.Create, errors: openai.Error, resumable: true},
		{method: "POST", paths: []string{"/v1/chat/completions/input_tokens", "/chat/completions/input_tokens"}, handle: openai.CountTokens, errors: openai.Error},
		{method: "POST", paths: []string{"/v1/responses/input_tokens", "/responses/input_tokens"}, handle: stored.CountTokens, errors: openai.Error},
		{method: "GET", paths: []string{"/v1/responses/{id}"}, handle: stored.Get, errors: openai.Error, modelless: true},
		{method: "DELETE", paths: []string{"/v1/responses/{id}"}, handle: stored.Delete, errors: openai.Error, modelless: true},
		{method: "POST", paths: []string{"/v1/messages"}, handle: anthropic.Messages, errors: anthropic.Error, resumable: true},
		{method: "POST", paths: []string{"/v1/messages/count_tokens"}, handle: anthropic.CountTokens, errors: anthropic.Error},
	}
}

func (s *Server) streamRoutes() []route {
	forTenant := func(handle func(string, *wire.Reply, *http.Request) error) func(*infer.Backend, *wire.Reply, *http.Request) error {
		return func(_ *infer.Backend, reply *wire.Reply, r *http.Request) error {
			return handle(infer.Tenant(r.Context()), reply, r)
		}
	}
	return []route{
		{method: "GET", paths: []string{"/v1/stream"}, handle: forTenant(s.streams.Replay), errors: wire.LlamaError, modelless: true},
		{method: "DELETE", paths: []string{"/v1/stream"}, handle: forTenant(s.streams.Stop), errors: wire.LlamaError, modelless: true},
		{method: "POST", paths: []string{"/v1/streams/lookup"}, handle: forTenant(s.streams.Lookup), errors: wire.LlamaError, modelless: true},
	}
}
