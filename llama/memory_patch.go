package llama

// This is the recipe for changing text in the middle of a sequence without computing what follows it again.
// No cell moves, so it needs no rotation of keys, and the cells may be shared with other sequences.

// #include "shim.h"
import "C"

import (
	"errors"
	"slices"
)

// Patch puts new tokens in the place of the positions From to To. Fewer leave the other positions
// empty, and more share theirs with the text that follows.
type Patch struct {
	From, To int
	// Tokens begin with LeadIn tokens of the text before From. Those only give the window and recurrent
	// layers something to start from, since their state at From is gone.
	Tokens []Token
	LeadIn int
}

// Patch changes what the full-attention layers of seq, which has n tokens, attend to. The patches ascend, and each
// begins after the last position of the one before. The partial state and the cells between them stay as the old text made them,
// and so do a draft head's, so the sequence only approximates a cold run. After an error, clear it.
func (c *Context) Patch(seq, n int, patches []Patch) error {
	if !c.shape.CanPatch {
		return errors.New("this model's state cannot be patched")
	}
	if !c.shape.NeedsCheckpoints() {
		return c.patchBlocks(seq, patches)
	}
	checkpoint, err := c.Checkpoint(seq, n, heap)
	if err != nil {
		return err
	}
	if err := c.dropPartial(seq); err != nil {
		return err
	}
	if err := c.patchBlocks(seq, patches); err != nil {
		return err
	}
	return c.Restore(seq, checkpoint)
}

// patchBlocks decodes in the scratch sequence, since the engine only appends.
func (c *Context) patchBlocks(seq int, patches []Patch) error {
	defer c.Clear(c.scratch())
	for _, patch := range patches {
		C.llama_memory_seq_rm(c.memory, C.llama_seq_id(seq), C.llama_pos(patch.From), C.llama_pos(patch.To))
		pos := patch.From - patch.LeadIn
		c.Clear(c.scratch())
		C.llama_memory_seq_cp(c.memory, C.llama_seq_id(seq), C.llama_seq_id(c.scratch()), 0, C.llama_pos(pos))
		for tokens := range slices.Chunk(patch.Tokens, c.shape.BatchSize) {
			if err := c.decode([]Span{{Seq: c.scratch(), Pos: pos, Tokens: tokens}}); err != nil {
				return err
			}
			pos += len(tokens)
		}
		if err := c.dropPartial(c.scratch()); err != nil {
			return err
		}
		C.llama_memory_seq_cp(c.memory, C.llama_seq_id(c.scratch()), C.llama_seq_id(seq), C.llama_pos(patch.From), toEnd)
	}
	return nil
}
