package cache

import (
	"context"
	"errors"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

// ErrGone means that an item was evicted or found damaged. It is no longer in any plan.
var ErrGone = errors.New("the cached state is gone")

// tier is a place for state: RAM, the disk or the remote store. Its methods need mu.
type tier interface {
	holds(*prefix.Item) bool
	// cost is the seconds that it takes to bring a held item into the pool.
	cost(*prefix.Item, prefix.Costs) float64
	// read returns a held item's verified state, and may let go of mu meanwhile. What cannot be read is no longer held.
	read(context.Context, *prefix.Item) (Reference, error)
	// discard stops holding items whose state is not to be trusted.
	discard(...*prefix.Item)
}

// Reference is an item's state, valid until it is released.
type Reference struct {
	*buffer
	// DiskTime is how long the disk took, or 0 if the state came from elsewhere.
	DiskTime time.Duration
	Remote   bool
}

// tiers are in order of speed, fastest first. Its methods need mu.
type tiers []tier

// fastest returns nil if no tier holds the item.
func (ts tiers) fastest(item *prefix.Item) tier {
	for _, t := range ts {
		if t.holds(item) {
			return t
		}
	}
	return nil
}

func (ts tiers) holds(item *prefix.Item) bool { return ts.fastest(item) != nil }

// read tries each tier that holds the item, and may let go of mu meanwhile. It returns the last one's error.
func (ts tiers) read(ctx context.Context, item *prefix.Item) (reference Reference, from tier, err error) {
	err = ErrGone
	for _, t := range ts {
		if t.holds(item) {
			if reference, err = t.read(ctx, item); err == nil {
				return reference, t, nil
			}
		}
	}
	return Reference{}, nil, err
}

// discard begins with the store, which forgets a node once the local tiers have left it.
func (ts tiers) discard(items ...*prefix.Item) {
	for _, t := range slices.Backward(ts) {
		t.discard(items...)
	}
}
