package slots_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server"
)

// BenchmarkHundredTurns counts the tokens of an agent's session at full size, with a real vocabulary and template over an
// engine that computes nothing. That engine resumes only at checkpoints, as a hybrid model does.
func BenchmarkHundredTurns(b *testing.B) {
	const allSent, mostFresh = 13_775_000, 261_500
	path := testkit.Model(b, "trained")
	model, err := llama.Load(path, llama.ModelOptions{VocabOnly: true})
	require.NoError(b, err)
	defer model.Close()

	// The engine writes the second of these, over and over.
	source, err := model.Vocab().Tokenize("of the", llama.TokenizeOptions{})
	require.NoError(b, err)

	for _, variant := range []session{
		{name: "plain", most: mostFresh},
		{name: "timestamp", stamped: true, most: allSent},
		{name: "timestamp-stabilized", stamped: true, stabilized: true, most: mostFresh},
		// The checkpoint is before the 4 tokens that open a reply.
		{name: "replies-rewritten", rewritten: true, most: mostFresh + 4*sessionTurns},
	} {
		b.Run(variant.name, func(b *testing.B) {
			s := &stack{b: b, dir: b.TempDir(), source: source}
			s.model = server.Model{Path: path, Model: model, Sampling: llama.DefaultSampling(), StabilizeVolatile: variant.stabilized}
			s.start()
			defer s.stop()
			var sent, fresh int64
			s.measure("turn", sessionTurns, func() { sent, fresh = variant.play(s) })
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(sent), "sent-tokens")
			b.ReportMetric(float64(fresh), "fresh-tokens")
			if !variant.stabilized {
				require.EqualValues(b, allSent, sent)
			}
			require.LessOrEqual(b, fresh, variant.most)
		})
	}
}

const sessionTurns = 100

type session struct {
	name string
	// rewritten sends other replies back than the engine's.
	stamped, stabilized, rewritten bool
	most                           int64
}

// play sends a preamble of 12,000 tokens, then turns of 2,000 in and 500 out. The template's own tokens are part of these sizes.
func (v session) play(s *stack) (sent, fresh int64) {
	const preamble, in, out = 12_000, 2000, 500
	random, vocabulary := testkit.Rand(2), strings.Fields("the file name value line error request server data list and of to in is for with not return")
	words := func(n int) string {
		chosen := make([]string, n)
		for i := range chosen {
			chosen[i] = vocabulary[random.IntN(len(vocabulary))]
		}
		return strings.Join(chosen, " ")
	}
	clock := func(turn int) string {
		if !v.stamped {
			return ""
		}
		return "Current time: " + time.Date(2026, 3, 1, 9, 0, 47*turn, 0, time.UTC).Format(time.DateTime) + "\n"
	}
	short := []testkit.Object{testkit.Message("system", clock(0)+"the"), testkit.Message("user", "the"), testkit.Message("assistant", "the"), testkit.Message("user", "the")}
	openingTokens, turnTokens := s.promptSize(short[:2]), s.promptSize(short)-s.promptSize(short[:2])

	// Each short message had one word already.
	system, replyTokens := words(preamble-openingTokens+2), out-turnTokens+2
	messages := []testkit.Object{nil}
	for turn := range sessionTurns {
		messages[0] = testkit.Message("system", clock(turn)+system)
		messages = append(messages, testkit.Message("user", words(in)))
		reply := gjson.Parse(s.post("/v1/chat/completions", encode(testkit.Object{"messages": messages, "max_tokens": replyTokens, "temperature": 0})))
		sent, fresh = sent+reply.Get("usage.prompt_tokens").Int(), fresh+reply.Get("timings.prompt_n").Int()
		answer := reply.Get("choices.0.message.content").Str
		if v.rewritten {
			answer = words(replyTokens)
		}
		messages = append(messages, testkit.Message("assistant", answer))
	}
	return sent, fresh
}

func (s *stack) promptSize(messages []testkit.Object) int {
	prompt := gjson.Get(s.post("/apply-template", encode(testkit.Object{"messages": messages})), "prompt").Str
	return int(gjson.Get(s.post("/tokenize", encode(testkit.Object{"content": prompt, "add_special": true})), "tokens.#").Int())
}
