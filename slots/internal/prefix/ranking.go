package prefix

import (
	"container/heap"
	"maps"
)

// Ranking orders the items of a tier for eviction. The zero value is empty.
type Ranking struct {
	// Budget is the tier's, of which each owner has a reserve.
	Budget int64
	items  itemHeap
	// held has the bytes of each owner.
	held map[string]int64
}

// Rank is an item's place in the order of eviction, at one moment.
type Rank struct {
	score float64
	depth int
}

// Rank returns the item's place as it is now.
func (i *Item) Rank() Rank { return Rank{i.Score, i.Depth()} }

// Below puts the deeper of two equal items first, so that a path is evicted from its end.
func (r Rank) Below(other Rank) bool {
	return r.score < other.score || r.score == other.score && r.depth > other.depth
}

func worse(a, b *Item) bool { return a.Rank().Below(b.Rank()) }

// Add ranks an item.
func (r *Ranking) Add(item *Item) {
	if r.held == nil {
		r.held = map[string]int64{}
	}
	r.held[item.Owner] += item.Bytes
	heap.Push(&r.items, item)
}

// Remove forgets an item, if it is ranked.
func (r *Ranking) Remove(item *Item) {
	if item.rank == 0 {
		return
	}
	heap.Remove(&r.items, item.rank-1)
	if r.held[item.Owner] -= item.Bytes; r.held[item.Owner] == 0 {
		delete(r.held, item.Owner)
	}
}

// Rescored must follow each change to an item's score.
func (r *Ranking) Rescored(item *Item) {
	if item.rank > 0 {
		heap.Fix(&r.items, item.rank-1)
	}
}

// Victims returns the items to evict, worst first, to free bytes for newcomer. It passes over their owners' reserves. It
// reports false if that would take an item that is worth more than the newcomer, unless that is within its own reserve.
func (r *Ranking) Victims(newcomer *Item, bytes int64) ([]*Item, bool) {
	if bytes <= 0 {
		return nil, true
	}
	held := map[string]int64{newcomer.Owner: 0}
	maps.Copy(held, r.held)
	reserves := NewReserves(held, r.Budget, newcomer.Score)
	isReserved := reserves.Protects(newcomer.Owner, newcomer.Score)
	var seen, victims []*Item
	for bytes > 0 && len(r.items) > 0 && (isReserved || worse(r.items[0], newcomer)) {
		item := heap.Pop(&r.items).(*Item)
		if seen = append(seen, item); reserves.Take(item.Owner, item.Score, item.Bytes) {
			victims = append(victims, item)
			bytes -= item.Bytes
		}
	}
	for _, item := range seen {
		heap.Push(&r.items, item)
	}
	return victims, bytes <= 0
}

type itemHeap []*Item

func (h itemHeap) Len() int           { return len(h) }
func (h itemHeap) Less(i, j int) bool { return worse(h[i], h[j]) }

func (h itemHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].rank, h[j].rank = i+1, j+1
}

func (h *itemHeap) Push(x any) {
	item := x.(*Item)
	*h = append(*h, item)
	item.rank = len(*h)
}

func (h *itemHeap) Pop() any {
	last := len(*h) - 1
	item := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	item.rank = 0
	return item
}
