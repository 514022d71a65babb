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
		err := s.between(ctx, func() error {
			s.publish()
			// The engine would find that out only after computing the chunks that fit.
			if held := s.Stats().PoolTokens; held > 0 && held+len(rest[0]) > s.shape.PoolSize {
				return llama.ErrNoRoom
			}
			if err := s.engine.Adapt(adapters); err != nil {
				return err
			}
			more, err := s.engine.(embedder).Embed(ctx, rest)
			embeddings = append(embeddings, more...)
			s.counters.Batches += min(len(more), 1)
			s.counters.BatchSlots += len(more)
			for _, input := range rest[:len(more)] {
				s.counters.PromptTokens += len(input)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return embeddings, nil
}

// EmbedWithImages is Embed for one input that has images.
func (s *Scheduler) EmbedWithImages(ctx context.Context, input []llama.Token, images []llama.PlacedImage, adapters []llama.ScaledAdapter) (embedding llama.Embedding, err error) {
	err = s.between(ctx, func() (err error) {
		if err := s.engine.Adapt(adapters); err != nil {
			return err
		}
		if embedding, err = s.engine.(embedder).EmbedWithImages(ctx, input, images); err == nil {
			s.counters.PromptTokens += len(input)
		}
		return err
	})
	return embedding, err
}
