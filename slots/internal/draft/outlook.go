package draft

import "simmer/slots/internal/plan"

// outlook is how well a draft is expected to do.
type outlook struct {
	// sums has the expected number of right tokens for each length, from 1.
	sums []float64
	// chance is that of all of them being right.
	chance float64
	// shortest is the least length that is worth verifying.
	shortest int
}

func (o *outlook) reset() { *o = outlook{sums: o.sums[:0], chance: 1} }

// add takes the chance of one more token being right if those before it are. It reports false if that is not worth a thought.
func (o *outlook) add(chance float64) bool {
	const leastChance = 0.1
	if o.chance *= chance; o.chance < leastChance && len(o.sums) >= o.shortest {
		return false
	}
	o.sums = append(o.sums, o.sum(len(o.sums))+o.chance)
	return true
}

func (o *outlook) sum(length int) float64 {
	if length = min(length, len(o.sums)); length == 0 {
		return 0
	}
	return o.sums[length-1]
}

// expected is the number of right tokens in a draft of at most this length.
func (o *outlook) expected(length int) float64 {
	if min(length, len(o.sums)) < o.shortest {
		return 0
	}
	return o.sum(length)
}

// wholeChance is that of a draft filling this length, and all of it being right.
func (o *outlook) wholeChance(length int) float64 { return o.sum(length) - o.sum(length-1) }

// best is the conversation, whose drafts cost nothing, unless the helper is expected to do better.
func (s *stream) best(helper plan.DraftSource, length int) plan.DraftSource {
	if s.outlooks[helper].expected(length) > s.outlooks[plan.FromNGrams].expected(length) {
		return helper
	}
	return plan.FromNGrams
}

// record counts a source's recent tokens that were right, and its drafts that ended in a wrong one.
type record struct{ right, wrong float64 }

func (r *record) fade(memory float64) { r.right, r.wrong = r.right*memory, r.wrong*memory }

func (r *record) add(asked, accepted int) {
	r.right, r.wrong = r.right+float64(accepted), r.wrong+float64(min(1, asked-accepted))
}

// chance starts from a prior that counts as so many tokens.
func (r record) chance(prior, weight float64) float64 {
	return (r.right + prior*weight) / (r.right + r.wrong + weight)
}

// learner foresees for a source that costs time to ask, from how it has done in this reply and in all others.
type learner struct {
	id                plan.DraftSource
	shortest, longest int
	all               record
}

func newLearner(id plan.DraftSource, options Options, longest int) learner {
	return learner{id: id, shortest: options.MinModelTokens, longest: min(longest, options.longest(longest))}
}

func (l *learner) foresee(s *stream, o *outlook, most int, hope bool) {
	// trained is about what a trained head achieves.
	const trained, priorWeight = 0.7, 8
	prior := trained
	if !s.Repeatable {
		prior = l.all.chance(trained, 2)
	}
	// Fading at each step, with a draft or without, is what has a repeatable reply try again.
	if !hope {
		s.records[l.id].fade(0.985)
	}
	chance := s.records[l.id].chance(prior, priorWeight)
	if hope {
		chance = max(chance, trained)
	}
	o.shortest = l.shortest
	for range min(most, l.longest) {
		if !o.add(chance) {
			return
		}
	}
}

// verified counts a guess that ended early as one that was wrong there: it cost as much, and gained as little.
func (l *learner) verified(s *stream, accepted int) {
	l.all.fade(0.99)
	l.all.add(s.asked, accepted)
	s.records[l.id].add(s.asked, accepted)
}
