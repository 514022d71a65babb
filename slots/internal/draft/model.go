package draft

import (
	"log/slog"
	"math"
	"slices"
	"time"

	"simmer/llama"
)

// modelSource asks a small model. Its state is not cached, so it first has to read the end of each conversation.
type modelSource struct {
	learner
	model *llama.Drafter
	log   *slog.Logger
	slots []modelSlot
}

type modelSlot struct {
	job int
	// namespace is that of what the model has read.
	namespace string
	// restsUntil leaves the engine to the reply. Reading may never be repaid, so it gets at most half of the time.
	restsUntil time.Time
}

func (m *modelSource) foresee(s *stream, o *outlook, most int, hope bool) {
	slot := &m.slots[s.Slot]
	if slot.job != s.Job {
		if slot.namespace != s.Namespace || s.Repeatable {
			m.model.Forget(s.Slot)
		}
		*slot = modelSlot{job: s.Job, namespace: s.Namespace}
	}
	if !time.Now().Before(slot.restsUntil) {
		m.learner.foresee(s, o, most, hope)
	}
}

func (m *modelSource) guess(streams []*stream) (typical bool) {
	typical = true
	for _, s := range streams {
		slot, start := &m.slots[s.Slot], time.Now()
		ready, err := m.model.CatchUp(s.Slot, s.Tokens, s.asked)
		if ready {
			s.guess, err = m.model.Draft(s.Slot, s.Tokens, slices.Grow(s.guess, s.asked)[:s.asked])
		} else if s.asked = 0; !s.Repeatable {
			slot.restsUntil = time.Now().Add(time.Since(start))
		}
		if typical = typical && ready; err != nil {
			m.log.Warn("the draft model failed, and the reply goes on without it", "cause", err)
			slot.restsUntil, s.guess = start.Add(math.MaxInt64), s.guess[:0]
		}
	}
	return typical
}

func (m *modelSource) forget(matches func(slot int, namespace string) bool) {
	for i, slot := range m.slots {
		if matches(i, slot.namespace) {
			m.model.Forget(i)
		}
	}
}
