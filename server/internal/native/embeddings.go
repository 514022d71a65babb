package native

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"net/http"

	"simmer/llama"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

type embeddingRequest struct {
	Model string        `json:"model"`
	Input infer.Prompts `json:"input"`
	// Content takes the place of Input, and asks for llama-server's shape on any route.
	Content infer.Prompts `json:"content"`
	Format  string        `json:"encoding_format"`
	Norm    int           `json:"embd_normalize"`
}

// Embeddings answers in llama-server's shape, which has room for a vector per token.
func Embeddings(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	return embed(b, reply, r, false)
}

// OpenAIEmbeddings answers in OpenAI's shape.
func OpenAIEmbeddings(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	return embed(b, reply, r, true)
}

func embed(b *infer.Backend, reply *wire.Reply, r *http.Request, asOpenAI bool) error {
	pooled := b.Embedding.Pooling != llama.PoolingNone
	switch {
	case b.Reranks():
		return notServed("This model gives scores, not embeddings: call /v1/rerank, or start it with another `--pooling`")
	case !b.Embeds():
		return notServed("This server does not support embeddings. Start it with `--embeddings`")
	case asOpenAI && !pooled:
		return wire.Invalid("pooling none gives a vector per token, which OpenAI's shape cannot hold: call /embeddings, or start with --pooling mean, cls or last")
	}
	request := embeddingRequest{Format: "float", Norm: b.Embedding.Norm}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	if request.Input == nil {
		request.Input, asOpenAI = request.Content, false
	}
	inputs, images, err := request.tokenize(r.Context(), b)
	if err != nil {
		return err
	}
	embeddings, err := b.Embed(r.Context(), inputs, images)
	if err != nil {
		return err
	}
	items := make([]wire.Object, len(embeddings))
	for i, embedding := range embeddings {
		if pooled {
			normalize(embedding[0], request.Norm)
		}
		switch {
		case !asOpenAI:
			items[i] = wire.Object{"index": i, "embedding": embedding}
		case request.Format == "base64": // as JSON spells all bytes
			bytes, _ := binary.Append(nil, binary.LittleEndian, embedding[0])
			items[i] = wire.Object{"index": i, "object": "embedding", "embedding": bytes, "encoding_format": "base64"}
		default:
			items[i] = wire.Object{"index": i, "object": "embedding", "embedding": embedding[0]}
		}
	}
	if !asOpenAI {
		return reply.JSON(items)
	}
	return reply.JSON(listReply(cmp.Or(request.Model, b.Name()), inputs, "data", items))
}

func (q embeddingRequest) tokenize(ctx context.Context, b *infer.Backend) ([][]llama.Token, map[int][]llama.PlacedImage, error) {
	switch {
	case len(q.Input) == 0:
		return nil, nil, wire.Invalid("input or content is required, and must not be empty")
	case q.Format != "float" && q.Format != "base64":
		return nil, nil, wire.Invalid("encoding_format must be float or base64, not %q", q.Format)
	case q.Norm < -1:
		return nil, nil, wire.Invalid("embd_normalize must be -1 or more")
	}
	texts := func(i int) []string { return q.Input[i : i+1].Texts() }
	reader := b.Media.Sources.NewReader()
	images := map[int][]llama.PlacedImage{}
	inputs, err := b.EmbeddingInputs(len(q.Input), texts, func(i int) ([]llama.Token, error) {
		prompt, err := b.EmbeddingInput(ctx, reader, q.Input[i])
		images[i] = prompt.Images
		return prompt.Tokens, err
	})
	return inputs, images, err
}

// normalize divides a vector by its p-norm. A p of 0 fits it into int16's range, and -1 leaves it.
func normalize(vector []float32, p int) {
	largest := 0.0
	for _, value := range vector {
		largest = max(largest, math.Abs(float64(value)))
	}
	if p < 0 || largest == 0 {
		return
	}
	length := largest / 32760
	if p > 0 {
		sum := 0.0
		for _, value := range vector {
			sum += math.Pow(math.Abs(float64(value))/largest, float64(p)) // scaled, so that no power overflows
		}
		length = largest * math.Pow(sum, 1/float64(p))
	}
	for i, value := range vector {
		vector[i] = float32(float64(value) / length)
	}
}
