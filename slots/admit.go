package slots

import (
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/tiers"
)

// minSharedPrefill is the fewest tokens for which a request waits for another to prefill them.
const minSharedPrefill = 16

// dueTime orders the queue: a request that must wait lets cheaper ones pass for as long as its own prefill will take, and no longer.
func (s *Scheduler) dueTime(j *job) time.Time {
	if len(s.queue) == 0 && s.pool.running() < len(s.pool) {
		return j.arrivedAt
	}
	uncached := float64(len(j.tokens) - s.route(j).End)
	return j.arrivedAt.Add(time.Duration(uncached * s.rates.prefill.secondsPerUnit() * float64(time.Second)))
}

// admit gives slots to waiting requests in the order in which they are due, or else to idle-time work.
func (s *Scheduler) admit() {
	if len(s.queue) == 0 {
		s.admitBackground()
		return
	}
	// A request that waits for a shared prefill keeps its claim on a slot, so that later ones cannot starve it.
	claimed := 0
	for i := 0; i < len(s.queue); {
		running := s.pool.running()
		if running+claimed == len(s.pool) || s.congested && running > 0 {
			return
		}
		j := s.queue[i]
		if j.stillAwaits() {
			i, claimed = i+1, claimed+1
			continue
		}
		route := s.route(j)
		if s.awaitSharedPrefill(j, route) {
			continue
		}
		if running > 0 && (!s.fits(j, route) || s.saveBesideStreams(route)) {
			return
		}
		s.queue = slices.Delete(s.queue, i, i+1)
		s.place(j, route)
	}
}

// route is the way to a job's longest usable prefix.
type route struct {
	// source is the slot that has the blocks of the first pooled tokens, or nil.
	source *slot
	pooled int
	tiers.Restore
	// seen is how far the tokens agree with any known ones, whether or not their state can be used.
	seen int
}

func (r route) needsRestore() bool { return len(r.Pieces) > 0 || r.Checkpoint != nil }

// route looks a job up in the pool and the tiers, and changes nothing.
func (s *Scheduler) route(j *job) route {
	r := s.routeTo(j, j.cacheable())
	for j.outsideImages(r.End) < r.End {
		r = s.routeTo(j, j.tokens[:j.outsideImages(r.End)])
	}
	return r
}

func (s *Scheduler) routeTo(j *job, tokens []llama.Token) route {
	var longest, live route
	for _, slot := range s.pool {
		n := slot.exactMatch(j, tokens)
		// Of equals, an idle slot is best: it may be taken over in place.
		better := func(than int) bool { return n > than || n == than && n > 0 && slot.job == nil }
		if better(longest.pooled) {
			longest.source, longest.pooled = slot, n
		}
		if better(live.pooled) && s.engine.Resumable(slot.id, n) {
			live.source, live.pooled = slot, n
		}
	}
	key := tiers.Key{Namespace: j.Namespace, Tokens: tokens}
	restore := s.cache.Plan(tiers.Query{
		Key: key, Pooled: longest.pooled, Live: live.pooled,
		NeedsCheckpoint: s.shape.NeedsCheckpoints(), Costs: s.rates.costs(),
	})
	best := live
	if restore.End > live.pooled {
		best = route{source: longest.source, pooled: min(longest.pooled, restore.End)}
	}
	best.Restore, best.seen = restore, max(longest.pooled, s.cache.Known(key))
	return best
}

func (j *job) stillAwaits() bool {
	if j.awaits != nil && (j.awaits.slot == nil || j.awaits.slot.restore == nil && len(j.awaits.slot.tokens) >= j.awaitedTokens) {
		j.awaits = nil
	}
	return j.awaits != nil
}

// awaitSharedPrefill makes j wait if a running job is about to bring more of its prefix into the pool.
func (s *Scheduler) awaitSharedPrefill(j *job, r route) bool {
	for _, slot := range s.pool {
		if slot.job == nil || !slot.serves(j) || slot.shiftedFrom != notShifted || len(slot.parked) > 0 {
			continue
		}
		shared := prefix.Common(slot.job.Prompt, j.cacheable())
		// What the local tiers have is not worth waiting for the remote store.
		if slot.restore != nil && slot.restore.Remote && !r.Remote && shared < r.End+minSharedPrefill {
			continue
		}
		coming := shared > len(slot.tokens) || slot.restore != nil
		if coming && shared >= r.pooled+minSharedPrefill && (j.awaits == nil || shared > j.awaitedTokens) {
			j.awaits, j.awaitedTokens = slot.job, shared
		}
	}
	if j.awaits == nil {
		return false
	}
	s.addCheckpoint(j.awaits.slot, j.awaitedTokens)
	return true
}

// fits reports whether j's tokens fit beside the running jobs. Idle slots make way when they must.
func (s *Scheduler) fits(j *job, r route) bool {
	needed := j.cells()
	if r.source != nil && !s.shape.WholeState {
		needed -= s.pool.sharedWithRunning(r.source, r.pooled)
	}
	return s.pool.promised()+needed <= s.shape.PoolSize
}

// place starts j in a slot, or puts it back if the pool turns out to have no room.
func (s *Scheduler) place(j *job, r route) {
	if j.admittedAt.IsZero() {
		j.admittedAt, j.result.QueueTime = time.Now(), time.Since(j.arrivedAt)
	}
	if j.score == 0 {
		j.score = score(j, r)
	}
	if !j.NoCache && !j.isBackground() {
		s.cache.Use(tiers.Key{Namespace: j.Namespace, Tokens: j.tokens}, r.Checkpoint, j.score)
	}
	if r.Declined {
		s.rates.doubtRestores()
	}
	slot, err := s.reuseChunks(j, r)
	if slot != nil {
		r = route{}
	} else {
		slot, err = s.takeSlot(j, r)
	}
	slot.job, j.slot, j.result.Slot = j, slot, slot.id
	slot.namespace, slot.score, slot.lastMark = j.Namespace, j.score, j.lastMark()
	if !j.isBackground() {
		slot.requestMarks, slot.note = j.Marks, j.Note
	}
	slot.reusesChunks = j.ReuseChunk > 0 && s.shape.CanShift
	if !j.begun {
		j.result.Tier, j.result.Stored = TierPool, r.Reach
	}
	if err != nil {
		s.restart(slot, 0)
		return
	}
	s.planCheckpoints(slot, max(r.End, len(slot.tokens)), r.seen)
	if r.needsRestore() {
		s.startRestore(slot, r.Restore)
	} else {
		s.begin(slot)
	}
	s.compact()
}

func score(j *job, r route) float64 {
	visit := prefix.Visit{At: j.admittedAt, Tokens: len(j.tokens)}
	switch {
	case !j.isBackground():
		visit.Cached = r.seen
	case r.source != nil && r.pooled >= r.source.lastMark:
		// Idle-time work is no sign that a conversation has come back: it is worth what its turn was.
		return max(visit.Score(), r.source.score)
	}
	return visit.Score()
}

// slotFor returns the route's source if j can go on in it without loss, or else the cheapest idle slot, saved.
func (s *Scheduler) slotFor(j *job, r route) (target *slot, inPlace bool) {
	if r.source != nil && r.source.job == nil && s.mayTruncate(r.source, j, r.pooled) {
		return r.source, true
	}
	target = s.pool.cheapest(func(*slot) bool { return true })
	s.saveNow(target)
	return target, false
}

// takeSlot returns an idle slot that holds the route's pooled tokens.
func (s *Scheduler) takeSlot(j *job, r route) (*slot, error) {
	target, _ := s.slotFor(j, r)
	var err error
	switch r.source {
	case nil:
		s.clear(target)
	case target:
		if err = s.engine.Truncate(target.id, r.pooled); err == nil {
			s.pool.truncate(target, r.pooled)
		}
	default:
		if err = s.engine.Fork(r.source.id, target.id, r.pooled); err == nil {
			s.pool.fork(r.source, target, r.pooled)
		}
		if s.shape.WholeState {
			s.pool.limitSharing(target, 0)
		}
	}
	if err == nil && len(r.Pieces) > 0 {
		err = s.engine.Rewind(target.id, r.pooled)
	}
	return target, err
}

// mayTruncate reports whether an idle slot can be cut to keep tokens without losing a branch.
func (s *Scheduler) mayTruncate(slot *slot, j *job, keep int) bool {
	if keep == len(slot.tokens) {
		return true
	}
	if slot.shiftedFrom != notShifted {
		return false
	}
	onlyReply := keep >= slot.lastMark
	if onlyReply && j.isBackground() {
		return true // what replaces the reply is that reply, as it will come back
	}
	s.saveNow(slot)
	return onlyReply || s.spare(slot)
}

// begin lets a slot decode, now that its state is in place.
func (s *Scheduler) begin(slot *slot) {
	// Other work on the pool may have recycled a window's old cells since the route was chosen.
	if !s.engine.Resumable(slot.id, len(slot.tokens)) {
		s.restart(slot, len(slot.tokens)-1)
		return
	}
	s.takeCheckpoints(slot)
	s.unpark(slot)
	slot.unsaved = !slot.job.NoCache
	switch j := slot.job; {
	case j.isBackground():
		if len(slot.tokens) == len(j.tokens) {
			s.finish(slot, nil)
		}
	case !j.begun:
		j.begun, j.result.Cached = true, len(slot.tokens)+chunkTokens(slot.parked)
		s.counters.countCached(j.result.Tier, j.result.Cached)
		j.generator.Begin(j.result.Cached)
	}
}
