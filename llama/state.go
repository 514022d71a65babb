package llama

// This file moves state between the engine and bytes.

// #include "shim.h"
import "C"

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"
)

// Allocator returns a buffer of exactly size bytes for exported state, or an error to refuse it.
type Allocator func(size int) ([]byte, error)

func heap(size int) ([]byte, error) { return make([]byte, size), nil }

func stateSize(c *C.struct_llama_context, seq int, part C.llama_state_seq_flags) int {
	return int(C.shim_state_size(c, C.llama_seq_id(seq), part))
}

func getState(c *C.struct_llama_context, seq int, part C.llama_state_seq_flags, allocate Allocator) ([]byte, error) {
	state, err := allocate(stateSize(c, seq, part))
	if err != nil {
		return nil, err
	}
	return state, fillState(c, seq, part, state)
}

func fillState(c *C.struct_llama_context, seq int, part C.llama_state_seq_flags, state []byte) error {
	if len(state) == 0 || int(C.shim_state_get(c, C.llama_seq_id(seq), part, cBytes(state), C.size_t(len(state)))) != len(state) {
		return fmt.Errorf("cannot read the state: %w", takeEngineError())
	}
	return nil
}

// setState returns the bytes that follow the engine's.
func setState(c *C.struct_llama_context, seq int, part C.llama_state_seq_flags, state []byte) (rest []byte, err error) {
	if len(state) == 0 {
		return nil, errors.New("the state is empty")
	}
	read := C.shim_state_set(c, C.llama_seq_id(seq), part, cBytes(state), C.size_t(len(state)))
	if read == 0 {
		return nil, fmt.Errorf("the engine refused the state: %w", takeEngineError())
	}
	return state[read:], nil
}

func cBytes(b []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(b)) }

// getBlock copies the scratch sequence. A draft head's fingerprint and cells follow the model's,
// where the engine does not look, so a block serves with that head, with another and with none.
func (c *Context) getBlock(allocate Allocator) ([]byte, error) {
	if c.head == nil {
		return getState(c.c, c.scratch(), wholeState, allocate)
	}
	own, fingerprint := stateSize(c.c, c.scratch(), wholeState), c.head.fingerprint
	block, err := allocate(own + len(fingerprint) + stateSize(c.head.c, c.scratch(), wholeState))
	if err != nil {
		return nil, err
	}
	if err := fillState(c.c, c.scratch(), wholeState, block[:own]); err != nil {
		return nil, err
	}
	return block, fillState(c.head.c, c.scratch(), wholeState, block[own+copy(block[own:], fingerprint):])
}

// setBlock fills the scratch sequence, which must be empty.
func (c *Context) setBlock(block []byte) error {
	rest, err := setState(c.c, c.scratch(), wholeState, block)
	if c.head != nil {
		if cells, isOwn := bytes.CutPrefix(rest, c.head.fingerprint); isOwn {
			_, _ = setState(c.head.c, c.scratch(), wholeState, cells) // without them the head only guesses worse
		}
	}
	return err
}
