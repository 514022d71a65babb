package llama

// #include "shim_media.h"
import "C"

import (
	"sync"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const keptResized = 4

// chunks is a picture, resized and cut up for the projector. Its pixels are megabytes that Go's collector
// cannot see, however small the file was, so they are freed by counting references.
type chunks struct {
	c    *C.mtmd_input_chunks
	refs atomic.Int32
	// changes are those of its pixels.
	changes []byte
}

func (c *chunks) release() {
	if c.refs.Add(-1) == 0 {
		C.mtmd_input_chunks_free(c.c)
	}
}

// resizedImages keeps the newest pictures until they are encoded. It has a reference to each.
type resizedImages struct {
	mu     sync.Mutex
	newest *simplelru.LRU[fileKey, *chunks]
}

func newResizedImages() *resizedImages {
	newest, _ := simplelru.NewLRU(keptResized, func(_ fileKey, c *chunks) { c.release() }) // fails only for a size below 1
	return &resizedImages{newest: newest}
}

// get returns a reference, or nil.
func (r *resizedImages) get(key fileKey) *chunks {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, found := r.newest.Get(key)
	if found {
		c.refs.Add(1)
	}
	return c
}

// add keeps a new picture, and gives the caller a reference too.
func (r *resizedImages) add(key fileKey, c *chunks) {
	c.refs.Store(2)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newest.Remove(key)
	r.newest.Add(key, c)
}

func (r *resizedImages) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newest.Purge()
}
