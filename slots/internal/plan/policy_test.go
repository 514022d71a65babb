package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	roomy   = 1 << 40
	endless = 1 << 30
)

func denseAndRecurrent(t *testing.T, shape Shape, test func(t *testing.T, s *simulation)) {
	for _, shape.Recurrent = range []bool{false, true} {
		t.Run(fmt.Sprint("recurrent=", shape.Recurrent), func(t *testing.T) { test(t, newSimulation(t, shape, largeGPU)) })
	}
}

func of(tenant string, j *Job) *Job {
	j.Tenant, j.Namespace = tenant, tenant
	return j
}

func (c *client) batchesTaken() int { return c.endedAtBatch - c.sentAtBatch }

func TestAgentsThatAlternateAndFitImportNothing(t *testing.T) {
	denseAndRecurrent(t, Shape{PoolCells: 100_000, Slots: 2, Sequences: 16, CacheBytes: roomy}, func(t *testing.T, s *simulation) {
		histories := slices.Repeat([][][]Token{{words(0, 3000)}}, 6)
		for turn := range 60 {
			history := append(slices.Clone(histories[turn%6]), words(100+turn, 250))
			result := s.ask(chat(history...), 50).notice.Result
			if turn >= 6 {
				// The reply comes back rendered anew, so the prompt leaves the sequence at its last mark.
				require.Equal(t, 40+250+1, len(chat(history...).Tokens)-result.Cached, turn)
				require.Equal(t, TierPool, result.Tier, turn)
			}
			histories[turn%6] = append(history, words(200+turn, 40))
			if turn == 5 {
				s.counters.ImportedBytes = 0
			}
		}
		require.Zero(t, s.counters.ImportedBytes)
	})
}

func TestASmallRequestPassesAPromptThatCannotFit(t *testing.T) {
	denseAndRecurrent(t, Shape{PoolCells: 16384, Slots: 4, CacheBytes: roomy}, func(t *testing.T, s *simulation) {
		first := s.send(chat(words(1, 4000)), 3000)
		s.runBatches(20)
		large := s.send(chat(words(2, 16300)), 10)
		s.runBatches(20)
		require.Less(t, s.ask(chat(words(3, 30)), 16).batchesTaken(), 20)
		s.settle()
		require.Less(t, first.endedAtBatch, large.endedAtBatch)
		require.Zero(t, s.counters.Preemptions)
	})
}

func TestASmallRequestDoesNotWaitForEndlessReplies(t *testing.T) {
	for _, replies := range []int{4, 12} {
		denseAndRecurrent(t, Shape{PoolCells: 1 << 20, Slots: 4, CacheBytes: roomy}, func(t *testing.T, s *simulation) {
			for i := range replies {
				s.send(chat(words(i, 100)), endless)
			}
			for i, pause := range []int{1, 0, 1000, 77, 200} {
				s.runBatches(pause)
				small := chat(words(100+i, 30))
				small.MaxTokens = 16
				require.Less(t, s.ask(small, 16).batchesTaken(), 400)
			}
		})
	}
}

func TestASmallRequestDoesNotWaitForRepliesThatFillThePool(t *testing.T) {
	denseAndRecurrent(t, Shape{PoolCells: 8192, Slots: 4, CacheBytes: roomy}, func(t *testing.T, s *simulation) {
		for i := range 4 {
			s.send(chat(words(i, 1500)), 5000)
		}
		for i := range 20 {
			s.runBatches(170)
			require.Less(t, s.ask(chat(words(100+i, 200)), 16).batchesTaken(), 400)
		}
	})
}

func TestOneKeysQueueDoesNotHoldUpAnother(t *testing.T) {
	for _, replyTokens := range []int{100, 5000} {
		s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, CacheBytes: roomy}, largeGPU)
		for i := range 200 {
			s.send(of("flood", chat(words(i, 100))), replyTokens)
		}
		for i := range 5 {
			s.runBatches(50 * i)
			require.Less(t, s.ask(of("other", chat(words(i, 30))), 16).batchesTaken(), 400)
		}
	}
}

func TestKeysShareSlotsAndTokensEqually(t *testing.T) {
	for _, slots := range []int{1, 4} {
		s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: slots}, largeGPU)
		for i := range 300 {
			s.send(of("first", chat(words(i, 100))), 100)
		}
		for i := range 100 {
			s.send(of("second", chat(words(i, 100))), 100)
		}
		s.runBatches(2000)
		require.InEpsilon(t, s.tenants["first"].servedTokens, s.tenants["second"].servedTokens, 0.15)
	}
}

func TestNoRequestStarves(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, SequenceTokens: 1 << 20, Slots: 4, CacheBytes: roomy}, largeGPU)
	s.send(chat(words(1, 600_000)), endless)
	s.runBatches(1)
	require.Less(t, s.ask(chat(words(2, 600_000)), 1).batchesTaken(), 2*starvation)
}

func TestRequestsThatLoseTheirStateAtEachTurnStillEnd(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, BatchTokens: 16, Slots: 1}, largeGPU)
	var clients []*client
	for i := range 2 {
		j := chat(words(i, 16*(quantum+50)))
		j.NoCache = true
		clients = append(clients, s.send(j, 1))
	}
	s.runBatches(6 * quantum)
	require.True(t, clients[0].notice.Ended && clients[1].notice.Ended)
}

func TestTasksAndRequestsDoNotStarveEachOther(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 1, CacheBytes: roomy}, largeGPU)
	s.ask(chat(words(1, 20_000)), 1)
	s.settle()
	s.ForgetAll(s.now)
	var tasks []*client
	for i := range 100 {
		tasks = append(tasks, &client{})
		s.AddTask(&Task{Owner: tasks[i]})
	}
	c := s.send(chat(words(1, 20_000)), 1)
	s.runUntil(func() bool { return c.job.State == Prefilling })
	require.True(t, tasks[2].notice.Ended, "tasks went on during the restore")
	require.False(t, tasks[99].notice.Ended, "the request did not wait for all of them")
}

func TestALongQueueOfLongRepliesMostlyKeepsItsOrder(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, CacheBytes: roomy}, largeGPU)
	var clients []*client
	for i := range 40 {
		clients = append(clients, s.send(chat(words(i, 100)), 3000))
	}
	s.runUntil(func() bool { return clients[0].notice.Ended })
	require.Zero(t, clients[12].job.Generated)
}

func TestTheQueueLetsCachedRequestsPassForABoundedTime(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 1, CacheBytes: roomy}, largeGPU)
	s.ask(chat(words(1, 3000)), 1)
	s.send(chat(words(9, 20)), 200)
	s.runBatches(1)
	var order []string
	for i, request := range []struct {
		name string
		job  *Job
		at   time.Duration
	}{
		{"cold", chat(words(2, 10_000)), 0}, {"alike", chat(words(3, 10_000)), time.Millisecond},
		{"warm", chat(words(1, 3000), words(4, 40)), 200 * time.Millisecond}, {"late", chat(words(1, 3000), words(5, 40)), time.Second},
	} {
		s.after(request.at, func() { s.send(request.job, 1+i).then = func(*client) { order = append(order, request.name) } })
	}
	s.settle()
	require.Equal(t, []string{"warm", "cold", "alike", "late"}, order)
}

func TestAShortPromptDoesNotWaitForALongOne(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4}, largeGPU)
	long := s.send(chat(words(1, 20_000)), 1)
	s.runBatches(3)
	// Short ones never stop coming.
	for i := 0; !long.notice.Ended; i++ {
		require.LessOrEqual(t, s.ask(chat(words(10+i, 500)), 1).batchesTaken(), 3)
		require.Less(t, i, 45)
	}
}

func TestAPrefillSharesABatchWithStreamsOnlyWhereThatIsCheaper(t *testing.T) {
	for depth, wantsMixing := range map[int]bool{100: true, 100_000: false} {
		s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4}, largeGPU)
		s.ask(chat(words(1, 2000)), 4)
		stream := s.send(chat(words(2, depth)), endless)
		s.runUntil(func() bool { return stream.job.Generated > 3 })
		s.batches = nil
		s.ask(chat(words(3, 20_000)), 1)
		require.Equal(t, wantsMixing, slices.ContainsFunc(s.batches, func(spans []Span) bool { return len(spans) > 1 }), depth)
		require.Greater(t, stream.job.Generated, 6, "the stream went on")
	}
}

func TestShortPromptsFinishBeforeTheStreamsNextBatch(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4}, largeGPU)
	stream := s.send(chat(words(1, 50_000)), endless)
	s.runUntil(func() bool { return stream.job.Generated == 3 })
	s.send(chat(words(2, 500)), 1)
	s.ask(chat(words(3, 1000)), 1)
	require.Equal(t, 3, stream.job.Generated)
}

func TestNoCopyHoldsUpAStream(t *testing.T) {
	denseAndRecurrent(t, Shape{PoolCells: 150_000, Slots: 4, CacheBytes: roomy}, func(t *testing.T, s *simulation) {
		s.send(chat(words(1, 100)), endless)
		for _, seed := range []int{2, 3, 2} {
			s.ask(chat(words(seed, 120_000)), 10)
		}
		require.Greater(t, s.counters.ImportedBytes, int64(16e9))
		require.Less(t, s.longestPause, 200*time.Millisecond)
	})
}

func TestBlocksAreExportedWholeAsTheyAreComputed(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, CacheBytes: roomy}, largeGPU)
	c := s.send(chat(words(1, 5000)), endless)
	s.runUntil(func() bool { return c.job.Generated == 700 })
	match := s.cache.match(c.job.Key())
	require.Len(t, match, 11)
	require.Equal(t, 11*512, match.Known())
}

func TestStateWaitsForASlowDiskButNotForADeadOne(t *testing.T) {
	for stall, wantCached := range map[time.Duration]int{5 * time.Second: 400, time.Hour: 0} {
		s := newSimulation(t, Shape{PoolCells: 8192, Slots: 1, CacheBytes: roomy}, largeGPU)
		s.cache.busyUntil = s.now.Add(stall)
		s.ask(chat(words(1, 400)), 1)
		require.Less(t, s.ask(chat(words(2, 400)), 1).notice.Result.QueueTime, admissionTimeout+time.Second)
		require.Equal(t, wantCached, s.ask(chat(words(1, 400)), 1).notice.Result.Cached)
	}
}

func TestCheckpointsAddFewBatchesToAColdPrefill(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, Sequences: 32, Recurrent: true, CacheBytes: roomy}, largeGPU)
	var messages [][]Token
	for i := range 200 {
		messages = append(messages, words(i, 300))
	}
	s.ask(chat(messages...), 1)
	require.Less(t, s.counters.Batches, 60_000/512*5/4)
	require.Equal(t, 199*300, s.ask(chat(append(messages[:199], words(999, 10))...), 1).notice.Result.Cached)
}

func TestAShortColdHistoryHasACheckpointInItsMiddleAndNearItsEnd(t *testing.T) {
	messages := [][]Token{words(0, 200)}
	for i := range 21 {
		messages = append(messages, words(1+i, 35))
	}
	for kept, mostRecomputed := range map[int]int{11: 150, 20: 35} {
		s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, Sequences: 32, Recurrent: true, CacheBytes: roomy}, largeGPU)
		s.ask(chat(messages...), 1)
		edit := s.ask(chat(append(messages[:kept:kept], words(99, 10))...), 1)
		require.GreaterOrEqual(t, edit.notice.Result.Cached, 200+35*(kept-1)-mostRecomputed, kept)
	}
}

func TestIdleWorkTakesAFifthOfABusyEngine(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 20, Slots: 4, CacheBytes: roomy}, largeGPU)
	stream := s.send(chat(words(1, 100)), endless)
	s.runBatches(100)
	alone, start := s.computing/100, s.now
	next := chat(words(2, 20_000))
	next.Idle = true
	s.send(next, 0)
	s.runUntil(func() bool { return next.State == Ended })
	require.Equal(t, 20_001, s.counters.IdleTokens)
	require.InDelta(t, 0.8, float64(stream.job.Generated-100)*alone.Seconds()/s.now.Sub(start).Seconds(), 0.07)
}

func TestIdleWorkThatWaitsIsBoundedByBytes(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 1 << 22, Slots: 1}, largeGPU)
	var newest *Job
	prompt := make([]Token, 1<<20)
	for range maxIdleWork {
		newest = &Job{Tokens: prompt, Follows: prompt, Idle: true}
		s.send(newest, 0)
	}
	require.Len(t, s.idleWork, maxIdleWorkBytes/(8<<20))
	require.Same(t, newest, s.idleWork[0])
}

// crowd plays random conversations of three keys in a small pool, and checks the mirror after each step.
func crowd(t *testing.T, seed uint64) *simulation {
	random := rand.New(rand.NewPCG(seed, 0))
	slots := 1 + random.IntN(6)
	s := newSimulation(t, Shape{
		PoolCells: 6000, Slots: slots, Sequences: slots + random.IntN(3)*4, Recurrent: seed%2 == 0,
		CacheBytes: int64(random.IntN(3)) * 4000 * int64(largeGPU.tokenBytes),
	}, largeGPU)
	histories := [][][]Token{{words(0, 700)}}
	var clients []*client
	for i := range 60 {
		earlier := histories[random.IntN(len(histories))]
		history := append(slices.Clone(earlier[:1+random.IntN(min(len(earlier), 6))]), words(1+i, 1+random.IntN(600)))
		histories = append(histories, history)
		j, replyTokens := of(fmt.Sprint(random.IntN(3)), chat(history...)), 1+random.IntN(2)*random.IntN(900)
		if j.NoCache = random.IntN(20) == 0; !j.NoCache && random.IntN(5) == 0 {
			j.Idle, j.Follows = true, slices.Concat(history[:len(history)-1]...)
		}
		at := time.Duration(random.Int64N(int64(30 * time.Second)))
		s.after(at, func() { clients = append(clients, s.send(j, replyTokens)) })
		if random.IntN(6) == 0 {
			s.after(at+time.Duration(random.Int64N(int64(time.Second))), func() {
				s.EndIf(func(other *Job) error { return map[bool]error{true: errLeft}[other == j] }, s.now)
			})
		}
	}
	s.runUntil(func() bool {
		if len(s.cleanups) == 0 && s.steps%16 == 0 && (s.usedCells() != s.sequences.cells() || s.freeCells() < 0) {
			t.Fatalf("the pool has %d cells in use, and the mirror %d", s.usedCells(), s.sequences.cells())
		}
		return false
	})
	for _, c := range clients {
		if !c.job.Idle && c.notice.Err == nil {
			require.Equal(t, c.replyTokens, c.job.Generated)
		}
	}
	require.Empty(t, s.tenants)
	return s
}

var errLeft = fmt.Errorf("the client left")

func TestRandomCrowdsAreAllServed(t *testing.T) {
	preemptions := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { preemptions += crowd(t, seed).counters.Preemptions })
	}
	require.Positive(t, preemptions)
}

func TestASeedReplaysExactly(t *testing.T) {
	require.Equal(t, crowd(t, 4).log, crowd(t, 4).log)
	require.NotEqual(t, crowd(t, 4).log, crowd(t, 5).log)
}
