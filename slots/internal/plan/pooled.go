package plan

import (
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

// Pooled is a copy of the tokens that a sequence has for later requests.
type Pooled struct {
	prefix.Key
	UsedAt time.Time
}

// Pooled returns those of the namespaces that picks takes.
func (w *World) Pooled(picks func(namespace string) bool, now time.Time) (pooled []Pooled) {
	for _, s := range w.sequences {
		if !holdsState(s) || s.job != nil && s.job.NoCache || !picks(s.namespace) {
			continue
		}
		usedAt := s.idleSince
		if s.job != nil {
			usedAt = now
		}
		pooled = append(pooled, Pooled{prefix.Key{Namespace: s.namespace, Tokens: slices.Clone(s.tokens)}, usedAt})
	}
	return pooled
}

// HasUnsaved reports whether the cache has yet to be offered some of a namespace's state.
func (w *World) HasUnsaved(namespace string) bool {
	return slices.ContainsFunc(w.sequences, func(s *sequence) bool { return s.unsaved && s.namespace == namespace })
}
