package cache

import (
	"context"
	"errors"

	"simmer/slots/internal/prefix"
)

// ramTier keeps the most valuable state in memory. Its methods need mu.
type ramTier struct {
	*tree
	buffers *buffers
	states  map[*prefix.Item]*buffer
	ranking prefix.Ranking
	// bytes includes what is reserved, and never exceeds budget.
	bytes, budget int64
	evictions     int
	owners        *Owners
	// pins has the room for the items of pins, which are in neither ranking nor bytes.
	pins pinRoom
	// unwritten has the items that wait for the disk, and so cannot be evicted.
	unwritten map[*prefix.Item]bool
	// passing is the one item that did not earn a place and is here only on its way to disk.
	passing           *prefix.Item
	isPassageReserved bool
}

func (r *ramTier) holds(item *prefix.Item) bool { return item.InRAM }

func (r *ramTier) cost(item *prefix.Item, costs prefix.Costs) float64 {
	return costs.PerByteImport * float64(item.Bytes)
}

func (r *ramTier) read(_ context.Context, item *prefix.Item) (Reference, error) {
	return Reference{buffer: r.states[item].retain()}, nil
}

func (r *ramTier) discard(items ...*prefix.Item) {
	for _, item := range items {
		if !item.InRAM {
			continue
		}
		switch {
		case isPinned(item):
			r.pins.bytes -= footprint(item.Bytes)
		case r.passing == item:
			r.passing = nil
		default:
			r.bytes -= footprint(item.Bytes)
			r.ranking.Remove(item)
		}
		r.states[item].Release()
		delete(r.states, item)
		item.InRAM = false
		r.prune(item.Node)
	}
}

// reserve sets room aside for an item, or else the passage to the disk if mayPass. It is there for keep once cancel is called.
func (r *ramTier) reserve(item *prefix.Item, size int64, mayPass bool) (cancel func(), err error) {
	switch err := r.makeRoom(item, size); {
	case isPinned(item) && err == nil:
		r.pins.bytes += footprint(size)
		return func() { r.pins.bytes -= footprint(size) }, nil
	case err == nil:
		r.bytes += footprint(size)
		return func() { r.bytes -= footprint(size) }, nil
	case !errors.Is(err, ErrFull) || !mayPass || isPinned(item):
		return nil, err
	case r.passing != nil || r.isPassageReserved:
		return nil, ErrBusy
	}
	r.isPassageReserved = true
	return func() { r.isPassageReserved = false }, nil
}

// makeRoom evicts what is worth less than item, if that is enough and none of it waits for the disk.
func (r *ramTier) makeRoom(item *prefix.Item, size int64) error {
	if isPinned(item) {
		return r.pins.check(item, size)
	}
	if !item.InRAM {
		item.Owner = r.owners.shareOf(item.Node.Namespace)
	}
	victims, enough := r.ranking.Victims(item, r.bytes+footprint(size)-r.budget)
	if !enough {
		return ErrFull
	}
	for _, victim := range victims {
		if r.unwritten[victim] {
			return ErrBusy
		}
	}
	r.discard(victims...)
	r.evictions += len(victims)
	return nil
}

// lacks is false too if the disk has the item in another size, from another computation: an item has one size.
func (r *ramTier) lacks(item *prefix.Item, state *buffer) bool {
	return !item.InRAM && (!item.OnDisk || item.Bytes == int64(len(state.State)))
}

// promote keeps state that was read from a lower tier, if it is worth its room.
func (r *ramTier) promote(item *prefix.Item, state *buffer) {
	if r.lacks(item, state) && r.makeRoom(item, int64(len(state.State))) == nil {
		r.keep(item, state)
	}
}

// keep takes a reference to the state of an item that it lacks, and for which there is room or passage.
func (r *ramTier) keep(item *prefix.Item, state *buffer) {
	item.InRAM, item.Bytes = true, int64(len(state.State))
	r.states[item] = state.retain()
	if isPinned(item) {
		r.pins.bytes += footprint(item.Bytes)
		return
	}
	if r.bytes+footprint(item.Bytes) > r.budget {
		r.passing = item
		return
	}
	r.bytes += footprint(item.Bytes)
	r.ranking.Add(item)
}
