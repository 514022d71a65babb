package slots

import (
	"context"

	"simmer/llama"
)

// embedder is the part of llama.Context that embeds.
type embedder interface {
	EmbeddingShape() llama.EmbeddingShape
	Embed(ctx context.Context, inputs [][]llama.Token) ([]llama.Embedding, error)
	EmbedWithImages(ctx context.Context, input []llama.Token, images []llama.PlacedImage) (llama.Embedding, error)
}

// EmbeddingShape describes what Embed takes and gives.
func (s *Scheduler) EmbeddingShape() llama.EmbeddingShape {
	return s.engine.(embedder).EmbeddingShape()
}

// Embed returns an embedding for each input. They neither use the cache nor enter it.
// Other requests go on between inputs, but wait during one.
func (s *Scheduler) Embed(ctx context.Context, inputs [][]llama.Token, adapters []llama.ScaledAdapter) ([]llama.Embedding, error) {
	embeddings := make([]llama.Embedding, 0, len(inputs))
	for len(embeddings) < len(inputs) {
		rest := inputs[len(embeddings):]
		// The engine would find that it lacks room only after computing the chunks that fit.
		err := s.runTask(ctx, len(rest[0]), nil, func() (inputs, tokens int, err error) {
			if err := s.engine.Adapt(adapters); err != nil {
				return 0, 0, err
			}
			more, err := s.engine.(embedder).Embed(ctx, rest)
			embeddings = append(embeddings, more...)
			for _, input := range rest[:len(more)] {
				tokens += len(input)
			}
			return len(more), tokens, err
		})
		if err != nil {
			return nil, err
		}
	}
	return embeddings, nil
}

// EmbedWithImages is Embed for one input that has images.
func (s *Scheduler) EmbedWithImages(ctx context.Context, input []llama.Token, images []llama.PlacedImage, adapters []llama.ScaledAdapter) (embedding llama.Embedding, err error) {
	err = s.runTask(ctx, len(input), nil, func() (inputs, tokens int, err error) {
		if err := s.engine.Adapt(adapters); err != nil {
			return 0, 0, err
		}
		if embedding, err = s.engine.(embedder).EmbedWithImages(ctx, input, images); err != nil {
			return 0, 0, err
		}
		return 1, len(input), nil
	})
	return embedding, err
}
