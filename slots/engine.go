package slots

import "simmer/llama"

// engine is the part of llama.Context that the scheduler uses; tests stand in for it.
type engine interface {
	Shape() llama.Shape
	Warm() error
	Probe() error
	Adapt([]llama.ScaledAdapter) error
	Decode(spans []llama.Span) error
	DecodeImage(seq, pos int, image *llama.Image) error
	Logits(span int) []float32
	DraftLogits(span, n int) []float32
	Settle(seq, n int) (int, error)

	Clear(seq int)
	Wipe()
	Resumable(seq, n int) bool
	Truncate(seq, n int) error
	Rewind(seq, n int) error
	Fork(src, dst, n int) error

	Park(seq, keep int, chunks []llama.Chunk) error
	Unpark(seq, end int)
	DropParked(seq int)

	Checkpoint(seq, n int, allocate llama.Allocator) ([]byte, error)
	Restore(seq int, checkpoint []byte) error
	Export(seq, from, to int, allocate llama.Allocator) ([]byte, error)
	Import(seq, from, to int, block []byte) error
}
