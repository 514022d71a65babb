package slots

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/llama"
)

// StartWithoutEngine lets the scaling benchmark, which imports the server, run a scheduler whose engine costs nothing.
// It takes checkpoints, as for a hybrid model, and every tier has room for all.
func StartWithoutEngine(b *testing.B, dir string, logits []float32) *Scheduler {
	model := filepath.Join(dir, "model.gguf")
	if _, err := os.Stat(model); err != nil {
		require.NoError(b, os.WriteFile(model, nil, 0o600))
	}
	files, err := OpenModel([]string{model})
	require.NoError(b, err)
	shape := llama.Shape{PoolSize: 1 << 20, SequenceSize: 1 << 20, Slots: freeSequences, Sequences: freeSequences, Sliced: true, BatchSize: 512, Recurrent: true}
	scheduler, err := start(&freeEngine{shape: shape, logits: logits},
		Options{RAMBytes: 1 << 40, DiskBytes: 1 << 40, Dir: dir, Model: files})
	require.NoError(b, err)
	return scheduler
}

const freeSequences = 4

// freeEngine computes nothing, and its state is a byte a token. fakeEngine's own work grows with the pool.
type freeEngine struct {
	// These are nil: the benchmark has no images or embeddings, moves no chunks and meets no faults.
	engine
	embedder
	shape  llama.Shape
	logits []float32
	// ends is where each sequence's blocks end, and tips where its recurrent state is.
	ends, tips [freeSequences]int
}

func (f *freeEngine) Shape() llama.Shape                    { return f.shape }
func (f *freeEngine) EmbeddingShape() llama.EmbeddingShape  { return llama.EmbeddingShape{} }
func (f *freeEngine) Warm() error                           { return nil }
func (f *freeEngine) Adapt([]llama.ScaledAdapter) error     { return nil }
func (f *freeEngine) Logits(int) []float32                  { return f.logits }
func (f *freeEngine) DropParked(int)                        {}
func (f *freeEngine) Clear(seq int)                         { f.ends[seq], f.tips[seq] = 0, 0 }
func (f *freeEngine) ResumableRange(seq int) (from, to int) { return f.tips[seq], f.tips[seq] }
func (f *freeEngine) Truncate(seq, n int) error             { return f.Fork(seq, seq, n) }

func (f *freeEngine) Decode(spans []llama.Span) error {
	for _, span := range spans {
		f.ends[span.Seq] += len(span.Tokens)
		f.tips[span.Seq] = f.ends[span.Seq]
	}
	return nil
}

func (f *freeEngine) Rewind(seq, n int) error {
	f.ends[seq], f.tips[seq] = n, -1
	return nil
}

func (f *freeEngine) Fork(src, dst, n int) error {
	f.ends[dst], f.tips[dst] = n, f.tips[src]
	return nil
}

func (f *freeEngine) Checkpoint(_, _ int, allocate llama.Allocator) ([]byte, error) {
	return allocate(fakeCheckpointBytes)
}

func (f *freeEngine) Restore(seq int, _ []byte) error {
	f.tips[seq] = f.ends[seq]
	return nil
}

func (f *freeEngine) Export(_, from, to int, allocate llama.Allocator) ([]byte, error) {
	return allocate(to - from)
}

func (f *freeEngine) Import(seq, _, to int, _ []byte) error {
	f.ends[seq] = to
	return nil
}
