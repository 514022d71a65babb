package roster

import (
	"slices"
	"time"
)

// advance starts whatever the present state allows. Like all in this file, it runs under the lock.
func (r *Roster) advance() {
	if r.closed {
		r.answer(func(*waiter) bool { return true }, ErrClosed)
		return
	}
	r.answer(func(w *waiter) bool { return w.model.retired }, ErrRetired)
	for _, m := range r.models {
		switch {
		case m.dismissed == nil:
		case m.phase == loaded && m.holders == 0:
			r.unload(m)
		case m.phase == absent:
			close(m.dismissed)
			m.dismissed, m.asleep = nil, false
		}
	}
	var victim *Model
	placed := false
	r.answer(func(w *waiter) bool {
		switch m := w.model; {
		case m.phase == loaded:
			return m.dismissed == nil && m != victim
		case m.phase == absent && !m.checked && m.Check != nil:
			r.check(m)
		case (m.phase == absent || m.phase == unloading) && !placed:
			placed, victim = true, r.place(m)
		}
		return false
	}, nil)
}

// answer ends the wait of the chosen requests, oldest first. Without an error they then hold their model.
func (r *Roster) answer(chosen func(*waiter) bool, err error) {
	var left []*waiter
	for _, w := range r.queue {
		switch {
		case !chosen(w):
			left = append(left, w)
		case w.outcome != nil:
			if err == nil {
				w.model.holders, w.model.usedAt = w.model.holders+1, time.Now()
			}
			w.outcome <- err
		}
	}
	r.queue = left
}

// place takes the next step towards loading m. It returns the busy model that must drain first, if there is one.
func (r *Roster) place(m *Model) *Model {
	var others []*Model
	for _, other := range r.models {
		switch {
		case other.phase == loading, other.phase == unloading:
			return nil
		case other != m && (other.phase == loaded || other.asleep):
			others = append(others, other)
		}
	}
	if m.crowded {
		others = slices.DeleteFunc(others, func(other *Model) bool { return other.phase != loaded })
	} else if r.max == 0 || len(others) < r.max {
		r.load(m)
		return nil
	}
	switch victim := slices.MinFunc(others, byClaim); {
	case victim.asleep:
		victim.asleep = false
		r.load(m)
	case victim.holders == 0:
		r.unload(victim)
	default:
		return victim
	}
	return nil
}

// byClaim orders models by their claim on a place. A busy victim gets no new requests, so it stays the least recent.
func byClaim(a, b *Model) int {
	if difference := a.claim() - b.claim(); difference != 0 {
		return difference
	}
	return a.usedAt.Compare(b.usedAt)
}

func (m *Model) claim() int {
	switch {
	case m.asleep:
		return 0
	case m.holders == 0:
		return 1
	case m.dismissed != nil:
		return 2
	default:
		return 3
	}
}

func (r *Roster) check(m *Model) {
	m.phase = checking
	go func() {
		err := m.Check(r.loads)
		r.change(func() {
			if m.phase, m.checked = absent, true; err != nil {
				r.fail(m, err)
			}
		})
	}()
}

func (r *Roster) load(m *Model) {
	m.phase = loading
	mustFit := m.Fits != nil && slices.ContainsFunc(r.models, func(other *Model) bool { return other.phase == loaded })
	unloadsBefore := r.unloadCount
	go func() {
		if mustFit && !m.Fits(r.loads) {
			// The answer is out of date if a model has begun to leave since.
			r.change(func() { m.phase, m.crowded = absent, r.unloadCount == unloadsBefore })
			return
		}
		err := m.Load(r.loads)
		if err == nil && r.loads.Err() != nil {
			m.Unload(r.unloads)
			err = ErrClosed
		}
		r.change(func() {
			if err != nil {
				r.fail(m, err)
				return
			}
			m.phase, m.asleep, m.failure = loaded, false, nil
			r.rest(m)
			// All who came during the load share it, even those behind a request for another model.
			r.answer(func(w *waiter) bool { return w.model == m }, nil)
		})
	}()
}

// fail leaves a sleeping model asleep, so that the next request tries again even without autoloading.
func (r *Roster) fail(m *Model, cause error) {
	m.phase, m.checked, m.failure = absent, false, cause
	r.answer(func(w *waiter) bool { return w.model == m }, cause)
}

func (r *Roster) unload(m *Model) {
	m.phase = unloading
	r.unloadCount++
	for _, other := range r.models {
		other.crowded = false
	}
	r.leaving.Go(func() {
		m.Unload(r.unloads)
		r.change(func() { m.phase = absent })
	})
}

// rest starts the time after which a model sleeps.
func (r *Roster) rest(m *Model) {
	m.usedAt = time.Now()
	switch {
	case m.SleepAfter <= 0:
	case m.alarm != nil:
		m.alarm.Reset(m.SleepAfter)
	default:
		m.alarm = time.AfterFunc(m.SleepAfter, func() {
			r.change(func() {
				if !r.closed && m.phase == loaded && m.holders == 0 && time.Since(m.usedAt) >= m.SleepAfter {
					m.asleep = true
					r.unload(m)
				}
			})
		})
	}
}
