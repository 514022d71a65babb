package slots

import (
	"context"
	"slices"

	"simmer/slots/internal/prefix"
	"simmer/slots/internal/tiers"
)

// Erase removes the state of every prompt that begins with the request's, and what only those needed. Running requests keep theirs.
func (s *Scheduler) Erase(ctx context.Context, request Request) error {
	key := tiers.Key{Namespace: request.scope(), Tokens: request.Prompt}
	erased := func(namespace string, tokens []int32) bool {
		return namespace == key.Namespace && prefix.Common(tokens, key.Tokens) == len(key.Tokens)
	}
	return s.between(ctx, func() error {
		s.preemptBackground()
		s.background = slices.DeleteFunc(s.background, func(j *job) bool { return erased(j.Namespace, j.Prompt) })
		for _, slot := range s.pool {
			if slot.job == nil && erased(slot.namespace, slot.tokens) {
				s.clear(slot)
			}
			if slot.drafts.namespace == key.Namespace {
				s.forgetDrafts(slot)
			}
		}
		s.cache.Erase(key)
		return nil
	})
}
