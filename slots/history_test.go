package slots

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots/internal/plan"
)

// history runs random conversations through a scheduler, and compares every answer with a cold run.
type history struct {
	t         *testing.T
	random    *rand.Rand
	newEngine func() engine
	cold      func([]llama.Token) []float32
	options   Options
	// longest bounds a conversation.
	longest int

	scheduler     *Scheduler
	conversations [][][]llama.Token
	// pinned begins most conversations if options has room for pins. They then come from several tenants.
	pinned []llama.Token
	pin    *Pin
	// worst is the largest distance from a cold run.
	worst    float64
	compared int
	counters Counters
}

type call struct {
	request Request
	reply   script
	// cancelAfter is 0 to let the request finish.
	cancelAfter time.Duration
	err         error
}

func (h *history) run(rounds int) {
	h.options.Log, h.options.Drafting = slog.New(slog.DiscardHandler), Drafting{NGrams: true, OnGPU: true}
	if h.options.PinBytes > 0 {
		h.pinned = testkit.Tokens(h.random, h.longest/4+h.random.IntN(h.longest/4))
	}
	h.start()
	defer h.stop()
	for range rounds {
		calls := make([]*call, 1+h.random.IntN(2)*h.random.IntN(6))
		var running sync.WaitGroup
		for i := range calls {
			calls[i] = h.nextCall()
		}
		for _, c := range calls {
			running.Go(func() { h.send(c) })
		}
		running.Wait()
		for _, c := range calls {
			h.check(c)
		}
		require.LessOrEqual(h.t, h.scheduler.Stats().RAMBytes, h.options.RAMBytes)
		require.LessOrEqual(h.t, h.scheduler.Stats().DiskBytes, h.options.DiskBytes)
		if h.pinned != nil {
			h.tryPin(calls[0].request)
		}
		if h.random.IntN(12) == 0 {
			h.stop()
			h.start()
		}
	}
}

func (h *history) start() {
	var err error
	engine := h.newEngine()
	if context, isReal := engine.(*llama.Context); isReal && context.Head() != nil {
		h.options.Drafting.Head = context.Head()
	}
	h.scheduler, err = start(engine, h.options)
	require.NoError(h.t, err)
	if h.pinned != nil {
		h.addPin()
	}
}

// addPin does not wait, so the next requests meet a pin that is on its way.
func (h *history) addPin() {
	var err error
	h.pin, err = h.scheduler.Pin(PinRequest{Tokens: h.pinned, Marks: []int{len(h.pinned) / 2}})
	require.NoError(h.t, err)
}

// tryPin has a newcomer use the pin, after an erase or after it was made anew.
func (h *history) tryPin(last Request) {
	switch h.random.IntN(8) {
	case 0:
		require.NoError(h.t, h.scheduler.Erase(h.t.Context(), last.Namespace, Conversation{Openings: [][]llama.Token{last.Prompt[:1]}}))
	case 1:
		require.NoError(h.t, h.pin.Remove(h.t.Context()))
		h.addPin()
	case 2, 3:
	default:
		return
	}
	c := &call{request: turns(h.pinned, h.message()), reply: script{reply: testkit.Tokens(h.random, 3)}}
	c.request.Namespace = fmt.Sprint("newcomer ", h.random.Uint64())
	result, err := h.scheduler.Run(h.t.Context(), c.request, &c.reply)
	require.NoError(h.t, err)
	require.Equal(h.t, len(h.pinned), result.Cached)
	h.check(c)
}

func (h *history) stop() {
	stats := h.scheduler.Stats()
	for source, drafts := range stats.BySource {
		h.counters.AddDrafts(DraftSource(source), drafts)
	}
	h.counters.FromPool += stats.FromPool
	h.counters.FromRAM += stats.FromRAM
	h.counters.FromDisk += stats.FromDisk
	require.NoError(h.t, h.scheduler.Close(context.Background()))
}

func (h *history) message() []llama.Token {
	return testkit.Tokens(h.random, 1+h.random.IntN(h.longest/5))
}

// nextCall starts, continues, repeats, forks, edits or shortens a conversation.
func (h *history) nextCall() *call {
	var messages [][]llama.Token
	if n := len(h.conversations); n > 0 && h.random.IntN(10) > 0 {
		messages = slices.Clone(h.conversations[n-1-h.random.IntN(min(n, 8))])
	}
	if messages == nil && h.pinned != nil {
		messages = [][]llama.Token{h.pinned}
	}
	switch at := h.random.IntN(len(messages) + 1); {
	case at == len(messages) || h.random.IntN(2) == 0:
		messages = append(messages, h.message())
	case h.random.IntN(4) == 0:
		messages = messages[:at+1]
	case h.random.IntN(3) == 0:
		messages = append(slices.Delete(messages, at, at+1), h.message())
	default:
		messages = append(messages[:at], slices.Concat(messages[at][:h.random.IntN(len(messages[at]))], h.message()))
	}
	// A clock near the start, under which requests reuse chunks.
	ticks := h.pinned == nil && len(messages[0]) > 4 && h.random.IntN(6) == 0
	if ticks {
		messages[0] = slices.Concat(messages[0][:2], testkit.Tokens(h.random, 1+h.random.IntN(4)), messages[0][4:])
	}
	for len(messages) > 1 && len(slices.Concat(messages...)) > h.longest {
		messages = messages[:len(messages)/2]
	}
	messages[0] = messages[0][:min(len(messages[0]), h.longest)]

	c := &call{request: turns(messages...), reply: script{reply: testkit.Tokens(h.random, 1+h.random.IntN(40))}}
	if h.pinned != nil {
		c.request.Namespace = fmt.Sprint(h.random.IntN(3))
		c.request.Tenant = c.request.Namespace
	}
	// Replies quote the prompt, so that drafts are right and then wrong.
	for range h.random.IntN(3) {
		quote := c.request.Prompt[h.random.IntN(len(c.request.Prompt)):]
		copy(c.reply.reply[h.random.IntN(len(c.reply.reply)):], quote[:h.random.IntN(min(len(quote), 30))])
	}
	// Such a request drafts whether or not that pays on a tiny model.
	c.request.Repeatable = len(c.reply.reply)%4 > 0
	c.request.NoCache = h.random.IntN(20) == 0
	if h.random.IntN(10) == 0 || ticks {
		c.request.ReuseChunk = 8
	}
	if h.random.IntN(6) == 0 {
		c.cancelAfter = time.Duration(1+h.random.IntN(3000)) * time.Microsecond
	}
	// A reply comes back as it was generated, or rendered anew.
	returned := c.reply.reply
	if h.random.IntN(2) == 0 {
		returned = slices.Concat([]llama.Token{2}, returned)
	}
	h.conversations = append(h.conversations, append(messages, returned))
	return c
}

func (h *history) send(c *call) {
	ctx := h.t.Context()
	if c.cancelAfter > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.cancelAfter)
		defer cancel()
	}
	_, c.err = h.scheduler.Run(ctx, c.request, &c.reply)
	if len(c.reply.reply)%2 == 0 {
		next := c.request
		next.Prompt = slices.Concat(next.Prompt[:len(next.Prompt)-1], c.reply.reply)
		next.Marks = append(slices.Clone(next.Marks), len(next.Prompt))
		h.scheduler.Prepare(next, c.request.Prompt)
	}
}

func (h *history) check(c *call) {
	if c.cancelAfter == 0 || !errors.Is(c.err, context.DeadlineExceeded) {
		require.NoError(h.t, c.err)
		require.Len(h.t, c.reply.logits, len(c.reply.reply))
	}
	if n := len(c.reply.logits); n > 0 && c.request.ReuseChunk == 0 {
		for _, i := range slices.Compact([]int{0, n / 2, n - 1}) {
			cold := h.cold(slices.Concat(c.request.Prompt, c.reply.reply[:i]))
			h.worst, h.compared = max(h.worst, testkit.Distance(cold, c.reply.logits[i])), h.compared+1
		}
	}
}

func TestRandomHistoriesOnAFakeEngine(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		for seed := range uint64(18) {
			budgets := []int64{0, 100 << 10, roomy}
			ram, disk, poolSize := budgets[seed%3], 2*budgets[seed/3%3], []int{1536, 8192}[seed/9]
			t.Run(fmt.Sprintf("ram=%d,disk=%d,pool=%d", ram, disk, poolSize), func(t *testing.T) {
				h := history{
					t: t, random: testkit.Rand(seed), options: onDisk(t, ram, disk), longest: 1400,
					newEngine: func() engine { return newFake(kind, poolSize).withSequences([]int{4, 12}[seed%2]) }, cold: newFake(kind, poolSize).cold,
				}
				h.run(testkit.Size(15, 30))
				require.Zero(t, h.worst)
				require.Positive(t, h.counters.FromPool+h.counters.FromRAM+h.counters.FromDisk)
			})
		}
	})
}

// realHistory runs on llama.cpp, with a pool that holds about two conversations. wrap may break the engine.
func realHistory(t *testing.T, name string, contextOptions llama.ContextOptions, seed uint64, options Options, wrap func(engine) engine) *history {
	weights := llama.ModelOptions{GPULayers: -1}
	if strings.HasPrefix(name, "mtp-") {
		weights.Head = &llama.HeadOptions{Kind: llama.MTP}
	}
	model, err := llama.Load(testkit.Model(t, name), weights)
	require.NoError(t, err)
	t.Cleanup(model.Close)
	kvType := contextOptions.KeyType
	stretch := 1
	if testkit.Shaped() {
		stretch = 3 // to pass a real window of 1,024 tokens
	}
	contextOptions.Size, contextOptions.BatchSize, contextOptions.Threads, contextOptions.ValueType = 1024*stretch, 128, 1, kvType
	contextOptions.Slots, contextOptions.Sequences, contextOptions.Rollback = 4, 6, 3
	if kvType == "f32" {
		contextOptions.FlashAttention = "off" // it would round to f16
	}
	newContext := func() *llama.Context {
		context, err := model.NewContext(contextOptions)
		require.NoError(t, err)
		t.Cleanup(context.Close)
		return context
	}
	reference := newContext()
	require.NoError(t, reference.Warm())
	h := &history{
		t: t, random: testkit.Rand(seed), options: options, longest: 600 * stretch,
		newEngine: func() engine { return wrap(newContext()) },
		cold: func(tokens []llama.Token) []float32 {
			reference.Clear(0)
			for pos := 0; pos < len(tokens); pos += 96 {
				require.NoError(t, reference.Decode([]llama.Span{{Pos: pos, Tokens: tokens[pos:min(pos+96, len(tokens))], WantLogits: true}}))
			}
			return reference.Logits(0)
		},
	}
	h.run(30)
	t.Logf("%s: %d comparisons, largest distance %.3f; tokens from the pool %d, RAM %d, disk %d",
		kvType, h.compared, h.worst, h.counters.FromPool, h.counters.FromRAM, h.counters.FromDisk)
	return h
}

func TestRandomHistoriesEqualColdRuns(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		var total Counters
		for seed, run := range []struct {
			model, kvType string
			ram, disk     int64
			tolerance     float64
		}{
			// The wide models have flash attention on a GPU too, as real ones do.
			{kind + "-wide", "f16", 2 << 20, 6 << 20, testkit.Tolerance},
			{kind + "-wide", "q8_0", 2 << 20, roomy, 2 * testkit.Tolerance},
			// With little rounding left, even one wrong cell shows.
			{kind, "f32", 600 << 10, roomy, testkit.Tolerance / 5},
		} {
			if run.kvType == "q8_0" && !testkit.Full() {
				continue
			}
			h := realHistory(t, run.model, llama.ContextOptions{KeyType: run.kvType}, uint64(seed), onDisk(t, run.ram, run.disk), func(e engine) engine { return e })
			require.Less(t, h.worst, run.tolerance)
			total.Drafted += h.counters.Drafted
			total.Accepted += h.counters.Accepted
			total.FromPool += h.counters.FromPool
			total.FromRAM += h.counters.FromRAM
			total.FromDisk += h.counters.FromDisk
		}
		require.Positive(t, min(total.FromPool, total.FromRAM, total.FromDisk), "a tier went untested")
		require.Positive(t, min(total.Accepted, total.Drafted-total.Accepted), "drafts went untested")
	})
}

func TestRandomHistoriesWithAPinEqualColdRuns(t *testing.T) {
	withPins := func(options Options) Options {
		options.PinBytes = roomy
		return options
	}
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		for seed := range uint64(testkit.Size(3, 24)) {
			budgets := []int64{100 << 10, 0, roomy}
			h := history{
				t: t, random: testkit.Rand(seed), options: withPins(onDisk(t, budgets[seed%3], 2*budgets[seed/2%3])), longest: 1400,
				newEngine: func() engine { return newFake(kind, 1536).withSequences([]int{4, 12}[seed%2]) }, cold: newFake(kind, 1536).cold,
			}
			h.run(15)
			require.Zero(t, h.worst, seed)
		}
		// Whole sequences are copied alike for every kind.
		for _, isWhole := range slices.Compact([]bool{false, kind == "swa" && testkit.Full()}) {
			engineOptions := llama.ContextOptions{KeyType: "f32", WholeState: isWhole}
			h := realHistory(t, kind, engineOptions, 5, withPins(onDisk(t, 600<<10, 4<<20)), func(e engine) engine { return e })
			require.Less(t, h.worst, testkit.Tolerance/5)
		}
	})
}

func TestRandomHistoriesWithADraftHeadEqualColdRuns(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		var total Counters
		// One tier at a time: with both, which of them serves depends on how fast the disk is.
		for _, budgets := range [][2]int64{{roomy, 0}, {0, roomy}} {
			h := realHistory(t, "mtp-"+kind, llama.ContextOptions{KeyType: "f16"}, 0, onDisk(t, budgets[0], budgets[1]), func(e engine) engine { return e })
			require.Less(t, h.worst, testkit.Tolerance)
			total.FromPool += h.counters.FromPool
			total.FromRAM += h.counters.FromRAM
			total.FromDisk += h.counters.FromDisk
			for source, drafts := range h.counters.BySource {
				total.AddDrafts(DraftSource(source), drafts)
			}
		}
		require.Positive(t, min(total.FromPool, total.FromRAM, total.FromDisk), "a tier went untested")
		require.Positive(t, min(total.BySource[plan.FromHead].Drafted, total.BySource[plan.FromNGrams].Accepted), "a source went untested")
	})
}

func TestRandomHistoriesOnRealShapesEqualColdRuns(t *testing.T) {
	if !testkit.Shaped() {
		t.Skip("make test-gpu runs it")
	}
	testkit.EachKind(t, func(t *testing.T, kind string) {
		// RAM holds about one conversation, so that the disk is used too.
		ram := map[string]int64{"dense": 256 << 20, "swa": 768 << 20, "hybrid": 256 << 20}[kind]
		if model, err := os.Stat(testkit.Model(t, kind)); err == nil && model.Size() < 1<<30 {
			ram = 12 << 20
		}
		h := realHistory(t, kind, llama.ContextOptions{KeyType: "f16"}, 0, onDisk(t, ram, 16*ram), func(e engine) engine { return e })
		require.Less(t, h.worst, testkit.Tolerance)
		require.Positive(t, min(h.counters.FromPool, h.counters.FromRAM, h.counters.FromDisk), "a tier went untested")
	})
}

func TestRandomHistoriesOfWholeSequencesEqualColdRuns(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		if kind != "swa" && !testkit.Full() {
			t.Skip("whole sequences are copied alike for every kind: make test-full runs it")
		}
		t.Parallel()
		h := realHistory(t, kind, llama.ContextOptions{KeyType: "f32", WholeState: true}, 3, onDisk(t, 2<<20, roomy), func(e engine) engine { return e })
		require.Less(t, h.worst, testkit.Tolerance/5)
		require.Positive(t, min(h.counters.FromPool, h.counters.FromRAM, h.counters.FromDisk), "a tier went untested")
	})
}

// forgetful leaves out every checkpoint's restore, and hides that from the scheduler's own check.
type forgetful struct {
	engine
	// claimed is where each sequence is said to resume, the next time that is asked.
	claimed map[int]int
	ends    map[int]int
}

func (f *forgetful) Rewind(seq, n int) error {
	f.ends[seq] = n
	return f.engine.Rewind(seq, n)
}

func (f *forgetful) Fork(src, dst, n int) error {
	f.ends[dst] = n
	return f.engine.Fork(src, dst, n)
}

func (f *forgetful) Truncate(seq, n int) error {
	f.ends[seq] = n
	return f.engine.Truncate(seq, n)
}

func (f *forgetful) Import(seq, from, to int, block []byte) error {
	f.ends[seq] = to
	return f.engine.Import(seq, from, to, block)
}

func (f *forgetful) Restore(seq int, _ []byte) error {
	f.claimed[seq] = f.ends[seq]
	return nil
}

func (f *forgetful) ResumableRange(seq int) (from, to int) {
	if pos, isClaimed := f.claimed[seq]; isClaimed {
		delete(f.claimed, seq)
		return pos, pos
	}
	return f.engine.ResumableRange(seq)
}

func TestRandomHistoriesNoticeAMissingRestore(t *testing.T) {
	for _, kind := range []string{"swa", "hybrid"} {
		t.Run(kind, func(t *testing.T) {
			h := realHistory(t, kind+"-wide", llama.ContextOptions{KeyType: "f16"}, 0, onDisk(t, roomy, 0), func(e engine) engine { return &forgetful{e, map[int]int{}, map[int]int{}} })
			require.Greater(t, h.worst, testkit.Tolerance)
		})
	}
}
