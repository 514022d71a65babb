package llama

import (
	"math"
	"slices"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// sample draws from logits that prefer token 10, then 11, then 12.
func sample(t *testing.T, vocab *Vocab, prompt []Token, n int, change func(*Sampling)) []Token {
	t.Helper()
	settings := DefaultSampling()
	change(&settings)
	sampler, err := vocab.NewSampler(settings, prompt, 4096)
	require.NoError(t, err)
	defer sampler.Close()
	logits := make([]float32, vocab.Size())
	copy(logits[10:], []float32{20, 19.5, 19})
	tokens := make([]Token, n)
	for i := range tokens {
		tokens[i], err = sampler.Sample(logits)
		require.NoError(t, err)
	}
	return tokens
}

func TestSamplers(t *testing.T) {
	vocab := loadModel(t, "dense").Vocab()
	require.Equal(t, []Token{10, 10, 10}, sample(t, vocab, nil, 3, func(s *Sampling) { s.Temperature = 0 }))
	require.Equal(t, []Token{11, 12}, sample(t, vocab, []Token{10}, 2, func(s *Sampling) { s.Temperature, s.PresencePenalty = 0, 5 }))
	require.Equal(t, []Token{11}, sample(t, vocab, nil, 1, func(s *Sampling) {
		s.Temperature, s.LogitBias = 0, map[Token]float32{10: float32(math.Inf(-1))}
	}))
	require.Equal(t, []Token{11}, sample(t, vocab, slices.Repeat([]Token{10}, 9), 1, func(s *Sampling) { s.Temperature, s.DryMultiplier, s.DryBreakers = 0, 1, nil }))
	require.Equal(t, []Token{10}, sample(t, vocab, nil, 1, func(s *Sampling) {
		s.Temperature, s.IgnoreEOS, s.LogitBias = 0, true, map[Token]float32{vocab.EOS(): 100}
	}))

	for _, mirostat := range []int32{0, 1, 2} {
		seeded := func(seed int64) []Token {
			return sample(t, vocab, nil, 40, func(s *Sampling) { s.Seed, s.Mirostat = seed, mirostat })
		}
		require.Equal(t, seeded(1), seeded(1))
		require.NotEqual(t, seeded(1), seeded(2))
	}
}

// loadSuppressing loads a test model whose header forbids it some tokens.
func loadSuppressing(t *testing.T, kind string, tokens ...Token) *Model {
	model, err := Load(testkit.WithHeader(t, testkit.Model(t, kind), testkit.Header{"tokenizer.ggml.suppress_tokens": tokens}), ModelOptions{})
	require.NoError(t, err)
	t.Cleanup(model.Close)
	return model
}

func TestSuppressedTokensAreNeverPicked(t *testing.T) {
	plain := loadModel(t, "dense").Vocab()
	letters, err := plain.Tokenize("a", TokenizeOptions{})
	require.NoError(t, err)
	vocab := loadSuppressing(t, "dense", 10, 12, letters[0], 1<<30).Vocab()
	for name, change := range map[string]func(*Sampling){
		"top-k":            func(*Sampling) {},
		"top-p":            func(s *Sampling) { s.TopK = 0 },
		"min-p":            func(s *Sampling) { s.TopK, s.TopP = 0, 1 },
		"greedy":           func(s *Sampling) { s.TopK, s.Temperature = 0, 0 },
		"whole vocabulary": func(s *Sampling) { s.Samplers = []string{"temperature"} },
		"mirostat":         func(s *Sampling) { s.Mirostat = 2 },
		"a bias for it":    func(s *Sampling) { s.LogitBias = map[Token]float32{10: 100} },
		"a reward for it":  func(s *Sampling) { s.PresencePenalty = -50 },
	} {
		seeded := func(s *Sampling) { s.Seed = 1; change(s) }
		require.Contains(t, sample(t, plain, []Token{10}, 20, seeded), Token(10), name)
		require.Equal(t, slices.Repeat([]Token{11}, 20), sample(t, vocab, []Token{10}, 20, seeded), name)
	}
	either := func(s *Sampling) { s.Grammar, s.LogitBias = `root ::= "a" | "b"`, map[Token]float32{letters[0]: 10} }
	require.Equal(t, "b", vocab.Text(sample(t, vocab, nil, 1, either)))
}

func TestDRYHasLlamaServersDefaults(t *testing.T) {
	vocab := loadModel(t, "dense").Vocab()
	// Only the start of this prompt shows that 10 has followed its end before.
	prompt := slices.Concat([]Token{300, 301, 302, 10}, testkit.Tokens(testkit.Rand(1), 64), []Token{300, 301, 302})
	dry := func(s *Sampling) { s.Temperature, s.DryMultiplier, s.DryBreakers = 0, 1, nil }
	require.Equal(t, []Token{10}, sample(t, vocab, prompt, 1, dry))
	require.Equal(t, []Token{11}, sample(t, vocab, prompt, 1, func(s *Sampling) { dry(s); s.DryPenaltyLastN = -1 }))
	require.Equal(t, []Token{11}, sample(t, vocab, prompt, 1, func(s *Sampling) { dry(s); s.DryPenaltyLastN, s.DryBase = -1, 0 }))
}

func TestTheInfillSamplerEndsTheTextWhereThatIsPlausible(t *testing.T) {
	vocab := loadModel(t, "dense").Vocab()
	plausible := func(s *Sampling) { s.Seed, s.LogitBias = 1, map[Token]float32{vocab.EOS(): 17} }
	require.NotEqual(t, []Token{vocab.EOS()}, sample(t, vocab, nil, 1, plausible))
	require.Equal(t, []Token{vocab.EOS()}, sample(t, vocab, nil, 1, func(s *Sampling) { plausible(s); s.Samplers = []string{"top_k", "infill"} }))

	for cause, change := range map[string]func(*Sampling){
		"after top_k":       func(s *Sampling) { s.Samplers = []string{"infill", "top_k"} },
		"between 1 and 256": func(s *Sampling) { s.TopK = 0 },
		"with a grammar":    func(s *Sampling) { s.Grammar = `root ::= "a"` },
	} {
		s := DefaultSampling()
		s.Samplers = []string{"top_k", "infill"}
		change(&s)
		_, err := vocab.NewSampler(s, nil, 4096)
		require.ErrorContains(t, err, cause)
	}
}

func TestParseSamplers(t *testing.T) {
	names, err := ParseSamplers([]string{"k", "Top-P", " temp", "", "minp"})
	require.NoError(t, err)
	require.Equal(t, []string{"top_k", "top_p", "temperature", "min_p"}, names)
	_, err = ParseSamplers([]string{"top_q"})
	require.ErrorContains(t, err, `"top_q"`)
}

func TestUnusedVectorInstructionsAreNamed(t *testing.T) {
	avx2 := func(id cpuid.FeatureID) bool { return id == cpuid.AVX || id == cpuid.AVX2 }
	require.Equal(t, []string{"AVX", "AVX2"}, unusedFeatures([]string{"SSE3"}, avx2))
	require.Empty(t, unusedFeatures([]string{"SSE3", "AVX", "AVX2"}, avx2))
}
