package plan

import "simmer/slots/internal/prefix"

// route is the way to a job's longest usable prefix.
type route struct {
	// source has the blocks of the first pooled tokens, or is nil.
	source *sequence
	pooled int
	// chunks follow those, if the job reuses chunks or state that is not exact.
	chunks  []Chunk
	reusing bool
	prefix.Restore
	// seen is how far the tokens agree with any known ones, whether or not their state can be used.
	seen int
	// passed are the idle sequences that have nothing but a reply beyond the job's tokens.
	passed []*sequence
}

// route looks a job up in the pool and the cache.
func (w *World) route(j *Job) route {
	if s := j.patchedSequence(); s != nil {
		return route{source: s, pooled: len(s.tokens), reusing: true, Restore: prefix.Restore{End: len(s.tokens)}}
	}
	r := w.routeTo(j, j.cacheable())
	for j.outsideImages(r.End) < r.End {
		r = w.routeTo(j, j.Tokens[:j.outsideImages(r.End)])
	}
	return r
}

func (w *World) routeTo(j *Job, tokens []Token) route {
	var longest, live route
	var passed []*sequence
	for _, s := range w.sequences {
		if !s.serves(j) || s.restore != nil {
			continue
		}
		n := j.outsideImages(prefix.Common(s.exact().Tokens, tokens))
		if s.job == nil && n > 0 && n >= s.lastMark {
			passed = append(passed, s)
		}
		// Of equals, an idle sequence that ends there is best: it can be taken over as it is.
		beats := func(r route) bool {
			return n > r.pooled || n == r.pooled && n > 0 && s.job == nil && n == len(s.tokens)
		}
		if beats(longest) {
			longest.source, longest.pooled = s, n
		}
		if beats(live) && s.resumesAt(n) {
			live.source, live.pooled = s, n
		}
	}
	key := prefix.Key{Namespace: j.Namespace, Tokens: tokens}
	best := live
	best.Restore = w.cache.Plan(prefix.Query{
		Key: key, Pin: j.Pin, Pooled: longest.pooled, Live: live.pooled, NeedsCheckpoint: w.shape.needsCheckpoints(), Costs: w.costs.ofRestores(),
	})
	if best.End > live.pooled {
		best.source, best.pooled = longest.source, min(longest.pooled, best.End)
	}
	best.seen, best.passed = max(longest.pooled, w.cache.Known(key)), passed
	return best
}

// sharedPrefill returns the running job, if any, that is about to bring more of j's prefix into the pool, and how much.
func (w *World) sharedPrefill(j *Job, r route) (awaited *Job, tokens int) {
	const worthWaiting = 16 // tokens
	for _, other := range w.running {
		s := other.sequence
		if !s.serves(j) || s.shiftedFrom != notShifted || len(s.parked) > 0 {
			continue
		}
		shared := prefix.Common(other.Tokens[:other.exactEnd()], j.cacheable())
		// What the local tiers have is not worth waiting for the remote store.
		if s.restore != nil && s.restore.Remote && !r.Remote && shared < r.End+worthWaiting {
			continue
		}
		if isComing := shared > len(s.tokens) || s.restore != nil; isComing && shared >= r.pooled+worthWaiting && shared > tokens {
			awaited, tokens = other, shared
		}
	}
	return awaited, tokens
}
