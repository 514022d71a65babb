package native

import (
	"maps"
	"net/http"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
	"simmer/server/internal/loaded"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// Properties describes a loaded model and its resolved defaults, for /props.
func Properties(m *loaded.Model, defaults generate.Params) wire.Object {
	properties := wire.Object{
		"default_generation_settings": wire.Object{"params": settings(defaults).withoutText(), "n_ctx": m.ContextSize()},
		"total_slots":                 m.Shape.Slots,
		"model_alias":                 m.Name(),
		"model_ftype":                 m.Info.FileType,
		"model_path":                  m.Path,
		"modalities":                  wire.Object{"vision": m.TakesImages(), "audio": false, "video": false},
		"media_marker":                chat.MediaMarker,
		"endpoint_slots":              true,
		"endpoint_props":              false,
		"endpoint_metrics":            true,
		"chat_template":               m.Template.Source(),
		"bos_token":                   m.Vocab.Piece(m.Vocab.BOS()),
		"eos_token":                   m.Vocab.Piece(m.Vocab.EOS()),
		"build_info":                  m.Build,
		"is_sleeping":                 false,
		"chat_template_caps":          m.Template.Capabilities(),
		"ui_settings":                 wire.Object{},
		"webui_settings":              wire.Object{},
		"cors_proxy_enabled":          false,
	}
	if origin := m.CallOrigin(); m.Generates() {
		properties["tool_calls"] = wire.Object{"native": origin.Native, "summary": origin.Summary}
	}
	if m.ToolTemplate != nil {
		properties["chat_template_tool_use"] = m.ToolTemplate.Source()
	}
	return properties
}

// SlotStatus is what /slots shows.
type SlotStatus struct {
	Stats       func() slots.Stats
	ContextSize int
	Speculative bool
}

// Slots says what each slot is doing or did last, and nothing of what it holds. Only a request's own tenant sees its parameters.
// A guest sees no counts but those of its own running requests.
func Slots(status SlotStatus, reply *wire.Reply, r *http.Request) error {
	var described []wire.Object
	full := true
	for id, slot := range status.Stats().Slots {
		running := slot.Request != 0
		entry := wire.Object{"id": id, "n_ctx": status.ContextSize, "speculative": status.Speculative, "is_processing": running, "n_tokens": slot.Tokens}
		task, hasTask := slot.Note.(*generate.Task)
		isOwn := hasTask && task.Tenant == tenant.Name(r.Context())
		switch {
		case tenant.IsGuest(r.Context()) && (!isOwn || !running):
			entry["n_tokens"] = 0
		case hasTask:
			maps.Copy(entry, describeTask(task, slot.Tokens, running))
			if isOwn {
				entry["params"] = settings(task.Params).within(status.ContextSize).withoutText()
			}
		}
		described, full = append(described, entry), full && running
	}
	if full && r.URL.Query().Get("fail_on_no_slot") != "" {
		return &wire.Error{Status: http.StatusServiceUnavailable, Message: "no slot available"}
	}
	return reply.JSON(described)
}

// describeTask has no counts of a request that has ended, as in llama-server.
func describeTask(task *generate.Task, heldTokens int, running bool) wire.Object {
	cached, prefilled, generated, remaining := 0, 0, 0, -1
	if running {
		cached, generated = int(task.Cached.Load()), int(task.Generated.Load())
		prefilled = max(0, min(heldTokens, task.PromptTokens)-cached)
	}
	if limit := task.Params.MaxTokens; running && limit >= 0 {
		remaining = limit - generated
	}
	return wire.Object{
		"id_task": task.ID, "n_prompt_tokens": heldTokens, "n_prompt_tokens_cache": cached, "n_prompt_tokens_processed": prefilled,
		"next_token": []wire.Object{{"has_next_token": running, "has_new_line": task.HasNewLine.Load(), "n_remain": remaining, "n_decoded": generated}},
	}
}
