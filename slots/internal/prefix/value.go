package prefix

import (
	"math"
	"slices"
	"time"
)

// An item's value halves every halfLife. Its score is the base-2 logarithm of that
// value at a fixed moment, so the order of scores never changes as time passes.
const halfLife = 5 * time.Minute

// Visit is a request, as far as it bears on the value of what it touches.
type Visit struct {
	At     time.Time
	Tokens int
	// Cached is how many of the tokens were already known.
	Cached int
}

// Score is higher for a later visit, for a longer conversation, which costs more to
// recompute, and for one that has come back before, unlike a title or a summary.
func (v Visit) Score() float64 {
	score := float64(v.At.UnixMicro())/float64(halfLife.Microseconds()) + math.Log2(1+float64(v.Tokens)/256)
	if 2*v.Cached >= v.Tokens {
		score += 2
	}
	return score
}

// PinScore puts a pin above all that is used within a day. It is not infinite, so that
// the folder gets its room back from a pin that no server has any more.
func PinScore(now time.Time) float64 { return Visit{At: now.Add(24 * time.Hour)}.Score() }

// Use counts one more request that came by these blocks.
func (m Match) Use() {
	m.eachShared(func(node *Node) { node.Block.Uses++ })
}

// Each score that is set is a row to write on disk, and a turn touches its whole conversation several times.
// So further than farBehind tokens from the tip, scores move only in steps of coarseScore, which is one halfLife.
const (
	farBehind   = 16 * BlockTokens
	coarseScore = 1
)

// Touch raises the blocks along tip tokens to a visit's score, and values their
// checkpoints afresh. It calls rescored with each item whose score it sets.
func (m Match) Touch(tip int, score float64, rescored func(*Item)) {
	m.eachShared(func(node *Node) {
		raised := score + math.Log2(1+float64(node.Block.Uses))
		if tip-node.End() > farBehind && raised > node.Block.Score {
			raised += coarseScore
		}
		node.Raise(raised, rescored)
	})
	previous := 0
	for _, checkpoint := range m.Checkpoints() {
		// One use is the next turn. More mean that conversations fork here.
		reuse := math.Log2(float64(max(1, checkpoint.Uses)))
		share := max(checkpointShare(previous, checkpoint.Pos, tip), 1e-6)
		value := min(score+2*(math.Log2(share)+reuse), checkpoint.Node.Block.Score)
		if tip-checkpoint.Pos <= farBehind || math.Abs(value-checkpoint.Score) >= coarseScore {
			checkpoint.Score = value
			rescored(checkpoint)
		}
		previous = checkpoint.Pos
	}
}

// Raise gives a node and its ancestors at least this score.
func (n *Node) Raise(score float64, rescored func(*Item)) {
	for ; n.Parent != nil && n.Block.Score < score; n = n.Parent {
		n.Block.Score = score
		rescored(&n.Block)
	}
}

func (m Match) eachShared(visit func(*Node)) {
	for _, span := range m {
		if span.substantial() {
			visit(span.Node)
		}
	}
}

// checkpointShare is the part of the work up to tip that a checkpoint at pos saves over
// the one before it. Dropping the lowest leaves them dense near the tip and sparse far from it.
func checkpointShare(previous, pos, tip int) float64 {
	return float64(pos-previous) / float64(max(1, tip-previous))
}

// Thin drops the least valuable of the ascending positions until at most limit are left.
// The first and the last stay: the end of the system prompt, and where the next turn resumes.
func Thin(positions []int, tip, limit int) []int {
	kept := slices.Clone(positions)
	for len(kept) > max(limit, 2) {
		worst := 1
		for i := 2; i < len(kept)-1; i++ {
			if checkpointShare(kept[i-1], kept[i], tip) < checkpointShare(kept[worst-1], kept[worst], tip) {
				worst = i
			}
		}
		kept = slices.Delete(kept, worst, worst+1)
	}
	return kept
}
