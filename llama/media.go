package llama

// #cgo LDFLAGS: -lmtmd
// #include <stdlib.h>
// #include "shim_media.h"
import "C"

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"unsafe"

	"simmer/internal/bounded"
)

// ProjectorOptions says how images are encoded.
type ProjectorOptions struct {
	// NoOffload keeps the projector on the CPU.
	NoOffload bool
	// Device is a name as in ModelOptions.Devices. The default is the first GPU.
	Device string
	// MinTokens and MaxTokens bound an image, if the model takes several sizes. Zero leaves that to the model.
	MinTokens, MaxTokens int
	// BatchSize is that of the context. Where an image must be in one batch, it bounds MaxTokens; zero does not.
	BatchSize int
	// Threads and FlashAttention are as in ContextOptions.
	Threads        int
	FlashAttention string
}

func (o ProjectorOptions) params() (params C.struct_mtmd_context_params, err error) {
	if min(o.MinTokens, o.MaxTokens) < 0 || max(o.MinTokens, o.MaxTokens) > maxImageTokens {
		return params, fmt.Errorf("the tokens of an image must be between 1 and %d", maxImageTokens)
	}
	params = C.mtmd_context_params_default()
	params.use_gpu, params.print_timings = C.bool(!o.NoOffload), false
	params.n_threads = C.int(cmp.Or(o.Threads, defaultThreads()))
	params.flash_attn_type = flashAttentionModes[cmp.Or(o.FlashAttention, "auto")]
	params.image_min_tokens, params.image_max_tokens = C.int(cmp.Or(o.MinTokens, -1)), C.int(cmp.Or(o.MaxTokens, -1))
	params.device, err = namedDevice(o.Device)
	return params, err
}

// Projector turns images into what a model takes in place of tokens. Its methods are safe
// for concurrent use, but all its images must be decoded by one goroutine at a time.
type Projector struct {
	c     *C.mtmd_context
	vocab *Vocab
	// identity stands for all, beside the image and the model, that shapes an image's state.
	identity []byte
	// layouts spares a conversation the work on images that it sends again. resized holds
	// the pixels of the newest ones, which are megabytes each, until they are encoded.
	layouts *bounded.LRU[fileKey, []mediaPart]
	resized *resizedImages
	// resizing bounds the memory for images at their full size.
	resizing chan struct{}
}

const (
	maxImageTokens  = 1 << 16
	maxLayoutsBytes = 32 << 20
	maxResizing     = 2
)

// LoadProjector reads the model's multimodal projector.
func (m *Model) LoadProjector(path string, asked ProjectorOptions) (*Projector, error) {
	options, _, err := asked.scaledToBatch(path)
	if err != nil {
		return nil, err
	}
	if options != asked {
		slog.Warn("this model reads an image in one batch, so larger images are scaled down: raise -ub to keep more detail", "tokens", options.MaxTokens)
	}
	params, err := options.params()
	if err != nil {
		return nil, err
	}
	checkUnchanged := watchFile(path)
	identity, err := projectorIdentity(path, options)
	if err != nil {
		return nil, err
	}
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	_ = takeEngineError()
	c := C.shim_projector_load(name, m.c, params)
	if c == nil {
		return nil, explainLoadFailure(path, takeEngineError())
	}
	if !C.mtmd_support_vision(c) {
		C.mtmd_free(c)
		return nil, fmt.Errorf("%s is a projector for audio alone, which is not supported", path)
	}
	if err := checkUnchanged(); err != nil {
		C.mtmd_free(c)
		return nil, err
	}
	p := &Projector{c: c, vocab: m.vocab, identity: identity, resizing: make(chan struct{}, maxResizing)}
	p.layouts, p.resized = bounded.NewLRU(maxLayoutsBytes, layoutBytes), newResizedImages()
	return p, nil
}

func projectorIdentity(path string, options ProjectorOptions) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return fmt.Appendf(digest.Sum(nil), "%d %d", options.MinTokens, options.MaxTokens), errors.Join(err, file.Close())
}

// Close frees the projector. Call it before closing the model.
func (p *Projector) Close() {
	p.resized.close()
	C.mtmd_free(p.c)
}
