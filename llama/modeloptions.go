package llama

// #include <stdlib.h>
// #include "shim.h"
import "C"

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// ModelOptions says how a model is read, and where its weights go.
type ModelOptions struct {
	// GPULayers is the number of layers to offload. A negative number means all; Fit may lower -1.
	GPULayers int
	// VocabOnly leaves the weights out. Such a model has no contexts.
	VocabOnly bool

	// Devices names those to offload to, or is "none". The default is every GPU.
	Devices []string
	// SplitMode is "layer", the default, "row", "tensor", or "none" to use MainGPU alone.
	SplitMode string
	MainGPU   int
	// TensorSplit is each device's share of the model. The default is by free memory.
	TensorSplit []float32
	// TensorPlaces are each "PATTERN=BUFFER": a tensor goes to the first whose regular expression is found in its name.
	TensorPlaces []string

	// Shards are further files with tensors of the model. One that is named like a part of a split model is that part.
	Shards []string
	// LoadMode is "auto", the default, "none", "mmap", "mlock", "mmap+mlock" or "dio".
	LoadMode string
	// LazyMode says whether large lookup tables are read row by row as they are needed: "on", "off" or "auto", the default.
	LazyMode string
	// NoRepack leaves weights in the file's layout, and NoHost out of a GPU's pinned RAM.
	NoRepack, NoHost bool
	CheckTensors     bool
	// NUMA is "distribute", "isolate" or "numactl". The first that is given holds for the whole process.
	NUMA string
	// Overrides are each "KEY=TYPE:VALUE", and replace a value of the header. TYPE is int, float, bool or str.
	Overrides []string
	// Head is the draft head to load with the model, or nil.
	Head *HeadOptions

	withNextN bool
}

var splitModes = map[string]C.enum_llama_split_mode{
	"none": C.LLAMA_SPLIT_MODE_NONE, "layer": C.LLAMA_SPLIT_MODE_LAYER, "row": C.LLAMA_SPLIT_MODE_ROW, "tensor": C.LLAMA_SPLIT_MODE_TENSOR,
}

var loadModes = map[string]C.enum_llama_load_mode{
	"auto": C.LLAMA_LOAD_MODE_AUTO, "none": C.LLAMA_LOAD_MODE_NONE, "mmap": C.LLAMA_LOAD_MODE_MMAP,
	"mlock": C.LLAMA_LOAD_MODE_MLOCK, "mmap+mlock": C.LLAMA_LOAD_MODE_MMAP_MLOCK, "dio": C.LLAMA_LOAD_MODE_DIRECT_IO,
}

var lazyModes = map[string]C.enum_llama_lazy_mode{"auto": C.LLAMA_LAZY_MODE_AUTO, "on": C.LLAMA_LAZY_MODE_ON, "off": C.LLAMA_LAZY_MODE_OFF}

var numaStrategies = map[string]C.enum_ggml_numa_strategy{
	"distribute": C.GGML_NUMA_STRATEGY_DISTRIBUTE, "isolate": C.GGML_NUMA_STRATEGY_ISOLATE, "numactl": C.GGML_NUMA_STRATEGY_NUMACTL,
}

const (
	expertTensors   = `\.ffn_(up|down|gate|gate_up)_(ch)?exps`
	denseFFNTensors = `\.ffn_(up|down|gate)\.`
	mostLayers      = 512
)

// ExpertsOnCPU returns the entry of TensorPlaces that keeps the experts of the first layers in RAM.
func ExpertsOnCPU(layers int) string { return firstLayersOnCPU(layers, expertTensors) }

// DenseFFNOnCPU does the same for feed-forward weights that are not experts.
func DenseFFNOnCPU(layers int) string { return firstLayersOnCPU(layers, denseFFNTensors) }

func firstLayersOnCPU(layers int, tensors string) string {
	if layers >= mostLayers {
		return tensors + "=CPU"
	}
	var numbers []string
	for i := range layers {
		numbers = append(numbers, strconv.Itoa(i))
	}
	return `blk\.(` + strings.Join(numbers, "|") + ")" + tensors + "=CPU"
}

// Validate reports options that no model could take on this machine.
func (o ModelOptions) Validate() error {
	var m Model
	defer m.arrays.free()
	_, err := o.params(&m)
	return err
}

// params leaves its arrays and the parsed overrides in m.
func (o ModelOptions) params(m *Model) (params C.struct_llama_model_params, err error) {
	params = C.llama_model_default_params()
	params.n_gpu_layers, params.vocab_only = C.int32_t(o.GPULayers), C.bool(o.VocabOnly)
	params.use_extra_bufts, params.no_host, params.check_tensors = C.bool(!o.NoRepack), C.bool(o.NoHost), C.bool(o.CheckTensors)
	params.load_mode, params.lazy_mode = loadModes[cmp.Or(o.LoadMode, "auto")], lazyModes[cmp.Or(o.LazyMode, "auto")]
	params.load_mtp = C.bool(o.withNextN)
	if m.overrides, err = parseOverrides(o.Overrides); len(m.overrides) > 0 {
		params.kv_overrides = cArray(&m.arrays, m.overrides, override.c)
	}
	return params, cmp.Or(
		err, checkChoice("load mode", o.LoadMode, loadModes), checkChoice("lazy mode", o.LazyMode, lazyModes),
		checkChoice("NUMA strategy", o.NUMA, numaStrategies), o.setDevices(&params, &m.arrays), o.setTensorPlaces(&params, &m.arrays),
	)
}

func (o ModelOptions) setDevices(params *C.struct_llama_model_params, arrays *arena) error {
	chosen, err := namedDevices(o.Devices)
	if err != nil {
		return err
	}
	if len(o.Devices) == 0 {
		chosen = defaultDevices()
	}
	// Engines differ on whether an integrated GPU serves beside a remote one, and Fit must know.
	if len(o.Devices) > 0 || len(chosen) > 0 && chosen[0].remote {
		params.devices = cArray(arrays, chosen, func(d Device) C.ggml_backend_dev_t { return d.c })
	}
	if len(o.TensorSplit) > 0 {
		shares := make([]float32, C.llama_max_devices())
		if copy(shares, o.TensorSplit) < len(o.TensorSplit) || slices.ContainsFunc(shares, func(s float32) bool { return !(s >= 0 && s < math.MaxInt32) }) {
			return fmt.Errorf("a tensor split has at most %d shares, none of them negative", len(shares))
		}
		params.tensor_split = cArray(arrays, shares, func(s float32) C.float { return C.float(s) })
	}
	if o.SplitMode == "" {
		return nil
	}
	// The engine refuses some modes when it has no GPU to split over.
	if all := (ModelOptions{Devices: o.Devices}).gpus(); len(all) > 0 {
		params.split_mode, params.main_gpu = splitModes[o.SplitMode], C.int32_t(o.MainGPU)
	}
	return checkChoice("split mode", o.SplitMode, splitModes)
}

func (o ModelOptions) setTensorPlaces(params *C.struct_llama_model_params, arrays *arena) error {
	places, err := parseTensorPlaces(o.TensorPlaces, arrays)
	if len(places) > 0 {
		params.tensor_buft_overrides = cArray(arrays, places, func(p tensorPlace) tensorPlace { return p })
	}
	return err
}

type tensorPlace = C.struct_llama_model_tensor_buft_override

func parseTensorPlaces(texts []string, arrays *arena) (places []tensorPlace, err error) {
	for _, text := range texts {
		pattern, buffer, _ := strings.CutLast(text, "=")
		if buffer == "" {
			return nil, fmt.Errorf("a tensor's place must be PATTERN=BUFFER, not %q", text)
		}
		types := bufferTypes()
		if err := checkChoice("buffer type", buffer, types); err != nil {
			return nil, err
		}
		place := tensorPlace{pattern: arrays.text(pattern), buft: types[buffer]}
		if C.shim_matches(place.pattern, arrays.text("")) == C.SHIM_THREW {
			return nil, fmt.Errorf("%q is not a regular expression: %w", pattern, takeEngineError())
		}
		places = append(places, place)
	}
	return places, nil
}

// arena is C memory that is freed together.
type arena []unsafe.Pointer

func (a *arena) text(s string) *C.char {
	c := C.CString(s)
	*a = append(*a, unsafe.Pointer(c))
	return c
}

func (a *arena) free() {
	for _, p := range *a {
		C.free(p)
	}
	*a = nil
}

// cArray converts items to an array that ends with a zero element.
func cArray[T, CT any](a *arena, items []T, convert func(T) CT) *CT {
	array := make([]CT, len(items)+1)
	for i, item := range items {
		array[i] = convert(item)
	}
	c := C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(&array[0])), len(array)*int(unsafe.Sizeof(array[0]))))
	*a = append(*a, c)
	return (*CT)(c)
}
