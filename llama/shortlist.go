package llama

// #include "shortlist.h"
import "C"

import (
	"cmp"
	"slices"
	"unsafe"
)

// cut is the first sampler that drops tokens by their rank, if only the best tokens matter to it.
type cut int

const (
	noCut cut = iota
	cutTopK
	cutTopP
	cutMinP
	// cutToBest is greedy sampling, whatever is cut on the way.
	cutToBest
)

const (
	// maxShortTopK is about where a shortlist stops saving time.
	maxShortTopK = 4096
	// maxSortedLogit is as far as the engine's sort is right, and so as far as it can be foreseen.
	maxSortedLogit = 3e8
)

// planCut takes the samplers from the first on that does more than adjust some logits.
func planCut(s Sampling, names []string) cut {
	idle := idleSamplers(s)
	mayDropBest := func(name string) bool {
		return !idle[name] && !slices.Contains([]string{"top_n_sigma", "top_k", "top_p", "min_p", "temperature"}, name)
	}
	switch {
	case len(names) == 0:
		return noCut
	case names[0] == "top_k" && s.TopK <= maxShortTopK:
		return cutTopK
	case s.Temperature <= 0 && s.DynatempRange <= 0 && slices.Contains(names, "temperature") && !slices.ContainsFunc(names, mayDropBest):
		return cutToBest
	case names[0] == "top_p":
		return cutTopP
	case names[0] == "min_p":
		return cutMinP
	}
	return noCut
}

// shortlister finds in one pass over the logits the few tokens that matter to a cut.
type shortlister struct {
	cut           cut
	topK, minKeep int32
	// minP is 0 unless it is the cut, or comes right after top-p.
	topP, minP float32
	// peaks is the highest logit of each block.
	peaks, heap []float32
}

func newShortlister(s Sampling, names []string, vocabSize int) shortlister {
	l := shortlister{
		cut: planCut(s, names), topK: min(s.TopK, int32(vocabSize)), minKeep: s.MinKeep, topP: s.TopP,
		peaks: make([]float32, vocabSize/C.SHORTLIST_BLOCK+1),
	}
	if slices.Contains(names[:min(2, len(names))], "min_p") {
		l.minP = s.MinP
	}
	return l
}

// shortlist returns the start of room, with tokens from which the samplers pick as from all. It is empty if they must see all.
// If cutMade, they are sorted, and the cut's own sampler must be left out.
func (l *shortlister) shortlist(logits []float32, room []candidate) (list []candidate, cutMade bool) {
	if l.cut == noCut {
		return nil, false
	}
	top := l.survey(logits)
	if sortable := top > -maxSortedLogit && top < maxSortedLogit; !sortable {
		return nil, false
	}
	values, n, peaks := cFloats(logits), C.int32_t(len(logits)), cFloats(l.peaks)
	switch l.cut {
	case cutTopK:
		return l.contenders(logits, int(l.topK), room), false
	case cutTopP:
		list = room[:C.shortlist_top_p(values, n, peaks, top, C.float(l.topP), C.float(l.minP), C.int32_t(l.minKeep), &room[0])]
		return list, len(list) > 0
	case cutMinP:
		return room[:C.shortlist_min_p(values, n, peaks, top, C.float(l.minP), C.int32_t(l.minKeep), &room[0])], false
	}
	if best := C.shortlist_from(values, n, peaks, top, &room[0]); best == 1 {
		return room[:1], false
	}
	return nil, false
}

func (l *shortlister) survey(logits []float32) (top C.float) {
	return C.logits_survey(cFloats(logits), C.int32_t(len(logits)), cFloats(l.peaks))
}

// contenders returns, by id, a few tokens with the k best of the surveyed logits among them.
func (l *shortlister) contenders(logits []float32, k int, room []candidate) []candidate {
	l.heap = slices.Grow(l.heap[:0], k)
	return room[:C.shortlist_top_k(cFloats(logits), C.int32_t(len(logits)), cFloats(l.peaks), C.int32_t(k), cFloats(l.heap), &room[0])]
}

// floor returns the logit that a token must exceed to matter, given those with lower ids.
func (l *shortlister) floor(earlier []candidate) float32 {
	if l.cut != cutTopK || len(earlier) < int(l.topK) {
		return ban
	}
	l.heap = l.heap[:0]
	for _, c := range earlier {
		l.heap = append(l.heap, float32(c.logit))
	}
	slices.Sort(l.heap)
	return l.heap[len(l.heap)-int(l.topK)]
}

// likeliest returns the n best tokens in order, and what to take from a logit to get its log-probability.
func (l *shortlister) likeliest(logits []float32, n int, room []candidate) (best []candidate, logTotal float32) {
	top := l.survey(logits)
	if n = min(n, len(logits)); n > 0 {
		best = bestOf(l.contenders(logits, n, room), n)
	}
	return best, float32(C.logits_log_total(cFloats(logits), C.int32_t(len(logits)), cFloats(l.peaks), top))
}

// bestOf sorts candidates, and returns at most n of them.
func bestOf(candidates []candidate, n int) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.logit, a.logit), cmp.Compare(a.id, b.id)) })
	return candidates[:min(n, len(candidates))]
}

func cFloats(values []float32) *C.float { return (*C.float)(unsafe.SliceData(values)) }
