package prefix

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// branches returns sequences that fork from each other at random places. A small alphabet adds chance agreements.
func branches(random *rand.Rand, n int) [][]int32 {
	sequences := [][]int32{nil}
	for range n {
		parent := sequences[random.IntN(len(sequences))]
		sequence := slices.Clone(parent[:random.IntN(len(parent)+1)])
		for range 1 + random.IntN(900) {
			sequence = append(sequence, random.Int32N(3))
		}
		sequences = append(sequences, sequence)
	}
	return sequences[1:]
}

func eachSeed(t *testing.T, test func(random *rand.Rand)) {
	t.Helper()
	for seed := range uint64(30) {
		test(testkit.Rand(seed))
	}
}

func reach(m Match) int {
	pieces := m.Cover(0, (*Item).Held)
	if len(pieces) == 0 {
		return 0
	}
	return pieces[len(pieces)-1].To
}

func TestMatchingIsExactToTheToken(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) {
		root, sequences := NewRoot(""), branches(random, 40)
		for i, sequence := range sequences {
			longest := 0
			for _, earlier := range sequences[:i] {
				longest = max(longest, Common(earlier, sequence))
			}
			match := root.Match(sequence)
			require.Equal(t, longest, match.Known())
			require.Equal(t, longest, reach(match))
			end := 0
			for _, piece := range match.Cover(0, (*Item).Held) {
				require.Equal(t, end, piece.From)
				require.Equal(t, sequence[:piece.To], piece.Block.Node.Path()[:piece.To])
				end = piece.To
			}

			added := 0
			for _, node := range root.Insert(sequence, false) {
				if !node.Block.Held() {
					require.Equal(t, sequence[:node.End()], node.Path())
					require.LessOrEqual(t, len(node.Tokens), BlockTokens)
					node.Block.InRAM, added = true, added+len(node.Tokens)
				}
			}
			require.Equal(t, len(sequence), reach(root.Match(sequence)))
			require.Less(t, added, len(sequence)-longest+3*minShared, "a shared prefix is stored once")
		}
	})
}

func TestALostBlockCanBeMadeAgain(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) {
		root := NewRoot("")
		for _, sequence := range branches(random, 40) {
			path := root.Insert(sequence, false)
			for _, node := range path {
				if !node.Block.Held() {
					require.Equal(t, sequence[:node.End()], node.Path())
					node.Block.InRAM = true
				}
			}
			require.Equal(t, len(sequence), reach(root.Match(sequence)))
			lost := path[random.IntN(len(path))]
			lost.Block.InRAM = false
			lost.Prune(func(*Item) {})
		}
	})
}

// tier is the least that drives a Ranking as the cache does.
type tier struct {
	Ranking
	root          *Node
	bytes, budget int64
}

func (r *tier) add(item *Item, bytes int64) bool {
	if item.InRAM {
		return true
	}
	victims, enough := r.Victims(item, r.bytes+bytes-r.budget)
	if !enough {
		return false
	}
	for _, victim := range victims {
		r.Remove(victim)
		victim.InRAM, r.bytes = false, r.bytes-victim.Bytes
		victim.Node.Prune(func(*Item) {})
	}
	item.InRAM, item.Bytes, r.bytes = true, bytes, r.bytes+bytes
	r.Add(item)
	return true
}

func (r *tier) store(tokens []int32, score float64) {
	r.root.Match(tokens).Use()
	path := r.root.Insert(tokens, false)
	last := path[len(path)-1]
	last.References++
	r.root.Match(tokens).Touch(len(tokens), score, r.Rescored)
	last.Raise(score, r.Rescored)
	if !slices.ContainsFunc(path, func(node *Node) bool { return !r.add(&node.Block, int64(len(node.Tokens))) }) {
		if checkpoint := last.Checkpoint(len(tokens)); !checkpoint.InRAM {
			checkpoint.Score = score
			r.add(checkpoint, 100)
		}
	}
	last.References--
	last.Prune(func(*Item) {})
}

func TestEvictionNeverStrandsState(t *testing.T) {
	eachSeed(t, func(random *rand.Rand) {
		r := tier{root: NewRoot(""), budget: 500 + random.Int64N(8000)}
		sequences, now := branches(random, 30), time.Unix(0, 0)
		for range 100 {
			sequence := sequences[random.IntN(len(sequences))]
			now = now.Add(time.Duration(random.IntN(300)) * time.Second)
			r.store(sequence, Visit{At: now, Tokens: len(sequence), Cached: r.root.Match(sequence).Known()}.Score())

			var held int64
			for _, item := range r.items {
				held += item.Bytes
				require.LessOrEqual(t, item.Score, item.Node.Block.Score)
				for node := item.Node; node != r.root; node = node.Parent {
					require.True(t, node.Block.InRAM, "an item outlived a block that it needs")
					require.Contains(t, node.Parent.children, node)
				}
			}
			require.Equal(t, r.bytes, held)
			require.LessOrEqual(t, held, r.budget)
		}
		require.True(t, r.add(&Item{Node: r.root, Score: 1e18}, r.budget))
		require.True(t, r.root.IsLeaf(), "nodes were left behind")
	})
}

func TestValue(t *testing.T) {
	now := time.Unix(1e9, 0)
	long := Visit{At: now, Tokens: 20000, Cached: 19000}
	require.Greater(t, long.Score(), Visit{At: now.Add(20 * time.Minute), Tokens: 300}.Score(), "a later title")
	require.Greater(t, long.Score(), Visit{At: now, Tokens: 20000}.Score(), "a one-off of the same length")
	require.Less(t, long.Score(), Visit{At: now.Add(2 * time.Hour), Tokens: 300}.Score(), "nothing is kept for ever")
}

func TestCommonIsExactAtAnyLength(t *testing.T) {
	tokens := testkit.Tokens(testkit.Rand(1), 200)
	for n := range tokens {
		other := slices.Clone(tokens)
		other[n]++
		require.Equal(t, n, Common(tokens, other))
		require.Equal(t, n, Common(tokens[:n], tokens))
	}
}

func TestATurnRescoresOnlyTheEndOfALongConversation(t *testing.T) {
	root, tokens := NewRoot(""), testkit.Tokens(testkit.Rand(1), 100*BlockTokens)
	path := root.Insert(tokens, false)
	rescores := 0
	for turn := range 100 {
		score := 1 + float64(turn)/100
		root.Match(tokens).Touch(len(tokens), score, func(*Item) { rescores++ })
		for _, node := range path[1:] {
			require.LessOrEqual(t, node.Block.Score, node.Parent.Block.Score)
			require.GreaterOrEqual(t, node.Block.Score, score)
			require.LessOrEqual(t, node.Block.Score, score+coarseScore)
		}
	}
	require.Less(t, rescores, 100*len(path)/4)
}

func TestThinKeepsTheEndsAndFavoursTheTip(t *testing.T) {
	var positions []int
	for pos := 1000; pos <= 100_000; pos += 1000 {
		positions = append(positions, pos)
	}
	for limit := 4; limit < 40; limit++ {
		kept := Thin(positions, 100_000, limit)
		require.Len(t, kept, limit)
		require.Subset(t, positions, kept)
		require.Equal(t, []int{1000, 100_000}, []int{kept[0], kept[limit-1]})
		require.Greater(t, kept[limit/2], 50_000)
	}
}
