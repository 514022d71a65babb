package llama

// #include "shim.h"
import "C"

import (
	"fmt"
	"slices"
)

// HeadDraft asks for a guess at what follows Last, which is to be decoded next, at Pos of Seq.
type HeadDraft struct {
	Seq, Pos int
	Last     Token
	// Tokens gets the guess appended.
	Tokens []Token
}

// LongestDraft is what the head was trained for, or the most that is ever worth trying.
func (h *Head) LongestDraft() int {
	const usual = 16
	if h.options.Kind == DFlash {
		return int(h.weights.number("block_size", usual)) - 1
	}
	return usual - 1
}

// Draft guesses up to length tokens for each sequence, in shared batches. With their last tokens, they must be within DraftBatchSize.
func (h *Head) Draft(drafts []HeadDraft, length int) error {
	if len(drafts)*(length+1) > DraftBatchSize {
		return fmt.Errorf("%d drafts of %d tokens do not fit in a batch", len(drafts), length)
	}
	unread := 0
	for _, d := range drafts {
		h.moveTo(d.Seq, d.Pos)
		if unread += len(h.backlogs[d.Seq].tokens); unread+len(drafts) > DraftBatchSize || h.hasGap(d.Seq) {
			h.catchUp(d.Seq)
		}
	}
	// The cells of a guess are the head's alone. It reads the right tokens again, with the model's features.
	defer func() {
		for _, d := range drafts {
			C.llama_memory_seq_rm(h.memory, C.llama_seq_id(d.Seq), C.llama_pos(h.backlogs[d.Seq].pos), toEnd)
		}
	}()
	if err := h.readForDrafts(drafts); err != nil {
		return err
	}
	if h.options.Kind == DFlash {
		return h.draftBlocks(drafts, length)
	}
	return h.draftInTurn(drafts, length)
}

// readForDrafts reads all backlogs in one batch. But for DFlash, that also gives the logits after each last token.
func (h *Head) readForDrafts(drafts []HeadDraft) error {
	h.batch.reset()
	for _, d := range drafts {
		b := &h.backlogs[d.Seq]
		if h.addBacklog(b, d.Seq, 0, len(b.tokens)); h.options.Kind != DFlash {
			h.addStep(d.Seq, d.Pos, d.Last, h.lastRow(b))
		}
	}
	if h.options.Kind == EAGLE3 {
		// The engine would take the logits of its first tokens for those that were asked for.
		for i := range h.batch.entries {
			h.batch.entries[i].output = true
		}
	}
	if err := h.processFeatures(); err != nil {
		return err
	}
	for _, d := range drafts {
		b := &h.backlogs[d.Seq]
		b.restart(b.end(), h.lastRow(b))
	}
	return nil
}

// addBacklog adds a part of a backlog to the batch. DFlash takes each position's features alone, and the others each token with the
// features before it. EAGLE was trained with such a pair at the earlier position, but only distances count, and this way a cell
// depends on no later token, as the cache needs.
func (h *Head) addBacklog(b *backlog, seq, from, to int) {
	for i := from; i < to; i++ {
		token, row := h.picker.known(b.tokens[i]), i
		switch {
		case h.options.Kind == DFlash:
			token, row = NoToken, i+1
		case h.options.Kind == EAGLE3 && b.pos+i == 0:
			continue
		}
		h.batch.add(seq, b.pos+i, token, false)
		h.batch.rows = append(h.batch.rows, b.rows[row*h.rowWidth():][:h.rowWidth()]...)
	}
}

// addStep adds a token whose logits are wanted.
func (h *Head) addStep(seq, pos int, token Token, row []float32) {
	h.batch.lastIndex = append(h.batch.lastIndex, C.int32_t(len(h.batch.entries)))
	h.batch.add(seq, pos, h.picker.known(token), true)
	h.batch.rows = append(h.batch.rows, row...)
}

// processFeatures decodes a batch whose rows are the model's.
func (h *Head) processFeatures() error {
	if len(h.batch.entries) == 0 {
		return nil
	}
	if h.options.Kind == EAGLE3 {
		if err := h.encodeFeatures(); err != nil {
			return err
		}
	}
	return h.process()
}

// encodeFeatures turns the batch's rows into hidden states of EAGLE's own.
func (h *Head) encodeFeatures() error {
	features := batch{c: h.batch.c, rows: h.batch.rows, mostOutputs: h.batchSize}
	for i := range h.batch.entries {
		features.add(h.target.empty(), i, NoToken, true)
	}
	if err := features.process(h.c, C.LLAMA_PROCESS_TYPE_ENCODE, C.SHIM_EMBEDDING_ROWS); err != nil {
		return err
	}
	h.batch.rows = append(h.batch.rows[:0], floats(C.llama_get_embeddings_nextn(h.c), len(features.entries)*h.hiddenWidth())...)
	return nil
}

func (h *Head) process() error {
	if h.options.Kind == MTP {
		return h.batch.process(h.c, C.LLAMA_PROCESS_TYPE_DECODE, C.SHIM_STATE_ROWS)
	}
	return h.batch.process(h.c, C.LLAMA_PROCESS_TYPE_DECODE, C.SHIM_EMBEDDING_ROWS)
}

func (h *Head) hiddenWidth() int { return int(C.llama_model_n_embd_out(h.weights.c)) }

func (h *Head) pick(index C.int32_t) Token {
	return h.picker.pick(floats(C.llama_get_logits_ith(h.c, index), h.weights.vocab.Size()))
}

// draftInTurn feeds each guessed token back, with the head's hidden state in place of the model's.
func (h *Head) draftInTurn(drafts []HeadDraft, length int) error {
	going := make([]*HeadDraft, len(drafts))
	for i := range drafts {
		going[i] = &drafts[i]
	}
	for step := 1; ; step++ {
		outputs, stillGoing := slices.Clone(h.batch.lastIndex), going[:0]
		h.batch.reset()
		for i, d := range going {
			if token := h.pick(outputs[i]); token != NoToken {
				d.Tokens, stillGoing = append(d.Tokens, token), append(stillGoing, d)
				h.addStep(d.Seq, d.Pos+step, token, floats(C.llama_get_embeddings_nextn_ith(h.c, outputs[i]), h.hiddenWidth()))
			}
		}
		if going = stillGoing; step == length || len(going) == 0 {
			return nil
		}
		if err := h.process(); err != nil {
			return err
		}
	}
}

// draftBlocks has the head fill in masks after each last token.
func (h *Head) draftBlocks(drafts []HeadDraft, length int) error {
	mask := Token(C.llama_vocab_mask(C.llama_model_get_vocab(h.weights.c)))
	h.batch.reset()
	for _, d := range drafts {
		h.batch.add(d.Seq, d.Pos, h.picker.known(d.Last), true) // as with EAGLE, every token must have logits
		for i := range length {
			h.batch.add(d.Seq, d.Pos+1+i, mask, true)
		}
	}
	if err := h.batch.process(h.c, C.LLAMA_PROCESS_TYPE_DECODE, C.SHIM_NO_ROWS); err != nil {
		return err
	}
	for i := range drafts {
		for at := 1; at <= length; at++ {
			token := h.pick(C.int32_t(i*(length+1) + at))
			if token == NoToken {
				break
			}
			drafts[i].Tokens = append(drafts[i].Tokens, token)
		}
	}
	return nil
}
