package llama

// #include "shim.h"
import "C"

import (
	"fmt"
	"unsafe"
)

// DraftBatchSize bounds a batch with drafts, since the engine reserves room for the logits of each of its tokens.
const DraftBatchSize = 128

// batch holds one Decode's tokens, reused so that a step allocates nothing.
type batch struct {
	c       *C.struct_llama_batch_ext
	entries []C.struct_shim_entry
	// lastIndex is the index of each span's last token before its draft.
	lastIndex []C.int32_t
	// The engine ends the process if a batch has more than mostOutputs.
	outputs, mostOutputs int
	// rows has one of equal width for each entry of a draft head's batch.
	rows []float32
}

func (b *batch) reset() {
	b.entries, b.lastIndex, b.rows = b.entries[:0], b.lastIndex[:0], b.rows[:0]
	b.outputs = 0
}

func (b *batch) fill(spans []Span, allOutputs bool) {
	b.reset()
	for _, span := range spans {
		last := len(span.Tokens) - 1
		b.lastIndex = append(b.lastIndex, C.int32_t(len(b.entries)+last))
		for i, token := range span.Tokens {
			b.add(span.Seq, span.Pos+i, token, allOutputs || span.WantLogits && i == last)
		}
		for i, token := range span.Draft {
			b.add(span.Seq, span.Pos+len(span.Tokens)+i, token, allOutputs || span.WantLogits)
		}
	}
}

func (b *batch) add(seq, pos int, token Token, output bool) {
	b.entries = append(b.entries, C.struct_shim_entry{
		token: C.llama_token(token), pos: C.llama_pos(pos), seq: C.llama_seq_id(seq), output: C.bool(output),
	})
	if output {
		b.outputs++
	}
}

func (b *batch) process(c *C.struct_llama_context, how C.enum_llama_process_type, rows C.enum_shim_row_kind) error {
	if b.outputs > b.mostOutputs {
		return fmt.Errorf("a batch has at most %d outputs, not %d", b.mostOutputs, b.outputs)
	}
	n := len(b.entries)
	switch status := C.shim_process(c, how, b.c, &b.entries[0], C.int32_t(n), rows, (*C.float)(unsafe.SliceData(b.rows)), C.size_t(len(b.rows)/n)); status {
	case 0:
		return nil
	case 1:
		return ErrNoRoom
	default:
		return fmt.Errorf("decoding failed with status %d: %w", status, takeEngineError())
	}
}

func floats(start *C.float, n int) []float32 { return unsafe.Slice((*float32)(start), n) }
