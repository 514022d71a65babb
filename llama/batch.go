package llama

// #include "shim.h"
import "C"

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
}

func (b *batch) fill(spans []Span, allOutputs bool) {
	b.entries, b.lastIndex, b.outputs = b.entries[:0], b.lastIndex[:0], 0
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
