package prefix

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReserveIsAnEqualPartOfHalfTheTier(t *testing.T) {
	r := Ranking{Budget: 1200}
	add := func(owner string, score float64, count int) (items []*Item) {
		for i := range count {
			items = append(items, &Item{Node: &Node{Start: i}, Owner: owner, Score: score, Bytes: 100})
			r.Add(items[i])
		}
		return items
	}
	quiet, flood := add("quiet", 1, 5), add("flood", 2, 7)
	victims := func(owner string, score float64, bytes int64) []*Item {
		victims, enough := r.Victims(&Item{Node: &Node{}, Owner: owner, Score: score}, bytes)
		if !enough {
			return nil
		}
		return victims
	}
	require.Equal(t, []*Item{quiet[4], quiet[3], flood[6]}, victims("flood", 3, 300))
	require.Equal(t, []*Item{quiet[4], quiet[3], quiet[2], flood[6]}, victims("newcomer", 0, 400), "its reserve is there for the least valuable item")
	require.Nil(t, victims("quiet", 0, 100), "beyond its reserve, value decides")
	require.Len(t, victims("flood", 2+float64(reserveLasts/halfLife), 500), 5)
	require.Equal(t, quiet[0], victims("flood", 2+float64(reserveLasts/halfLife), 500)[4], "a reserve lapses")
}
