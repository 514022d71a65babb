package native

import (
	"time"

	"simmer/server/internal/loaded"
	"simmer/server/internal/wire"
)

// Listing is what /models says of a model.
type Listing struct {
	Names, Tags []string
	Images      bool
	// Status is nil on a server with one model.
	Status *Status

	// These are known once the model has been loaded.
	meta         wire.Object
	capabilities []string
}

// Status is the state of one model among several.
type Status struct {
	Value   string
	Args    []string
	Failure error
	// Origin says where the model was found.
	Origin    string
	Removable bool
	// Sidecars is nil for a model that is not from Hugging Face, and Progress for one that is not being downloaded.
	Sidecars []string
	Progress map[string]Progress
}

// Progress counts the bytes of a file's download.
type Progress struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

// List describes a loaded model.
func List(m *loaded.Model, embeds, reranks bool) Listing {
	l := Listing{Names: m.Names, Tags: m.Tags, Images: m.TakesImages(), meta: wire.Object{
		"vocab_type": m.Vocab.Type(), "n_vocab": m.Vocab.Size(), "n_ctx": m.ContextSize(), "n_ctx_train": m.Info.TrainedContext,
		"n_embd": m.Info.EmbeddingSize, "n_params": m.Info.Parameters, "size": m.Info.Bytes, "ftype": m.Info.FileType,
	}}
	for _, capability := range []struct {
		name string
		has  bool
	}{{"completion", m.Generates()}, {"multimodal", l.Images}, {"embedding", embeds}, {"rerank", reranks}} {
		if capability.has {
			l.capabilities = append(l.capabilities, capability.name)
		}
	}
	return l
}

// Models lists the models twice, in OpenAI's shape and in Ollama's.
func Models(listings []Listing, created time.Time) wire.Object {
	var data, models []wire.Object
	for _, l := range listings {
		data, models = append(data, l.ForOpenAI(created)), append(models, l.forOllama())
	}
	return wire.Object{"object": "list", "data": data, "models": models}
}

// ForOpenAI is the model's entry in OpenAI's list.
func (l Listing) ForOpenAI(created time.Time) wire.Object {
	entry := wire.Object{"id": l.Names[0], "aliases": l.Names[1:], "tags": l.Tags, "object": "model", "created": created.Unix(), "owned_by": "simmer"}
	if l.meta != nil {
		entry["meta"] = l.meta
	}
	modalities := []string{"text"}
	if l.Images {
		modalities = append(modalities, "image")
	}
	entry["architecture"] = wire.Object{"input_modalities": modalities, "output_modalities": []string{"text"}}
	if l.Status == nil {
		// llama-server counts the id among the aliases of a lone model.
		entry["aliases"] = l.Names
		return entry
	}
	status := wire.Object{"value": l.Status.Value, "args": l.Status.Args}
	if l.Status.Failure != nil {
		status["failed"], status["exit_code"], status["error"] = true, 1, l.Status.Failure.Error()
	}
	if l.Status.Progress != nil {
		status["progress"] = l.Status.Progress
	}
	entry["status"], entry["source"], entry["can_remove"] = status, l.Status.Origin, l.Status.Removable
	if l.Status.Sidecars != nil {
		entry["sidecars"] = l.Status.Sidecars
	}
	if l.meta != nil {
		entry["context_length"] = l.meta["n_ctx_train"]
	}
	return entry
}

func (l Listing) forOllama() wire.Object {
	return wire.Object{
		"name": l.Names[0], "model": l.Names[0], "modified_at": "", "size": "", "digest": "", "type": "model", "description": "",
		"tags": []string{""}, "capabilities": l.capabilities, "parameters": "",
		"details": wire.Object{
			"parent_model": "", "format": "gguf", "family": "", "families": []string{""}, "parameter_size": "", "quantization_level": "",
		},
	}
}
