package llama

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// plainSampler does as llama-server does: it shows every token to every stage of the engine's chain.
type plainSampler struct {
	*Sampler
	biases map[Token]float32
}

func newPlainSampler(t testing.TB, vocab *Vocab, s Sampling, prompt []Token) plainSampler {
	sampler, err := vocab.NewSampler(s, prompt, 4096)
	require.NoError(t, err)
	sampler.firstShaping, sampler.adjuster, sampler.shortlister.cut = 0, adjuster{}, noCut
	biases, err := vocab.biases(s)
	require.NoError(t, err)
	return plainSampler{sampler, biases}
}

func (p plainSampler) Sample(logits []float32) (Token, error) {
	if len(p.biases) > 0 || p.grammar != nil {
		logits = slices.Clone(logits)
	}
	for token, bias := range p.biases {
		logits[token] += bias
	}
	token := p.pick(logits)
	if p.grammar != nil && p.grammar.check(token) != nil {
		for other := range logits {
			if p.grammar.check(Token(other)) != nil {
				logits[other] = ban
			}
		}
		token = p.pick(logits)
	}
	return p.accept(token)
}

// widened has more tokens, which spell what the others do.
func widened(vocab *Vocab, size int) *Vocab {
	wide := *vocab
	wide.entries = slices.Repeat(vocab.entries, size/vocab.Size()+1)[:size]
	return &wide
}

func oneOf[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

// randomLogits has a few likely tokens, often the same ones, over a bulk that is near or far. Rounding makes many equal.
func randomLogits(random *rand.Rand, n int) []float32 {
	logits, spread, offset := make([]float32, n), oneOf(random, 0.3, 2, 2, 4), oneOf(random, 0.0, 0, -30, 15)
	for i := range logits {
		logits[i] = float32(offset + spread*random.NormFloat64())
	}
	lead := oneOf(random, 0.0, 10, 15, 25)
	for range 1 + random.IntN(30) {
		logits[oneOf(random, random.IntN(n), 300+random.IntN(20), n-1)] = float32(offset + lead + 2*random.NormFloat64())
	}
	if steps := oneOf(random, 0.0, 0, 0, 1, 64); steps > 0 {
		for i, logit := range logits {
			logits[i] = float32(math.Round(float64(logit)*steps) / steps)
		}
	}
	return logits
}

func randomSampling(random *rand.Rand, vocabSize int) Sampling {
	s := DefaultSampling()
	s.Seed, s.IgnoreEOS = random.Int64N(1<<31), random.IntN(4) == 0
	s.TopK = oneOf[int32](random, 0, 0, 0, 0, 1, 40, 40, 128, 129, 1000, 4000, 5000)
	s.TopP, s.MinP = oneOf[float32](random, 1, 1, 0, 0.5, 0.95, 0.95, 0.9999), oneOf[float32](random, 0, 0, 0.05, 1e-4, 1)
	s.Temperature, s.MinKeep = oneOf[float32](random, 0, 0.8, 1, 3), oneOf[int32](random, 0, 0, 0, 1, 5, 300)
	for _, change := range []func(){
		func() {
			s.RepeatPenalty, s.RepeatLastN = oneOf[float32](random, 1.3, 0.5), oneOf[int32](random, -1, 0, 4, 64)
		},
		func() { s.PresencePenalty, s.FrequencyPenalty = oneOf[float32](random, 1.5, -20), random.Float32() },
		func() { s.DryMultiplier, s.DryAllowedLength, s.DryBreakers = 2, 1, nil },
		func() {
			s.LogitBias = map[Token]float32{305: ban, 306: -3, random.Int32N(int32(vocabSize)): oneOf[float32](random, 20, maxBias)}
		},
		func() { random.Shuffle(len(s.Samplers), reflect.Swapper(s.Samplers)) },
		func() { s.Samplers = slices.Delete(s.Samplers, random.IntN(9), 9) },
		func() { s.Samplers, s.AdaptiveTarget = append(s.Samplers, "adaptive_p"), 0.4 },
		oneOf(random, func() { s.TypicalP = 0.6 }, func() { s.TopNSigma = 1.5 }, func() { s.Mirostat = 1 + random.Int32N(2) }),
		oneOf(random, func() { s.XTCProbability = 0.5 }, func() { s.DynatempRange = 0.5 }),
	} {
		if random.IntN(5) == 0 {
			change()
		}
	}
	return s
}

func TestPicksAreThoseOfThePlainChain(t *testing.T) {
	small := loadModel(t, "dense").Vocab()
	shortened := map[cut]int{}
	seeds := 300
	if testkit.Full() {
		seeds = 1200
	}
	for seed := range uint64(seeds) {
		random, vocab := testkit.Rand(seed), small
		if seed%40 == 0 {
			vocab = widened(small, 50_001)
		}
		if seed%5 == 2 {
			suppressing := *vocab
			suppressing.suppressed, vocab = append(testkit.Tokens(testkit.Rand(seed), 200), 306, 310), &suppressing
		}
		s := randomSampling(random, vocab.Size())
		// With a grammar, Mirostat does not follow llama-server.
		if seed%8 == 1 && s.Mirostat == 0 {
			s.Grammar = oneOf(random, `root ::= [^e]+`, `root ::= [a-zé ]+`, `root ::= ("{" [0-9]+ "}")+`)
		}
		prompt := append(testkit.Tokens(random, 50), 300, 301, 302, 303, 300, 301)
		sampler, err := vocab.NewSampler(s, prompt, 4096)
		require.NoError(t, err)
		plain := newPlainSampler(t, vocab, s, prompt)
		for step := range 8 {
			logits := randomLogits(random, vocab.Size())
			original := slices.Clone(logits)
			want, err := plain.Sample(logits)
			require.NoError(t, err, "seed %d", seed)
			got, err := sampler.Sample(logits)
			require.NoError(t, err, "seed %d", seed)
			require.Equal(t, want, got, "seed %d, step %d: %+v", seed, step, s)
			require.True(t, maps.Equal(maps.Collect(plain.Chances()), maps.Collect(sampler.Chances())), "seed %d, step %d: %+v", seed, step, s)
			require.True(t, slices.Equal(original, logits))
			require.NotContains(t, vocab.suppressed, got, "seed %d", seed)
			if sampler.offered < vocab.Size()/4 {
				shortened[sampler.shortlister.cut]++
			}
			if vocab.EndsGeneration(got) {
				break
			}
		}
		sampler.Close()
		plain.Close()
	}
	for _, cut := range []cut{cutTopK, cutTopP, cutMinP, cutToBest} {
		require.Greater(t, shortened[cut], seeds/12, "cut %d", cut)
	}
}

// Where top-p is about to keep one token more, the last bit of the softmax decides.
func TestTopPTurnsWhereTheEnginesDoes(t *testing.T) {
	vocab, s := widened(loadModel(t, "dense").Vocab(), 20_001), DefaultSampling()
	s.Samplers = []string{"top_p"}
	room, compared := make([]candidate, vocab.Size()), 0
	for seed := range uint64(40) {
		logits := randomLogits(testkit.Rand(seed), vocab.Size())
		kept := func(p float32) int {
			s.TopP = p
			shortlister := newShortlister(s, s.Samplers, len(logits))
			list, _ := shortlister.shortlist(logits, room)
			return len(list)
		}
		low, high := float32(0.5), float32(0.99)
		fewest := kept(low)
		for math.Nextafter32(low, 1) < high {
			if middle := (low + high) / 2; kept(middle) == fewest {
				low = middle
			} else {
				high = middle
			}
		}
		if fewest == 0 || kept(high) <= fewest {
			continue
		}
		for _, p := range []float32{low, high} {
			got := kept(p)
			plain := newPlainSampler(t, vocab, s, nil)
			plain.pick(logits)
			require.Equal(t, slices.IndexFunc(plain.candidates, func(c candidate) bool { return c.id < 0 }), got, "seed %d", seed)
			plain.Close()
		}
		compared++
	}
	require.Greater(t, compared, 10)
}

func TestAGrammarHoldsWhereTheSamplersLeaveNothingThatItAllows(t *testing.T) {
	vocab := loadModel(t, "dense").Vocab()
	for _, change := range []func(*Sampling){
		func(s *Sampling) { s.TopP, s.MinP, s.XTCProbability, s.XTCThreshold = 1, 0, 1, 0 },
		func(s *Sampling) { s.DryMultiplier, s.DryBase, s.DryBreakers = maxFactor, maxFactor, nil },
	} {
		text, err := babble(vocab, constrained(t, vocab, `root ::= "~"{20}`, nil, change), 1, 30)
		require.NoError(t, err)
		require.Regexp(t, `^~{20}$`, text)
	}
}

func TestLikeliest(t *testing.T) {
	vocab := widened(loadModel(t, "dense").Vocab(), 5003)
	sampler := constrained(t, vocab, "", nil, nil)
	for seed := range uint64(40) {
		random := testkit.Rand(seed)
		logits, total := randomLogits(random, vocab.Size()), 0.0
		logits[3] = ban
		order := make([]Token, len(logits))
		for token, logit := range logits {
			order[token], total = Token(token), total+math.Exp(float64(logit))
		}
		slices.SortStableFunc(order, func(a, b Token) int { return cmp.Compare(logits[b], logits[a]) })
		n, best := oneOf(random, 0, 1, 20, len(logits)-1), []Token{}
		own := sampler.Likeliest(logits, 7, n, func(token Token, logprob float32) {
			best = append(best, token)
			require.InDelta(t, float64(logits[token])-math.Log(total), logprob, 2e-5)
		})
		require.InDelta(t, float64(logits[7])-math.Log(total), own, 2e-5)
		require.Equal(t, order[:n], best)
	}
}
