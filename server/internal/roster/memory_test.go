package roster

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// limitMemory gives models a to d these sizes.
func (s *stage) limitMemory(total int, sizes ...int) {
	size := func(name string) int { return sizes[name[0]-'a'] }
	for name, m := range s.byName {
		m.Fits = func(context.Context) bool {
			s.mu.Lock()
			used := size(name)
			for other := range s.resident {
				used += size(other)
			}
			s.mu.Unlock()
			time.Sleep(time.Second)
			return used <= total
		}
	}
}

func TestModelsLeaveUntilTheNextOneFits(t *testing.T) {
	play(t, 4, 0, func(t *testing.T, s *stage) {
		s.limitMemory(10, 4, 4, 6, 20)
		s.call("a", "b", "a", "c")
		s.expect("load a, load b, unload b, load c")

		busy := s.start("a", time.Hour)
		tooLarge := s.start("d", time.Second)
		time.Sleep(time.Minute)
		s.expect("unload c")
		require.Equal(t, []error{nil, nil}, wait(busy, tooLarge))
		s.expect("unload a, load d")
	})
}

func TestRandomClientsAreAllServedInLittleMemory(t *testing.T) {
	for seed := range uint64(20) {
		play(t, 3, 3*time.Second, func(_ *testing.T, s *stage) {
			s.limitMemory(10, 4, 4, 6, 20)
			var clients sync.WaitGroup
			for client := range uint64(6) {
				clients.Go(func() { s.wander(rand.New(rand.NewPCG(seed, client))) })
			}
			clients.Wait()
		})
	}
}
