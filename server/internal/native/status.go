package native

import (
	"maps"
	"net/http"

	"simmer/server/internal/chat"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

// Properties describes a loaded model, for /props.
func Properties(b *infer.Backend) wire.Object {
	defaults := b.NewParams()
	_ = b.Resolve(&defaults) // they were checked when the model was loaded
	properties := wire.Object{
		"default_generation_settings": wire.Object{"params": settings(defaults).withoutText(), "n_ctx": b.ContextSize()},
		"total_slots":                 b.Scheduler.Shape().Sequences,
		"model_alias":                 b.Name(),
		"model_ftype":                 b.Info.FileType,
		"model_path":                  b.Path,
		"modalities":                  wire.Object{"vision": b.Media.Enabled(), "audio": false, "video": false},
		"media_marker":                chat.MediaMarker,
		"endpoint_slots":              true,
		"endpoint_props":              false,
		"endpoint_metrics":            true,
		"chat_template":               b.Template.Source(),
		"bos_token":                   b.Vocab.Piece(b.Vocab.BOS()),
		"eos_token":                   b.Vocab.Piece(b.Vocab.EOS()),
		"build_info":                  b.Build,
		"is_sleeping":                 false,
		"chat_template_caps":          b.Template.Capabilities(),
		"ui_settings":                 wire.Object{},
		"webui_settings":              wire.Object{},
		"cors_proxy_enabled":          false,
	}
	if b.ToolTemplate != nil {
		properties["chat_template_tool_use"] = b.ToolTemplate.Source()
	}
	return properties
}

// Slots says what each slot is doing or did last, and nothing of what it holds. Only a request's own key sees its parameters.
func Slots(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	var described []wire.Object
	full := true
	for id, slot := range b.Stats().Slots {
		running := slot.Request != 0
		entry := wire.Object{"id": id, "n_ctx": b.ContextSize(), "speculative": b.Defaults.DraftTypes != "", "is_processing": running, "n_tokens": slot.Tokens}
		if task, ok := slot.Note.(*infer.Task); ok {
			maps.Copy(entry, describeTask(task, slot.Tokens, running))
			if task.Tenant == infer.Tenant(r.Context()) {
				entry["params"] = settings(task.Params).within(b.ContextSize()).withoutText()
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
func describeTask(task *infer.Task, heldTokens int, running bool) wire.Object {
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
