package slots

import (
	"context"
	"slices"

	"simmer/llama"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/tiers"
)

// maxBackground bounds the idle-time work that waits; the oldest is dropped.
const maxBackground = 64

// queueBackground puts the newest work first: its conversation is the likeliest to go on.
func (s *Scheduler) queueBackground(j *job) {
	overtaken := func(other *job) bool { return other != nil && !other.isBackground() && other.covers(j) }
	if slices.ContainsFunc(s.queue, overtaken) || slices.ContainsFunc(s.pool, func(slot *slot) bool { return overtaken(slot.job) }) {
		return
	}
	s.background = slices.Insert(s.background[:min(len(s.background), maxBackground-1)], 0, j)
}

func (s *Scheduler) queueRequest(j *job) {
	j.due = s.dueTime(j)
	s.requeue(j)
	s.preemptBackground()
	s.background = slices.DeleteFunc(s.background, j.covers)
}

// covers reports whether j is the request that idle-time work was meant for.
func (j *job) covers(background *job) bool {
	return !j.NoCache && j.Namespace == background.Namespace && prefix.Common(j.Prompt, background.Prompt) >= background.lastMark()
}

// preemptBackground stops idle-time work, keeping what it has computed.
func (s *Scheduler) preemptBackground() {
	for _, slot := range s.pool {
		if slot.job != nil && slot.job.isBackground() {
			s.requeue(s.vacate(slot))
		}
	}
}

func (s *Scheduler) admitBackground() {
	for len(s.background) > 0 && s.pool.running() == 0 {
		j := s.background[0]
		s.background = s.background[1:]
		if s.forgot(j.Namespace, j.follows) {
			continue
		}
		r := s.route(j)
		// Restoring a conversation is not worth the few tokens after its last checkpoint.
		left := len(j.tokens) - r.End
		worthwhile := left > checkpointSlack || r.source != nil && len(r.Pieces) == 0 || r.End < j.lastMark()
		if left > 0 && worthwhile && !s.displacesNewer(j, r) {
			s.place(j, r)
		}
	}
}

// displacesNewer reports whether placing idle-time work would cost state that it yields to.
func (s *Scheduler) displacesNewer(j *job, r route) bool {
	// Most turns have nothing after them, and placing repeats the search.
	if !slices.ContainsFunc(s.pool, j.precedes) {
		return false
	}
	if best := s.bestReuse(j, r); best.slot != nil {
		return best.keep < best.slot.lastMark && s.yieldsTo(j, best.slot)
	}
	target, inPlace := s.slotFor(j, r)
	return !inPlace && s.yieldsTo(j, target)
}

// precedes reports whether j is a guess at a next turn, and an idle slot has later state.
func (j *job) precedes(slot *slot) bool {
	return j.follows != nil && holdsState(slot) && slot.idleSince.After(j.arrivedAt)
}

// yieldsTo reports whether a slot has later state than j, which RAM could not bring back.
func (s *Scheduler) yieldsTo(j *job, slot *slot) bool {
	if !j.precedes(slot) {
		return false
	}
	s.saveNow(slot)
	return !s.spare(slot)
}

// dropForNewer ends the idle-time work that is running, if it yields to the next slot to be evicted.
func (s *Scheduler) dropForNewer() bool {
	victim := s.pool.cheapest(holdsState)
	for _, slot := range s.pool {
		if victim != nil && slot.job != nil && s.yieldsTo(slot.job, victim) {
			s.finish(slot, nil)
			return true
		}
	}
	return false
}

// forgot reports whether most of a prompt would have to be prefilled again, pushing out what took its place.
func (s *Scheduler) forgot(namespace string, prompt []llama.Token) bool {
	known := s.cache.Known(tiers.Key{Namespace: namespace, Tokens: prompt})
	for _, slot := range s.pool {
		if slot.namespace == namespace {
			known = max(known, prefix.Common(slot.tokens, prompt))
		}
	}
	return known < len(prompt)-max(checkpointSlack, len(prompt)/10)
}

// queueOutdated queues a conversation that another engine version stored, and reports false if none is left.
func (s *Scheduler) queueOutdated() bool {
	if s.options.NoIdleWork {
		return false
	}
	outdated, ok := s.cache.NextOutdated()
	if !ok {
		return false
	}
	request, known := s.requestIn(outdated.Namespace)
	request.Prompt, request.Marks = outdated.Tokens, outdated.Checkpoints
	// An image is not stored, and is encoded again when a request brings it.
	if image := slices.IndexFunc(request.Prompt, llama.IsImageToken); image >= 0 {
		request.Prompt = request.Prompt[:image]
	}
	if j, err := newJob(context.Background(), request, nil, s.shape); known && err == nil {
		j.score = outdated.Score
		s.background = append(s.background, j)
	}
	return true
}
