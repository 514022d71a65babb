package prefix

import "strings"

// Key is a token sequence in a namespace.
type Key struct {
	Namespace string
	Tokens    []int32
}

// RequestNamespace leaves out the lines that a namespace has for its adapters.
func RequestNamespace(namespace string) string {
	first, _, _ := strings.Cut(namespace, "\n")
	return first
}

// pinMark is in no request's namespace.
const pinMark = " pin "

// PinNamespace is where the state of one pinned prefix is, and nothing else. audience is the namespace that it serves, or empty for all.
func PinNamespace(audience, id string) string { return audience + pinMark + id }

// IsPin reports whether a namespace is a pin's.
func IsPin(namespace string) bool { return strings.Contains(namespace, pinMark) }

// Audience is the namespace of the requests that a namespace's state serves. It is empty for a pin that serves all.
func Audience(namespace string) string {
	audience, _, _ := strings.Cut(RequestNamespace(namespace), pinMark)
	return audience
}

// Deposit is state that the pool holds and offers to the cache.
type Deposit struct {
	Key
	Score float64
	// Growing means that more tokens will follow, so that a short last block is left out.
	Growing bool
}

// Query asks how to bring a sequence up to as much of a key as pays.
type Query struct {
	Key
	// Pin is the namespace of a pin whose state may serve too, or empty.
	Pin string
	// Pooled is how many leading tokens' blocks the pool already has.
	Pooled int
	// Live is how many tokens can be resumed from the pool alone.
	Live            int
	NeedsCheckpoint bool
	Costs           Costs
}

// Costs are measured seconds. Zero means not measured yet.
type Costs struct {
	PerToken      float64
	PerByteImport float64
	PerByteRead   float64
	PerByteFetch  float64
}

// Restore is the way to resume at End: keep the pool's blocks up to the first
// piece, import the pieces, and then restore the checkpoint, if there is one.
type Restore struct {
	End        int
	Pieces     []Piece
	Checkpoint *Item
	// Reach is how far the blocks go, with or without a checkpoint. It is End if more was Declined.
	Reach int
	// Declined means that more was stored, but recomputing it is faster.
	Declined bool
	// Remote means that some of the items are only in the remote store. Without it, End would be LocalEnd.
	Remote   bool
	LocalEnd int
}

// Items lists what the restore reads, in order.
func (r Restore) Items() []*Item {
	items := make([]*Item, 0, len(r.Pieces)+1)
	for _, piece := range r.Pieces {
		items = append(items, piece.Block)
	}
	if r.Checkpoint != nil {
		items = append(items, r.Checkpoint)
	}
	return items
}

// worthRecomputing is the least time that recomputing must save. It keeps noise in the rates from deciding.
const worthRecomputing = 0.05

// Recompute is the seconds that prefilling so many tokens takes.
func (c Costs) Recompute(tokens int) float64 { return c.PerToken * float64(tokens) }

// Quickest picks how many of the pieces to import, and which of the checkpoints, given the seconds that each takes.
// The pieces follow each other from q.Pooled, and the checkpoints ascend.
func (q Query) Quickest(pieces []Piece, checkpoints []*Item, secondsFor func(*Item) float64) Restore {
	best, least := Restore{End: q.Live}, q.Costs.Recompute(len(q.Tokens)-q.Live)
	consider := func(option Restore, seconds float64) {
		seconds += q.Costs.Recompute(len(q.Tokens) - option.End)
		switch {
		case option.End <= best.End:
		case q.Costs.PerToken == 0 || seconds < least+worthRecomputing:
			best, least = option, min(least, seconds)
		default:
			best.Declined = true
		}
	}
	seconds, reach := 0.0, q.Pooled
	for taken := 0; ; taken++ {
		if !q.NeedsCheckpoint {
			consider(Restore{End: reach, Pieces: pieces[:taken]}, seconds)
		}
		for ; len(checkpoints) > 0 && checkpoints[0].Pos <= reach; checkpoints = checkpoints[1:] {
			checkpoint := checkpoints[0]
			consider(Restore{End: checkpoint.Pos, Pieces: pieces[:taken], Checkpoint: checkpoint}, seconds+secondsFor(checkpoint))
		}
		if taken == len(pieces) {
			break
		}
		seconds, reach = seconds+secondsFor(pieces[taken].Block), pieces[taken].To
	}
	if best.Reach = reach; best.Declined {
		best.Reach = best.End
	}
	if n := len(best.Pieces); n > 0 {
		best.Pieces[n-1].To = best.End
	}
	return best
}
