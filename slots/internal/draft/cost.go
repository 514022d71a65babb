package draft

import (
	"math/bits"
	"slices"
)

// lengths are those that a draft may have. With its last token, most fill a size at which the engine may change its kernels.
var lengths = [...]int{1, 2, 3, 4, 5, 7, 11, 15, 23, 31, 47, 63}

// samples are the latest few of a noisy measurement.
type samples struct {
	latest [5]float64
	count  int
	// typical is a third of the way up, like the lower of two plain steps that it is compared with.
	typical, lowest float64
}

func (s *samples) add(value float64) {
	s.latest[s.count%len(s.latest)] = value
	s.count++
	all := s.latest
	sorted := all[:min(s.count, len(all))]
	slices.Sort(sorted)
	s.typical, s.lowest = sorted[(len(sorted)-1)/3], sorted[0]
}

// costTable learns what each token of a draft's length adds to a step, in steps without drafts. That is next to nothing
// on a GPU and most of a step on some CPUs. It has a row for each power of two of streams.
type costTable [8][len(lengths)]samples

func (t *costTable) row(streams int) *[len(lengths)]samples { return &t[bits.Len(uint(streams))-1] }

func column(length int) int {
	i, _ := slices.BinarySearch(lengths[:], length)
	return min(i, len(lengths)-1)
}

func (t *costTable) add(streams, length int, steps float64) {
	const least = 0.002
	t.row(streams)[column(length)].add(max(least, steps/float64(length)))
}

// nearest returns the samples of a length, or else of the nearest that has been tried, preferring a shorter one. It returns nil if none has.
func (t *costTable) nearest(streams, length int) (nearest *samples) {
	row, at := t.row(streams), column(length)
	for i := range row {
		if row[i].count > 0 && (i <= at || nearest == nil) {
			nearest = &row[i]
		}
	}
	return nearest
}

// longestTried is 0 if no length has been.
func (t *costTable) longestTried(streams int) (longest int) {
	for i, tried := range t.row(streams) {
		if tried.count > 0 {
			longest = lengths[i]
		}
	}
	return longest
}
