package bounded

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFloodPushesOutOnlyItsOwnShare(t *testing.T) {
	for bound, s := range map[string]*Shares[int, int]{
		"entries": NewShares[int](6, 1<<20, func(int) int { return 0 }),
		"bytes":   NewShares[int](100, 6*entryBytes, func(int) int { return 0 }),
	} {
		s.Put("ann", 1, 1)
		s.Put("ann", 2, 2)
		for i := range 50 {
			s.Put("bob", i, i)
		}
		require.Equal(t, []int{1, 2}, s.Values("ann"), bound)
		require.Equal(t, []int{46, 47, 48, 49}, s.Values("bob"), bound)

		s.Put("ann", 3, 3)
		require.Equal(t, []int{47, 48, 49}, s.Values("bob"), "%s: what was only free is given back", bound)
		for i := 1; i <= 3; i++ {
			require.True(t, s.Remove("ann", i))
		}
		require.Len(t, s.shares, 1)
		require.Equal(t, 3*entryBytes, s.Bytes())
	}
}
