package llama

// This file spends the memory that is left once a model fits.

// #include "shim.h"
import "C"

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
)

const (
	// mostSequences, with their parking, need no more room for outputs than drafts do.
	mostSequences = (DraftBatchSize - spareSequences) / 2
	mostSlots     = 32
	// cellsPerSlot is about the least that an agent's request takes.
	cellsPerSlot = 16384
	mostCells    = 1 << 21
	growthStep   = 4096
)

// growth is what may be spent on.
type growth struct {
	slots int
	// measure is the pool with so many cells and sequences.
	measure func(cells, sequences int) poolBytes
	// mostCells is the largest pool that is of use, and may be no more than it has.
	mostCells int
	moreSlots bool
}

// grow gives up to a quarter of the free memory to sequences, for idle conversations, and nearly all the rest to cells.
func (f fitProblem) grow(p placement, g growth) (cells, slots, sequences int) {
	fits := func(cells int, pool poolBytes) bool {
		f.pool = func(int) poolBytes { return pool }
		_, ok := f.arrange(placement{cells, p.gpuLayers, p.cpuExperts, p.split})
		return ok
	}
	f.moveSplit = false
	base := g.measure(p.context, g.slots)
	each := g.measure(p.context, g.slots+1).state - base.state
	sequences = g.slots + sort.Search(max(0, mostSequences-g.slots), func(n int) bool {
		return each > 0 && !fits(p.context, poolBytes{base.state + 4*each*int64(n+1), base.work})
	})
	// A tenth stays free for what is not counted, such as a draft model's context.
	cells = p.context + growthStep*sort.Search(max(0, g.mostCells-p.context)/growthStep, func(n int) bool {
		cells := p.context + growthStep*(n+1)
		pool := g.measure(cells, sequences)
		return !fits(cells, poolBytes{pool.state + pool.state/10, pool.work})
	})
	if slots = g.slots; g.moreSlots {
		slots = max(slots, min(mostSlots, cells/cellsPerSlot, (sequences+1)/2))
	}
	return cells, slots, sequences
}

// grow changes the options that are unset, and lists the changes that have a flag.
func (m *Model) grow(f fitProblem, p placement, o *ContextOptions, limits FitOptions) (changes []string, err error) {
	given := o.withDefaults()
	if a := m.architecture(given); m.embeds(given) || a.wholeState {
		return nil, nil
	}
	g := growth{slots: given.Slots, measure: func(cells, sequences int) (pool poolBytes) {
		if given.Sequences = sequences; err == nil {
			pool, err = m.measurePool(given, cells)
		}
		return pool
	}}
	// RAM, and the memory that a GPU shares with it, have other uses.
	sharesRAM := func(d Device) bool {
		return d.kind != C.GGML_BACKEND_DEVICE_TYPE_GPU || strings.HasPrefix(d.Name, "MTL")
	}
	if limits.Exclusive && len(m.gpus) > 0 && !slices.ContainsFunc(m.gpus, sharesRAM) && p.gpuLayers == len(f.layers) && p.cpuExperts == 0 &&
		!o.NoKVOffload && given.FlashAttention != "off" {
		g.moreSlots = o.Slots == 0
		// LongRoPE picks its factors by the size of the pool.
		if o.Size == 0 && limits.LeastContext < mostCells && m.usesLongRope(mostCells) == m.usesLongRope(p.context) {
			g.mostCells = min(mostCells, cmp.Or(o.Slots, mostSlots)*p.context)
		}
	} else if len(m.gpus) == 0 {
		f.room = []int64{min(f.room[0], g.measure(p.context, g.slots).total()+limits.RAM/4)}
	}
	cells, slots, sequences := f.grow(p, g)
	if err != nil {
		return nil, err
	}
	if cells != p.context {
		o.Size, changes = cells, append(changes, fmt.Sprint("-c ", cells))
	}
	if o.Slots, o.Sequences = slots, sequences; slots != g.slots {
		changes = append(changes, fmt.Sprint("-np ", slots))
	}
	return changes, nil
}
