package infer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/media"
	"simmer/server/internal/wire"
)

// Embedding is how a model embeds. server.Embedding describes the fields.
type Embedding struct {
	// EmbeddingShape is zero if the scheduler cannot embed.
	llama.EmbeddingShape
	Enabled        bool
	Norm           int
	RerankTemplate string
}

// embedder is the part of slots.Scheduler that embeds.
type embedder interface {
	Embed(context.Context, [][]llama.Token, []llama.ScaledAdapter) ([]llama.Embedding, error)
	EmbedWithImages(context.Context, []llama.Token, []llama.PlacedImage, []llama.ScaledAdapter) (llama.Embedding, error)
}

// Embeds reports whether embeddings are served. A model that is made for them needs no flag.
func (b *Backend) Embeds() bool {
	switch b.Embedding.Pooling {
	case "", llama.PoolingRank:
		return false
	case llama.PoolingNone:
		return b.Embedding.Enabled || b.Scheduler.Shape().EncoderOnly
	default:
		return true
	}
}

// Reranks reports whether the model scores documents.
func (b *Backend) Reranks() bool { return b.Embedding.Pooling == llama.PoolingRank }

func (b *Backend) checkGenerates() error {
	if b.Scheduler.Shape().EncoderOnly {
		return wire.Invalid("%s cannot generate text: it is an encoder, for /v1/embeddings or /v1/rerank", b.Name())
	}
	return nil
}

const (
	maxInputs = 16384
	// maxEmbeddingValues is twice what OpenAI's 2,048 inputs come to, at 4,096 dimensions.
	maxEmbeddingValues = 1 << 24
)

// EmbeddingInputs returns the tokens of count inputs, each of which has some texts, and stops at the first that is too much.
func (b *Backend) EmbeddingInputs(count int, texts func(int) []string, tokenize func(int) ([]llama.Token, error)) ([][]llama.Token, error) {
	if count > maxInputs {
		return nil, wire.Invalid("the request has %d inputs, and the limit is %d", count, maxInputs)
	}
	var all []string
	for i := range count {
		all = append(all, texts(i)...)
	}
	if err := b.CheckText(all...); err != nil {
		return nil, err
	}
	inputs, tokens := make([][]llama.Token, count), 0
	for i := range inputs {
		err := chat.CheckText(b.Vocab, b.Embedding.InputSize+1, texts(i)...)
		if err != nil {
			return nil, b.inputTooLong(i, wire.AsError(err).PromptTokens)
		}
		inputs[i], err = tokenize(i)
		switch n := len(inputs[i]); {
		case err != nil:
			return nil, wire.Invalid("%v", err)
		case n == 0:
			return nil, wire.Invalid("input %d is empty", i)
		case n > b.Embedding.InputSize:
			return nil, b.inputTooLong(i, n)
		}
		tokens += len(inputs[i])
		if err := cmp.Or(b.CheckTokenCount(tokens), b.checkVectors(i+1, tokens)); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func (b *Backend) checkVectors(inputs, tokens int) error {
	vectors := inputs
	if b.Embedding.Pooling == llama.PoolingNone {
		vectors = tokens
	}
	if !b.Reranks() && vectors*b.Info.EmbeddingSize > maxEmbeddingValues {
		return wire.Invalid("the embeddings would have more than %d numbers: send fewer inputs at once", maxEmbeddingValues)
	}
	return nil
}

// EmbeddingInput tokenizes one input, and loads its images with the request's one reader.
func (b *Backend) EmbeddingInput(ctx context.Context, reader *media.Reader, in Input) (prompt chat.Prompt, err error) {
	if !in.hasImages() {
		// Clients of last-token models spell the closing control token themselves.
		prompt.Tokens, err = b.Tokenize(in, llama.TokenizeOptions{AddSpecial: true, ParseControl: true})
		return prompt, err
	}
	if prompt, err = b.MediaPrompt(ctx, Params{}, reader, in[0].text, in[0].media); err != nil {
		return prompt, err
	}
	if !b.Embedding.TakesImages {
		return prompt, wire.Invalid("an image can be embedded only by a causal model, with pooling last, mean or none")
	}
	// What the vocabulary adds around no text, less the opening that the prompt has, is the closing token.
	closing, err := b.Vocab.Tokenize("", llama.TokenizeOptions{AddSpecial: true})
	if b.Vocab.AddsBOS() && len(closing) > 0 {
		closing = closing[1:]
	}
	prompt.Tokens = append(prompt.Tokens, closing...)
	return prompt, err
}

// Embed needs a backend that Embeds or Reranks, and inputs from EmbeddingInputs. images are by the index of their input.
func (b *Backend) Embed(ctx context.Context, inputs [][]llama.Token, images map[int][]llama.PlacedImage) (embeddings []llama.Embedding, err error) {
	scheduler, adapters := b.Scheduler.(embedder), b.DefaultAdapters()
	for err == nil && len(embeddings) < len(inputs) {
		start, end := len(embeddings), len(embeddings)
		for end < len(inputs) && len(images[end]) == 0 {
			end++
		}
		more := make([]llama.Embedding, 1)
		if end > start {
			more, err = scheduler.Embed(ctx, inputs[start:end], adapters)
		} else {
			more[0], err = scheduler.EmbedWithImages(ctx, inputs[start], images[start], adapters)
		}
		embeddings = append(embeddings, more...)
	}
	if errors.Is(err, llama.ErrNoRoom) {
		return nil, wire.Invalid("an input does not fit the KV pool: raise -c")
	}
	return embeddings, err
}

func (b *Backend) inputTooLong(index, tokens int) error {
	limit := b.Embedding.InputSize
	var remedy string
	switch size := b.ContextSize(); {
	case tokens <= size:
		remedy = "this model needs an input in one batch, so raise -ub and -b"
	case tokens <= b.Info.TrainedContext:
		remedy = "raise -c"
	default:
		remedy = fmt.Sprintf("the model was trained on %d, so split the text", b.Info.TrainedContext)
	}
	return &wire.Error{
		Status: http.StatusBadRequest, PromptTokens: tokens, ContextSize: limit,
		Message: fmt.Sprintf("input %d has %d tokens, over the limit of %d, and so is too large: %s", index, tokens, limit, remedy),
	}
}

// Pair returns the input on which a reranker scores a document.
func (b *Backend) Pair(ctx context.Context, query, document string) ([]llama.Token, error) {
	if form := b.Embedding.RerankTemplate; form != "" {
		return b.Template.Fill(Tenant(ctx), form, "{query}", query, "{document}", document)
	}
	first, firstErr := b.Vocab.Tokenize(query, llama.TokenizeOptions{})
	second, secondErr := b.Vocab.Tokenize(document, llama.TokenizeOptions{})
	return b.Vocab.PairTokens(first, second), errors.Join(firstErr, secondErr)
}
