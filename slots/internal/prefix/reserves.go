package prefix

import "time"

// reserveLasts is how long state that is not used keeps its place in a reserve. Its owner may have left for good.
const reserveLasts = 7 * 24 * time.Hour

// Reserves keeps one owner's flood from emptying a tier of the others' state. Half of the tier is divided equally among
// those who have state in it, and the rest goes by value alone. It serves the making of room for one item.
// A conversation that is larger than its reserve may keep its first blocks and lose every checkpoint.
type Reserves struct {
	held       map[string]int64
	bytesEach  int64
	leastScore float64
}

// NewReserves takes the bytes of each owner, which it then changes, and the score of the item that needs room.
func NewReserves(held map[string]int64, budget int64, score float64) Reserves {
	if len(held) < 2 {
		return Reserves{}
	}
	return Reserves{held: held, bytesEach: budget / int64(2*len(held)), leastScore: score - float64(reserveLasts/halfLife)}
}

// IsEmpty reports whether value alone decides.
func (r Reserves) IsEmpty() bool { return r.bytesEach == 0 }

// Protects reports whether an item is in its owner's reserve.
func (r Reserves) Protects(owner string, score float64) bool {
	return !r.IsEmpty() && r.held[owner] <= r.bytesEach && score >= r.leastScore
}

// Take reports whether an item may be evicted, and if so counts it as gone. Offer the least valuable first.
func (r Reserves) Take(owner string, score float64, bytes int64) bool {
	if r.Protects(owner, score) {
		return false
	}
	if !r.IsEmpty() {
		r.held[owner] -= bytes
	}
	return true
}
