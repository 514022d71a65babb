package server

import (
	"slices"

	"simmer/server/internal/native"
	"simmer/server/internal/wire"
)

func (s *Server) stateRoutes() []route {
	return slices.Concat(conversationsAPI{s.holdings, s.keys}.routes(s.guards), pinsAPI{s.holdings}.routes(s.guards), []route{
		{method: "POST", paths: []string{"/slots/{id}"}, serve: withSavedSlots(native.SlotAction), errors: wire.LlamaError},
		{method: "GET", paths: []string{"/lora-adapters"}, serve: withLoRA(native.Adapters), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/lora-adapters"}, serve: withLoRA(native.SetAdapters), errors: wire.LlamaError, guard: s.guards.controls},
	})
}
