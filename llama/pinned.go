package llama

// #include "shim.h"
import "C"

import "unsafe"

// HostMemory allocates size bytes outside the Go heap, or returns nil. Any goroutine may call it, and free.
type HostMemory = func(size int) (memory []byte, free func())

// PinnedMemory is the memory that the model's GPU copies to and from without staging. It is nil if the backend has none.
func (m *Model) PinnedMemory() HostMemory {
	if m.gpuLayers == 0 {
		return nil
	}
	for _, gpu := range m.gpus {
		if pinned := C.ggml_backend_dev_host_buffer_type(gpu.c); pinned != nil {
			return hostMemory(pinned)
		}
	}
	return nil
}

func hostMemory(bufferType C.ggml_backend_buffer_type_t) HostMemory {
	return func(size int) ([]byte, func()) {
		buffer := C.shim_buffer_alloc(bufferType, C.size_t(size))
		if buffer == nil {
			return nil, nil
		}
		return unsafe.Slice((*byte)(C.ggml_backend_buffer_get_base(buffer)), size), func() { C.ggml_backend_buffer_free(buffer) }
	}
}
