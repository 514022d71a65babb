package llama

// These are the recipes for moving state on one unified KV pool. Most mistakes
// here return success and give wrong logits, so memory_test.go compares each
// recipe with a cold run.
//
// A sequence's state has two parts. Blocks are the cells of the full-attention
// layers, which can be cut anywhere. The partial state is that of the
// sliding-window and recurrent layers, which cannot be rewound; a checkpoint is
// a copy of it. A sequence can be decoded only when it has both. Where the engine
// cannot cut state, memory_whole.go stands in. A draft head's cells count as blocks,
// and follow the model's through remove and share.

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
)

const (
	// spareSequences follow the caller's: a scratch one, and one that stays empty.
	spareSequences = 2

	wholeState   = C.LLAMA_STATE_SEQ_FLAGS_NONE
	partialState = C.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
	toEnd        = -1
)

func (c *Context) scratch() int { return c.shape.Sequences }
func (c *Context) empty() int   { return c.shape.Sequences + 1 }

// parking is a further sequence for each of the caller's, where state can be shifted.
func (c *Context) parking(seq int) int { return c.shape.Sequences + spareSequences + seq }

// farPosition is beyond every position that a caller can decode.
func (c *Context) farPosition() int { return max(1<<20, c.shape.PoolSize) }

// Warm decodes one token, which pages the weights in and prepares the recipes.
func (c *Context) Warm() error {
	if c.skipWarm {
		return nil
	}
	seq, err := c.unusedSequence()
	if err != nil {
		return err
	}
	defer c.Clear(seq)
	span := Span{Seq: seq, Tokens: []Token{max(0, c.vocab.BOS())}, WantLogits: true}
	if c.shape.Window > 0 {
		span.Pos = c.farPosition()
	}
	err = c.decode([]Span{span})
	if err == nil && c.shape.Window > 0 {
		c.windowStub, err = getState(c.c, seq, partialState, heap)
	}
	return err
}

// Probe decodes one token, to learn whether the engine still works.
func (c *Context) Probe() error {
	seq, err := c.unusedSequence()
	if err != nil {
		return err
	}
	defer c.Clear(seq)
	return c.decode([]Span{{Seq: seq, Tokens: []Token{max(0, c.vocab.BOS())}}})
}

// Clear empties a sequence.
func (c *Context) Clear(seq int) { c.remove(seq, -1, toEnd) }

// Wipe empties every sequence, and zeroes the memory that they used.
func (c *Context) Wipe() {
	C.llama_memory_clear(c.memory, true)
	c.head.wipe()
}

// Resumable reports whether seq, which holds at least n tokens, still has the partial state for position n.
func (c *Context) Resumable(seq, n int) bool {
	if n == 0 || !c.shape.NeedsCheckpoints() {
		return true
	}
	from, to := c.ResumableRange(seq)
	return from <= n && n <= to
}

// ResumableRange returns the first and the last position for which seq has partial state. Both are 0 if it has none.
func (c *Context) ResumableRange(seq int) (from, to int) {
	to = int(C.llama_memory_seq_pos_max(c.memory, C.llama_seq_id(seq))) + 1
	if c.shape.Recurrent || to == 0 {
		return to, to
	}
	if oldest := c.oldest(seq); oldest > 0 {
		from = min(to, oldest+c.shape.Window-1)
	}
	return from, to
}

func (c *Context) oldest(seq int) int {
	return int(C.llama_memory_seq_pos_min(c.memory, C.llama_seq_id(seq)))
}

// Truncate keeps the first n tokens of seq. If seq was not Resumable there, only
// its blocks are kept. Before an Import, call Rewind instead.
func (c *Context) Truncate(seq, n int) error {
	if !c.Resumable(seq, n) {
		return c.Rewind(seq, n)
	}
	if !c.remove(seq, n, toEnd) {
		return fmt.Errorf("cannot truncate a sequence to %d tokens", n)
	}
	return nil
}

// Rewind keeps the blocks of the first n tokens of seq, and drops its partial state.
func (c *Context) Rewind(seq, n int) error {
	if c.shape.WholeState {
		c.Clear(seq)
		return nil
	}
	if err := c.dropPartial(seq); err != nil {
		return err
	}
	if !c.remove(seq, n, toEnd) {
		return fmt.Errorf("cannot rewind a sequence to %d tokens", n)
	}
	return nil
}

// Fork replaces dst with the first n tokens of src, sharing their blocks. If src
// is not Resumable there, dst gets only the blocks.
func (c *Context) Fork(src, dst, n int) error {
	// A copy onto cells that dst already holds spoils that sequence for good.
	c.Clear(dst)
	if n == 0 {
		return nil
	}
	if c.shape.WholeState {
		return c.forkWhole(src, dst, n)
	}
	if c.Resumable(src, n) {
		if err := c.completeRollback(src); err != nil {
			return err
		}
	}
	c.share(src, dst, 0, n)
	switch {
	case !c.Resumable(src, n):
		return c.dropPartial(dst)
	case c.shape.Window == 0:
		return nil
	}
	// Shared window cells are never recycled, so dst needs its own.
	checkpoint, err := c.Checkpoint(src, n, heap)
	if err != nil {
		return err
	}
	return c.Restore(dst, checkpoint)
}

// Checkpoint copies the partial state of seq at position n, where it must be Resumable.
func (c *Context) Checkpoint(seq, n int, allocate Allocator) ([]byte, error) {
	if !c.Resumable(seq, n) {
		return nil, fmt.Errorf("the state at position %d is gone", n)
	}
	if c.shape.Window == 0 {
		return getState(c.c, seq, c.checkpointPart(), allocate)
	}
	if err := c.completeRollback(seq); err != nil {
		return nil, err
	}
	defer c.Clear(c.scratch())
	c.share(seq, c.scratch(), max(0, n-c.shape.Window), n)
	return getState(c.c, c.scratch(), partialState, allocate)
}

// Restore gives seq, which holds exactly the blocks before a checkpoint, that checkpoint's partial state.
// The engine accepts most damaged bytes, so verify them first. After an error, clear seq.
func (c *Context) Restore(seq int, checkpoint []byte) error {
	_, err := setState(c.c, seq, c.checkpointPart(), checkpoint)
	return err
}

// Export copies the blocks of positions from to to of seq.
func (c *Context) Export(seq, from, to int, allocate Allocator) ([]byte, error) {
	if c.shape.WholeState {
		return emptyBlock(allocate)
	}
	defer c.Clear(c.scratch())
	c.share(seq, c.scratch(), from, to)
	if err := c.dropPartial(c.scratch()); err != nil {
		return nil, err
	}
	return c.getBlock(allocate)
}

// Import appends positions from to to of an exported block to seq, which holds the blocks
// before from and no partial state. For a moment the pool must have room for the whole block.
// The engine accepts most damaged bytes, so verify them first.
func (c *Context) Import(seq, from, to int, block []byte) error {
	if c.shape.WholeState {
		return nil
	}
	defer c.Clear(c.scratch())
	if err := c.setBlock(block); err != nil {
		return err
	}
	c.share(c.scratch(), seq, from, to)
	return nil
}

// Shorten returns an exported block without its positions from end on. For a moment the pool must have room for the whole block.
func (c *Context) Shorten(block []byte, end int, allocate Allocator) ([]byte, error) {
	if c.shape.WholeState {
		return emptyBlock(allocate)
	}
	defer c.Clear(c.scratch())
	if err := c.setBlock(block); err != nil {
		return nil, err
	}
	if err := c.Rewind(c.scratch(), end); err != nil {
		return nil, err
	}
	return c.getBlock(allocate)
}

// Chunk is a run of a sequence's tokens that is to start at another position.
type Chunk struct{ From, To, At int }

// Park keeps the first keep tokens of seq, and sets aside the chunks after them, moved to their new
// positions, for Unpark. Moved state only approximates a cold run. No other sequence may share the chunks.
func (c *Context) Park(seq, keep int, chunks []Chunk) error {
	if !c.shape.CanShift {
		return errors.New("this model's state cannot be shifted")
	}
	c.DropParked(seq)
	for _, chunk := range chunks {
		c.share(seq, c.scratch(), chunk.From, chunk.To)
		c.remove(seq, chunk.From, chunk.To)
		C.llama_memory_seq_add(c.memory, C.llama_seq_id(c.scratch()), 0, toEnd, C.llama_pos(chunk.At-chunk.From))
		c.head.shift(c.scratch(), chunk.At-chunk.From)
		c.share(c.scratch(), c.parking(seq), 0, toEnd)
		c.Clear(c.scratch())
	}
	c.remove(seq, keep, toEnd)
	return nil
}

// Unpark appends the parked tokens before position end to seq, which must end where they start.
func (c *Context) Unpark(seq, end int) {
	c.share(c.parking(seq), seq, 0, end)
	c.remove(c.parking(seq), 0, end)
}

// DropParked frees what Park set aside for seq.
func (c *Context) DropParked(seq int) {
	if c.shape.CanShift {
		c.Clear(c.parking(seq))
	}
}

// dropPartial leaves seq with its blocks alone. The engine has no call for that.
func (c *Context) dropPartial(seq int) error {
	if c.shape.Window > 0 {
		// Restoring replaces the whole window with the stub's one cell, which is removed below.
		// If the pool has no cell for that, the engine refuses it, but only after it has emptied the window.
		if _, err := setState(c.c, seq, partialState, c.windowStub); err != nil && c.oldest(seq) >= 0 {
			return err
		}
	}
	if c.shape.Recurrent {
		c.share(c.empty(), seq, 0, toEnd)
	}
	if c.shape.Window > 0 {
		c.remove(seq, c.farPosition(), toEnd)
	}
	return nil
}

func (c *Context) remove(seq, from, to int) bool {
	c.head.remove(seq, from, to)
	return bool(C.llama_memory_seq_rm(c.memory, C.llama_seq_id(seq), C.llama_pos(from), C.llama_pos(to)))
}

// share adds cells of src to dst. Recurrent state ignores the range: dst takes that of src.
func (c *Context) share(src, dst, from, to int) {
	c.head.share(src, dst, from, to)
	C.llama_memory_seq_cp(c.memory, C.llama_seq_id(src), C.llama_seq_id(dst), C.llama_pos(from), C.llama_pos(to))
}
