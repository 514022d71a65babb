package llama

// These are the recipes for a sequence that can only be copied whole. It is treated as if all of its
// state were partial: its blocks are empty, and a checkpoint holds everything. That takes only the calls
// that llama-server makes on every architecture: clear a sequence, read all of it, and write all of it.

// #include "shim.h"
import "C"

func (c *Context) checkpointPart() C.llama_state_seq_flags {
	if c.shape.WholeState {
		return wholeState
	}
	return partialState
}

// emptyBlock stands in for a block, so that the cache still keeps its tokens. No tier takes an item of no bytes.
func emptyBlock(allocate Allocator) ([]byte, error) { return allocate(1) }

// forkWhole goes through RAM. The engine's own copy between buffers is put off until the next decode,
// so a checkpoint taken before that would hold what the buffer had earlier.
func (c *Context) forkWhole(src, dst, n int) error {
	if !c.Resumable(src, n) {
		return nil
	}
	checkpoint, err := c.Checkpoint(src, n, heap)
	if err != nil {
		return err
	}
	return c.Restore(dst, checkpoint)
}

// unusedSequence returns one for work that leaves nothing behind. Where a spare one would cost
// a whole buffer, it is one of the caller's that is empty.
func (c *Context) unusedSequence() (int, error) {
	if !c.architecture.separateBuffers {
		return c.scratch(), nil
	}
	for seq := range c.shape.Sequences {
		if C.llama_memory_seq_pos_max(c.memory, C.llama_seq_id(seq)) < 0 {
			return seq, nil
		}
	}
	return 0, ErrNoRoom
}
