package responses

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/archive"
)

// putAfter stores a response with a body of 10 bytes and an exchange of 100.
func putAfter(s *store, id string, previous *link) *link {
	last := &link{previous: previous, exchange: make([]byte, 100)}
	s.put(record{id: id, body: make([]byte, 10), last: last})
	return last
}

func ids(s *store) (ids []string) {
	for _, r := range s.records.Values("") {
		ids = append(ids, r.id)
	}
	return ids
}

func TestAChainIsCountedOnceAndOutlivesItsEarlyResponses(t *testing.T) {
	s := newStore(3, 1<<20)
	var last *link
	for i := range 50 {
		last = putAfter(s, strconv.Itoa(i), last)
	}
	require.Equal(t, []string{"47", "48", "49"}, ids(s))
	require.Equal(t, 50*100+3*(10+recordBytes), s.size())
	require.Len(t, last.chain(), 50)
	for _, id := range []string{"48", "49", "47"} {
		require.True(t, s.remove(caller{}, id))
	}
	require.Zero(t, s.size())

	putAfter(s, "continued while the others were deleted", last)
	require.Equal(t, 51*100+10+recordBytes, s.size())
}

func TestTheStoreEvictsTheLeastRecentlyUsedToFitItsBytes(t *testing.T) {
	s := newStore(100, 250+2*recordBytes)
	putAfter(s, "a", nil)
	putAfter(s, "b", nil)
	_, found := s.get(caller{}, "a")
	require.True(t, found)
	putAfter(s, "c", nil)
	require.Equal(t, []string{"a", "c"}, ids(s))

	s.put(record{id: "too large", body: make([]byte, 251+recordBytes)})
	require.Equal(t, []string{"a", "c"}, ids(s))
	require.Equal(t, 220+2*recordBytes, s.size())
}

func TestAFloodLeavesOthersTheirResponses(t *testing.T) {
	s, ann := newStore(4, 1<<20), caller{key: "ann", share: "ann"}
	s.put(record{id: "hers", owner: ann})
	for i := range 50 {
		putAfter(s, strconv.Itoa(i), nil)
	}
	_, found := s.get(ann, "hers")
	require.True(t, found)
	require.Equal(t, []string{"47", "48", "49"}, ids(s))
}

func TestAChainKeepsItsTokensOnce(t *testing.T) {
	const turns, turnTokens = 50, 1000
	a, tokens := New(nil), []int32{}
	for i := range turns {
		tokens = append(tokens, slices.Repeat([]int32{int32(i)}, turnTokens)...)
		// The last token is not sent again.
		a.keep(archive.Owner{}, record{id: strconv.Itoa(i), follows: strconv.Itoa(i - 1)}, append(slices.Clone(tokens), -1))
	}
	require.Less(t, a.Bytes(), 2*4*len(tokens))

	require.NoError(t, a.Erase("", "", func(prompt []int32) bool { return slices.Equal(prompt, append(slices.Clone(tokens), -1)) }))
	require.Zero(t, a.Bytes(), "the last turn is found by its tokens, and the others by it")
}
