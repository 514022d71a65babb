package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/prefix"
)

// clockedChat is a system prompt that begins with a clock, and messages.
func clockedChat(clock int, messages ...[]Token) *Job {
	j := chat(slices.Concat([][]Token{slices.Concat(words(1000+clock, 5), words(0, 2000))}, messages)...)
	j.ReuseChunk, j.FirstQuestion = 32, Range{j.Marks[0], j.Marks[1]}
	return j
}

func patchable(t *testing.T, slots int, test func(t *testing.T, s *simulation)) {
	denseAndRecurrent(t, Shape{PoolCells: 1 << 20, Slots: slots, Sequences: 16, CanPatch: true, CacheBytes: roomy}, test)
}

func TestAPromptIsLaidOnlyOverItsOwnConversation(t *testing.T) {
	patchable(t, 4, func(t *testing.T, s *simulation) {
		anns, bobs, call, file := words(1, 100), words(2, 100), words(3, 20), words(4, 3000)
		s.ask(clockedChat(1, anns, call, file), 1)
		require.Zero(t, s.ask(clockedChat(2, bobs), 1).notice.Result.Cached)

		result := s.ask(clockedChat(3, bobs, call, file), 1).notice.Result
		require.Greater(t, result.Cached, 2000)
		require.Equal(t, bobs, result.Base[2005:][:100])

		history := [][]Token{anns, call, file, words(5, 50), words(6, 200)}
		s.ask(clockedChat(4, history...), 1)
		history[0] = words(7, 3)
		require.Greater(t, s.ask(clockedChat(5, append(history, words(8, 50))...), 1).notice.Result.Cached, 4900, "the first question was trimmed")
	})
}

func TestAPreemptedReplyGoesOnInItsPatchedSequence(t *testing.T) {
	patchable(t, 1, func(t *testing.T, s *simulation) {
		for i := range 2 {
			s.ask(clockedChat(i, words(i+1, 400)), 1)
		}
		before := s.counters.PromptTokens
		for i := range 2 {
			s.send(clockedChat(2+i, words(i+1, 400), words(9, 50)), 4000)
		}
		s.settle()
		require.Greater(t, s.counters.Preemptions, 10)
		require.Less(t, s.counters.PromptTokens-before, 200)
		require.False(t, slices.ContainsFunc(s.sequences, (*sequence).isPatched))
	})
}

func TestABaseThatIsForgottenOrEvictedIsNotComputedAgain(t *testing.T) {
	for name, lose := range map[string]func(*simulation){
		"forgotten": func(s *simulation) { s.Forget(func(prefix.Key) bool { return true }, s.now) },
		"evicted": func(s *simulation) {
			s.ForgetAll(s.now)
			clear(s.cache.roots)
		},
	} {
		t.Run(name, func(t *testing.T) {
			patchable(t, 1, func(t *testing.T, s *simulation) {
				s.ask(clockedChat(1, words(1, 400)), 1)
				s.settle()
				c := s.send(clockedChat(2, words(1, 400), words(2, 50)), 1)
				require.NotNil(t, c.job.overlay)
				lose(s)
				s.settle()
				require.Equal(t, c.prompt, c.job.Tokens[:c.job.PromptTokens])
				require.Zero(t, c.notice.Result.Patched)
				require.Nil(t, c.notice.Result.Base)
			})
		})
	}
}

// BenchmarkSeekingChunks is the scheduler's time for a prompt of 120,000 tokens with a clock, among 32 such conversations in the pool.
func BenchmarkSeekingChunks(b *testing.B) {
	for _, stored := range []int{32, 256} {
		b.Run(fmt.Sprint(stored, "stored"), func(b *testing.B) {
			s := newSimulation(b, Shape{PoolCells: 1 << 23, Slots: 32, Sequences: 64, CanShift: true, CanPatch: true}, largeGPU)
			for i := range stored {
				tokens := clockedChat(0, words(1+i, 100), words(5000+i, 118_000)).Tokens
				for _, node := range s.cache.insert(prefix.Deposit{Key: prefix.Key{Tokens: tokens}}) {
					node.Block.InRAM = true
				}
				if i < 32 {
					s.sequences[i].tokens, s.sequences[i].resumable = tokens, Range{To: len(tokens)}
				}
			}
			turn := clockedChat(1, words(8, 100), words(5007, 118_000), words(9999, 400))
			turn.PromptTokens, turn.resumeLimit = len(turn.Tokens), len(turn.Tokens)
			for b.Loop() {
				j := *turn
				s.seekChunks(&j)
				require.NotNil(b, j.overlay)
			}
		})
	}
}
