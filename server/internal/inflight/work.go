package inflight

import "bytes"

// These are rounded up from the allocations of a chat request, which is the dearest kind.
const (
	// workPerByte is for the body, its decoded text, the template's copies, the prompt and its tokens.
	workPerByte = 8
	// workPerValue and workPerObject are for JSON as structs and as the template's lists and maps.
	workPerValue  = 96
	workPerObject = 512
)

// WorkFor estimates the memory that it takes to prepare some JSON.
// It counts punctuation inside strings too, since a call's arguments are JSON in a string.
func WorkFor(json []byte) int64 {
	count := func(char byte) int64 { return int64(bytes.Count(json, []byte{char})) }
	return workPerByte*int64(len(json)) + workPerValue*(count(',')+count('[')) + workPerObject*count('{')
}
