package llama

// #include "shim.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// FitOptions are the limits within which Fit works.
type FitOptions struct {
	// Margins are the bytes to leave free on each device. The last holds for all further ones.
	Margins []int64
	// LeastContext is how far a pool of unset size may shrink.
	LeastContext int
	// RAM is the memory of the machine, which counts where no GPU is used.
	RAM int64
	// Projector is the path of one that will be loaded afterwards, or empty.
	Projector        string
	ProjectorOptions ProjectorOptions
	// Grow spends free memory on sequences for idle conversations. With Exclusive, no other model is to share
	// the GPUs, so theirs also goes to cells and slots.
	Grow, Exclusive bool
}

// Fit changes the options that are unset, if the model would not fit in memory otherwise or leaves much free, and lists
// the changes as llama-server's flags. After an error, the options are still the best that it found.
func Fit(path string, weights *ModelOptions, context *ContextOptions, limits FitOptions) (changes []string, err error) {
	gpus := weights.gpus()
	if weights.GPULayers == 0 {
		gpus = nil
	}
	moveLayers := weights.GPULayers == -1 && len(gpus) > 0
	switch {
	case len(gpus) > 0 && weights.SplitMode == "tensor":
		err = errors.New("a split by tensor cannot be estimated")
	case slices.ContainsFunc(gpus, func(d Device) bool { return d.TotalBytes == 0 }):
		err = errors.New("a device does not report its memory")
	}
	mayShrink := context.Size == 0 || moveLayers
	if !mayShrink && (err != nil || !limits.Grow) {
		return nil, nil
	}
	if err := cmp.Or(err, context.Validate()); err != nil {
		return nil, err
	}
	m, _, err := open(path, *weights, true)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	problem, wanted, err := m.fitProblem(path, *weights, limits)
	if err != nil {
		return nil, err
	}
	if limits.Projector != "" {
		limits.ProjectorOptions.BatchSize = context.withDefaults().BatchSize
		_, needs, err := limits.ProjectorOptions.scaledToBatch(limits.Projector)
		if err != nil {
			return nil, err
		}
		m.leaveRoom(problem.room, needs.bytes)
	}
	problem.expertCache = context.ExpertCache.Bytes
	wanted.context = cmp.Or(context.Size, m.trainedContext)
	problem.leastContext = cmp.Or(context.Size, min(wanted.context, roundUp(max(1, limits.LeastContext))))
	measured := map[int]poolBytes{}
	problem.pool = func(size int) poolBytes {
		if _, ok := measured[size]; !ok && err == nil {
			measured[size], err = m.measurePool(*context, size)
		}
		return measured[size]
	}
	chosen, fits := problem.solve(wanted)
	if err != nil {
		return nil, err
	}
	if changes = chosen.apply(wanted, weights, context); !fits && mayShrink {
		return changes, errors.New("the model needs more memory than is free, even with all that may be changed")
	}
	if !limits.Grow {
		return changes, nil
	}
	grown, err := m.grow(problem, chosen, context, limits)
	return append(changes, grown...), err
}

// leaveRoom takes bytes from the room of the devices that they are on.
func (m *Model) leaveRoom(room []int64, bytes map[C.ggml_backend_dev_t]int64) {
	for device, size := range bytes {
		if i := slices.IndexFunc(m.gpus, func(d Device) bool { return d.c == device }); i >= 0 {
			room[i] -= size
		} else if len(m.gpus) == 0 && C.ggml_backend_dev_type(device) == C.GGML_BACKEND_DEVICE_TYPE_CPU {
			room[0] -= size
		}
	}
}

func (p placement) apply(wanted placement, weights *ModelOptions, context *ContextOptions) (changes []string) {
	if p.context != wanted.context {
		context.Size, changes = p.context, append(changes, fmt.Sprint("-c ", p.context))
	}
	if p.cpuExperts > 0 {
		weights.TensorPlaces, changes = []string{ExpertsOnCPU(p.cpuExperts)}, append(changes, fmt.Sprint("-ncmoe ", p.cpuExperts))
	}
	if p.gpuLayers != wanted.gpuLayers {
		weights.GPULayers, changes = p.gpuLayers, append(changes, fmt.Sprint("-ngl ", p.gpuLayers))
	}
	if !slices.Equal(p.split, wanted.split) {
		shares := ""
		for _, share := range p.split {
			shares += fmt.Sprint(",", share)
		}
		weights.TensorSplit, changes = p.split, append(changes, "-ts "+shares[1:])
	}
	return changes
}

// fitProblem states all but the context. Without GPUs, RAM is the one device, and holds every layer.
func (m *Model) fitProblem(path string, o ModelOptions, limits FitOptions) (f fitProblem, wanted placement, err error) {
	gpus, margins := m.gpus, limits.Margins
	if len(margins) == 0 {
		margins = []int64{0}
	}
	f.layers = make([]layerBytes, m.layers())
	wanted.gpuLayers = len(f.layers)
	sizes, err := tensorSizes(o.Files(path), &m.arrays)
	if err != nil {
		return f, wanted, err
	}
	if len(gpus) == 0 {
		resident := int64(C.llama_model_size(m.c)) - lazyBytes(m.metadata("general.architecture"), o.LazyMode, sizes)
		f.room, wanted.split = []int64{limits.RAM - margins[0] - resident}, []float32{1}
		m.head.leaveRoom(m, f.room)
		return f, wanted, nil
	}
	for i, gpu := range gpus {
		f.room = append(f.room, int64(gpu.FreeBytes)-margins[min(i, len(margins)-1)])
		wanted.split = append(wanted.split, float32(gpu.FreeBytes))
	}
	ownSplit := slices.ContainsFunc(o.TensorSplit, func(share float32) bool { return share > 0 })
	if ownSplit {
		clear(wanted.split)
		copy(wanted.split, o.TensorSplit)
	}
	m.head.leaveRoom(m, f.room)
	wanted.gpuLayers = m.offloadedLayers()
	err = m.weigh(&f, sizes, o.TensorPlaces)
	f.moveLayers = o.GPULayers == -1
	f.moveSplit = f.moveLayers && !ownSplit && len(gpus) > 1 && o.SplitMode != "row"
	f.moveExperts = f.moveLayers && len(o.TensorPlaces) == 0 && slices.ContainsFunc(f.layers, func(l layerBytes) bool { return l.experts > 0 })
	return f, wanted, err
}

var (
	layerTensor  = regexp.MustCompile(`^blk\.(\d+)\.`)
	expertTensor = regexp.MustCompile(expertTensors)
)

// weigh adds each tensor to its layer, or takes it from the room of the device to which it is pinned.
func (m *Model) weigh(f *fitProblem, sizes map[string]int64, tensorPlaces []string) error {
	places, err := parseTensorPlaces(tensorPlaces, &m.arrays)
	if err != nil {
		return err
	}
	output := len(f.layers) - 1
	for name, size := range sizes {
		layer := output
		if match := layerTensor.FindStringSubmatch(name); match != nil {
			layer, _ = strconv.Atoi(match[1])
			f.staging = max(f.staging, size)
		} else if name != "output.weight" && (name != "token_embd.weight" || sizes["output.weight"] > 0) {
			continue // inputs stay in RAM, but a model without output weights has a copy of its embeddings there
		}
		pinned := slices.IndexFunc(places, func(p tensorPlace) bool { return C.shim_matches(p.pattern, m.arrays.text(name)) == 1 })
		switch {
		case pinned >= 0:
			device := C.ggml_backend_buft_get_device(places[pinned].buft)
			if i := slices.IndexFunc(m.gpus, func(d Device) bool { return d.c == device }); i >= 0 {
				f.room[i] -= size
			} else if expertTensor.MatchString(name) {
				f.pinnedExperts = append(f.pinnedExperts, layer)
			}
		case expertTensor.MatchString(name):
			f.layers[min(layer, output)].experts += size
		default:
			f.layers[min(layer, output)].dense += size
		}
	}
	return nil
}

func tensorSizes(files []string, arrays *arena) (map[string]int64, error) {
	sizes := map[string]int64{}
	for _, file := range files {
		header := C.shim_gguf_open(arrays.text(file))
		if header == nil {
			return nil, explainLoadFailure(file, takeEngineError())
		}
		for i := range C.gguf_get_n_tensors(header) {
			sizes[C.GoString(C.gguf_get_tensor_name(header, i))] = int64(C.gguf_get_tensor_size(header, i))
		}
		C.gguf_free(header)
	}
	return sizes, nil
}

// The public headers have no call for these sizes, and they follow other rules on each architecture.
var (
	stateMessage = regexp.MustCompile(`(?m)^llama_(?:kv_cache|memory)\w*: size = +([\d.]+) MiB`)
	// DeepSeek V4's compressors have no size in a dry run, only the dimensions of their two arrays of floats.
	compressorMessage = regexp.MustCompile(`(?m)^llama_dsv4_comp_state: .* state = (\d+) x (\d+), streams = (\d+), .* layers = (\d+)`)
	workMessage       = regexp.MustCompile(`(?m)^(?:sched_reserve|llama_context): +(\S+) compute buffer size = +([\d.]+) MiB`)
	hostBuffer        = regexp.MustCompile(`^CPU|_Host$`)
)

func fromMiB(text string) int64 {
	n, _ := strconv.ParseFloat(text, 64)
	return int64(n * (1 << 20))
}

// stateBytes takes the log of a context's making.
func stateBytes(log string) (bytes int64) {
	for _, match := range stateMessage.FindAllStringSubmatch(log, -1) {
		bytes += fromMiB(match[1])
	}
	return bytes
}

// measurePool makes a context of a model that was opened for a dry run, and one of its head.
func (m *Model) measurePool(o ContextOptions, size int) (pool poolBytes, err error) {
	// The expert cache is left to fitProblem, since it depends on where the experts go.
	o.Size, o.ExpertCache = size, ExpertCache{}
	o = m.fitEmbedding(o.withDefaults())
	c, _, log, err := m.createContext(o)
	if err != nil {
		return pool, err
	}
	defer C.llama_free(c)
	if pool, err = m.readSizes(c, o, log); err != nil || m.head == nil {
		return pool, err
	}
	head, log, err := m.head.createContext(c, o)
	if err != nil {
		return pool, err
	}
	defer C.llama_free(head)
	added, err := m.readSizes(head, o, log)
	// The model's graph keeps a batch's features for the head.
	features := int64(o.BatchSize) * int64(m.head.rowWidth()) * C.sizeof_float
	return poolBytes{pool.state + added.state, pool.work + added.work + features}, err
}

// readSizes takes the log of a context's making.
func (m *Model) readSizes(c *C.struct_llama_context, o ContextOptions, log string) (pool poolBytes, err error) {
	onGPU := len(m.gpus) > 0
	states, works := stateMessage.FindAllStringSubmatch(log, -1), workMessage.FindAllStringSubmatch(log, -1)
	if len(works) == 0 || len(states) == 0 && C.llama_get_memory(c) != nil {
		return pool, errors.New("this engine does not report the sizes of its buffers")
	}
	pool.state = stateBytes(log)
	for _, match := range compressorMessage.FindAllStringSubmatch(log, -1) {
		size := int64(2 * C.sizeof_float)
		for _, dimension := range match[1:] {
			n, _ := strconv.ParseInt(dimension, 10, 64)
			size *= n
		}
		pool.state += size
	}
	if onGPU && o.NoKVOffload {
		pool.state = 0
	}
	for _, match := range works {
		if !onGPU || !hostBuffer.MatchString(match[1]) {
			pool.work = max(pool.work, fromMiB(match[2]))
		}
	}
	return pool, nil
}
