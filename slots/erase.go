package slots

import (
	"context"
	"errors"
	"fmt"
	"time"

	"simmer/llama"
	"simmer/slots/internal/cache"
	"simmer/slots/internal/prefix"
)

// Conversation picks prompts, with their replies, by their tokens.
type Conversation = prefix.Conversation

// Erase removes a conversation's tokens and state from the pool and every tier, under any adapters, but for the
// prefixes that others share. It returns once they are gone. A request that is running or waiting stores its own again.
func (s *Scheduler) Erase(ctx context.Context, namespace string, conversation Conversation) error {
	erased := cache.Conversation{Namespace: namespace, Conversation: conversation}
	// A client that leaves must not leave the work half done.
	uninterrupted := context.WithoutCancel(ctx)
	leavePool := func(ctx context.Context) error {
		forget := func(l *loop) {
			l.world.Forget(erased.Holds, time.Now())
			l.cache.ForgetOutdated(erased)
			l.drafts.Forget(func(_ int, namespace string) bool { return erased.In(namespace) })
		}
		return s.inLoop(ctx, forget)
	}
	if err := leavePool(ctx); err != nil {
		return err
	}
	err := s.cache.Erase(ctx, erased, func(block []byte, end int) (shorter []byte, err error) {
		err = s.runTask(uninterrupted, 0, nil, func() (_, _ int, err error) {
			if shorter, err = s.engine.Shorten(block, end, func(size int) ([]byte, error) { return make([]byte, size), nil }); err != nil {
				// The engine does not say why it refuses state.
				err = fmt.Errorf("%w, or else %w", llama.ErrNoRoom, err)
			}
			return 0, 0, err
		})
		return shorter, err
	})
	// Idle work may have taken the conversation from the folder meanwhile.
	return errors.Join(err, leavePool(uninterrupted))
}
