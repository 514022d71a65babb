// Package embed turns the inputs of a request into vectors, or into scores for reranking.
package embed

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/input"
	"simmer/server/internal/loaded"
	"simmer/server/internal/media"
	"simmer/server/internal/tenant"
)

// Scheduler is the part of slots.Scheduler that embeds.
type Scheduler interface {
	Embed(context.Context, [][]llama.Token, []llama.ScaledAdapter) ([]llama.Embedding, error)
	EmbedWithImages(context.Context, []llama.Token, []llama.PlacedImage, []llama.ScaledAdapter) (llama.Embedding, error)
}

// Embedder embeds with one model.
type Embedder struct {
	*loaded.Model
	Scheduler Scheduler
	Adapters  adapter.Set
	// Embedding is zero if the scheduler cannot embed.
	Embedding llama.EmbeddingShape
	// Enabled and Norm are described at server.Embedding.
	Enabled        bool
	Norm           int
	RerankTemplate string
}

// Embeds reports whether embeddings are served. A model that is made for them needs no flag.
func (e *Embedder) Embeds() bool {
	switch e.Embedding.Pooling {
	case "", llama.PoolingRank:
		return false
	case llama.PoolingNone:
		return e.Enabled || e.Shape.EncoderOnly
	default:
		return true
	}
}

// Reranks reports whether the model scores documents.
func (e *Embedder) Reranks() bool { return e.Embedding.Pooling == llama.PoolingRank }

const (
	maxInputs = 16384
	// maxEmbeddingValues is twice what OpenAI's 2,048 inputs come to, at 4,096 dimensions.
	maxEmbeddingValues = 1 << 24
)

// Inputs returns the tokens of count inputs, each of which has some texts, and stops at the first that is too much.
func (e *Embedder) Inputs(count int, texts func(int) []string, tokenize func(int) ([]llama.Token, error)) ([][]llama.Token, error) {
	if count > maxInputs {
		return nil, fault.Invalid("the request has %d inputs, and the limit is %d", count, maxInputs)
	}
	var all []string
	for i := range count {
		all = append(all, texts(i)...)
	}
	if err := input.CheckText(e.Vocab, all...); err != nil {
		return nil, err
	}
	inputs, tokens := make([][]llama.Token, count), 0
	for i := range inputs {
		err := chat.CheckText(e.Vocab, e.Embedding.InputSize+1, texts(i)...)
		if err != nil {
			return nil, e.inputTooLong(i, fault.Of(err).PromptTokens)
		}
		inputs[i], err = tokenize(i)
		switch n := len(inputs[i]); {
		case fault.Is(err, fault.Unavailable):
			return nil, err
		case err != nil:
			return nil, fault.Invalid("%v", err)
		case n == 0:
			return nil, fault.Invalid("input %d is empty", i)
		case n > e.Embedding.InputSize:
			return nil, e.inputTooLong(i, n)
		}
		tokens += len(inputs[i])
		if err := cmp.Or(input.CheckTokenCount(e.Model, tokens), e.checkVectors(i+1, tokens)); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func (e *Embedder) checkVectors(inputs, tokens int) error {
	vectors := inputs
	if e.Embedding.Pooling == llama.PoolingNone {
		vectors = tokens
	}
	if !e.Reranks() && vectors*e.Embedding.Dimensions > maxEmbeddingValues {
		return fault.Invalid("the embeddings would have more than %d numbers: send fewer inputs at once", maxEmbeddingValues)
	}
	return nil
}

// Tokenize tokenizes one input, and loads its images with the request's one reader.
func (e *Embedder) Tokenize(ctx context.Context, reader *media.Reader, in input.Input) (prompt chat.Prompt, err error) {
	if !in.HasImages() {
		// Clients of last-token models spell the closing control token themselves.
		prompt.Tokens, err = in.Tokenize(e.Vocab, llama.TokenizeOptions{AddSpecial: true, ParseControl: true})
		return prompt, err
	}
	if prompt, err = in.ImagePrompt(ctx, e.Model, tenant.Namespace(ctx, ""), reader); err != nil {
		return prompt, err
	}
	if !e.Embedding.TakesImages {
		return prompt, fault.Invalid("an image can be embedded only by a causal model, with pooling last, mean or none")
	}
	// What the vocabulary adds around no text, less the opening that the prompt has, is the closing token.
	closing, err := e.Vocab.Tokenize("", llama.TokenizeOptions{AddSpecial: true})
	if e.Vocab.AddsBOS() && len(closing) > 0 {
		closing = closing[1:]
	}
	prompt.Tokens = append(prompt.Tokens, closing...)
	return prompt, err
}

// Embed needs a model that Embeds or Reranks, and inputs from Inputs. images are by the index of their input.
// Of the placement, only the adapters count.
func (e *Embedder) Embed(ctx context.Context, inputs [][]llama.Token, images map[int][]llama.PlacedImage, p adapter.Placement) (embeddings []llama.Embedding, err error) {
	inflight.Of(ctx).EndWork()
	if err := e.Adapters.Resolve(&p); err != nil {
		return nil, err
	}
	adapters := e.Adapters.Applied(p)
	for err == nil && len(embeddings) < len(inputs) {
		start, end := len(embeddings), len(embeddings)
		for end < len(inputs) && len(images[end]) == 0 {
			end++
		}
		more := make([]llama.Embedding, 1)
		if end > start {
			more, err = e.Scheduler.Embed(ctx, inputs[start:end], adapters)
		} else {
			more[0], err = e.Scheduler.EmbedWithImages(ctx, inputs[start], images[start], adapters)
		}
		embeddings = append(embeddings, more...)
	}
	if errors.Is(err, llama.ErrNoRoom) {
		return nil, fault.Invalid("an input does not fit the KV pool: raise -c")
	}
	if err == nil {
		tokens := 0
		for _, in := range inputs {
			tokens += len(in)
		}
		tenant.PersonOf(ctx).Account.AddRequest(tokens, 0)
	}
	return embeddings, err
}

func (e *Embedder) inputTooLong(index, tokens int) error {
	limit := e.Embedding.InputSize
	var remedy string
	switch size := e.ContextSize(); {
	case tokens <= size:
		remedy = "this model needs an input in one batch, so raise -ub and -b"
	case tokens <= e.Info.TrainedContext:
		remedy = "raise -c"
	default:
		remedy = fmt.Sprintf("the model was trained on %d, so split the text", e.Info.TrainedContext)
	}
	return &fault.Error{
		Kind: fault.ContextOverflow, PromptTokens: tokens, ContextSize: limit,
		Message: fmt.Sprintf("input %d has %d tokens, over the limit of %d, and so is too large: %s", index, tokens, limit, remedy),
	}
}

// Pair returns the input on which a reranker scores a document.
func (e *Embedder) Pair(ctx context.Context, query, document string) ([]llama.Token, error) {
	if form := e.RerankTemplate; form != "" {
		return e.Template.Fill(tenant.Namespace(ctx, ""), form, "{query}", query, "{document}", document)
	}
	first, firstErr := e.Vocab.Tokenize(query, llama.TokenizeOptions{})
	second, secondErr := e.Vocab.Tokenize(document, llama.TokenizeOptions{})
	return e.Vocab.PairTokens(first, second), errors.Join(firstErr, secondErr)
}
