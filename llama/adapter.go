package llama

// #include <stdlib.h>
// #include <gguf.h>
// #include "shim.h"
import "C"

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// Adapter is a LoRA adapter or a control vector. It lives as long as its model.
type Adapter struct {
	id   string
	lora *C.struct_llama_adapter_lora
	// directions is a control vector's: one for each layer after the first.
	directions []float32
}

// ID is the same for the same content, in every run.
func (a *Adapter) ID() string { return a.id }

// IsLoRA tells an adapter from a control vector.
func (a *Adapter) IsLoRA() bool { return a.lora != nil }

// Metadata returns a short text from a LoRA adapter's header, or "" if it is absent.
func (a *Adapter) Metadata(key string) string {
	name := C.CString(key)
	defer C.free(unsafe.Pointer(name))
	var value [1024]C.char
	if a.IsLoRA() {
		C.llama_adapter_meta_val_str(a.lora, name, &value[0], C.size_t(len(value)))
	}
	return C.GoString(&value[0])
}

// ScaledAdapter is an adapter and how strongly it applies.
type ScaledAdapter struct {
	Adapter *Adapter
	Scale   float32
}

// LoadLoRA reads a LoRA adapter that was made for this model.
func (m *Model) LoadLoRA(path string) (*Adapter, error) {
	checkUnchanged := watchFile(path)
	id, err := hashAdapter(path)
	if err != nil {
		return nil, err
	}
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	_ = takeEngineError()
	lora := C.llama_adapter_lora_init(m.c, name)
	switch {
	case lora == nil:
		return nil, fmt.Errorf("%s is not a LoRA adapter for this model: %w", path, takeEngineError())
	case C.llama_adapter_get_alora_n_invocation_tokens(lora) > 0:
		return nil, fmt.Errorf("%s is an activated LoRA, which is not supported", path)
	}
	return &Adapter{id: id, lora: lora}, checkUnchanged()
}

// LoadControlVector reads a control vector for the layers from first to last. Bounds of 0 or less take in all layers.
func (m *Model) LoadControlVector(path string, first, last int) (*Adapter, error) {
	checkUnchanged := watchFile(path)
	id, err := hashAdapter(path)
	if err != nil {
		return nil, err
	}
	width, layers := int(C.llama_model_n_embd(m.c)), int(C.llama_model_n_layer(m.c))
	if first = max(first, 1); last <= 0 || last >= layers {
		last = layers - 1
	}
	a := &Adapter{id: fmt.Sprintf("%s-%d-%d", id, first, last), directions: make([]float32, width*(layers-1))}
	err = readDirections(path, func(layer int, direction []float32) error {
		if len(direction) != width || layer >= layers {
			return fmt.Errorf("it has %d values for layer %d, and the model %d layers of %d", len(direction), layer, layers, width)
		}
		if first <= layer && layer <= last {
			copy(a.directions[(layer-1)*width:], direction)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("%s is not a control vector for this model: %w", path, err)
	}
	return a, checkUnchanged()
}

func readDirections(path string, use func(layer int, direction []float32) error) error {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	tensors := (**C.struct_ggml_context)(C.calloc(1, C.size_t(unsafe.Sizeof(uintptr(0)))))
	defer C.free(unsafe.Pointer(tensors))
	_ = takeEngineError()
	file := C.gguf_init_from_file(name, C.struct_gguf_init_params{ctx: tensors})
	if file == nil {
		return takeEngineError()
	}
	defer C.gguf_free(file)
	defer C.ggml_free(*tensors)
	if C.gguf_get_n_tensors(file) == 0 {
		return errors.New("it has no directions")
	}
	for i := range C.gguf_get_n_tensors(file) {
		name := C.gguf_get_tensor_name(file, i)
		tensor := C.ggml_get_tensor(*tensors, name)
		layer, err := strconv.Atoi(strings.TrimPrefix(C.GoString(name), "direction."))
		if err != nil || layer < 1 || tensor._type != C.GGML_TYPE_F32 {
			return fmt.Errorf("its tensor %s is no direction", C.GoString(name))
		}
		if err := use(layer, unsafe.Slice((*float32)(tensor.data), C.ggml_nelements(tensor))); err != nil {
			return err
		}
	}
	return nil
}

func hashAdapter(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the adapter: %w", err)
	}
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return fmt.Sprintf("%.16x", digest.Sum(nil)), errors.Join(err, file.Close(), checkGGUF(path))
}

// Adapt sets the adapters under which the next batches are decoded.
func (c *Context) Adapt(adapters []ScaledAdapter) error {
	if slices.Equal(adapters, c.adapters) {
		return nil
	}
	var loras []*C.struct_llama_adapter_lora
	var scales []C.float
	// Once in the graph, a control vector stays there as zeros: the engine may reuse a graph without noticing that it went.
	clear(c.steering)
	for _, a := range adapters {
		if a.Adapter.IsLoRA() {
			loras, scales = append(loras, a.Adapter.lora), append(scales, C.float(a.Scale))
		} else if c.steering == nil {
			c.steering = make([]float32, len(a.Adapter.directions))
		}
		for i, value := range a.Adapter.directions {
			c.steering[i] += a.Scale * value
		}
	}
	status := C.llama_set_adapters_lora(c.c, unsafe.SliceData(loras), C.size_t(len(loras)), unsafe.SliceData(scales))
	if model := C.llama_get_model(c.c); status == 0 && len(c.steering) > 0 {
		status = C.llama_set_adapter_cvec(c.c, (*C.float)(&c.steering[0]), C.size_t(len(c.steering)), C.llama_model_n_embd(model), 1, C.llama_model_n_layer(model))
	}
	if status != 0 {
		c.adapters = []ScaledAdapter{{}} // equal to no list that can be asked for
		return fmt.Errorf("cannot apply the adapters: %w", takeEngineError())
	}
	c.adapters = adapters
	return nil
}
