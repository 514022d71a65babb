package plan

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// quantum is the batches that a request runs before it can be preempted for another.
	quantum = 256
	// starvation is the batches after which that is done whatever it costs.
	starvation = 32 * quantum
)

// tenant is one API key, for as long as it has requests.
type tenant struct {
	requests, running int
	// servedTokens counts those decoded for it. A newcomer starts level with the least served, so nobody saves up a claim.
	servedTokens int
}

func (w *World) join(name string) *tenant {
	if w.tenants[name] == nil {
		least := math.MaxInt
		for _, other := range w.tenants {
			least = min(least, other.servedTokens)
		}
		if len(w.tenants) == 0 {
			least = 0
		}
		w.tenants[name] = &tenant{servedTokens: least}
	}
	w.tenants[name].requests++
	return w.tenants[name]
}

func (w *World) leave(name string) {
	if w.tenants[name].requests--; w.tenants[name].requests == 0 {
		delete(w.tenants, name)
	}
}

// fairOrder returns the requests that could start: first of the tenant with fewest slots, then with fewest tokens, then the first due.
func (w *World) fairOrder() []*Job {
	order := slices.DeleteFunc(slices.Clone(w.waiting), func(j *Job) bool { return j.State == AwaitingPrefix })
	if len(w.tenants) > 1 || w.favoured != nil {
		slices.SortStableFunc(order, func(a, b *Job) int {
			return cmp.Or(trueFirst(a == w.favoured, b == w.favoured), a.tenant.running-b.tenant.running, a.tenant.servedTokens-b.tenant.servedTokens)
		})
	}
	return order
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// age is the batches for which a job has been waiting, or running.
func (w *World) age(j *Job) int { return w.counters.Batches - j.sinceBatch }

// isHeldBack keeps a preempted request from taking back at once what it gave up.
func (w *World) isHeldBack(j *Job) bool {
	return j.State == Preempted && (len(w.running) > 0 || w.favoured != nil && w.favoured.State == Queued) && w.lastEndBatch <= j.sinceBatch && w.age(j) < quantum
}

// mayPass lets a request start before one that does not fit, if it is small, or leaves that one room once the older ones have ended.
func (w *World) mayPass(j, blocked *Job) bool {
	const smallShare = 16
	if j.Cells() <= w.shape.PoolCells/smallShare && w.age(blocked) < starvation {
		return true
	}
	cells := j.Cells() + blocked.Cells()
	for _, other := range w.running {
		if other.ID > blocked.ID {
			cells += other.Cells()
		}
	}
	return cells <= w.shape.PoolCells
}

// choosePreemption returns a running request that must make way, and the waiting one for which it must, or nil.
// Without a free slot that costs the victim a pause. With one, the pool lacks cells, and its state must also leave and come back.
func (w *World) choosePreemption(order []*Job, hasSlot bool) (victim, favoured *Job) {
	for _, j := range w.running {
		if w.age(j) >= quantum && j.State != Restoring && (victim == nil || cmp.Or(j.tenant.running-victim.tenant.running, w.age(j)-w.age(victim)) > 0) {
			victim = j
		}
	}
	if victim == nil {
		return nil, nil
	}
	preempted := 0
	for _, j := range order {
		if j.State == Preempted {
			preempted++
		}
	}
	isStuck := w.counters.Batches-w.lastEndBatch >= quantum
	deserves := func(j *Job) bool {
		const muchSmaller = 32
		// Too many replies that take turns would all end late.
		mayTakeTurns := j.State == Preempted || preempted < w.shape.Slots || j.isShort()
		switch {
		case j.State == Preempted && w.age(j) < quantum:
			return false
		case victim.tenant.running > j.tenant.running+1, min(w.age(victim), w.age(j)) >= starvation:
			return true
		}
		return isStuck && mayTakeTurns && (!hasSlot || j.Cells() <= max(w.shape.BatchTokens, victim.Cells()/muchSmaller))
	}
	if order = slices.DeleteFunc(order, func(j *Job) bool { return !deserves(j) }); len(order) == 0 {
		return nil, nil
	}
	// Short ones go first, then those that have had no turn, and then the one that has waited longest for its next.
	return victim, slices.MinFunc(order, func(a, b *Job) int {
		if a.State == Preempted && b.State == Preempted {
			return w.age(b) - w.age(a)
		}
		return cmp.Or(trueFirst(a.isShort(), b.isShort()), trueFirst(b.State == Preempted, a.State == Preempted))
	})
}

// isShort reports whether a reply is sure to end within its turn.
func (j *Job) isShort() bool { return j.MaxTokens > 0 && j.MaxTokens <= quantum }

func (op preempt) commit(w *World, _ Outcome, now time.Time) {
	w.requeue(op.job, Preempted, now)
	w.counters.Preemptions++
	w.overflowed = false
	if w.favoured = op.favoured; op.favoured != nil {
		op.favoured.State = Queued
	}
}
