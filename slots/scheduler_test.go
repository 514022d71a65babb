package slots

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

func oneToken() *script { return &script{reply: []llama.Token{1}} }

func TestSlotsAloneKeepTheirConversations(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), Options{})
	system := words(9, 100)
	for i := range uint64(4) {
		r.ask(turns(system, words(i, 200)))
	}
	for i := range uint64(4) {
		require.Equal(t, 300, r.ask(turns(system, words(i, 200), words(20, 30))).Cached)
	}
}

func TestACachedPromptDecodesOnlyItsLastToken(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), Options{RAMBytes: roomy})
		request := Request{Prompt: words(1, 300)}
		require.Zero(t, r.ask(request).Cached)
		require.Equal(t, 299, r.ask(request).Cached)
	})
}

func TestNoCacheNeitherReadsNorLeavesState(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), Options{RAMBytes: roomy})
	request, uncached := turns(words(1, 300)), turns(words(1, 300))
	uncached.NoCache = true
	r.ask(uncached)
	require.Zero(t, r.ask(request).Cached)
	require.Zero(t, r.ask(uncached).Cached)
	require.Equal(t, 300, r.ask(request).Cached)
}

func TestNamespacesShareNothing(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	ours, theirs := turns(words(1, 300)), turns(words(1, 300))
	theirs.Namespace = "theirs"
	r.ask(ours)
	require.Zero(t, r.ask(theirs).Cached)
	r = r.restart(nil)
	require.Equal(t, 300, r.ask(theirs).Cached)
	theirs.Namespace = "others"
	require.Zero(t, r.ask(theirs).Cached)
}

func TestCancellingKeepsWhatWasComputed(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), Options{RAMBytes: roomy})
		request := turns(words(1, 1000))
		ctx, cancel := context.WithCancel(t.Context())
		r.fake.onDecode(func(spans []llama.Span) error {
			if spans[0].Pos == 256 {
				cancel()
			}
			return nil
		})
		require.ErrorIs(t, (<-r.send(ctx, request, oneToken())).err, context.Canceled)
		r.ask(turns(words(2, 50)))
		require.Equal(t, 384, r.ask(request).Cached)
	})
}

func TestRequestsThatArriveTogetherShareOnePrefill(t *testing.T) {
	for _, ownerLeaves := range []bool{false, true} {
		testkit.EachKind(t, func(t *testing.T, kind string) {
			r := newRig(t, newFake(kind, 8192), Options{RAMBytes: roomy})
			// The part they share ends inside a message.
			request := func(i uint64) Request { return turns(words(100, 900), slices.Concat(words(101, 100), words(i, 50))) }
			next, release := r.hold()
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			owner := r.send(ctx, request(0), oneToken())
			next()
			var others []<-chan outcome
			replies := make([]*script, 7)
			for i := range replies {
				replies[i] = oneToken()
				others = append(others, r.send(t.Context(), request(uint64(i+1)), replies[i]))
			}
			r.waitFor(func(s Stats) bool { return s.Waiting == 7 })
			requests := 8
			if ownerLeaves {
				leave()
				requests--
			}
			release()
			require.Equal(t, ownerLeaves, (<-owner).err != nil)
			for i, done := range others {
				require.NoError(t, (<-done).err)
				require.Equal(t, r.fake.cold(request(uint64(i+1)).Prompt), replies[i].logits[0])
			}
			require.EqualValues(t, 1000+requests*51, r.fake.decoded.Load())
		})
	}
}

func TestAFullPoolPreemptsARequestAndResumesIt(t *testing.T) {
	for _, ram := range []int64{0, roomy} {
		testkit.EachKind(t, func(t *testing.T, kind string) {
			r := newRig(t, newFake(kind, 1024), Options{RAMBytes: ram})
			next, release := r.hold()
			replies := []*script{{reply: words(11, 600)}, {reply: words(12, 600)}}
			first := r.send(t.Context(), turns(words(0, 300)), replies[0])
			next()
			second := r.send(t.Context(), turns(words(1, 300)), replies[1])
			r.waitFor(func(s Stats) bool { return s.Waiting == 1 })
			release()
			require.NoError(t, errors.Join((<-first).err, (<-second).err))
			require.Equal(t, 1, r.Stats().Preemptions)
			for i, reply := range replies {
				require.Equal(t, r.fake.cold(slices.Concat(turns(words(uint64(i), 300)).Prompt, reply.reply[:599])), reply.logits[599])
			}
			if ram > 0 {
				require.EqualValues(t, 2*(301+599), r.fake.decoded.Load(), "nothing is computed twice")
			}
		})
	}
}

func TestOneRequestMayUseTheWholePool(t *testing.T) {
	r := newRig(t, newFake("dense", 1024), Options{RAMBytes: roomy})
	r.ask(turns(words(1, 500)))
	reply := &script{reply: words(3, 100)}
	done := <-r.send(t.Context(), turns(words(2, 999)), reply)
	require.NoError(t, done.err)
	require.True(t, done.Truncated)
	require.Len(t, reply.logits, 24)
	require.Equal(t, 500, r.ask(turns(words(1, 500))).Cached)
}

func TestAFailedBatchFailsOnlyItsRequests(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), Options{RAMBytes: roomy})
	r.ask(turns(words(1, 300)))
	broken := errors.New("broken")
	r.fake.onDecode(func(spans []llama.Span) error { return map[bool]error{true: broken}[spans[0].Pos > 0] })
	require.ErrorIs(t, (<-r.send(t.Context(), turns(words(2, 300)), oneToken())).err, broken)
	r.fake.onDecode(nil)
	require.Zero(t, r.ask(turns(words(2, 300))).Cached)
	require.Equal(t, 300, r.ask(turns(words(1, 300))).Cached)
}

func TestAForkInsideAMessageIsWarmTheSecondTime(t *testing.T) {
	r := newRig(t, newFake("hybrid", 8192), Options{RAMBytes: roomy})
	request := func(i uint64) Request { return turns(slices.Concat(words(100, 700), words(i, 50))) }
	r.ask(request(1))
	require.Zero(t, r.ask(request(2)).Cached)
	require.Equal(t, 700, r.ask(request(3)).Cached)

	long := func(i uint64) Request { return turns(slices.Concat(words(200, 2000), words(i, 50))) }
	r.ask(long(1))
	require.Equal(t, 2050-256, r.ask(long(2)).Cached)
}

func TestReusedChunksServeOnlyThoseWhoOptIn(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	a, b, c := words(1, 200), words(2, 100), words(3, 200)
	whole := turns(a, b, c)
	whole.ReuseChunk = 32
	r.ask(whole)
	r.ask(turns(a[:3], words(9, 40)))

	shortened := turns(a, c, words(4, 4))
	shortened.ReuseChunk = 32
	require.Equal(t, 400, (<-r.send(t.Context(), shortened, oneToken())).Cached)
	r.settle()
	require.Equal(t, 500, r.ask(turns(a, b, c)).Cached, "the branch that was taken over is still there")

	next := turns(a, c, words(4, 4), words(5, 30))
	next.ReuseChunk = 32
	require.Equal(t, 404, (<-r.send(t.Context(), next, oneToken())).Cached, "shifted state stays in the pool")
	require.Equal(t, 200, r.restart(nil).ask(turns(a, c)).Cached, "shifted state is not stored")
}

func TestChunksAreReusedAfterAReplacementAndAnInsertion(t *testing.T) {
	r := newRig(t, newFake("dense", 1024), Options{RAMBytes: roomy})
	a, b, c := words(1, 100), words(2, 300), words(3, 300)
	r.ask(turns(a, words(4, 200), b, c))
	changed := turns(a, words(5, 150), b, words(6, 160), c)
	changed.ReuseChunk = 32
	before := r.fake.decoded.Load()
	require.Equal(t, 700, (<-r.send(t.Context(), changed, oneToken())).Cached)
	require.EqualValues(t, 150+160+1, r.fake.decoded.Load()-before)
	changed.ReuseChunk = 0
	require.Equal(t, 250, r.ask(changed).Cached, "what comes before the first moved chunk is exact")
}

func TestConversationsWithMovedChunksKeepTheirOwnSlots(t *testing.T) {
	const status = 600 // tokens, too many to patch
	r := newRig(t, newFake("dense", 8192), Options{RAMBytes: roomy})
	histories := make([][][]llama.Token, 2)
	for turn := range uint64(8) {
		history := &histories[turn%2]
		*history = append(*history, words(turn, 100))
		request := turns(slices.Concat([][]llama.Token{slices.Concat(words(100+turn, status), words(99, 500))}, *history)...)
		request.ReuseChunk = 32
		done := <-r.send(t.Context(), request, oneToken())
		if turn >= 4 {
			require.Equal(t, status+30+100+1, len(request.Prompt)-done.Cached)
		}
		*history = append(*history, words(200+turn, 30))
	}
}
