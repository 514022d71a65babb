package llama

// This file decides what fits where. It is arithmetic alone: footprint.go measures its inputs.

import (
	"slices"
	"sort"
)

// contextStep is the multiple to which the engine rounds a pool up.
const contextStep = 256

// layerBytes are a layer's weights. Experts are used sparsely, so they are the first to leave a GPU.
type layerBytes struct{ dense, experts int64 }

// poolBytes is what a context takes: its state over all layers, and a work buffer on each device.
type poolBytes struct{ state, work int64 }

func (p poolBytes) total() int64 { return p.state + p.work }

type fitProblem struct {
	// layers end with the output layer, which has no state.
	layers []layerBytes
	pool   func(context int) poolBytes
	// staging is the largest tensor: the first device borrows those left in RAM, one at a time.
	staging int64
	// room is what each device has free, less its margin.
	room []int64
	// expertCache is shared by the devices that have a layer with its experts in RAM. The options keep those of pinnedExperts there.
	expertCache   int64
	pinnedExperts []int

	// What may change: the context, down to leastContext, and those below that are true.
	leastContext                       int
	moveExperts, moveLayers, moveSplit bool
}

type placement struct {
	context int
	// The last gpuLayers are on devices, without the experts of the first cpuExperts of all layers.
	gpuLayers, cpuExperts int
	// split is each device's share of the gpuLayers.
	split []float32
}

// solve changes as little as it must: first the context, then experts, then whole layers.
// If nothing fits, it returns the smallest placement that it may choose, and false.
func (f fitProblem) solve(p placement) (placement, bool) {
	wanted := p
	for _, knob := range []struct {
		free  bool
		steps int
		turn  func(n int)
	}{
		{true, (p.context - f.leastContext + contextStep - 1) / contextStep, func(n int) {
			p.context = max(f.leastContext, min(wanted.context, roundUp(wanted.context)-n*contextStep))
		}},
		{f.moveExperts, len(f.layers) - 1, func(n int) { p.cpuExperts = n }},
		{f.moveLayers, p.gpuLayers, func(n int) { p.gpuLayers = wanted.gpuLayers - n }},
	} {
		if !knob.free {
			continue
		}
		fitsAt := func(n int) bool {
			knob.turn(n)
			_, ok := f.arrange(p)
			return ok
		}
		if fitsAt(0) || fitsAt(sort.Search(knob.steps, fitsAt)) {
			return f.arrange(p)
		}
	}
	return p, false
}

func roundUp(context int) int { return (context + contextStep - 1) / contextStep * contextStep }

// arrange reports whether p fits, with its own split or else with one that fills the devices in turn.
func (f fitProblem) arrange(p placement) (placement, bool) {
	if p.gpuLayers == 0 {
		return p, true
	}
	sizes, left := f.costs(p)
	for device, size := range f.expertCacheShares(p) {
		left[device] -= size
	}
	for i, size := range sizes {
		left[deviceOf(i, len(sizes), p.split)] -= size
	}
	if fits := slices.Min(left) >= 0; fits || !f.moveSplit {
		return p, fits
	}
	_, left = f.costs(p)
	cached := len(f.expertCacheShares(p)) > 0
	p.split = make([]float32, len(left))
	for device := range left {
		// Which devices share the cache depends on the split that is being made, so each leaves room for all of it.
		if cached {
			left[device] -= f.expertCache
		}
		for ; len(sizes) > 0 && sizes[0] <= left[device]; sizes = sizes[1:] {
			left[device] -= sizes[0]
			p.split[device]++
		}
	}
	return p, len(sizes) == 0
}

// costs returns the size of each offloaded layer, and each device's room for them.
func (f fitProblem) costs(p placement) (sizes, room []int64) {
	pool, output := f.pool(p.context), len(f.layers)-1
	for i := len(f.layers) - p.gpuLayers; i <= output; i++ {
		size := f.layers[i].dense
		if i >= p.cpuExperts {
			size += f.layers[i].experts
		}
		if i < output {
			size += pool.state / int64(output)
		}
		sizes = append(sizes, size)
	}
	for _, free := range f.room {
		room = append(room, free-pool.work)
	}
	if p.cpuExperts > 0 || p.gpuLayers < len(f.layers) {
		room[0] -= f.staging
	}
	return sizes, room
}

// expertCacheShares returns the bytes of the expert cache on each device that has a part of it.
func (f fitProblem) expertCacheShares(p placement) map[int]int64 {
	shares, first, total := map[int]int64{}, len(f.layers)-p.gpuLayers, 0.0
	for i := first; i < len(f.layers); i++ {
		if i < p.cpuExperts && f.layers[i].experts > 0 || slices.Contains(f.pinnedExperts, i) {
			shares[deviceOf(i-first, p.gpuLayers, p.split)] = 0
		}
	}
	for device := range shares {
		total += float64(p.split[device])
	}
	for device := range shares {
		shares[device] = int64(float64(f.expertCache) * float64(p.split[device]) / total)
	}
	return shares
}

// deviceOf deals the i-th of n offloaded layers as the engine does.
func deviceOf(i, n int, split []float32) int {
	var total, before float32
	for _, share := range split {
		total += share
	}
	for device, share := range split {
		if before += share; float32(i)/float32(n) < before/total {
			return device
		}
	}
	return len(split) - 1
}
