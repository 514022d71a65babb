package native

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"net/http"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/embed"
	"simmer/server/internal/fault"
	"simmer/server/internal/input"
	"simmer/server/internal/wire"
)

type embeddingRequest struct {
	adapter.Placement
	foreignFields
	Model string        `json:"model"`
	Input input.Prompts `json:"input"`
	// Content takes the place of Input, and asks for llama-server's shape on any route.
	Content input.Prompts `json:"content"`
	Format  string        `json:"encoding_format"`
	Norm    int           `json:"embd_normalize"`
	// Dimensions keeps the start of each vector. OutputDimension is Voyage's and Mistral's spelling.
	Dimensions      *int `json:"dimensions"`
	OutputDimension *int `json:"output_dimension"`
	// Normalize is TEI's and vLLM's switch for the norm, and Normalized is Jina's.
	Normalize  *bool `json:"normalize"`
	Normalized *bool `json:"normalized"`
}

// Embeddings answers in llama-server's shape, which has room for a vector per token.
func Embeddings(embedder *embed.Embedder, reply *wire.Reply, r *http.Request) error {
	return answerEmbeddings(embedder, reply, r, false)
}

// OpenAIEmbeddings answers in OpenAI's shape.
func OpenAIEmbeddings(embedder *embed.Embedder, reply *wire.Reply, r *http.Request) error {
	return answerEmbeddings(embedder, reply, r, true)
}

func answerEmbeddings(embedder *embed.Embedder, reply *wire.Reply, r *http.Request, asOpenAI bool) error {
	pooled := embedder.Embedding.Pooling != llama.PoolingNone
	switch {
	case embedder.Reranks():
		return fault.New(fault.NotSupported, "This model gives scores, not embeddings: call /v1/rerank, or start it with another `--pooling`")
	case !embedder.Embeds():
		return fault.New(fault.NotSupported, "This server does not support embeddings. Start it with `--embeddings`")
	case asOpenAI && !pooled:
		return fault.Invalid("pooling none gives a vector per token, which OpenAI's shape cannot hold: call /embeddings, or start with --pooling mean, cls or last")
	}
	request := embeddingRequest{Format: "float", Norm: embedder.Norm}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	if request.Input == nil {
		request.Input, asOpenAI = request.Content, false
	}
	dimensions, err := request.dimensions(embedder.Embedding.Dimensions)
	if err != nil {
		return err
	}
	inputs, images, err := request.tokenize(r.Context(), embedder)
	if err != nil {
		return err
	}
	if err := request.check(inputs); err != nil {
		return err
	}
	if !asOpenAI {
		request.Format = "float" // as in llama-server
	}
	embeddings, err := embedder.Embed(r.Context(), inputs, images, request.Placement)
	if err != nil {
		return err
	}
	items := make([]wire.Object, len(embeddings))
	for i, embedding := range embeddings {
		vectors := make([]any, len(embedding))
		for j, vector := range embedding {
			if pooled {
				normalize(vector[:dimensions], request.norm())
			}
			vectors[j] = request.encode(vector[:dimensions])
		}
		switch {
		case !asOpenAI:
			items[i] = wire.Object{"index": i, "embedding": vectors}
		case request.Format == "base64":
			items[i] = wire.Object{"index": i, "object": "embedding", "embedding": vectors[0], "encoding_format": "base64"}
		default:
			items[i] = wire.Object{"index": i, "object": "embedding", "embedding": vectors[0]}
		}
	}
	if !asOpenAI {
		return reply.JSON(items)
	}
	return reply.JSON(listReply(cmp.Or(request.Model, embedder.Name()), inputs, "data", items))
}

func (q embeddingRequest) dimensions(most int) (int, error) {
	field, asked := "dimensions", cmp.Or(q.Dimensions, q.OutputDimension, &most)
	if asked == q.OutputDimension {
		field = "output_dimension"
	}
	if *asked < 1 || *asked > most {
		return 0, fault.Invalid("%s must be between 1 and %d for this model, not %d", field, most, *asked)
	}
	return *asked, nil
}

// norm returns the p for normalize.
func (q embeddingRequest) norm() int {
	const none, euclidean = -1, 2
	switch wanted := cmp.Or(q.Normalize, q.Normalized); {
	case wanted != nil && !*wanted:
		return none
	case wanted != nil && q.Norm == none:
		return euclidean
	}
	return q.Norm
}

// encode returns a vector as the reply has it.
func (q embeddingRequest) encode(vector []float32) any {
	if q.Format != "base64" {
		return vector
	}
	bytes, _ := binary.Append(nil, binary.LittleEndian, vector)
	return bytes // JSON spells bytes in base64
}

func (q embeddingRequest) tokenize(ctx context.Context, embedder *embed.Embedder) ([][]llama.Token, map[int][]llama.PlacedImage, error) {
	switch {
	case len(q.Input) == 0:
		return nil, nil, fault.Invalid("input or content is required, and must not be empty")
	case q.Format != "float" && q.Format != "base64":
		return nil, nil, fault.Invalid("encoding_format must be float or base64, not %q", q.Format)
	case q.Norm < -1:
		return nil, nil, fault.Invalid("embd_normalize must be -1 or more")
	}
	texts := func(i int) []string { return q.Input[i : i+1].Texts() }
	reader := embedder.ImageSources.NewReader()
	images := map[int][]llama.PlacedImage{}
	inputs, err := embedder.Inputs(len(q.Input), texts, func(i int) ([]llama.Token, error) {
		prompt, err := embedder.Tokenize(ctx, reader, q.Input[i])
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
