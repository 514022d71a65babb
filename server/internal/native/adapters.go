package native

import (
	"net/http"

	"simmer/server/internal/adapter"
	"simmer/server/internal/wire"
)

// Adapters lists the LoRA adapters, with their scales for requests that give none.
func Adapters(lora adapter.Group, reply *wire.Reply, _ *http.Request) error {
	listed := []wire.Object{}
	for _, a := range lora.Scales.Get() {
		entry := lora.Loaded[a.ID]
		listed = append(listed, wire.Object{
			"id": a.ID, "path": entry.Path, "scale": a.Scale,
			"task_name": entry.Metadata("adapter.lora.task_name"), "prompt_prefix": entry.Metadata("adapter.lora.prompt_prefix"),
		})
	}
	return reply.JSON(listed)
}

// SetAdapters changes those scales.
func SetAdapters(lora adapter.Group, reply *wire.Reply, r *http.Request) error {
	var scales []adapter.Scale
	if err := wire.Decode(r, &scales); err != nil {
		return err
	}
	if err := lora.Scales.Set("lora-adapters", scales); err != nil {
		return err
	}
	return reply.JSON(wire.Object{"success": true})
}
