package llama

import (
	"context"
	"errors"
	"fmt"
)

// EmbedWithImages embeds an input that ends with text. As in llama-server, the pooling takes the tokens after the last
// image, which alone have seen all of the input. It leaves the caller's sequences as they were.
func (c *Context) EmbedWithImages(ctx context.Context, input []Token, images []PlacedImage) (Embedding, error) {
	shape := c.EmbeddingShape()
	switch {
	case !shape.TakesImages:
		return nil, errors.New("this model's embeddings take no images")
	case len(input) == 0 || len(input) > shape.InputSize || IsImageToken(input[len(input)-1]):
		return nil, fmt.Errorf("an input has 1 to %d tokens, and ends with text", shape.InputSize)
	}
	seq, err := c.unusedSequence()
	if err != nil {
		return nil, err
	}
	defer c.Clear(seq)
	pos := 0
	for _, placed := range images {
		if placed.At < pos || placed.At+len(placed.Image.tokens) >= len(input) || placed.Image.projector.vocab != c.vocab {
			return nil, fmt.Errorf("cannot embed an image at position %d", placed.At)
		}
		if err := c.vocab.Check(input[pos:placed.At]); err != nil {
			return nil, err
		}
		if _, err := c.poolFrom(ctx, seq, input[:placed.At], pos, shape.Pooling); err != nil {
			return nil, err
		}
		if err := c.decodeImage(seq, placed.At, placed.Image); err != nil {
			return nil, err
		}
		pos = placed.At + len(placed.Image.tokens)
	}
	if err := c.vocab.Check(input[pos:]); err != nil {
		return nil, err
	}
	return c.poolFrom(ctx, seq, input, pos, shape.Pooling)
}
