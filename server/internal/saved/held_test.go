package saved

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/llama"
	"simmer/server/internal/loaded"
	"simmer/server/internal/tenant"
)

func TestTheSlotsOfAllTenantsShareABound(t *testing.T) {
	const tenants = 100
	r, tokens := NewStore(), make([]llama.Token, 1<<20)
	for i := range tenants {
		r.slots.Put(slotKey{tenant: strconv.Itoa(i)}, Held{lineage: &lineage{Prompt: tokens}})
	}
	require.LessOrEqual(t, r.Bytes(), maxHeldBytes)
	_, first := r.slots.Peek(slotKey{tenant: "0"})
	_, last := r.slots.Peek(slotKey{tenant: strconv.Itoa(tenants - 1)})
	require.False(t, first)
	require.True(t, last)
}

func TestGuestsPushOutOnlyEachOthersSlots(t *testing.T) {
	const sites = 200 // they bring more than all tenants may hold
	s, held := &Slots{Model: &loaded.Model{}, Store: NewStore()}, Held{Tokens: make([]llama.Token, 1<<18), lineage: &lineage{}}
	site := func(n int) context.Context { return tenant.AsGuest(t.Context(), strconv.Itoa(n), false) }
	hold := func(key slotKey) { s.Store.of(key).Put(key, held) }
	hold(s.slotKey(t.Context(), 0))
	for n := range sites {
		hold(s.slotKey(site(n), 0))
	}
	holds := func(ctx context.Context) bool { return len(s.Held(ctx, 0).Tokens) > 0 }
	require.Equal(t, []bool{true, false, true}, []bool{holds(t.Context()), holds(site(0)), holds(site(sites - 1))})
	require.LessOrEqual(t, s.Store.guestSlots.Bytes(), maxGuestHeldBytes)
}

func TestALineageKeepsItsLatestTurnsWithinABound(t *testing.T) {
	const turns = 100
	last := &lineage{}
	for turn := range llama.Token(turns) {
		opening := make([]llama.Token, 50_000)
		opening[0] = turn
		l := &lineage{Openings: [][]llama.Token{opening}, Paths: [][]llama.Token{opening}}
		l.inherit(last)
		last = l
	}
	require.Less(t, last.bytes(), maxInheritedBytes+1<<20)
	has := func(turn llama.Token) bool { return last.conversation().Has([]llama.Token{turn}) }
	require.Equal(t, []bool{false, true, true}, []bool{has(0), has(turns - 20), has(turns - 1)})
}
