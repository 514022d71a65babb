package llama

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Without a GPU, the CPU's buffer type stands in for a pinned one.
func TestStateGoesThroughABackendsHostMemory(t *testing.T) {
	allocate := loadModel(t, "dense").PinnedMemory()
	if allocate == nil {
		allocate = hostMemory(bufferTypes()["CPU"])
	}
	b := newBench(t, "dense")
	want, err := b.Export(0, 0, 512, heap)
	require.NoError(t, err)
	block, err := b.Export(0, 0, 512, func(size int) ([]byte, error) {
		memory, free := allocate(size)
		t.Cleanup(free)
		return memory, nil
	})
	require.NoError(t, err)
	require.Equal(t, want, block)
	require.NoError(t, b.Import(1, 0, 512, block))
}
