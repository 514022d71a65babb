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

// Share is a claim on the slots and the batches, when there are too few.
type Share struct {
	// Person has one share for all their tenants, and for a tenant that they have in common with others. If it is empty, the tenant has one.
	Person string
	// Weight is the share's size beside the others; 0 means 1.
	Weight float64
}

// tenant is the holder of a share, for as long as it has requests.
type tenant struct {
	requests, running int
	weight            float64
	// servedTokens counts those decoded for it, over its weight. A newcomer starts level with the least served, so nobody saves up a claim.
	servedTokens float64
}

// load is the tenant's slots over its weight, if it had so many more.
func (t *tenant) load(more int) float64 { return float64(t.running+more) / t.weight }

func byLoad(a, b *Job) int { return cmp.Compare(a.tenant.load(0), b.tenant.load(0)) }

func (j *Job) shareholder() string { return cmp.Or(j.Share.Person, j.Tenant) }

func (w *World) join(j *Job) *tenant {
	t := w.tenants[j.shareholder()]
	if t == nil {
		t = &tenant{}
		if len(w.tenants) > 0 {
			t.servedTokens = math.Inf(1)
		}
		for _, other := range w.tenants {
			t.servedTokens = min(t.servedTokens, other.servedTokens)
		}
		w.tenants[j.shareholder()] = t
	}
	t.requests++
	t.weight = cmp.Or(j.Share.Weight, 1)
	return t
}

func (w *World) leave(j *Job) {
	if j.tenant.requests--; j.tenant.requests == 0 {
		delete(w.tenants, j.shareholder())
	}
}

// fairOrder returns the requests that could start: first of the tenant with fewest slots for its weight, then with fewest tokens, then the first due.
func (w *World) fairOrder() []*Job {
	order := slices.DeleteFunc(slices.Clone(w.waiting), func(j *Job) bool { return j.State == AwaitingPrefix })
	if len(w.tenants) > 1 || w.favoured != nil {
		slices.SortStableFunc(order, func(a, b *Job) int {
			return cmp.Or(trueFirst(a == w.favoured, b == w.favoured), byLoad(a, b), cmp.Compare(a.tenant.servedTokens, b.tenant.servedTokens))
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
		if w.age(j) >= quantum && j.State != Restoring && (victim == nil || cmp.Or(byLoad(j, victim), w.age(j)-w.age(victim)) > 0) {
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
		case victim.tenant.load(-1) >= j.tenant.load(1), min(w.age(victim), w.age(j)) >= starvation:
			return true
		// Turns of one length would give a heavier tenant no more than a lighter one.
		case victim.tenant.weight > j.tenant.weight && victim.tenant.servedTokens < j.tenant.servedTokens && !j.isShort():
			return false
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
