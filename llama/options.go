package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
)

// ContextOptions sizes a context. A zero field takes llama-server's default.
type ContextOptions struct {
	// Size is the number of tokens in the KV pool that all sequences share.
	Size int
	// Slots is how many requests run at once. Sequences, at least as many, also keep idle conversations in the pool.
	Slots, Sequences int
	// SequenceLimit is the most tokens in one sequence.
	SequenceLimit int
	// BatchSize is the most tokens in one Decode.
	BatchSize    int
	Threads      int
	BatchThreads int
	// FlashAttention is "on", "off" or "auto".
	FlashAttention string
	// KeyType and ValueType are names such as "f16" and "q8_0".
	KeyType   string
	ValueType string
	// FullWindow gives sliding-window layers as many cells as the pool.
	FullWindow bool
	// NoKVOffload keeps the pool in RAM, and NoOpOffload the arithmetic on weights that are there.
	NoKVOffload bool
	NoOpOffload bool
	// NoWarmup lets Warm skip its token, where the recipes do not need it.
	NoWarmup    bool
	Rope        Rope
	ExpertCache ExpertCache
	// Workers run steps of one token, and BatchWorkers all others.
	Workers      Workers
	BatchWorkers Workers
	// Pooling is empty for the model's own.
	Pooling Pooling
	// Embeddings lets a model embed that is neither an encoder nor has a pooling.
	Embeddings bool
	// WholeState treats the model's architecture as an unknown one.
	WholeState bool
	// Rollback asks for Shape.Rollback. Each token of it costs one more recurrent state for every sequence.
	Rollback int
}

// DefaultSlots is llama-server's.
const DefaultSlots = 4

var kvTypes = map[string]C.enum_ggml_type{
	"f32": C.GGML_TYPE_F32, "f16": C.GGML_TYPE_F16, "bf16": C.GGML_TYPE_BF16, "f8_e4m3": C.GGML_TYPE_F8_E4M3,
	"q8_0": C.GGML_TYPE_Q8_0, "q4_0": C.GGML_TYPE_Q4_0, "q4_1": C.GGML_TYPE_Q4_1,
	"iq4_nl": C.GGML_TYPE_IQ4_NL, "q5_0": C.GGML_TYPE_Q5_0, "q5_1": C.GGML_TYPE_Q5_1,
}

var flashAttentionModes = map[string]C.enum_llama_flash_attn_type{
	"auto": C.LLAMA_FLASH_ATTN_TYPE_AUTO, "on": C.LLAMA_FLASH_ATTN_TYPE_ENABLED, "off": C.LLAMA_FLASH_ATTN_TYPE_DISABLED,
}

func (o ContextOptions) withDefaults() ContextOptions {
	o.Slots = cmp.Or(o.Slots, o.Sequences, DefaultSlots)
	o.Sequences = max(o.Sequences, o.Slots)
	o.BatchSize = cmp.Or(o.BatchSize, 512)
	o.Threads = cmp.Or(o.Threads, defaultThreads())
	o.BatchThreads = cmp.Or(o.BatchThreads, o.Threads)
	o.FlashAttention = cmp.Or(o.FlashAttention, "auto")
	o.KeyType = cmp.Or(o.KeyType, "f16")
	o.ValueType = cmp.Or(o.ValueType, "f16")
	return o
}

// Validate reports options that no model could take.
func (o ContextOptions) Validate() error {
	o = o.withDefaults()
	err := cmp.Or(
		checkChoice("KV cache type", o.KeyType, kvTypes), checkChoice("KV cache type", o.ValueType, kvTypes),
		checkChoice("flash attention mode", o.FlashAttention, flashAttentionModes),
		o.Rope.validate(), o.ExpertCache.validate(), o.Workers.validate(), o.BatchWorkers.validate(),
	)
	maxSequences := int(C.llama_max_parallel_sequences()) - spareSequences
	switch {
	case err != nil:
		return err
	case o.FlashAttention == "off" && bool(C.ggml_is_quantized(kvTypes[o.ValueType])):
		return errors.New("a quantized V cache needs flash attention")
	case o.Slots < 1 || o.Sequences > maxSequences:
		return fmt.Errorf("the number of slots must be between 1 and %d", maxSequences)
	case min(o.Threads, o.BatchThreads) < 1 || max(o.Threads, o.BatchThreads) > C.GGML_MAX_N_THREADS:
		return fmt.Errorf("the number of threads must be between 1 and %d", C.GGML_MAX_N_THREADS)
	case o.Size < 0 || o.Size > 1<<30 || o.BatchSize < 1:
		return errors.New("the context or batch size is out of range")
	}
	return o.validatePooling()
}

func (o ContextOptions) sequenceLimit(cells int) int {
	return min(cells, cmp.Or(o.SequenceLimit, cells))
}

// checkChoice takes a key of choices, or "" for the default.
func checkChoice[T any](what, name string, choices map[string]T) error {
	if _, ok := choices[name]; ok || name == "" {
		return nil
	}
	return fmt.Errorf("unknown %s %q: use one of %s", what, name, strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
}

// NewContext allocates a KV pool for the model. Call Warm before anything else.
func (m *Model) NewContext(options ContextOptions) (*Context, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if C.llama_model_n_layer(m.c) == 0 {
		return nil, errors.New("the model was loaded without its weights")
	}
	if err := m.checkTakesHead(options); err != nil && m.head != nil {
		return nil, err
	}
	options = m.fitEmbedding(options.withDefaults())
	c, shape, log, err := m.createContext(options)
	if err != nil {
		return nil, err
	}
	context := &Context{
		c: c, memory: C.llama_get_memory(c), vocab: m.vocab, architecture: m.architecture(options),
		buffers: describeBuffers(log), drafts: newDraftUndo(shape.Sequences),
	}
	if context.threadPools, err = attachThreadPools(c, options); err != nil {
		context.Close()
		return nil, err
	}
	if context.memory == nil {
		shape.EncoderOnly = true
	}
	if shape.EncoderOnly || context.architecture.doubtfulWindow && !windowMessage.MatchString(log) {
		shape.Window = 0
	}
	bufferSize := int(C.llama_n_ctx_seq(c))
	shape.PoolSize, shape.PoolBytes = int(C.llama_n_ctx(c)), stateBytes(log)
	shape.SequenceSize = min(options.sequenceLimit(bufferSize), m.longestSequence(options.Rope))
	shape.Layout = m.layout(options, shape, bufferSize)
	shape.BatchSize = min(options.BatchSize, int(C.llama_n_ubatch(c)))
	shape.Sliced = context.architecture.separateBuffers || strings.Contains(log, "Flash Attention over K/V rows enabled")
	shape.CanShift = shape.CanShift && !shape.EncoderOnly && bool(C.llama_memory_can_shift(context.memory))
	// A patch reaches the model through its attention's cells alone.
	shape.CanPatch = !shape.EncoderOnly && !shape.WholeState && !bool(C.llama_model_is_recurrent(m.c))
	shape.Rollback = int(C.llama_n_rs_seq(c))
	context.shape = shape
	context.skipWarm = options.NoWarmup && shape.Window == 0
	context.batch = batch{c: C.shim_batch_new(c), mostOutputs: cmp.Or(m.mostOutputs(options), shape.BatchSize)}
	if context.batch.c == nil {
		context.Close()
		return nil, fmt.Errorf("cannot create a batch: %w", takeEngineError())
	}
	if m.head != nil {
		if context.head, err = m.head.start(context, options); err != nil {
			context.Close()
			return nil, err
		}
	}
	return context, nil
}

var windowMessage = regexp.MustCompile(`creating +SWA KV cache`)

// createContext also returns the part of the shape that is known beforehand, and the engine's log.
func (m *Model) createContext(o ContextOptions) (c *C.struct_llama_context, shape Shape, log string, err error) {
	shape = m.plannedShape(o)
	if err := o.ExpertCache.checkModel(m); err != nil {
		return nil, shape, "", err
	}
	params := contextParams(o, shape)
	separate := m.architecture(o).separateBuffers
	if separate {
		params.kv_unified, params.n_seq_max = false, C.uint32_t(o.Sequences)
	}
	if m.attendsAhead() || m.poolsByMean(o) {
		divideEvenly(&params)
	}
	if separate {
		// The engine divides the context among the sequences, and writes their number into the state.
		size := roundUp(o.sequenceLimit(cmp.Or(o.Size, m.trainedContext))) * int(params.n_seq_max)
		if size > math.MaxInt32 {
			return nil, shape, "", errors.New("the context is too large to give one to each slot: lower -c or -np")
		}
		params.n_ctx = C.uint32_t(size)
		shape.Format += fmt.Sprintf(" in %d buffers", params.n_seq_max)
	}
	params.n_outputs_max = C.uint32_t(m.mostOutputs(o))
	log = record(func() { c = C.shim_context_new(m.c, params) })
	if c == nil {
		err = explainContextFailure(takeEngineError())
	}
	return c, shape, log, err
}

func (m *Model) plannedShape(o ContextOptions) Shape {
	shape := Shape{
		Slots: o.Slots, Sequences: o.Sequences,
		Window:    int(C.llama_model_n_swa(m.c)),
		Recurrent: bool(C.llama_model_is_recurrent(m.c) || C.llama_model_is_hybrid(m.c)),
		Format:    fmt.Sprintf("%s, state %d", build(), C.LLAMA_STATE_SEQ_VERSION),
	}
	// In the format and not the layout, so that stored tokens are computed again when it changes.
	if m.architecture(o).wholeState {
		shape.WholeState, shape.Recurrent, shape.Window = true, true, 0
		shape.Format += ", whole"
	}
	shape.CanShift = !shape.NeedsCheckpoints() && m.canShift(o) &&
		2*shape.Sequences+spareSequences <= int(C.llama_max_parallel_sequences())
	return shape
}

// mostOutputs is how many tokens of a batch may have logits, or 0 for all. The engine reserves a row of the vocabulary for each.
func (m *Model) mostOutputs(o ContextOptions) int {
	if a := m.architecture(o); m.embeds(o) || a.allOutputs {
		return 0
	}
	// It sizes some buffers by its sequences, parking ones included.
	return max(DraftBatchSize, 2*o.Sequences+spareSequences)
}

// explainContextFailure blames memory unless the engine refused a setting.
func explainContextFailure(cause error) error {
	if strings.Contains(cause.Error(), "not support") {
		return fmt.Errorf("cannot create the context: %w", cause)
	}
	return fmt.Errorf("cannot create the context, a smaller -c may fit: %w", cause)
}

// layout names every option that changes the state. A default adds nothing, so that a new option keeps old files valid.
func (m *Model) layout(o ContextOptions, shape Shape, bufferSize int) string {
	layout := fmt.Sprintf("k=%s v=%s flash=%t", o.KeyType, o.ValueType, o.FlashAttention != "off")
	if m.usesLongRope(bufferSize) {
		layout += " rope=long"
	}
	if o.FullWindow && shape.Window > 0 {
		layout += " swa=full"
	}
	if unrotated(o) {
		layout += " rotation=off"
	}
	layout += o.Rope.layout()
	for _, override := range m.overrides {
		layout += " " + override.String()
	}
	return layout
}

// unrotated reports whether the environment keeps the engine from rotating keys and values before it quantizes them.
func unrotated(o ContextOptions) bool {
	var disabled int
	_, _ = fmt.Sscanf(os.Getenv("LLAMA_ATTN_ROT_DISABLE"), "%d", &disabled) // as atoi: 0 if there is no number
	return disabled != 0 && bool(C.ggml_is_quantized(kvTypes[o.KeyType]) || C.ggml_is_quantized(kvTypes[o.ValueType]))
}

func contextParams(o ContextOptions, shape Shape) C.struct_llama_context_params {
	sequences := o.Sequences + spareSequences
	switch {
	case shape.CanShift:
		sequences += o.Sequences // for parking; on these models a sequence costs nothing
	case !shape.Recurrent:
		sequences-- // only recurrent state needs the empty sequence, and each one costs a window
	}
	// The engine wants room for one token of every sequence in a batch.
	batchSize := C.uint32_t(max(min(o.BatchSize, 1<<30), sequences))
	params := C.llama_context_default_params()
	params.n_ctx = C.uint32_t(o.Size)
	if o.Size > 0 {
		params.n_ctx = C.uint32_t(max(o.Size, sequences))
	}
	params.n_batch, params.n_ubatch = batchSize, batchSize
	params.n_seq_max = C.uint32_t(sequences)
	if shape.Recurrent && !shape.WholeState {
		// The engine asserts that a batch is longer than a token with its draft.
		params.n_rs_seq = C.uint32_t(max(0, min(o.Rollback, int(min(batchSize, contextStep))-2)))
	}
	params.n_threads, params.n_threads_batch = C.int32_t(o.Threads), C.int32_t(o.BatchThreads)
	params.flash_attn_type = flashAttentionModes[o.FlashAttention]
	params.type_k, params.type_v = kvTypes[o.KeyType], kvTypes[o.ValueType]
	params.kv_unified = true
	params.swa_full = C.bool(o.FullWindow)
	params.offload_kqv, params.op_offload = C.bool(!o.NoKVOffload), C.bool(!o.NoOpOffload)
	params.no_perf = true
	o.Rope.apply(&params)
	o.ExpertCache.apply(&params)
	o.applyPooling(&params)
	return params
}
