package llama

// A draft head has a pool of its own, with a cell for each of the model's. This file keeps the two in step,
// so that every recipe of memory.go also forks, cuts, exports and imports the head's state.
// That state never reaches the model: where some is missing, only the drafts get worse.

// #include "shim.h"
import "C"

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
)

// longestBacklog is how many tokens a head may be behind. It reads them in one batch, or else with its next draft.
const longestBacklog = 32

// Head guesses how the sequences of its context go on. Its unexported methods that a Context calls take nil for no head.
type Head struct {
	*headModel
	target *Context
	c      *C.struct_llama_context
	memory C.llama_memory_t
	batch  batch
	// batchSize is the most entries in that.
	batchSize int
	picker    draftPicker
	backlogs  []backlog
	// features has the model's output for each of layers, during observe.
	features [][]float32
	// fingerprint marks exported state as this head's.
	fingerprint []byte
	canShift    bool
}

// backlog is what the model has decoded in a sequence, and the head has yet to read.
type backlog struct {
	// pos is that of the first token.
	pos    int
	tokens []Token
	// rows has the features of the position before pos, or zeros if the cache supplied that, and then those of each token.
	rows []float32
}

func (b *backlog) end() int { return b.pos + len(b.tokens) }

// restart empties the backlog. row is the one before pos.
func (b *backlog) restart(pos int, row []float32) {
	b.pos, b.tokens = pos, b.tokens[:0]
	// Room for a prefill's batch is too much for every sequence to keep.
	if cap(b.rows) > 4*longestBacklog*len(row) {
		b.rows = nil
	}
	b.rows = append(b.rows[:0], row...)
}

func (h *headModel) start(target *Context, o ContextOptions) (*Head, error) {
	c, _, err := h.createContext(target.c, o)
	if err != nil {
		return nil, err
	}
	own := h.contextOptions(target.c, o)
	fingerprint := sha256.Sum256(fmt.Append(h.sample, h.options.Kind, own.KeyType, own.ValueType))
	head := &Head{
		headModel: h, target: target, c: c, memory: C.llama_get_memory(c), fingerprint: fingerprint[:8],
		batch: batch{c: C.shim_batch_new(c), mostOutputs: DraftBatchSize}, batchSize: int(C.llama_n_ubatch(c)),
		picker:   newDraftPicker(h.weights.vocab, target.vocab, h.options.MinChance),
		backlogs: make([]backlog, C.llama_n_seq_max(c)), features: make([][]float32, len(h.layers)),
	}
	if head.batch.c == nil {
		head.close()
		return nil, fmt.Errorf("cannot create a batch: %w", takeEngineError())
	}
	head.canShift = h.weights.canShift(own) && bool(C.llama_memory_can_shift(head.memory))
	target.threadPools.attach(c)
	for _, layer := range h.layers {
		if layer == lastHidden {
			C.llama_set_embeddings_nextn(target.c, true, false)
		} else {
			C.llama_set_embeddings_layer_inp(target.c, C.uint32_t(layer), true)
		}
	}
	if h.options.Kind == DFlash {
		C.llama_set_causal_attn(c, h.weights.metadata("dflash.attention.causal") == "true")
	} else {
		C.llama_set_embeddings_nextn(c, true, C.bool(knownArchitectures()[h.weights.architectureName()].mtpCropped))
	}
	head.wipe()
	return head, nil
}

// Kind says what kind of head it is.
func (h *Head) Kind() HeadKind { return h.options.Kind }

func (h *Head) close() {
	if h != nil {
		C.llama_batch_ext_free(h.batch.c)
		C.llama_free(h.c)
	}
}

func (h *Head) wipe() {
	if h == nil {
		return
	}
	C.llama_memory_clear(h.memory, true)
	for seq := range h.backlogs {
		h.restartBlind(seq, 0)
	}
}

// restartBlind empties a backlog without knowing the row before pos.
func (h *Head) restartBlind(seq, pos int) {
	b := &h.backlogs[seq]
	b.restart(pos, slices.Grow(b.rows[:0], h.rowWidth())[:h.rowWidth()])
	clear(b.rows)
}

// moveTo has a backlog end at pos. It is behind where state has come without a batch, as from the cache.
func (h *Head) moveTo(seq, pos int) {
	if h.backlogs[seq].end() != pos {
		h.catchUp(seq)
		h.restartBlind(seq, pos)
	}
}

func (h *Head) lastRow(b *backlog) []float32 { return b.rows[len(b.tokens)*h.rowWidth():] }

// observe takes in the features of the spans that the model has just decoded.
func (h *Head) observe(spans []Span) {
	if h == nil {
		return
	}
	size := len(h.target.batch.entries) * h.layerWidth
	for i, layer := range h.layers {
		if layer == lastHidden {
			h.features[i] = floats(C.llama_get_embeddings_nextn(h.target.c), size)
		} else {
			h.features[i] = floats(C.llama_get_embeddings_layer_inp(h.target.c, C.uint32_t(layer)), size)
		}
	}
	entry := 0
	for _, span := range spans {
		b := &h.backlogs[span.Seq]
		if h.moveTo(span.Seq, span.Pos); len(b.tokens) >= longestBacklog {
			h.catchUp(span.Seq)
		}
		b.tokens = append(append(b.tokens, span.Tokens...), span.Draft...)
		b.rows = slices.Grow(b.rows, span.size()*h.rowWidth())
		for end := entry + span.size(); entry < end; entry++ {
			for _, layer := range h.features {
				b.rows = append(b.rows, layer[entry*h.layerWidth:][:h.layerWidth]...)
			}
		}
		// A draft waits for Settle, so the head never reads a wrong one.
		if len(span.Draft) == 0 && len(b.tokens) >= longestBacklog {
			h.catchUp(span.Seq)
		}
	}
}

// hasGap reports whether the head lacks the cells just before a sequence's backlog, as after an image or a block that was stored without them.
func (h *Head) hasGap(seq int) bool {
	last := int(C.llama_memory_seq_pos_max(h.memory, C.llama_seq_id(seq)))
	return last >= 0 && last != h.backlogs[seq].pos-1
}

// catchUp has the head read a sequence's backlog.
func (h *Head) catchUp(seq int) {
	b, into := &h.backlogs[seq], seq
	if len(b.tokens) == 0 {
		return
	}
	// The engine takes any first position only in an empty sequence.
	if h.hasGap(seq) {
		into = h.target.empty()
		defer C.llama_memory_seq_rm(h.memory, C.llama_seq_id(into), -1, toEnd)
		defer C.llama_memory_seq_cp(h.memory, C.llama_seq_id(into), C.llama_seq_id(seq), 0, toEnd)
	}
	for from := 0; from < len(b.tokens); from += h.batchSize {
		h.batch.reset()
		h.addBacklog(b, into, from, min(from+h.batchSize, len(b.tokens)))
		if err := h.processFeatures(); err != nil {
			slog.Debug("the draft head skips some tokens", "cause", err)
			break
		}
	}
	b.restart(b.end(), h.lastRow(b))
}

func (h *Head) remove(seq, from, to int) {
	if h == nil {
		return
	}
	switch b := &h.backlogs[seq]; {
	case to != toEnd:
		h.catchUp(seq)
	case from < b.pos:
		h.restartBlind(seq, max(0, from))
	case from < b.end():
		b.tokens, b.rows = b.tokens[:from-b.pos], b.rows[:(from-b.pos+1)*h.rowWidth()]
	}
	C.llama_memory_seq_rm(h.memory, C.llama_seq_id(seq), C.llama_pos(from), C.llama_pos(to))
}

func (h *Head) share(src, dst, from, to int) {
	if h == nil || from == to || src == h.target.empty() {
		return
	}
	source := &h.backlogs[src]
	if to == toEnd || to > source.pos {
		h.catchUp(src)
	}
	h.catchUp(dst)
	if to == source.end() {
		h.backlogs[dst].restart(to, h.lastRow(source))
	}
	C.llama_memory_seq_cp(h.memory, C.llama_seq_id(src), C.llama_seq_id(dst), C.llama_pos(from), C.llama_pos(to))
}

// shift moves all cells of a sequence that has no backlog, or else drops them.
func (h *Head) shift(seq, by int) {
	switch {
	case h == nil:
	case h.canShift:
		C.llama_memory_seq_add(h.memory, C.llama_seq_id(seq), 0, toEnd, C.llama_pos(by))
	default:
		h.remove(seq, -1, toEnd)
	}
}
