package llama

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"unsafe"
)

// ModelInfo is what a model says of itself.
type ModelInfo struct {
	Description string
	// FileType names the quantization.
	FileType       string
	TrainedContext int
	EmbeddingSize  int
	Parameters     uint64
	Bytes          uint64
	// ChatTemplate is empty if the model has none.
	ChatTemplate string
	// ToolTemplate is the template for conversations with tools, if the model has a separate one.
	ToolTemplate string
}

// Model is a loaded GGUF model. It is safe for concurrent use.
type Model struct {
	c     *C.struct_llama_model
	vocab *Vocab
	// trainedContext is kept here, since the engine changes its own when a context scales RoPE.
	trainedContext int
	// gpuLayers, which may be negative for all, are on gpus.
	gpus      []Device
	gpuLayers int
	buffers   string
	isMapped  bool
	overrides []override
	// head is nil if none was asked for.
	head *headModel
	// arrays are those of the model's parameters, to which the engine keeps pointers.
	arrays arena
}

var numaOnce sync.Once

// Load reads a model. For a split model, path names any of its parts.
func Load(path string, options ModelOptions) (*Model, error) {
	m, log, err := open(path, options, false)
	if err != nil {
		return nil, err
	}
	if strings.Contains(log, "failed to mlock") {
		slog.Warn("the model could not be locked in RAM: raise the limit that ulimit -l shows")
	}
	m.overrides, m.buffers = withoutIgnored(m.overrides, log), describeBuffers(log)
	m.isMapped = mappedMessage.MatchString(log)
	m.vocab = newVocab(m)
	if err := m.head.checkVocabulary(m.vocab); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// open also returns the engine's log. In a dry run, neither the model nor its contexts get their buffers.
func open(path string, options ModelOptions, dryRun bool) (m *Model, log string, err error) {
	options.withNextN = options.Head != nil && options.Head.Path == ""
	if m, log, err = openFile(path, options, dryRun); err != nil {
		return nil, "", err
	}
	if err = checkGenerates(m.c); err != nil {
		err = fmt.Errorf("cannot serve %s: %w", path, err)
	} else if options.Head != nil {
		m.head, err = m.openHead(*options.Head, options.Files(path), dryRun)
	}
	if err != nil {
		m.Close()
		return nil, "", err
	}
	return m, log, nil
}

func openFile(path string, options ModelOptions, dryRun bool) (_ *Model, log string, err error) {
	initEngine()
	warnAbout(path)
	files := options.Files(path)
	for _, file := range files {
		if err := checkGGUF(file); err != nil {
			return nil, "", err
		}
	}
	m := &Model{gpuLayers: options.GPULayers}
	if m.gpuLayers != 0 {
		m.gpus = options.gpus()
	}
	defer func() {
		if err != nil {
			m.Close()
		}
	}()
	params, err := options.params(m)
	if err == nil {
		err = checkExperts(files[0], m.overrides, &m.arrays)
	}
	if err != nil {
		return nil, "", err
	}
	if options.NUMA != "" {
		numaOnce.Do(func() { C.llama_numa_init(numaStrategies[options.NUMA]) })
	}
	if dryRun {
		params.no_alloc, params.load_mode = true, C.LLAMA_LOAD_MODE_NONE
	}
	log = record(func() { m.c = C.shim_model_load(cArray(&m.arrays, files, m.arrays.text), C.size_t(len(files)), params) })
	if m.c == nil {
		return nil, "", explainLoadFailure(path, takeEngineError())
	}
	m.trainedContext = int(C.llama_model_n_ctx_train(m.c))
	return m, log, nil
}

func checkGenerates(c *C.struct_llama_model) error {
	switch {
	case bool(C.llama_model_has_encoder(c)), bool(C.llama_model_is_diffusion(c)):
		return errors.New("only decoder-only language models are supported")
	case C.llama_vocab_type(C.llama_model_get_vocab(c)) == C.LLAMA_VOCAB_TYPE_NONE:
		return errors.New("it has no vocabulary")
	}
	return nil
}

// Close frees the model. Close its contexts and samplers first.
func (m *Model) Close() {
	if m.head != nil && m.head.weights != m {
		m.head.weights.Close()
	}
	C.llama_model_free(m.c)
	m.arrays.free()
}

// Vocab returns the model's vocabulary.
func (m *Model) Vocab() *Vocab { return m.vocab }

// IsMapped reports whether some weights stay in the model's files, so that writing to those changes the model.
func (m *Model) IsMapped() bool { return m.isMapped }

// layers counts the output layer too, as the engine does when it offloads.
func (m *Model) layers() int {
	return max(int(C.llama_model_n_layer(m.c)), int(m.number("block_count", 0))) + 1
}

func (m *Model) offloadedLayers() int {
	if m.gpuLayers < 0 {
		return m.layers()
	}
	return min(m.gpuLayers, m.layers())
}

// Placement says, for a log, where the weights are.
func (m *Model) Placement() string {
	if len(m.gpus) == 0 {
		return "all layers on the CPU; " + m.buffers
	}
	var names []string
	for _, gpu := range m.gpus {
		names = append(names, gpu.Name)
	}
	return fmt.Sprintf("%d of %d layers on %s; %s", m.offloadedLayers(), m.layers(), strings.Join(names, ", "), m.buffers)
}

// Info describes the model.
func (m *Model) Info() ModelInfo {
	var description [256]C.char
	C.llama_model_desc(m.c, &description[0], C.size_t(len(description)))
	return ModelInfo{
		Description:    C.GoString(&description[0]),
		FileType:       C.GoString(C.llama_ftype_name(C.llama_model_ftype(m.c))),
		TrainedContext: m.trainedContext,
		EmbeddingSize:  int(C.llama_model_n_embd(m.c)),
		Parameters:     uint64(C.llama_model_n_params(m.c)),
		Bytes:          uint64(C.llama_model_size(m.c)),
		ChatTemplate:   m.metadata("tokenizer.chat_template"),
		ToolTemplate:   m.metadata("tokenizer.chat_template.tool_use"),
	}
}

func (m *Model) architectureName() string { return m.metadata("general.architecture") }

// metadata returns a scalar from the GGUF header, or its override, as text; or "" if it is absent.
func (m *Model) metadata(key string) string {
	for _, o := range m.overrides {
		if o.key == key {
			return fmt.Sprint(o.value)
		}
	}
	name := C.CString(key)
	defer C.free(unsafe.Pointer(name))
	n := C.llama_model_meta_val_str(m.c, name, nil, 0)
	if n <= 0 {
		return ""
	}
	value := make([]C.char, n+1)
	C.llama_model_meta_val_str(m.c, name, &value[0], C.size_t(len(value)))
	return C.GoStringN(&value[0], n)
}
