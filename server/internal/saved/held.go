package saved

import (
	"context"
	"slices"
	"sync"

	"simmer/internal/bounded"
	"simmer/llama"
	"simmer/server/internal/tenant"
	"simmer/slots"
)

// Store is what the slots of all tenants hold. It outlives an unload, so it refers to nothing in the engine.
type Store struct {
	// Guests have a store of their own, since a site can make up any number of names and would push the others out.
	slots, guestSlots *bounded.LRU[slotKey, Held]
	// mu makes a change to a slot and the queueing of its record one step, and guards active. No file is touched under it.
	mu     sync.Mutex
	active map[*activity]bool
}

const (
	// maxHeldBytes is for the slots of all tenants: some fifty of 128,000 tokens.
	maxHeldBytes      = 120 << 20
	maxGuestHeldBytes = 8 << 20
)

// NewStore returns an empty one.
func NewStore() *Store {
	size := func(key slotKey, held Held) int { return len(key.tenant) + held.bytes() }
	return &Store{
		slots: bounded.NewLRU(maxHeldBytes, size), guestSlots: bounded.NewLRU(maxGuestHeldBytes, size), active: map[*activity]bool{},
	}
}

// Bytes is the memory of what the slots hold.
func (r *Store) Bytes() int { return r.slots.Bytes() + r.guestSlots.Bytes() }

func (r *Store) of(key slotKey) *bounded.LRU[slotKey, Held] {
	if key.isGuest {
		return r.guestSlots
	}
	return r.slots
}

// To a client a slot is the last conversation that ran under its number. The state is in the cache, wherever that keeps it.
type slotKey struct {
	tenant  string
	id      int
	isGuest bool
}

// Held is what a slot holds.
type Held struct {
	Tokens []llama.Token
	Marks  []int

	lineage *lineage
}

func (h Held) bytes() int { return 4*cap(h.Tokens) + 8*cap(h.Marks) + h.lineage.bytes() }

// Hold notes what a request has left in a slot. chosen means that the client named the slot, and histories are those of a chat.
func (s *Slots) Hold(ctx context.Context, request slots.Request, result slots.Result, chosen bool, histories []Digest) {
	if len(result.Tokens) == 0 || !s.Enabled() {
		return
	}
	held := Held{Tokens: result.Tokens, Marks: request.Marks, lineage: s.newLineage(request, result, chosen, histories)}
	// An image cannot be computed again from its tokens.
	if image := slices.IndexFunc(held.Tokens, llama.IsImageToken); image >= 0 {
		held.Tokens = held.Tokens[:image]
	}
	within, _ := slices.BinarySearch(held.Marks, len(held.Tokens)+1)
	held.Marks, held.lineage.Length = held.Marks[:within], len(held.Tokens)

	r, key := s.Store, s.slotKey(ctx, result.Slot)
	// A record that cannot be read is about to be replaced, and is no reason to fail the request.
	last, _ := s.cachedLineage(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	// Another choice of the same request may have ended meanwhile.
	if now, found := r.of(key).Peek(key); found && !now.lineage.uncached {
		last = now.lineage
	}
	goesOn := last != nil && held.lineage.follows(last, histories)
	if !goesOn {
		last = nil
	}
	if earlier := s.latestTurn(key, held.lineage, last, histories); earlier != nil {
		held.lineage.inherit(earlier)
	}
	r.of(key).Put(key, held)
	// Nothing of an uncached request is written, but its earlier turns must still be found.
	if !request.NoCache || !goesOn {
		s.record(key, held.lineage)
	}
}

// latestTurn returns the lineage that a request carries on: own, which may be nil, unless another slot has a later turn
// of its chat. That turn has inherited those before it. Other slots are told by their digests, so no tokens are compared.
func (s *Slots) latestTurn(key slotKey, l, own *lineage, histories []Digest) *lineage {
	turns := make(map[Digest]int, len(histories))
	for i, history := range histories {
		turns[history] = i + 1
	}
	if len(histories) < 2 || own != nil && turns[own.History] == 0 {
		return own
	}
	latest := own
	for key.id = range s.Model.Shape.Sequences {
		held, found := s.Store.of(key).Peek(key)
		other := held.lineage
		if !found || other.uncached || other.Namespace != l.Namespace || other.Chosen && l.Chosen {
			continue
		}
		if turn := turns[other.History]; turn > 0 && (latest == nil || turn > turns[latest.History]) {
			latest = other
		}
	}
	return latest
}

// HoldNextTurn adds the idle-time prefill to a slot's conversation, if the slot still holds the prompt.
func (s *Slots) HoldNextTurn(ctx context.Context, id int, prompt, next []llama.Token) {
	r, key := s.Store, s.slotKey(ctx, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if held, found := r.of(key).Peek(key); found && slices.Equal(held.lineage.Prompt, prompt) && !held.lineage.conversation().Has(next) {
		held.lineage = held.lineage.withPath(next)
		r.of(key).Put(key, held)
		s.record(key, held.lineage)
	}
}

// release empties a slot, unless another request has taken it since it had a lineage.
func (s *Slots) release(key slotKey, had *lineage) error {
	if err := s.Scheduler.RemoveSlotRecord(s.recordName(key)); err != nil {
		return err
	}
	r := s.Store
	r.mu.Lock()
	defer r.mu.Unlock()
	if held, found := r.of(key).Peek(key); found && held.lineage != had {
		s.record(key, held.lineage)
	} else {
		r.of(key).Remove(key)
	}
	return nil
}

// Empty has the caller's slot hold nothing, and leaves the cache as it is.
func (s *Slots) Empty(ctx context.Context, id int) error {
	return s.release(s.slotKey(ctx, id), s.Held(ctx, id).lineage)
}

// Number wraps around, as llama-server does.
func (s *Slots) Number(id int) int { return id % max(1, s.Model.Shape.Slots) }

func (s *Slots) slotKey(ctx context.Context, id int) slotKey {
	return slotKey{tenant.Name(ctx), s.Number(id), tenant.IsGuest(ctx)}
}

// Held returns what the caller's slot holds.
func (s *Slots) Held(ctx context.Context, id int) Held {
	key := s.slotKey(ctx, id)
	held, _ := s.Store.of(key).Get(key)
	return held
}
