package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/prefix"
)

// faultyCrowd plays requests of every kind in a tiny pool, on an engine that fails in every way.
func faultyCrowd(t *testing.T, seed uint64) (patched int) {
	const imageTokens = 70
	random := rand.New(rand.NewPCG(seed, 2))
	slots, model := 1+random.IntN(4), seed%4
	s := newSimulation(t, Shape{
		PoolCells: 700 * (1 + random.IntN(3)), SequenceTokens: 700, BatchTokens: 64, Slots: slots, Sequences: slots + random.IntN(3)*2,
		Recurrent: model == 0, Window: []int{0, 32, 0, 0}[model], CanShift: model == 2, CanPatch: true,
		CacheBytes: int64(random.IntN(3)) * 2000 * int64(largeGPU.tokenBytes),
	}, largeGPU)
	s.shape.Sliced = random.IntN(4) > 0
	engine := s.injectFaults(random, []int{200, 2000}[random.IntN(2)])
	histories := [][][]Token{{words(0, 90+250*int(seed/4%2))}}
	var clients []*client
	for i := range 40 {
		earlier := histories[random.IntN(len(histories))]
		history := append(slices.Clone(earlier[:1+random.IntN(min(len(earlier), 5))]), words(1+i, 1+random.IntN(120)))
		if random.IntN(8) == 0 {
			history[len(history)-1] = append(slices.Repeat([]Token{Token(-1 - i)}, imageTokens), words(1+i, 1+random.IntN(40))...)
		}
		if len(history) > 3 && random.IntN(3) == 0 {
			history = slices.Delete(history, 1, 2)
		}
		// A clock, or any other change.
		if at := random.IntN(2) * random.IntN(len(history)); random.IntN(3) == 0 && history[at][0] >= 0 {
			from := random.IntN(min(len(history[at]), 30))
			history[at] = slices.Concat(history[at][:from], words(100+i, 1+random.IntN(40)), history[at][min(len(history[at]), from+random.IntN(40)):])
		}
		for len(slices.Concat(history...)) > 690 {
			history = history[:len(history)-1]
		}
		histories = append(histories, history)
		j, replyTokens := of(fmt.Sprint(random.IntN(2)), chat(history...)), 1+random.IntN(2)*random.IntN(500)
		if j.NoCache = random.IntN(10) == 0; !j.NoCache && random.IntN(5) == 0 {
			j.Idle, j.Follows = true, slices.Concat(history[:len(history)-1]...)
		}
		if j.ReuseChunk = 8 * random.IntN(2); random.IntN(2) == 0 {
			j.Shift = &Shift{Keep: random.IntN(200), Discard: random.IntN(2) * random.IntN(100)}
		}
		if random.IntN(2) == 0 && len(j.Marks) > 1 {
			j.FirstQuestion = Range{j.Marks[0], j.Marks[1]}
		}
		for pos := 0; pos < len(j.Tokens); pos++ {
			if j.Tokens[pos] < 0 {
				j.Images, pos = append(j.Images, Image{At: pos, Tokens: imageTokens, Cells: imageTokens}), pos+imageTokens
				j.ReuseChunk, j.Shift = 0, nil
			}
		}
		if random.IntN(6) == 0 {
			j.Adapters, j.Namespace = "adapted", j.Namespace+"\nadapted"
		}
		at := time.Duration(random.Int64N(int64(20 * time.Second)))
		s.after(at, func() { clients = append(clients, s.send(j, replyTokens)) })
		s.after(at+time.Duration(random.Int64N(int64(200*time.Millisecond))), func() {
			switch random.IntN(20) {
			case 0, 1, 2:
				s.EndIf(func(other *Job) error { return map[bool]error{true: errLeft}[other == j] }, s.now)
			case 3, 4:
				task := &client{}
				clients = append(clients, task)
				s.AddTask(&Task{Cells: random.IntN(700), Owner: task})
			case 5:
				s.Forget(func(key prefix.Key) bool { return key.Namespace == j.Namespace }, s.now)
			case 6:
				s.ForgetAll(s.now)
			}
		})
	}
	if random.IntN(4) == 0 {
		s.after(15*time.Second, func() {
			s.Close(errLeft, s.now)
			s.events = nil
		})
	}
	s.runUntil(func() bool {
		if len(s.cleanups) == 0 && s.steps%64 == 0 {
			engine.checkMirror()
		}
		if s.steps > 300_000 {
			t.Fatal("the requests never end")
		}
		return false
	})
	for _, c := range clients {
		if c.job == nil || !c.job.Idle {
			require.True(t, c.notice.Ended)
		}
		if c.job != nil && !c.job.Idle && c.notice.Err == nil && (c.job.Shift != nil || !c.job.Result.Truncated) {
			require.Equal(t, c.replyTokens, c.job.Generated)
		}
		if result := c.notice.Result; result.Patched > 0 && !result.Truncated {
			patched++
			require.Equal(t, min(len(c.prompt), len(result.Tokens)), prefix.Common(c.prompt, result.Tokens))
		}
		if c.notice.Result.Truncated && c.job.Shift == nil {
			require.Equal(t, s.shape.SequenceTokens, len(c.prompt)+c.job.Generated, "a reply ends only when its own text fills the context")
		}
	}
	require.Empty(t, s.tenants)
	return patched
}

func TestNoFaultLeavesWrongStateOrAWaitingRequest(t *testing.T) {
	patched := 0
	for seed := range uint64(80) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { patched += faultyCrowd(t, seed) })
	}
	require.Greater(t, patched, 40)
}

func TestAPromptThatExtendsARunningOneDoesNotWaitForItsReply(t *testing.T) {
	denseAndRecurrent(t, Shape{PoolCells: 1 << 20, Slots: 4}, func(t *testing.T, s *simulation) {
		// The last token is left for a batch of its own.
		first := s.send(chat(words(1, 512)), 1000)
		require.Less(t, s.ask(chat(first.job.Tokens, words(2, 30)), 1).batchesTaken(), 10)
	})
}

func TestAReplyThatLosesItsStateInAFullContextIsShifted(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 700, Slots: 1, CanShift: true}, largeGPU)
	s.injectFaults(rand.New(rand.NewPCG(1, 1)), endless)
	j := chat(words(1, 690))
	j.Shift = &Shift{Keep: 100}
	c := s.send(j, 20)
	s.runUntil(func() bool { return len(j.Tokens) == 700 })
	s.ForgetAll(s.now)
	s.settle()
	require.NoError(t, c.notice.Err)
	require.Len(t, j.Tokens, 691+20-(699-100)/2)
}

// refusingEngine takes no state back.
type refusingEngine struct{ *simulation }

func (e refusingEngine) execute(op Op) Outcome {
	if _, isImport := op.(Import); isImport {
		return Outcome{Status: Failed, Err: errInjected}
	}
	return e.simulation.execute(op)
}

func TestRefusedStateIsRecomputedOnABusyServer(t *testing.T) {
	denseAndRecurrent(t, Shape{PoolCells: 1 << 20, Slots: 2, CacheBytes: roomy}, func(t *testing.T, s *simulation) {
		s.ask(chat(words(1, 2000)), 1)
		s.settle()
		s.ForgetAll(s.now)
		s.engine = refusingEngine{s}
		s.send(chat(words(2, 100)), 5000)
		s.runBatches(1)
		require.Less(t, s.ask(chat(words(1, 2000)), 1).batchesTaken(), 2*quantum)
	})
}

func TestMovingChunksSpoilsNoIdleSequenceThatSharesThem(t *testing.T) {
	s := newSimulation(t, Shape{PoolCells: 4000, Slots: 1, Sequences: 4, CanShift: true, CanPatch: true}, largeGPU)
	engine := s.injectFaults(rand.New(rand.NewPCG(1, 1)), endless)
	s.ask(chat(words(1, 50), words(2, 150), words(3, 200), words(4, 20)), 1)
	s.ask(chat(words(1, 50), words(2, 150), words(3, 200), words(5, 20)), 1)
	j := chat(words(1, 50), words(3, 200), words(5, 20))
	j.ReuseChunk = 8
	require.Equal(t, 270, s.ask(j, 1).notice.Result.Cached)
	s.settle()
	engine.checkMirror()
}
