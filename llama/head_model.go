package llama

// This file loads a draft head and checks it against its model. The engine checks none of that, and ends the process on a mismatch.

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"
)

// HeadOptions describes a model's draft head.
type HeadOptions struct {
	Kind HeadKind
	// Path is empty for the NextN layers in the model's own file. Weights is for any other.
	Path    string
	Weights ModelOptions
	// Of Context, the KV types and any batch size count. The rest is as for the model.
	Context ContextOptions
	// A draft ends before a token to which the head gives less than MinChance.
	MinChance float64
}

// headModel is a head's weights, and what it needs from the model.
type headModel struct {
	options HeadOptions
	// weights may be the model itself.
	weights *Model
	// layers are those whose inputs make up a row of features, each of layerWidth. lastHidden stands for what follows the last norm.
	layers     []int
	layerWidth int
	// sample tells the head's file from others.
	sample []byte
}

const lastHidden = -1

func (h *headModel) rowWidth() int { return len(h.layers) * h.layerWidth }

// openHead takes the model's own files. It returns what it has opened even with an error.
func (m *Model) openHead(o HeadOptions, files []string, dryRun bool) (h *headModel, err error) {
	h = &headModel{options: o, weights: m}
	if o.Path != "" {
		o.Weights.withNextN = o.Kind == MTP
		if h.weights, _, err = openFile(o.Path, o.Weights, dryRun); err != nil {
			return nil, fmt.Errorf("the draft head: %w", err)
		}
		if h.sample, err = sampleFile(o.Path); err != nil {
			return h, err
		}
		files = o.Weights.Files(o.Path)
	}
	tensors, err := tensorSizes(files, &m.arrays)
	if err != nil {
		return h, err
	}
	if o.Kind == MTP {
		err = h.readLastHidden(m, tensors)
	} else {
		err = cmp.Or(h.readLayerInputs(m), h.checkBorrowed(m, tensors))
	}
	if err != nil && !errors.Is(err, ErrHeadNotRun) {
		err = unfitHead(err)
	}
	return h, err
}

func unfitHead(cause error) error {
	return fmt.Errorf("the draft head does not fit the model: %w", cause)
}

func (h *headModel) readLastHidden(m *Model, tensors map[string]int64) error {
	own, a := h.weights, knownArchitectures()[h.weights.architectureName()]
	h.layers, h.layerWidth = []int{lastHidden}, int(C.llama_model_n_embd_out(own.c))
	switch layers, width := C.llama_model_n_layer_nextn(own.c), int(C.llama_model_n_embd_out(m.c)); {
	case layers == 0:
		return errors.New("it has no NextN layers")
	case own.architectureName() != m.architectureName():
		return fmt.Errorf("it is for %s, and the model is %s", own.architectureName(), m.architectureName())
	case h.layerWidth != width:
		return fmt.Errorf("it takes hidden states of %d numbers, and the model's have %d", h.layerWidth, width)
	case !a.mtp || layers > 1 && !a.mtpStack:
		return fmt.Errorf("%w: the engine does not draft with the NextN layers of %s", ErrHeadNotRun, own.architectureName())
	}
	for _, name := range append([]string{"nextn.eh_proj", "nextn.enorm", "nextn.hnorm"}, a.mtpNeeds...) {
		if tensors[fmt.Sprintf("blk.%d.%s.weight", C.llama_model_n_layer(own.c), name)] == 0 {
			return fmt.Errorf("%w: the engine does not draft with a NextN layer that has no %s", ErrHeadNotRun, name)
		}
	}
	return nil
}

func (h *headModel) readLayerInputs(m *Model) error {
	own, a, kind := h.weights, knownArchitectures()[m.architectureName()], h.options.Kind
	width, layers := int(C.llama_model_n_embd(m.c)), int(C.llama_model_n_layer(m.c))
	h.layerWidth = int(own.number("target_hidden_size", float64(C.llama_model_n_embd(own.c))))
	switch {
	case own.architectureName() != string(kind):
		return fmt.Errorf("it is %s, not %s", own.architectureName(), kind)
	case kind == DFlash && (C.llama_model_dflash_variant(own.c) != C.LLAMA_DFLASH_VARIANT_DFLASH || own.number("hyper_connection.count", 0) > 0):
		return fmt.Errorf("%w: it is a later variant of DFlash", ErrHeadNotRun)
	case kind == DFlash && C.llama_vocab_mask(C.llama_model_get_vocab(own.c)) < 0:
		return errors.New("it has no mask token")
	case h.layerWidth != width:
		return fmt.Errorf("it takes hidden states of %d numbers, and the model's have %d", h.layerWidth, width)
	case !a.layerInputs:
		return fmt.Errorf("the engine does not give out the layer inputs of %s", m.architectureName())
	}
	for _, id := range unsafe.Slice(C.llama_model_target_layer_ids(own.c), C.llama_model_target_layer_ids_n(own.c)) {
		switch layer := int(id); {
		case layer == layers && kind == EAGLE3:
			h.layers = append(h.layers, lastHidden)
		case layer >= 0 && layer < layers, layer == layers && a.lastLayerOutput:
			h.layers = append(h.layers, layer)
		default:
			return fmt.Errorf("it reads layer %d, and the model has %d", layer, layers)
		}
	}
	if len(h.layers) == 0 {
		return errors.New("it reads no layer")
	}
	return nil
}

// checkBorrowed is about the token embeddings and output weights, which a head without its own takes from the model.
func (h *headModel) checkBorrowed(m *Model, tensors map[string]int64) error {
	if tensors["token_embd.weight"] > 0 && tensors["output.weight"] > 0 {
		return nil
	}
	own, tokens := C.llama_vocab_n_tokens(C.llama_model_get_vocab(h.weights.c)), C.llama_vocab_n_tokens(C.llama_model_get_vocab(m.c))
	switch {
	case C.llama_model_n_embd(h.weights.c) != C.llama_model_n_embd(m.c):
		return errors.New("it borrows the model's embeddings, which are of another width")
	case own != tokens:
		return fmt.Errorf("its vocabulary has %d tokens, and the model's %d", own, tokens)
	}
	return nil
}

// checkVocabulary takes nil for no head.
func (h *headModel) checkVocabulary(target *Vocab) error {
	if h == nil || h.weights.vocab == target {
		return nil
	}
	h.weights.vocab = newVocab(h.weights)
	if err := checkSameTokens(h.weights.vocab, target); err != nil {
		return unfitHead(err)
	}
	return nil
}

// leaveRoom takes the weights of a head in a file of its own from the room of a model's devices. It takes nil for no head.
func (h *headModel) leaveRoom(m *Model, room []int64) {
	if h == nil || h.weights == m || len(m.gpus) > 0 && len(h.weights.gpus) == 0 {
		return
	}
	for i := range room {
		room[i] -= int64(C.llama_model_size(h.weights.c)) / int64(len(room))
	}
}

// contextOptions are those of the head's pool, given the model's. It has a cell for each of the model's, in window layers too.
func (h *headModel) contextOptions(target *C.struct_llama_context, o ContextOptions) ContextOptions {
	own := h.options.Context
	batchSize := o.BatchSize
	if h.options.Kind == EAGLE3 {
		batchSize = 0 // it computes logits for every token
	}
	return ContextOptions{
		Size: int(C.llama_n_ctx(target)), BatchSize: max(DraftBatchSize, cmp.Or(own.BatchSize, batchSize)), FullWindow: true,
		KeyType: own.KeyType, ValueType: own.ValueType, FlashAttention: o.FlashAttention, Rope: o.Rope,
		Threads: o.Threads, BatchThreads: o.BatchThreads, NoKVOffload: o.NoKVOffload, NoOpOffload: o.NoOpOffload,
	}.withDefaults()
}

// createContext also returns the engine's log.
func (h *headModel) createContext(target *C.struct_llama_context, o ContextOptions) (c *C.struct_llama_context, log string, err error) {
	params := contextParams(h.contextOptions(target, o), Shape{})
	params.ctx_other = target
	params.n_seq_max = max(C.llama_n_seq_max(target), C.uint32_t(o.Sequences+spareSequences))
	params.n_batch = max(params.n_batch, params.n_seq_max)
	params.n_ubatch = params.n_batch
	if h.options.Kind != EAGLE3 {
		params.n_outputs_max = max(DraftBatchSize, params.n_seq_max)
	}
	if h.options.Kind == MTP {
		params.ctx_type = C.LLAMA_CONTEXT_TYPE_MTP
	}
	log = record(func() { c = C.shim_context_new(h.weights.c, params) })
	if c == nil {
		err = fmt.Errorf("the draft head: %w", explainContextFailure(takeEngineError()))
	}
	return c, log, err
}
