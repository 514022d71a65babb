package plan

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/prefix"
)

// machine is the costs of a simulated engine, in seconds.
type machine struct {
	perBatch, perToken float64
	// A token's attention to one cell is bound by arithmetic in a prefill, and by the memory's bandwidth in a stream.
	perPrefillCell, perStreamCell float64
	bytesPerSecond                float64
	tokenBytes, checkpointBytes   int
}

// largeGPU is a dense model of 8B in 16 bits on an 80 GB card. The figures are worked out from data sheets, not measured:
// 16.4 GB of weights and 144 KiB a token read at 2.5 TB/s, 500 TFLOP/s for the weights and 400 for attention, and 25 GB/s to the host.
var largeGPU = machine{
	perBatch: 6.5e-3, perToken: 33e-6, perPrefillCell: 1.5e-9, perStreamCell: 59e-9,
	bytesPerSecond: 25e9, tokenBytes: 144 << 10, checkpointBytes: 50 << 20,
}

// client is the Owner of a simulated request.
type client struct {
	replyTokens int
	// then is called when the request has ended.
	then func(*client)

	job *Job
	// prompt and reusesChunks are as they were sent.
	prompt       []Token
	reusesChunks bool

	notice                    Notice
	sentAtBatch, endedAtBatch int
	firstTokenAt, lastTokenAt time.Time
}

type event struct {
	at  time.Time
	run func()
}

// simulation runs the planner on a virtual clock. It checks each operation against a pool of its own.
type simulation struct {
	*World
	t       testing.TB
	machine machine
	now     time.Time
	events  []event
	cache   *simulatedCache
	pool    []simulatedSequence
	// engine is the simulation itself, unless a test has put a faulty one in its place.
	engine interface {
		execute(Op) Outcome
		resumable(seq int) Range
	}

	// busy is the time in which some request was waiting or running, and computing that of the batches within it.
	busy, computing time.Duration
	longestPause    time.Duration
	// batches has the spans of each. log stands for all that has happened.
	batches [][]Span
	log     uint64
	// planning is real time, which only benchmarks look at.
	steps    int
	planning time.Duration
}

func newSimulation(t testing.TB, shape Shape, m machine) *simulation {
	shape.SequenceTokens, shape.BatchTokens = cmp.Or(shape.SequenceTokens, shape.PoolCells), cmp.Or(shape.BatchTokens, 512)
	shape.Sequences, shape.Sliced = cmp.Or(shape.Sequences, shape.Slots), true
	cache := &simulatedCache{roots: map[string]*prefix.Node{}, budget: shape.CacheBytes}
	s := &simulation{World: NewWorld(shape, cache), t: t, machine: m, now: time.Unix(1e9, 0), cache: cache, pool: make([]simulatedSequence, shape.Sequences)}
	s.engine = s
	return s
}

// words returns n tokens that depend on the seed alone.
func words(seed, n int) []Token {
	random, tokens := rand.New(rand.NewPCG(uint64(seed), 1)), make([]Token, n)
	for i := range tokens {
		tokens[i] = 3 + random.Int32N(30_000)
	}
	return tokens
}

// chat returns a job of these messages and a generation prompt of one token.
func chat(messages ...[]Token) *Job {
	j := &Job{}
	for _, message := range messages {
		j.Tokens = append(j.Tokens, message...)
		j.Marks = append(j.Marks, len(j.Tokens))
	}
	j.Tokens = append(j.Tokens, 2)
	return j
}

func (s *simulation) send(j *Job, replyTokens int) *client {
	c := &client{job: j, prompt: j.Tokens, reusesChunks: j.ReuseChunk > 0, replyTokens: replyTokens, sentAtBatch: s.counters.Batches}
	j.Owner, j.PromptTokens, j.ArrivedAt = c, len(j.Tokens), s.now
	s.Add(j)
	return c
}

func (s *simulation) after(pause time.Duration, run func()) {
	at := s.now.Add(pause)
	i, _ := slices.BinarySearchFunc(s.events, at, func(e event, at time.Time) int { return cmp.Or(e.at.Compare(at), -1) })
	s.events = slices.Insert(s.events, i, event{at, run})
}

// ask sends a request and waits for its end.
func (s *simulation) ask(j *Job, replyTokens int) *client {
	c := s.send(j, replyTokens)
	s.runUntil(func() bool { return c.notice.Ended })
	require.True(s.t, c.notice.Ended, "the request was left waiting")
	require.NoError(s.t, c.notice.Err)
	return c
}

func (s *simulation) runBatches(n int) {
	end := s.counters.Batches + n
	s.runUntil(func() bool { return s.counters.Batches >= end })
}

func (s *simulation) settle() { s.runUntil(func() bool { return false }) }

// runUntil also returns when nothing is left to do.
func (s *simulation) runUntil(done func() bool) {
	for stillSteps := 0; !done(); stillSteps++ {
		for len(s.events) > 0 && !s.events[0].at.After(s.now) {
			next := s.events[0]
			s.events = s.events[1:]
			next.run()
		}
		before, hadRequests := s.now, len(s.waiting)+s.requestsRunning() > 0
		wakeAt, hasOps := s.step()
		if len(s.events) > 0 && (wakeAt.IsZero() || s.events[0].at.Before(wakeAt)) {
			wakeAt = s.events[0].at
		}
		switch {
		case !hasOps && wakeAt.IsZero():
			require.True(s.t, s.IsIdle(), "jobs are left, and nothing is planned")
			return
		case !hasOps && wakeAt.After(s.now):
			s.now = wakeAt
		}
		if hadRequests {
			s.busy += s.now.Sub(before)
		}
		if s.now != before {
			stillSteps = 0
		} else if stillSteps > 10_000 {
			s.t.Fatal("the planner goes round in circles")
		}
	}
}

func (s *simulation) step() (wakeAt time.Time, hasOps bool) {
	start := time.Now()
	step := s.Next(s.now)
	s.steps, s.planning = s.steps+1, s.planning+time.Since(start)
	var done Done
	for _, op := range step.Ops {
		done.Outcomes = append(done.Outcomes, s.engine.execute(op))
		hash := fnv.New64()
		_, _ = fmt.Fprintf(hash, "%d %T %d", s.log, op, s.now.UnixNano())
		s.log = hash.Sum64()
	}
	if done.At = s.now; s.shape.needsCheckpoints() {
		for seq := range s.pool {
			done.Resumable = append(done.Resumable, s.engine.resumable(seq))
		}
	}
	s.Commit(step, done)
	for _, notice := range s.TakeNotices() {
		if c := notice.Owner.(*client); notice.Ended {
			if c.notice, c.endedAtBatch = notice, s.counters.Batches; c.then != nil {
				c.then(c)
			}
		}
	}
	return step.WakeAt, len(step.Ops) > 0
}
