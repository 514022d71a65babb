package saved

import (
	"context"
	"errors"
	"maps"
	"slices"

	"simmer/llama"
	"simmer/server/internal/fault"
	"simmer/server/internal/tenant"
	"simmer/slots"
)

// activity is a request, or the preparing of its next turn, that may yet leave something in a slot.
type activity struct {
	tenant string
	// slot is negative for whichever it runs in.
	slot   int
	prompt []llama.Token
	done   chan struct{}
}

// Track has an erase of a request's slot or conversation wait until end is called.
func (s *Slots) Track(ctx context.Context, slot int, prompt []llama.Token) (end func()) {
	r, a := s.Store, &activity{tenant: tenant.Name(ctx), slot: slot, prompt: prompt, done: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active[a] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.active, a)
		close(a.done)
	}
}

// awaitActive waits for what a tenant has under way now, as far as it matters.
func (s *Slots) awaitActive(ctx context.Context, tenant string, matters func(*activity) bool) error {
	r := s.Store
	r.mu.Lock()
	active := slices.Collect(maps.Keys(r.active))
	r.mu.Unlock()
	for _, a := range active {
		if a.tenant != tenant || !matters(a) {
			continue
		}
		select {
		case <-a.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Erase empties the caller's slot, and takes its conversation out of the cache. It returns how many
// tokens the slot held. After an error the slot is as it was, so that the call can be repeated.
func (s *Slots) Erase(ctx context.Context, id int) (int, error) {
	erased, err := s.erase(ctx, id)
	if err != nil && ctx.Err() == nil {
		err = fault.New(fault.Internal, "slot %d is not wholly erased: %v", id, err)
	}
	return erased, err
}

func (s *Slots) erase(ctx context.Context, id int) (int, error) {
	key := s.slotKey(ctx, id)
	held, err := s.lineages(key)
	if err != nil {
		return 0, err
	}
	// An earlier run may have had more slots.
	if held[id] != nil {
		key.id = id
	}
	isInSlot := func(a *activity) bool {
		if a.slot >= 0 {
			return s.Number(a.slot) == key.id
		}
		return held[key.id] != nil && held[key.id].conversation().Has(a.prompt)
	}
	// A request that ends starts to prepare its next turn.
	for range 2 {
		if err := s.awaitActive(ctx, key.tenant, isInSlot); err != nil {
			return 0, err
		}
	}
	if held, err = s.lineages(key); err != nil || held[key.id] == nil {
		return 0, err
	}
	own := held[key.id]
	if len(own.Prompt) == 0 {
		return 0, errors.Join(errors.New("the record of what it held is damaged; `simmer cache clear` removes all that is stored"), s.release(key, own))
	}

	conversation := own.conversation()
	for _, other := range held {
		if start, apart := own.apartFrom(other); apart {
			conversation.Others = append(conversation.Others, start)
		}
	}
	// Other slots may hold its earlier turns, from which they could be saved.
	emptied := map[int]*lineage{key.id: own}
	for number, other := range held {
		if other.Namespace == own.Namespace && other.isIn(conversation) && other.isPartOf(own) {
			emptied[number] = other
			conversation.Paths = slices.Concat(conversation.Paths, other.Paths)
		}
	}

	return own.Length, s.remove(ctx, key, own.Namespace, conversation, emptied)
}

// EraseConversation takes one of the caller's out of the cache, once its requests have ended, and empties the slots that hold it.
func (s *Slots) EraseConversation(ctx context.Context, namespace string, conversation slots.Conversation) error {
	key := s.slotKey(ctx, 0)
	// A request that ends starts to prepare its next turn.
	for range 2 {
		if err := s.awaitActive(ctx, key.tenant, func(a *activity) bool { return conversation.Has(a.prompt) }); err != nil {
			return err
		}
	}
	emptied, err := s.lineages(key)
	if err != nil {
		return err
	}
	maps.DeleteFunc(emptied, func(_ int, l *lineage) bool { return l.Namespace != namespace || !l.isIn(conversation) })
	return s.remove(ctx, key, namespace, conversation, emptied)
}

// remove takes a conversation out of the cache and all that quotes it, and then empties some slots of the key's tenant.
func (s *Slots) remove(ctx context.Context, key slotKey, namespace string, conversation slots.Conversation, emptied map[int]*lineage) error {
	err := s.Scheduler.Erase(ctx, namespace, conversation)
	err = errors.Join(err, s.Explanations.Forget(key.tenant, namespace, conversation.Has))
	for _, template := range s.Model.Templates() {
		template.ForgetTokenizations(namespace)
	}
	if err != nil {
		return err
	}
	for number, l := range emptied {
		err = errors.Join(err, s.release(slotKey{key.tenant, number, key.isGuest}, l))
	}
	return err
}
