package llama

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var commonSamplings = []struct {
	name   string
	change func(*Sampling)
}{
	{"defaults", func(*Sampling) {}},
	{"greedy", func(s *Sampling) { s.Temperature = 0 }},
	{"greedy-no-top-k", func(s *Sampling) { s.Temperature, s.TopK = 0, 0 }},
	{"top-p-min-p", func(s *Sampling) { s.TopK = 0 }},
	{"top-p", func(s *Sampling) { s.TopK, s.MinP = 0, 0 }},
	{"min-p", func(s *Sampling) { s.TopK, s.TopP = 0, 1 }},
	{"penalties", func(s *Sampling) { s.RepeatPenalty, s.PresencePenalty = 1.1, 1.5 }},
	{"biases", func(s *Sampling) { s.IgnoreEOS, s.LogitBias = true, map[Token]float32{300: 2} }},
}

const benchVocabSize = 262_144

// trainedLogits returns the trained model's logits along a text. Its rarer tokens are repeated, to make as many as the largest vocabularies have.
func trainedLogits(b *testing.B, model *Model) (all [][]float32) {
	context, err := model.NewContext(ContextOptions{Size: 256, Sequences: 1, Threads: 1})
	require.NoError(b, err)
	defer context.Close()
	tokens, err := model.Vocab().Tokenize("The function reads the file and returns its lines.\n\n```python\ndef read_lines(path):\n"+
		"    with open(path) as f:\n        return f.readlines()\n```", TokenizeOptions{})
	require.NoError(b, err)
	for pos := range tokens {
		require.NoError(b, context.Decode([]Span{{Pos: pos, Tokens: tokens[pos : pos+1], WantLogits: true}}))
		logits := context.Logits(0)
		all = append(all, slices.Concat(logits, slices.Repeat(logits[len(logits)*3/4:], 20))[:benchVocabSize])
		// Copies would be equal to each other, as a model's logits seldom are.
		for token := len(logits); token < benchVocabSize; token++ {
			all[pos][token] -= 1 + float32(token)/benchVocabSize
		}
	}
	return all
}

// BenchmarkSample times a pick beside the engine's chain over the whole vocabulary.
func BenchmarkSample(b *testing.B) {
	model := loadModel(b, "trained")
	vocab, all := widened(model.Vocab(), benchVocabSize), trainedLogits(b, model)
	logits := make([]float32, benchVocabSize)
	run := func(name string, sample func([]float32) (Token, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				b.StopTimer()
				logits = append(logits[:0], all[i%len(all)][:vocab.Size()]...)
				b.StartTimer()
				if _, err := sample(logits); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	for _, common := range commonSamplings {
		s := DefaultSampling()
		common.change(&s)
		sampler, err := vocab.NewSampler(s, nil, 4096)
		require.NoError(b, err)
		defer sampler.Close()
		plain := newPlainSampler(b, vocab, s, nil)
		defer plain.Close()
		run(common.name, sampler.Sample)
		run(common.name+"-plain", plain.Sample)
		if common.name == "defaults" {
			run("logprobs", func(logits []float32) (Token, error) {
				sampler.Likeliest(logits, 0, 5, func(Token, float32) {})
				return 0, nil
			})
		}
	}
	// The engine's grammar knows only the model's own tokens. It refuses most picks here.
	vocab = model.Vocab()
	for name, gbnf := range map[string]string{"grammar-allows-many": `root ::= [^e ]+`, "grammar-allows-few": `root ::= [0-9]+`} {
		s := DefaultSampling()
		s.Grammar, s.IgnoreEOS = gbnf, true
		sampler, err := vocab.NewSampler(s, nil, 4096)
		require.NoError(b, err)
		defer sampler.Close()
		run(name, sampler.Sample)
	}
}
