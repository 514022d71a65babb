package slots

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

var teamPrompt = words(100, 700)

func withRoomForPins(options Options) Options {
	options.PinBytes = roomy
	return options
}

// from returns a request of a tenant with one namespace.
func from(tenant string, messages ...[]llama.Token) Request {
	request := turns(messages...)
	request.Namespace, request.Tenant = tenant, tenant
	return request
}

func (r *rig) pin(request PinRequest) *Pin {
	r.t.Helper()
	pin, err := r.Pin(request)
	require.NoError(r.t, err)
	require.NoError(r.t, pin.Wait(r.t.Context()))
	require.True(r.t, pin.Status().IsReady)
	return pin
}

// flood sends long conversations, each under a salt of its own, until both tiers have been filled twice over.
func (r *rig) flood(tenant string) {
	r.t.Helper()
	const tokens = 1200
	for i := range uint64(2 * max(r.options.RAMBytes, r.options.DiskBytes) / (tokens * fakeCellBytes)) {
		request := from(tenant, words(1000+i, tokens))
		request.Namespace += string(rune('a' + i))
		r.ask(request)
		r.ask(request) // one that comes back is worth more
	}
	r.settle()
	require.Positive(r.t, r.Stats().PoolEvictions)
	require.Positive(r.t, r.Stats().RAMEvictions+r.Stats().DiskEvictions)
}

func TestAPinServesANewcomerAfterAFloodAndARestart(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		r := newRig(t, newFake(kind, 2048), withRoomForPins(onDisk(t, 200<<10, 500<<10)))
		r.pin(PinRequest{Tokens: teamPrompt})
		r.flood("flooder")
		require.Equal(t, len(teamPrompt), r.ask(from("newcomer", teamPrompt, words(1, 50))).Cached)

		r = r.restart(nil)
		r.pin(PinRequest{Tokens: teamPrompt})
		require.Zero(t, r.fake.decoded.Load(), "it comes from the folder")
		require.Equal(t, len(teamPrompt), r.ask(from("second", teamPrompt, words(2, 50))).Cached)

		r = r.restart(func(fake *fakeEngine) { fake.shape.Format = "fake 2" })
		_, err := r.Pin(PinRequest{Tokens: teamPrompt})
		require.NoError(t, err)
		require.Equal(t, len(teamPrompt), r.ask(from("third", teamPrompt, words(3, 50))).Cached, "it waits for the pin")
	})
}

func TestWhatFollowsAPinStaysPrivate(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), withRoomForPins(onDisk(t, roomy, roomy)))
		r.pin(PinRequest{Tokens: teamPrompt})
		secret := words(1, 600)
		seen := func(request Request) [3]any {
			result := r.ask(request)
			return [3]any{result.Cached, result.Stored, result.Tier}
		}
		first := seen(from("owner", teamPrompt, secret))
		require.Equal(t, [3]any{len(teamPrompt), len(teamPrompt), TierRAM}, first)
		require.Equal(t, first, seen(from("right guess, in the pool", teamPrompt, secret)))
		r.settle()
		require.Equal(t, first, seen(from("right guess, in the cache", teamPrompt, secret)))
		require.Equal(t, first, seen(from("wrong guess", teamPrompt, words(2, 600))))
		require.Equal(t, len(teamPrompt)+len(secret), r.ask(from("owner", teamPrompt, secret)).Cached)

		guest, uncached := from("guest", teamPrompt, secret), from("uncached", teamPrompt, secret)
		guest.IsGuest, uncached.NoCache = true, true
		require.Zero(t, r.ask(guest).Cached)
		require.Zero(t, r.ask(uncached).Cached)
	})
}

func TestAPrivatePinServesOnlyItsAudience(t *testing.T) {
	r := newRig(t, newFake("hybrid", 8192), withRoomForPins(onDisk(t, 0, roomy)))
	r.pin(PinRequest{Tokens: teamPrompt, Audience: "owner"})
	r.settle()
	stored, err := ListStored(r.options.Dir, Selection{Namespaces: []string{"owner"}})
	require.NoError(t, err)
	require.Equal(t, len(teamPrompt), stored[0].Tokens, "clearing the owner's part takes it too")
	require.Zero(t, r.ask(from("other", teamPrompt, words(1, 50))).Cached)
	require.Zero(t, r.ask(from("", teamPrompt, words(1, 50))).Cached)
	require.Equal(t, len(teamPrompt), r.ask(from("owner", teamPrompt, words(1, 50))).Cached)
}

func TestAPinServesAPromptThatLeavesItEarly(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), Options{PinBytes: roomy})
		r.pin(PinRequest{Tokens: teamPrompt, Marks: []int{400}})
		want := map[string]int{"dense": 600, "swa": 400, "hybrid": 400}[kind]
		require.Equal(t, want, r.ask(from("newcomer", slices.Concat(teamPrompt[:600], words(1, 200)))).Cached)
	})
}

func TestErasingLeavesAPinAndRemovingItLeavesConversations(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), withRoomForPins(onDisk(t, roomy, roomy)))
		pin := r.pin(PinRequest{Tokens: teamPrompt, Audience: "owner"})
		request := from("owner", teamPrompt, words(1, 100))
		r.ask(request)
		require.NoError(t, r.Erase(t.Context(), "owner", Conversation{Openings: [][]llama.Token{request.Prompt}}))
		require.Equal(t, len(teamPrompt), r.ask(request).Cached)
		r.settle()

		require.NoError(t, pin.Remove(t.Context()))
		require.Zero(t, pin.Status().Bytes)
		stored, err := ListStored(r.options.Dir, Selection{})
		require.NoError(t, err)
		require.Equal(t, len(request.Prompt), stored[0].Tokens)
		require.Equal(t, len(request.Prompt)-1, r.restart(nil).ask(request).Cached)
	})
}

func TestAPinOverTheBudgetTakesNoRoom(t *testing.T) {
	options := onDisk(t, roomy, roomy)
	options.PinBytes = 64 << 10
	r := newRig(t, newFake("hybrid", 8192), options)
	r.pin(PinRequest{Tokens: teamPrompt[:300]})
	large, err := r.Pin(PinRequest{Tokens: words(1, 1500)})
	require.NoError(t, err)
	require.ErrorIs(t, large.Wait(t.Context()), ErrPinBudget)
	require.Zero(t, large.Status().Bytes)
	require.Zero(t, r.ask(from("a", words(1, 1500), words(2, 10))).Cached)
	require.Equal(t, 300, r.ask(from("a", teamPrompt)).Cached)
	r.pin(PinRequest{Tokens: words(3, 300)})
}

func TestOfPinsThatStartTogetherThoseThatFitAreKept(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		alone := newRig(t, newFake(kind, 8192), Options{PinBytes: roomy})
		size := alone.pin(PinRequest{Tokens: words(1, 1500)}).Status().Bytes
		r := newRig(t, newFake(kind, 8192), Options{PinBytes: size + size/10})
		next, release := r.hold()
		var pins []*Pin
		for i, tokens := range []int{4000, 1500, 1500, 1500} {
			pin, err := r.Pin(PinRequest{Tokens: words(uint64(i), tokens)})
			require.NoError(t, err)
			pins = append(pins, pin)
		}
		next()
		release()
		for i, want := range []error{ErrPinBudget, nil, ErrPinBudget, ErrPinBudget} {
			require.ErrorIs(t, pins[i].Wait(t.Context()), want, i)
		}
	})
}

func TestAPinThatWasFoundDamagedIsComputedAgain(t *testing.T) {
	r := newRig(t, newFake("hybrid", 8192), Options{PinBytes: roomy})
	pin := r.pin(PinRequest{Tokens: teamPrompt})
	r.cache.DiscardPath(pin.key)
	require.False(t, pin.Status().IsReady)
	require.Equal(t, len(teamPrompt), r.ask(from("newcomer", teamPrompt, words(1, 50))).Cached)
}

func TestAPinOnItsWayCanBeRemovedOrClosed(t *testing.T) {
	r := newRig(t, newFake("hybrid", 8192), withRoomForPins(onDisk(t, roomy, roomy)))
	next, release := r.hold()
	removed, err := r.Pin(PinRequest{Tokens: teamPrompt})
	require.NoError(t, err)
	next()
	done := make(chan error)
	go func() { done <- removed.Remove(t.Context()) }()
	<-removed.wanted.Done()
	release()
	require.NoError(t, <-done)
	require.ErrorIs(t, removed.Wait(t.Context()), context.Canceled)
	require.Zero(t, r.ask(from("newcomer", teamPrompt)).Cached)

	next, release = r.hold()
	closed, err := r.Pin(PinRequest{Tokens: teamPrompt})
	require.NoError(t, err)
	next()
	go func() { done <- r.Close(t.Context()) }()
	<-closed.wanted.Done()
	release()
	require.NoError(t, <-done)
	require.ErrorIs(t, closed.Wait(t.Context()), ErrClosed)
}

func TestAFloodLeavesOthersTheirReserves(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		for tier, budgets := range map[Tier][2]int64{TierRAM: {600 << 10, 0}, TierDisk: {0, 600 << 10}} {
			t.Run(string(tier), func(t *testing.T) {
				t.Parallel()
				r := newRig(t, newFake(kind, 2048), onDisk(t, budgets[0], budgets[1]))
				before, during := from("before", words(1, 600)), from("during", words(2, 600))
				r.ask(before)
				r.flood("flooder")
				r.ask(during)
				r.flood("flooder")
				for _, request := range []Request{before, during} {
					result := r.ask(request)
					require.Equal(t, 600, result.Cached, request.Tenant)
					require.Equal(t, tier, result.Tier)
				}
				require.LessOrEqual(t, r.Stats().RAMBytes, budgets[0])
				require.LessOrEqual(t, r.Stats().DiskBytes, budgets[1])
				require.Greater(t, r.Stats().RAMBytes+r.Stats().DiskBytes, int64(500<<10), "reserves that are not used go to the flood")
			})
		}
	})
}

func TestAConversationInTheRemoteStoreGoesOnFromAPin(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b, request := newBucket(t), from("owner", teamPrompt, words(1, 900))
		b.seed(kind, request)
		options := withRoomForPins(b.options(roomy, roomy))
		r := b.join(newFake(kind, 16384), options)
		r.pin(PinRequest{Tokens: teamPrompt})
		r.stop()
		// A server that has computed nothing does not know yet that the fake engine is faster than the store.
		r = b.join(newFake(kind, 16384), options)
		pin := r.pin(PinRequest{Tokens: teamPrompt})
		result := r.ask(request)
		require.Equal(t, len(request.Prompt)-1, result.Cached)
		require.Equal(t, TierRemote, result.Tier)
		r.settle()
		require.NoError(t, pin.Remove(t.Context()))
		require.Equal(t, len(request.Prompt)-1, b.replica(kind).ask(request).Cached)
	})
}
