package llama

// #include <stdlib.h>
// #include "shim_media.h"
import "C"

import (
	"errors"
	"unsafe"
)

// projectorNeeds is what a dry run tells of a projector.
type projectorNeeds struct {
	// bytes are its weights and work buffers on each device.
	bytes map[C.ggml_backend_dev_t]int64
	// largestImage is in tokens. It is negative if images have one size.
	largestImage int
	// bothWays means that an image's tokens attend to later ones too, and so must be in one batch.
	bothWays bool
}

func measureProjector(path string, options ProjectorOptions) (projectorNeeds, error) {
	params, err := options.params()
	if err := errors.Join(err, checkGGUF(path)); err != nil {
		return projectorNeeds{}, err
	}
	initEngine()
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	var measured C.struct_shim_projector_needs
	bytes := make([]C.size_t, C.ggml_backend_dev_count())
	_ = takeEngineError()
	if !C.shim_projector_measure(name, params, &measured, unsafe.SliceData(bytes)) {
		return projectorNeeds{}, explainLoadFailure(path, takeEngineError())
	}
	needs := projectorNeeds{map[C.ggml_backend_dev_t]int64{}, int(measured.largest_image), bool(measured.both_ways)}
	for i, size := range bytes {
		needs.bytes[C.ggml_backend_dev_get(C.size_t(i))] = int64(size)
	}
	return needs, nil
}

// scaledToBatch lowers the limits on an image, if the model reads one in a single batch and takes several sizes.
func (o ProjectorOptions) scaledToBatch(path string) (ProjectorOptions, projectorNeeds, error) {
	needs, err := measureProjector(path, o)
	if err != nil || !needs.bothWays || o.BatchSize == 0 || needs.largestImage <= o.BatchSize {
		return o, needs, err
	}
	o.MinTokens, o.MaxTokens = min(o.MinTokens, o.BatchSize), o.BatchSize
	if needs, err = measureProjector(path, o); err != nil && o.MinTokens == 0 {
		// The model's own minimum is over the batch. The new one leaves room, since small images are rounded up.
		o.MinTokens = max(1, o.BatchSize/2)
		needs, err = measureProjector(path, o)
	}
	return o, needs, err
}
