package bounded

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheLeastRecentlyUsedMakeRoomByBytes(t *testing.T) {
	c := NewLRU(3*(entryBytes+1000), func(key, value string) int { return len(key) + len(value) })
	has := func(key string) bool {
		_, found := c.Peek(key)
		return found
	}
	for _, key := range []string{"a", "b", "c", "c"} {
		c.Put(key, strings.Repeat("x", 999))
	}
	require.Equal(t, 3*(entryBytes+1000), c.Bytes(), "a replaced value counts once")
	c.Get("a")
	c.Put(strings.Repeat("k", 2000), "")
	require.Equal(t, []bool{true, false, false}, []bool{has("a"), has("b"), has("c")})

	c.Put("a", strings.Repeat("x", 5000))
	require.False(t, has("a"), "a value that is too large must not leave the earlier one in its place")
	require.Equal(t, entryBytes+2000, c.Bytes())
}
