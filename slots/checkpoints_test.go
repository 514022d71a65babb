package slots

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckpointSpacingSparesTheLastMessage(t *testing.T) {
	a, b, c, d := words(1, 100), words(2, 100), words(3, 100), words(4, 100)
	for spacing, want := range map[int][]int{0: {400, 300, 200}, 150: {400, 300, 100}, 1000: {400, 100, 100}} {
		var cached []int
		for _, next := range []Request{turns(a, b, c, d, words(5, 50)), turns(a, b, c, words(5, 50)), turns(a, b, words(5, 50))} {
			r := newRig(t, newFake("hybrid", 8192), Options{RAMBytes: roomy, CheckpointSpacing: spacing})
			r.ask(turns(a, b, c, d))
			cached = append(cached, r.ask(next).Cached)
		}
		require.Equal(t, want, cached, spacing)
	}
}
