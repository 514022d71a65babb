package cache

import (
	"fmt"
	"log/slog"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/prefix"
)

// countedMemory is a HostMemory that counts the buffers that are not freed.
type countedMemory struct{ allocated, live int }

func (m *countedMemory) allocate(size int) ([]byte, func()) {
	m.allocated++
	m.live++
	return make([]byte, size), func() { m.live-- }
}

func TestIdleBuffersAreUsedAgainAndBounded(t *testing.T) {
	var memory countedMemory
	b := &buffers{pinned: memory.allocate}
	cycle := func(size int) {
		taken, err := b.take(size)
		require.NoError(t, err)
		require.Len(t, taken.State, size)
		taken.Release()
	}
	cycle(100)
	cycle(90)
	require.Equal(t, countedMemory{allocated: 1, live: 1}, memory)
	for pages := range 10 {
		cycle((pages + 1) * os.Getpagesize())
	}
	require.Equal(t, maxIdleBuffers, memory.live)
	b.trim(0)
	require.Zero(t, memory.live)

	b.pinned = func(int) ([]byte, func()) { return nil, nil }
	for _, size := range []int{maxIdleBytes / 2, maxIdleBytes * 3 / 4, maxIdleBytes + 1} {
		cycle(size)
	}
	require.Equal(t, maxIdleBytes*3/4, b.idleBytes)
	b.trim(0)
}

func TestABufferInUseIsNotHandedOut(t *testing.T) {
	b := &buffers{}
	first, _ := b.take(100)
	first.retain().Release()
	second, _ := b.take(100)
	require.NotSame(t, &first.State[0], &second.State[0])
}

// BenchmarkStoreBlock stores blocks in a RAM tier that is full, and reports the CPU time of each.
// The sizes are those of a small model's block, and of a dense one's of 8B.
func BenchmarkStoreBlock(b *testing.B) {
	cpuSeconds := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
	}
	for _, mib := range []int{6, 72} {
		for _, reuse := range []bool{false, true} {
			b.Run(fmt.Sprintf("%dMiB/reuse=%v", mib, reuse), func(b *testing.B) {
				state, stored := make([]byte, mib<<20), 0
				c := Open(Options{RAMBytes: int64(2 * len(state)), Log: slog.Default()})
				defer c.EmptyRAM()
				store := func() {
					stored++
					size := len(state)
					if !reuse {
						size -= stored % 16 * os.Getpagesize() // no idle buffer has this size
					}
					deposit := prefix.Deposit{Key: prefix.Key{Tokens: []int32{int32(stored)}}, Score: float64(stored)}
					_, err := c.StoreBlocks(deposit, func(_, _ int, allocate Allocator) error { return fill(allocate, state[:size]) })
					require.NoError(b, err)
				}
				for range 8 {
					store()
				}
				start := cpuSeconds()
				for b.Loop() {
					store()
				}
				b.ReportMetric((cpuSeconds()-start)*1e3/float64(b.N), "cpu-ms/op")
			})
		}
	}
}
