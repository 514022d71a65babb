package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
)

// ErrNoRoom means that the KV pool cannot take a batch. Nothing was changed.
var ErrNoRoom = errors.New("the KV pool is full")

// Shape is what a scheduler must know of a context.
type Shape struct {
	PoolSize  int
	PoolBytes int64
	// SequenceSize is the most tokens in one sequence: the pool or its own buffer, or less if the model was trained on less.
	SequenceSize int
	// Slots is how many requests run at once. The further Sequences are for idle conversations.
	Slots, Sequences int
	BatchSize        int
	// Window is the span of the sliding-window layers, or 0 if there are none.
	Window    int
	Recurrent bool
	// Rollback is the longest draft that recurrent layers can take back in part.
	Rollback int
	// WholeState means that a sequence is copied whole or not at all: it has no blocks, shares no cells
	// and takes no drafts, and a checkpoint holds all of it. Such a shape is Recurrent, and has no Window.
	WholeState bool
	// EncoderOnly means that the model keeps no state: it can only embed.
	EncoderOnly bool
	// CanShift reports whether Park is available, and CanPatch whether Patch is.
	CanShift, CanPatch bool
	// Sliced means that a sequence attends to its own cells only, as long as its batch has no run of another length.
	Sliced bool
	// Layout names the options that shape exported state, and Format the engine that wrote it.
	Layout string
	Format string
}

// NeedsCheckpoints reports whether some layers cannot be rewound.
func (s Shape) NeedsCheckpoints() bool { return s.Window > 0 || s.Recurrent }

// Context is a KV pool with numbered sequences, and the means to decode into it.
// One goroutine uses it at a time; locking that to a thread keeps one team of worker threads.
type Context struct {
	c            *C.struct_llama_context
	memory       C.llama_memory_t
	vocab        *Vocab
	shape        Shape
	architecture architecture
	// windowStub is the partial state of one token at farPosition; see dropPartial.
	windowStub []byte
	drafts     draftUndo
	// head is nil if the model has none.
	head        *Head
	batch       batch
	adapters    []ScaledAdapter
	threadPools threadPools
	skipWarm    bool
	embedding   bool
	buffers     string
	// steering is the sum of the control vectors, or nil if there never was one.
	steering []float32
}

// Close frees the context.
func (c *Context) Close() {
	c.head.close()
	C.llama_batch_ext_free(c.batch.c)
	C.llama_free(c.c)
	c.threadPools.free()
}

// Shape describes the context.
func (c *Context) Shape() Shape { return c.shape }

// Head returns the model's draft head, or nil.
func (c *Context) Head() *Head { return c.head }

// Placement says, for a log, where the pool is.
func (c *Context) Placement() string { return c.buffers }

// Caching says, for a log, how the model's state is cached and why.
func (c *Context) Caching() string { return c.architecture.String() }

// Span is a run of tokens to append to a sequence.
type Span struct {
	Seq    int
	Pos    int
	Tokens []Token
	// WantLogits asks for the logits that follow the last token.
	WantLogits bool
	// Draft is a guess at what follows the tokens, with logits after each. Settle must say how much of it stays.
	// On a recurrent model, several spans may have one only if all are of one size, within Rollback.
	Draft []Token
}

func (s Span) size() int { return len(s.Tokens) + len(s.Draft) }

// Decode appends the spans, at most BatchSize tokens in all, to their sequences.
// After an error other than ErrNoRoom, those sequences must be cleared.
// It cannot be cancelled, since aborting a decode corrupts the other sequences of a hybrid model.
func (c *Context) Decode(spans []Span) error {
	total, drafts := 0, 0
	for _, span := range spans {
		if span.Seq < 0 || span.Seq >= c.shape.Sequences || len(span.Tokens) == 0 ||
			span.Pos < 0 || span.Pos+span.size() > c.shape.SequenceSize {
			return fmt.Errorf("cannot decode %d tokens at position %d of sequence %d", span.size(), span.Pos, span.Seq)
		}
		if err := cmp.Or(c.vocab.Check(span.Tokens), c.vocab.Check(span.Draft)); err != nil {
			return err
		}
		total, drafts = total+span.size(), drafts+min(1, len(span.Draft))
	}
	// The engine would split a larger batch itself, and can get that wrong on a sliding-window model.
	if total == 0 || total > c.shape.BatchSize {
		return fmt.Errorf("a batch holds 1 to %d tokens, not %d", c.shape.BatchSize, total)
	}
	if drafts > 0 {
		if err := c.prepareDrafts(spans, drafts); err != nil {
			return err
		}
	}
	if err := c.decode(spans); err != nil {
		c.unmark()
		return err
	}
	for _, span := range spans {
		c.drafts.rolledBack[span.Seq] = false
	}
	c.head.observe(spans)
	return nil
}

func (c *Context) decode(spans []Span) error {
	c.setEmbedding(false)
	c.batch.fill(spans, c.architecture.allOutputs || c.shape.EncoderOnly)
	return c.process()
}

// setEmbedding chooses what a batch puts out. Each change makes the engine reserve its graph again,
// so the choice stays until a batch needs the other. An encoder has nothing else to put out.
func (c *Context) setEmbedding(on bool) {
	if on = on || c.shape.EncoderOnly; on != c.embedding {
		c.embedding = on
		C.llama_set_embeddings(c.c, C.bool(on))
	}
}

func (c *Context) process() error {
	return c.batch.process(c.c, C.LLAMA_PROCESS_TYPE_DECODE, C.SHIM_NO_ROWS)
}

// Logits returns the logits of the i-th span of the last Decode, which must have
// asked for them. They are valid until the next Decode.
func (c *Context) Logits(i int) []float32 { return c.logitsAt(c.batch.lastIndex[i]) }

// DraftLogits returns those after the n-th token, from 0, of that span's draft.
func (c *Context) DraftLogits(i, n int) []float32 {
	return c.logitsAt(c.batch.lastIndex[i] + 1 + C.int32_t(n))
}

func (c *Context) logitsAt(index C.int32_t) []float32 {
	if !c.batch.entries[index].output {
		panic("llama: the span did not ask for logits")
	}
	return floats(C.llama_get_logits_ith(c.c, index), c.vocab.Size())
}
