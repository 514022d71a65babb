package slots_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/llama"
)

// BenchmarkWarmPath compares an agent's next turn at 200,000 tokens with rendering and tokenizing that request whole.
// The turn is all that the process does for it, up to its explanation, the preparation of the next and the writes to disk.
func BenchmarkWarmPath(b *testing.B) {
	eachTemplate(b, []string{"qwen3.5", "gpt-oss", "gemma4", "glm5.1"}, []int{200_000}, func(s *stack, tokens int) {
		const turns, repeats = 10, 2
		a := newAgent(s.b)
		for missing := tokens; missing > 0; {
			// No template makes a step as large as this.
			for range missing/1400 + 1 {
				a.addStep()
			}
			missing = tokens - int(gjson.Get(s.post("/v1/messages/count_tokens", encode(a.messages())), "input_tokens").Int())
		}
		for _, p := range protocols {
			s.b.Run(p.name, func(b *testing.B) {
				s := *s
				s.b = b
				// The second request still reads what the first has stored.
				for range 2 {
					s.post(p.route, encode(p.request(a)))
					s.settle()
				}
				var bodies [][]byte
				for range turns {
					a.addStep()
					bodies = append(bodies, encode(p.request(a)))
				}
				var reply string
				turn := s.measure("turn", turns, func() {
					for _, body := range bodies {
						reply = s.post(p.route, body)
					}
				})
				body := encode(a.chat())
				var wholeTokens []llama.Token
				whole := s.measure("whole", repeats, func() {
					for range repeats {
						var err error
						text := gjson.Get(s.post("/apply-template", body), "prompt").String()
						wholeTokens, err = s.model.Model.Vocab().Tokenize(text, llama.TokenizeOptions{AddSpecial: true, ParseControl: true})
						require.NoError(b, err)
					}
				})
				sent := 0
				for _, field := range p.usage {
					sent += int(gjson.Get(reply, "usage."+field).Int())
				}
				require.Equal(b, len(wholeTokens), sent)
				b.ReportMetric(float64(sent), "tokens")
				b.ReportMetric(100*turn/whole, "percent")
				b.ReportMetric(0, "ns/op")
				a.steps = a.steps[:len(a.steps)-turns]
			})
		}
	})
}
