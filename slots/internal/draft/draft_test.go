package draft

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots/internal/plan"
)

// engine is the seconds that a batch of so many tokens takes.
type engine func(tokens int) float64

func gpu(n int) float64      { return 1 + 0.02*float64(n) }
func cpu(n int) float64      { return 1 + 0.2*float64(n) }
func noGain(n int) float64   { return float64(n) }
func fromBLAS(n int) float64 { return map[bool]float64{true: 5, false: float64(n)}[n >= 32] }

// simulation runs a Drafter on a virtual clock, and is its head.
type simulation struct {
	*Drafter
	engine engine
	// headChance is that of each of the head's tokens being right. A step of the head takes a tenth of the model's.
	headChance float64
	// noise is the most by which a time is longer than it should be, as a share of it.
	noise      float64
	repeatable bool

	random         *rand.Rand
	clock          time.Time
	seconds        float64
	lastJob        int
	wholes         [][]llama.Token
	counts         plan.DraftCounts
	draftedLengths []int
}

func simulate(e engine, shape llama.Shape, headChance float64) *simulation {
	s := &simulation{engine: e, headChance: headChance, noise: 0.1, random: testkit.Rand(1)}
	options := Options{NGrams: true}
	if headChance >= 0 {
		options.Head = s
	}
	shape.Slots = 64
	s.Drafter = New(options, shape, slog.New(slog.DiscardHandler))
	s.chooser.now = func() time.Time { return s.clock }
	return s
}

const noHead = -1

func (s *simulation) spend(seconds float64) time.Duration {
	elapsed := time.Duration(seconds * (1 + s.noise*s.random.Float64()) * float64(time.Second))
	s.seconds, s.clock = s.seconds+seconds, s.clock.Add(elapsed)
	return elapsed
}

func (s *simulation) LongestDraft() int { return 15 }

func (s *simulation) Draft(drafts []llama.HeadDraft, length int) error {
	s.spend(0.1 * float64(length) * s.engine(len(drafts)))
	for i, d := range drafts {
		for pos := d.Pos + 1; pos <= d.Pos+length; pos++ {
			token := llama.Token(1)
			if whole := s.wholes[d.Seq]; pos < len(whole) && testkit.Rand(uint64(whole[pos])*1e6+uint64(pos)).Float64() < s.headChance {
				token = whole[pos]
			}
			drafts[i].Tokens = append(drafts[i].Tokens, token)
		}
	}
	return nil
}

// run generates the replies at once until one ends, and returns their speed over that without drafts.
func (s *simulation) run(prompt []llama.Token, replies ...[]llama.Token) float64 {
	streams, spans := make([]Stream, len(replies)), make([]llama.Span, len(replies))
	s.wholes, s.seconds, s.draftedLengths = nil, 0, nil
	for i, reply := range replies {
		s.wholes, s.lastJob = append(s.wholes, slices.Concat(prompt, reply)), s.lastJob+1
		streams[i] = Stream{Job: s.lastJob, Slot: i, Seq: i, Tokens: prompt, MaxTokens: len(reply) - 1, Repeatable: s.repeatable}
	}
	generated := 0
	for !slices.ContainsFunc(streams, func(s Stream) bool { return s.MaxTokens < 0 }) {
		s.Propose(streams, spans, 511/len(streams))
		length, results := len(spans[0].Draft), make([]plan.Reply, len(streams))
		elapsed := s.spend(s.engine(len(streams) * (1 + length)))
		for i := range streams {
			stream, reply := &streams[i], &results[i]
			reply.Drafted, reply.Source = s.Drafter.Draft(i)
			for reply.Accepted < reply.Drafted && spans[i].Draft[reply.Accepted] == s.wholes[i][len(stream.Tokens)+reply.Accepted] {
				reply.Accepted++
			}
			added := reply.Accepted + 1
			if s.shape.Recurrent && length > s.shape.Rollback && reply.Accepted < length && stream.MaxTokens >= added {
				s.spend(s.engine(added + 1))
				added++
			}
			stream.Tokens, stream.MaxTokens = s.wholes[i][:len(stream.Tokens)+added], stream.MaxTokens-added
			s.counts.AddDrafts(reply.Source, reply.DraftCount)
			generated += added
		}
		s.Verified(elapsed, results)
		s.draftedLengths = append(s.draftedLengths, length)
	}
	return float64(generated) / float64(len(streams)) * s.engine(len(streams)) / s.seconds
}

func unrelated(n, tokens int) (replies [][]llama.Token) {
	for i := range n {
		replies = append(replies, words(uint64(10+i), tokens))
	}
	return replies
}

func edit(file []llama.Token) []llama.Token {
	edited := slices.Clone(file)
	for at := 50; at < len(file); at += 100 {
		edited[at] = 2
	}
	return edited
}

var shapes = map[string]llama.Shape{"dense": {}, "hybrid": {Recurrent: true, Rollback: 3}, "hybrid without rollback": {Recurrent: true}}

func TestDraftsGainOnCopiesAndBackOffWhereTheyLose(t *testing.T) {
	random, file, teasing := testkit.Rand(1), words(1, 3000), words(2, 3000)
	// Each quotation ends just as it has become worth drafting from.
	for at := 0; at+8 < len(file); at += 8 {
		copy(teasing[at:at+4], file[random.IntN(len(file)-4):])
	}
	for name, e := range map[string]struct {
		engine
		leastGain float64
	}{"GPU": {gpu, 5}, "CPU": {cpu, 2}, "BLAS from 32 on": {fromBLAS, 2}, "no gain in a batch": {noGain, 0.97}} {
		for kind, shape := range shapes {
			copying, teased := simulate(e.engine, shape, noHead).run(file, edit(file)), simulate(e.engine, shape, noHead).run(file, teasing)
			t.Logf("%s, %s: %.3f copying, %.3f teased", name, kind, copying, teased)
			assert.Greater(t, copying, e.leastGain, name)
			assert.Greater(t, teased, 0.97, name)
			assert.InDelta(t, 1, simulate(e.engine, shape, noHead).run(file, words(3, 3000)), 0.01, name)
		}
	}
}

// bestGain is what a head that is right 70% of the time gives at the best fixed length.
func bestGain(e engine, streams, longest int) (gain float64) {
	for length, tokens, chance := 0, 0.0, 1.0; length <= longest; length, chance = length+1, chance*0.7 {
		tokens += chance
		gain = max(gain, tokens/(e(streams*(length+1))/e(streams)+0.1*float64(length)))
	}
	return gain
}

func TestAHeadGainsNearlyWhatTheBestFixedLengthDoes(t *testing.T) {
	for name, e := range map[string]engine{"GPU": gpu, "CPU": cpu} {
		for _, streams := range []int{1, 4, 32} {
			gain := simulate(e, shapes["hybrid"], 0.7).run(words(1, 50), unrelated(streams, 2000)...)
			t.Logf("%s, %d streams: %.3f of %.3f", name, streams, gain, bestGain(e, streams, 3))
			assert.Greater(t, gain, 0.94*bestGain(e, streams, 3), "%s, %d streams", name, streams)
		}
	}
}

func TestAHeadThatDoesNotPayCostsLittleEvenInShortReplies(t *testing.T) {
	for name, c := range map[string]struct {
		engine
		chance float64
	}{"wrong on a GPU": {gpu, 0}, "wrong on a CPU": {cpu, 0}, "no gain in a batch": {noGain, 0.7}, "always right and no gain": {noGain, 1}} {
		for _, streams := range []int{1, 4} {
			s, seconds := simulate(c.engine, shapes["hybrid"], c.chance), 0.0
			const replies = 10
			for range replies {
				seconds += 1 / s.run(words(1, 50), unrelated(streams, 200)...)
			}
			t.Logf("%s, %d streams: %.3f", name, streams, replies/seconds)
			assert.Greater(t, replies/seconds, 0.98, name)
		}
	}
}

func TestAHeadIsTakenUpAgainOnceItIsRight(t *testing.T) {
	s := simulate(gpu, shapes["dense"], 0)
	s.run(words(1, 50), words(2, 2000))
	s.headChance = 0.7
	s.run(words(1, 50), words(3, 1000))
	require.Greater(t, s.run(words(1, 50), words(4, 1000)), 0.9*bestGain(gpu, 1, 15))
}

func TestEachStreamTakesItsBestSource(t *testing.T) {
	file := words(1, 1000)
	s := simulate(gpu, shapes["dense"], 0.7)
	s.run(file, file)
	require.Greater(t, s.counts.BySource[plan.FromNGrams].Accepted, 900)

	s = simulate(gpu, shapes["hybrid"], 0.7)
	s.run(file, file, words(2, 1000))
	require.Greater(t, s.counts.BySource[plan.FromNGrams].Accepted, 600)
	require.Greater(t, s.counts.BySource[plan.FromHead].Accepted, 300)
	require.Equal(t, 3, slices.Max(s.draftedLengths), "several recurrent streams stay within the rollback")
}

func TestAFullBatchTakesNoDrafts(t *testing.T) {
	s := simulate(gpu, shapes["dense"], 0.7)
	s.slots = make([]stream, 65)
	s.sources[plan.FromNGrams] = nil
	s.run(words(1, 50), unrelated(65, 50)...)
	require.Zero(t, s.counts.Drafted)
}

func TestRepeatableDraftsDependOnNoTimeAndNoOtherRequest(t *testing.T) {
	file := words(1, 300)
	reply := slices.Concat(words(2, 300), edit(file), words(3, 300))
	var want []int
	for i, e := range []engine{gpu, cpu, noGain} {
		s := simulate(e, shapes["hybrid"], float64(i%2))
		s.run(file, words(4, 100*i+1))
		s.repeatable, s.headChance, s.noise = true, 0.7, float64(i)
		if s.run(file, reply); want == nil {
			want = s.draftedLengths
			require.Less(t, len(want), len(reply)*2/3)
		}
		require.Equal(t, want, s.draftedLengths, fmt.Sprint("engine ", i))
	}
}

func TestARepeatableReplyGivesUpOnAWrongHead(t *testing.T) {
	s := simulate(cpu, shapes["dense"], 0)
	s.repeatable = true
	require.Greater(t, s.run(words(1, 50), words(2, 500)), 0.97)
}
