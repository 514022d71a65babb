package slots

import (
	"cmp"
	"slices"
)

// evictIdle moves the least valuable idle slot down a tier. It reports false if there is none.
func (s *Scheduler) evictIdle() bool {
	victim := s.pool.cheapest(holdsState)
	if victim == nil {
		return false
	}
	s.saveNow(victim)
	s.clear(victim)
	s.evictions++
	return true
}

// compact empties the idle slots whose state is safe in RAM, since attention spans all that the pool holds.
func (s *Scheduler) compact() {
	for _, slot := range s.pool {
		if slot.job != nil || len(slot.tokens) == 0 || slot.reusesChunks {
			continue
		}
		s.save(slot, 0, never)
		if s.spare(slot) {
			s.clear(slot)
		}
	}
}

// spare reports whether the cache could bring a slot back quickly.
func (s *Scheduler) spare(slot *slot) bool {
	return !slot.reusesChunks && s.cache.InRAM(slot.exact()) && (!s.shape.NeedsCheckpoints() || s.cache.HasCheckpoint(slot.exact(), checkpointSlack))
}

// makeRoom frees cells for the next batch: idle slots go first, then the newest
// request is paused. It reports false if one request has the pool to itself.
func (s *Scheduler) makeRoom() bool {
	if s.dropForNewer() || s.evictIdle() {
		return true
	}
	if s.pool.running() < 2 {
		return false
	}
	s.congested = true
	return s.pauseNewest()
}

// pauseNewest reports false if no job is running.
func (s *Scheduler) pauseNewest() bool {
	if s.pool.running() == 0 {
		return false
	}
	newest := slices.MaxFunc(s.pool, func(a, b *slot) int { return cmp.Compare(a.jobID(), b.jobID()) })
	s.requeue(s.vacate(newest))
	s.counters.Pauses++
	return true
}

func (s *slot) jobID() int {
	if s.job == nil {
		return 0
	}
	return s.job.id
}

// restart queues a job again whose state could not be put in place. If the pool
// was not the reason, the job next takes at most limit tokens from the cache.
func (s *Scheduler) restart(slot *slot, limit int) {
	j := s.vacate(slot)
	s.clear(slot)
	switch {
	case s.evictIdle():
	case s.pool.running() > 0:
		s.congested = true
	default:
		j.resumeLimit = min(j.resumeLimit, limit)
	}
	s.requeue(j)
}

// requeue puts a job back in its place.
func (s *Scheduler) requeue(j *job) {
	if j.isBackground() {
		s.background = slices.Insert(s.background, 0, j)
		return
	}
	at, _ := slices.BinarySearchFunc(s.queue, j, func(a, b *job) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.id, b.id)) })
	s.queue = slices.Insert(s.queue, at, j)
}
