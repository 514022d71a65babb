package slots

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

// clocked is a conversation whose first tokens change every turn.
type clocked struct {
	turn     uint64
	messages [][]llama.Token
}

func newClocked(seed uint64) *clocked {
	return &clocked{turn: 1000 * seed, messages: [][]llama.Token{words(99, 1500)}}
}

func (c *clocked) next() Request {
	c.turn++
	c.messages = append(c.messages, words(c.turn, 100))
	request := turns(slices.Concat([][]llama.Token{slices.Concat(words(500+c.turn, 3+int(c.turn%3)), c.messages[0])}, c.messages[1:])...)
	request.ReuseChunk = 32
	return request
}

// reuse requires that the prompt's uncached tokens are those that the engine computes, and returns their number.
func (r *rig) reuse(request Request) (result Result, fresh int) {
	r.t.Helper()
	before := r.fake.decoded.Load()
	result, err := r.Run(r.t.Context(), request, oneToken())
	require.NoError(r.t, err)
	require.Equal(r.t, request.Prompt, result.Tokens)
	require.EqualValues(r.t, len(request.Prompt)-result.Cached, r.fake.decoded.Load()-before)
	return result, len(request.Prompt) - result.Cached
}

// aTurn is the most that a turn of a clocked conversation computes: its message, the last one's tail, and the clock's patch.
const aTurn = 100 + 64 + 5 + 16

func TestAChangedPromptGoesOnFromAnyTier(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192).withSequences(1), onDisk(t, roomy, roomy))
		c := newClocked(1)
		r.reuse(c.next())
		r.reuse(c.next())
		for _, tier := range []Tier{TierRAM, TierRAM, TierDisk, TierDisk} {
			if tier == TierDisk {
				r = r.restart(nil)
			}
			result, fresh := r.reuse(c.next())
			require.LessOrEqual(t, fresh, aTurn)
			require.Equal(t, tier, result.Tier)
			require.Positive(t, result.Patched)
		}
	})
}

func TestPatchedStateServesNoOneElseAndItsBaseIsExact(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 16384), onDisk(t, roomy, roomy))
		c := newClocked(1)
		var request Request
		var result Result
		for range 4 {
			request = c.next()
			result, _ = r.reuse(request)
		}
		require.Equal(t, len(result.Base)-64, r.ask(Request{Prompt: result.Base}).Cached)
		request.ReuseChunk = 0
		require.Zero(t, r.restart(nil).ask(request).Cached)
	})
}

func TestConversationsWithClocksKeepTheirOwnBases(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 16384).withSequences(8), Options{RAMBytes: roomy})
		conversations := []*clocked{newClocked(1), newClocked(2), newClocked(3)}
		r.reuse(newClocked(4).next())
		for turn := range 12 {
			_, fresh := r.reuse(conversations[turn%3].next())
			require.LessOrEqual(t, fresh, aTurn, "turn %d", turn)
		}
	})
}

func TestStaleTextIsBoundedOverALongConversation(t *testing.T) {
	r := newRig(t, newFake("hybrid", 16384), Options{RAMBytes: roomy})
	c, prefilled, whole := newClocked(1), 0, 0
	for turn := range 60 {
		if turn > 8 && turn%2 == 0 {
			c.messages = slices.Delete(c.messages, 1, 2)
		}
		request := c.next()
		result, fresh := r.reuse(request)
		prefilled, whole = prefilled+fresh, whole+len(request.Prompt)
		require.LessOrEqual(t, len(result.Base), len(request.Prompt)*5/4)
		if turn > 0 {
			require.Greater(t, result.Cached, 1000, "the clock stays patched when the history is computed again")
		}
	}
	require.Less(t, prefilled, whole/8)
}

func TestAChangeThatThePartialStateHasJustReadIsComputedExactly(t *testing.T) {
	for kind, after := range map[string]int{"hybrid": 250, "swa": 40} {
		r := newRig(t, newFake(kind, 8192), Options{RAMBytes: roomy})
		r.ask(turns(words(1, 1000), words(2, 10), words(3, after)))
		changed := turns(words(1, 1000), words(4, 10), words(3, after), words(5, 100))
		changed.ReuseChunk = 32
		require.Equal(t, 1000, r.ask(changed).Cached, kind)
	}
}

func TestStaleTextDoesNotCutAReplyShort(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 2000), Options{RAMBytes: roomy})
		r.ask(turns(words(1, 100), words(2, 200), words(3, 1400)))
		trimmed := turns(words(1, 100), words(3, 1400), words(4, 20))
		trimmed.ReuseChunk = 32
		reply := &script{reply: words(5, 2000)}
		result, err := r.Run(t.Context(), trimmed, reply)
		require.NoError(t, err)
		require.Positive(t, result.Patched)
		require.Len(t, reply.logits, 2000-len(trimmed.Prompt))
		require.Equal(t, r.fake.cold(result.Tokens), reply.logits[len(reply.logits)-1])
	})
}

func TestAKeystrokeBeforeASuffixCostsOnlyItself(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), Options{RAMBytes: roomy})
	for typed := range 5 {
		_, fresh := r.reuse(Request{Prompt: slices.Concat(words(1, 2000), words(2, 10)[:typed], words(3, 500)), ReuseChunk: 256})
		if typed > 0 {
			require.Equal(t, 2, fresh, "and the last token")
		}
	}
}
