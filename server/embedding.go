package server

import (
	"simmer/server/internal/native"
	"simmer/server/internal/wire"
)

// Embedding says how a model embeds. Its pooling is an option of its context.
type Embedding struct {
	// Enabled serves embeddings from a model that is neither an encoder nor has a pooling.
	Enabled bool
	// Norm is as llama-server's --embd-normalize; nil means Euclidean.
	Norm *int
}

func embeddingRoutes() []route {
	return []route{
		{method: "POST", paths: []string{"/embedding", "/embeddings"}, serve: withEmbedder(native.Embeddings), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/v1/embeddings"}, serve: withEmbedder(native.OpenAIEmbeddings), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/rerank", "/reranking", "/v1/rerank", "/v1/reranking"}, serve: withEmbedder(native.Rerank), errors: wire.LlamaError},
	}
}
