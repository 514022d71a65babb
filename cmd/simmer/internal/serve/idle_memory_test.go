package serve

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMemoryIsReleasedOnceAfterEachBusySpell(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ended, releases atomic.Int64
		var busy atomic.Bool
		go afterEachBusySpell(t.Context(), func() (int64, bool) { return ended.Load(), busy.Load() }, func() { releases.Add(1) })
		for spell := range int64(2) {
			for range 10 {
				ended.Add(1)
				time.Sleep(quietTime / 2)
			}
			busy.Store(true)
			time.Sleep(time.Minute)
			require.Equal(t, spell, releases.Load(), "not between requests, nor during a long one")
			busy.Store(false)
			time.Sleep(time.Minute)
			require.Equal(t, spell+1, releases.Load())
		}
	})
}
