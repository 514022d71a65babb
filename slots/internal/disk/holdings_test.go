package disk

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReserveHoldsAgainstAnotherServersFlood(t *testing.T) {
	dir := t.TempDir()
	servers := []*Folder{openQuietly(t, dir), openQuietly(t, dir)}
	budget := Budget{Bytes: 24 << 10, OwnerOf: func(namespace string) string { return namespace }}
	put := func(f *Folder, namespace string, i int) Name {
		entry := NewEntry(Header{Namespace: namespace, Tokens: []int32{int32(i)}})
		entry.Score = float64(i)
		_, err := f.Put(nil, entry, someState, budget)
		require.NoError(t, err)
		return entry.Name
	}
	early := put(servers[0], "early", 0)
	var late Name
	for i := range 90 {
		if put(servers[1], "flood", 1+i); i == 30 {
			late = put(servers[0], "late", 0)
		}
	}
	require.True(t, servers[0].Has(early))
	require.True(t, servers[0].Has(late))

	var followed int64
	require.NoError(t, servers[1].db.QueryRow("SELECT sum(bytes) FROM holdings").Scan(&followed))
	total, err := servers[1].Bytes()
	require.NoError(t, err)
	require.Equal(t, total, followed)
	require.LessOrEqual(t, total, budget.Bytes)
	for _, f := range servers {
		require.NoError(t, f.Close())
	}
}
