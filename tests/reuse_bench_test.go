package tests

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// drifting is a conversation, in tokens, whose client changes what it has sent before.
type drifting struct {
	*process
	// text is what is left for further messages.
	text         []int
	instructions []int
	messages     [][]int
}

const (
	messageTokens = 40
	unchanged     = "nothing changes"
)

func (d *drifting) take(n int) []int {
	taken := d.text[:n]
	d.text = d.text[n:]
	return taken
}

func clockAt(turn int) string { return fmt.Sprintf("Current time: %d:%02d\n", 8+turn/7, turn*17%60) }

// drifts change a conversation before a turn, and return the first line of its prompt.
var drifts = map[string]func(d *drifting, turn int) string{
	unchanged: func(*drifting, int) string { return "" },
	"a clock": func(_ *drifting, turn int) string { return clockAt(turn) },
	"a clock, and a message trimmed every tenth turn": func(d *drifting, turn int) string {
		if turn%10 == 1 {
			d.messages[turn/2] = d.Tokenize(" [trimmed]")
		}
		return clockAt(turn)
	},
	"the oldest message dropped every turn": func(d *drifting, turn int) string {
		d.messages = d.messages[min(turn, 1):]
		return ""
	},
}

// nextTokens returns the log-probabilities after a prompt, and after each of the tokens that follow it.
func nextTokens(server *process, prompt, following []int, fields object) (distributions []map[int64]float64) {
	for n := range len(following) + 1 {
		reply := server.Call("/completion", with(fields, object{"prompt": slices.Concat(prompt, following[:n]), "n_predict": 1, "n_probs": 1 << 20}))
		logprobs := map[int64]float64{}
		for _, entry := range reply.Get("completion_probabilities.0.top_logprobs").Array() {
			logprobs[entry.Get("id").Int()] = entry.Get("logprob").Float()
		}
		distributions = append(distributions, logprobs)
	}
	return distributions
}

func meanDivergence(from, to []map[int64]float64) (sum float64) {
	for i := range from {
		for token, logprob := range from[i] {
			sum += math.Exp(logprob) * (logprob - to[i][token])
		}
	}
	return sum / float64(len(from))
}

// BenchmarkCacheReuseError gives the KL divergence of the next token from a cold run's, after 1 and after 50 turns with reused chunks.
// Beside it is that of a wrong prefix: other text before the last message. The text is this project's own manual.
func BenchmarkCacheReuseError(b *testing.B) {
	const conversations, turns, probes = 3, 50, 5
	pages, err := filepath.Glob(testkit.Path(b, "docs") + "/*.md")
	require.NoError(b, err)
	for _, model := range []string{"trained", "swa", "hybrid", "qwen35"} {
		b.Run(model, func(b *testing.B) {
			server := startSimmer(b, model, "-c", "8192", "--cache-disk", "0")
			var text []int
			for _, page := range slices.DeleteFunc(slices.Clone(pages), func(page string) bool { return filepath.Base(page) == "flags.md" }) {
				data, err := os.ReadFile(page)
				require.NoError(b, err)
				text = append(text, server.Tokenize(string(data))...)
			}
			for name, drift := range drifts {
				reused, wrong, prefilled, approximate := map[int]float64{}, map[int]float64{}, int64(0), 0
				for i := range conversations {
					d := &drifting{process: server, text: text[i*len(text)/(conversations+1):]}
					d.instructions = d.take(300)
					for range 15 {
						d.messages = append(d.messages, d.take(messageTokens))
					}
					reusing := object{"cache_salt": fmt.Sprint(name, i), "n_cache_reuse": 32}
					for turn := range turns + 1 {
						firstLine := server.Tokenize(drift(d, turn))
						d.messages = append(d.messages, d.take(messageTokens))
						prompt := slices.Concat(firstLine, d.instructions, slices.Concat(d.messages...))
						prefilled += server.Call("/completion", with(reusing, object{"prompt": prompt, "n_predict": 0})).Get("timings.prompt_n").Int()
						if turn != 1 && turn != turns {
							continue
						}
						following, exact := d.text[:probes], object{"cache_salt": fmt.Sprint("cold", name, i, turn)}
						// First, since the others may push moved chunks out of the pool.
						warm := nextTokens(server, prompt, following, reusing)
						if server.Call("/cache/requests", nil).Get("0.approximate").Bool() {
							approximate++
						}
						cold := nextTokens(server, prompt, following, exact)
						reused[turn] += meanDivergence(cold, warm) / conversations
						if name != unchanged {
							continue
						}
						other := slices.Concat(text[len(text)-len(prompt):][:len(prompt)-messageTokens], prompt[len(prompt)-messageTokens:])
						wrong[turn] += meanDivergence(cold, nextTokens(server, other, following, exact)) / conversations
					}
				}
				b.Logf("%s: %.4f after 1 turn and %.4f after %d; %d of %d were approximate; %d tokens prefilled",
					name, reused[1], reused[turns], turns, approximate, 2*conversations, prefilled/conversations)
				if name == unchanged {
					b.Logf("a wrong prefix: %.4f and %.4f", wrong[1], wrong[turns])
				}
			}
		})
	}
}
