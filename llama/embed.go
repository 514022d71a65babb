package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unsafe"
)

// Pooling is how the vectors of an input's tokens become one.
type Pooling string

// PoolingNone keeps a vector for each token, and PoolingRank makes scores of them.
const (
	PoolingNone Pooling = "none"
	PoolingMean Pooling = "mean"
	PoolingCLS  Pooling = "cls"
	PoolingLast Pooling = "last"
	PoolingRank Pooling = "rank"
)

// poolings is in the order of the engine's enum.
var poolings = []Pooling{PoolingNone, PoolingMean, PoolingCLS, PoolingLast, PoolingRank}

const (
	// Attention spans a whole batch, so packing more than this costs more than it saves.
	packedTokens, packedInputs = 512, 64
	// encoderBatch caps the batch that an encoder gets unasked: its buffers grow with the square.
	encoderBatch = 8192
)

func (o ContextOptions) validatePooling() error {
	if o.Pooling != "" && !slices.Contains(poolings, o.Pooling) {
		return fmt.Errorf("unknown pooling %q: use none, mean, cls, last or rank", o.Pooling)
	}
	return nil
}

func (o ContextOptions) applyPooling(params *C.struct_llama_context_params) {
	params.pooling_type = C.enum_llama_pooling_type(slices.Index(poolings, o.Pooling)) // -1 is the model's own
}

// attendsAhead reports whether a token sees those after it, so that an input cannot be split.
func (m *Model) attendsAhead() bool {
	return m.metadata(m.architectureName()+".attention.causal") == "false" || knownArchitectures()[m.architectureName()].encoder
}

// embeds reports whether a context is asked for embeddings, for which every token of a batch is an output.
func (m *Model) embeds(o ContextOptions) bool {
	return o.Embeddings || o.Pooling != "" || m.number("pooling_type", 0) > 0 || m.attendsAhead()
}

// fitEmbedding gives an encoder a batch that takes its longest input.
func (m *Model) fitEmbedding(o ContextOptions) ContextOptions {
	if m.attendsAhead() {
		o.BatchSize = max(o.BatchSize, min(cmp.Or(o.Size, encoderBatch), m.Info().TrainedContext, encoderBatch))
	}
	return o
}

func (m *Model) poolsByMean(o ContextOptions) bool {
	return o.Pooling == PoolingMean || o.Pooling == "" && m.number("pooling_type", 0) == C.LLAMA_POOLING_TYPE_MEAN
}

// divideEvenly makes the pool and a batch multiples of the sequences. The engine asserts that under mean pooling.
func divideEvenly(params *C.struct_llama_context_params) {
	sequences := C.uint32_t(1) << bits.Len32(uint32(params.n_seq_max-1))
	batch := (params.n_batch + sequences - 1) / sequences * sequences
	params.n_seq_max, params.n_batch, params.n_ubatch = sequences, batch, batch
	// The engine cuts a batch to the pool before it rounds the pool up.
	params.n_ctx = C.uint32_t(roundUp(int(params.n_ctx)))
}

// RerankTemplate returns the text that a reranker wants around {query} and {document}, or "".
func (m *Model) RerankTemplate() string { return m.metadata("tokenizer.chat_template.rerank") }

// PairTokens joins a query and a document for a reranker that has no template.
func (v *Vocab) PairTokens(query, document []Token) []Token {
	marker := func(wanted C.bool, tokens ...C.llama_token) []Token {
		for _, token := range tokens {
			if bool(wanted) && Token(token) != NoToken {
				return []Token{Token(token)}
			}
		}
		return nil
	}
	start := marker(C.llama_vocab_get_add_bos(v.c), C.llama_vocab_bos(v.c))
	end := marker(C.llama_vocab_get_add_eos(v.c), C.llama_vocab_eos(v.c), C.llama_vocab_sep(v.c))
	between := marker(C.llama_vocab_get_add_sep(v.c), C.llama_vocab_sep(v.c))
	return slices.Concat(start, query, end, between, document, end)
}

// EmbeddingShape is what a caller must know to embed.
type EmbeddingShape struct {
	Pooling Pooling
	// InputSize is the most tokens in an input: SequenceSize, or less if an input must fit one batch.
	InputSize int
	// Dimensions is the length of a vector. A reranker's scores are not one.
	Dimensions int
	// TakesImages is false if an input must be one batch, or if its first token stands for it.
	TakesImages bool
}

// Embedding holds an input's one vector, or under PoolingNone one for each token. It is not normalized.
type Embedding [][]float32

// EmbeddingShape describes the context's embeddings. It is safe for concurrent use.
func (c *Context) EmbeddingShape() EmbeddingShape {
	shape := EmbeddingShape{Pooling: poolings[C.llama_pooling_type(c.c)], InputSize: c.shape.SequenceSize}
	shape.Dimensions = int(C.llama_model_n_embd_out(C.llama_get_model(c.c)))
	shape.TakesImages = shape.Pooling != PoolingCLS
	if model := (Model{c: C.llama_get_model(c.c)}); c.shape.EncoderOnly || model.attendsAhead() || shape.Pooling == PoolingRank {
		shape.InputSize = min(shape.InputSize, c.shape.BatchSize)
		shape.TakesImages = false
	}
	return shape
}

// Embed embeds the first input, and as many after it as go well into the same batch.
// It leaves the caller's sequences as they were.
func (c *Context) Embed(ctx context.Context, inputs [][]Token) ([]Embedding, error) {
	shape := c.EmbeddingShape()
	inputs = inputs[:c.packable(inputs)]
	for _, input := range inputs {
		if len(input) == 0 || len(input) > shape.InputSize {
			return nil, fmt.Errorf("an input has 1 to %d tokens, not %d", shape.InputSize, len(input))
		}
		if err := c.vocab.Check(input); err != nil {
			return nil, err
		}
	}
	switch {
	case len(inputs) == 0:
		return nil, nil
	case c.shape.EncoderOnly:
		spans := make([]Span, len(inputs))
		for i, input := range inputs {
			spans[i] = Span{Seq: i, Tokens: input}
		}
		return c.embedBatch(spans, shape.Pooling)
	}
	embedding, err := c.embedInChunks(ctx, inputs[0], shape.Pooling)
	if err != nil {
		return nil, err
	}
	return []Embedding{embedding}, nil
}

// packable counts the inputs for the next batch. A model with state has only the scratch sequence to spare.
func (c *Context) packable(inputs [][]Token) int {
	tokens := 0
	for i, input := range inputs {
		tokens += len(input)
		if i > 0 && (!c.shape.EncoderOnly || i == min(packedInputs, int(C.llama_n_seq_max(c.c))) || tokens > min(packedTokens, c.shape.BatchSize)) {
			return i
		}
	}
	return len(inputs)
}

// embedInChunks finishes the pooling that the engine does only within a batch.
func (c *Context) embedInChunks(ctx context.Context, input []Token, pooling Pooling) (Embedding, error) {
	seq, err := c.unusedSequence()
	if err != nil {
		return nil, err
	}
	defer c.Clear(seq)
	return c.poolFrom(ctx, seq, input, 0, pooling)
}

// poolFrom embeds an input's tokens from start on, in a sequence that holds those before.
func (c *Context) poolFrom(ctx context.Context, seq int, input []Token, start int, pooling Pooling) (Embedding, error) {
	var whole Embedding
	for pos := start; pos < len(input); pos += c.shape.BatchSize {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		end := min(pos+c.shape.BatchSize, len(input))
		chunk := []Span{{Seq: seq, Pos: pos, Tokens: input[pos:end]}}
		parts, err := c.embedBatch(chunk, pooling)
		switch {
		case err != nil:
			return nil, err
		case pooling == PoolingCLS:
			return parts[0], nil
		case pooling == PoolingLast:
			whole = parts[0]
		case pooling == PoolingMean && pos > start:
			share := float32(end-pos) / float32(end-start)
			for i, value := range parts[0][0] {
				whole[0][i] += share * (value - whole[0][i])
			}
		default:
			whole = append(whole, parts[0]...)
		}
	}
	return whole, nil
}

func (c *Context) embedBatch(spans []Span, pooling Pooling) ([]Embedding, error) {
	c.setEmbedding(true)
	c.batch.fill(spans, true)
	if err := c.process(); err != nil {
		return nil, err
	}
	model := C.llama_get_model(c.c)
	width := int(C.llama_model_n_embd_out(model))
	if pooling == PoolingRank {
		width = int(C.llama_model_n_cls_out(model))
	}
	embeddings, next := make([]Embedding, len(spans)), C.int32_t(0)
	for i, span := range spans {
		var vectors []*C.float
		if pooling == PoolingNone {
			for range span.Tokens {
				vectors, next = append(vectors, C.llama_get_embeddings_ith(c.c, next)), next+1
			}
		} else {
			vectors = append(vectors, C.llama_get_embeddings_seq(c.c, C.llama_seq_id(span.Seq)))
		}
		for _, vector := range vectors {
			if vector == nil {
				return nil, errors.New("the model gives no embeddings")
			}
			embeddings[i] = append(embeddings[i], slices.Clone(unsafe.Slice((*float32)(vector), width)))
		}
	}
	return embeddings, nil
}
