package tests

import (
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// BenchmarkCacheReuseEffect compares the next token's distribution after moved chunks with that of a cold run,
// on this project's own manual.
func BenchmarkCacheReuseEffect(b *testing.B) {
	const places, before, changed, after, added, vocabulary = 6, 100, 100, 500, 8, 49152
	server := startSimmer(b, "trained")
	var text []int
	for _, page := range []string{"cache", "architecture", "api", "install"} {
		data, err := os.ReadFile(testkit.Path(b, "docs/"+page+".md"))
		require.NoError(b, err)
		text = append(text, server.Tokenize(string(data))...)
	}
	distribution := func(prompt []int, fields object) (logprobs map[int64]float64, best int64, prefilled int64) {
		fields["prompt"], fields["n_predict"], fields["n_probs"] = prompt, 1, vocabulary
		reply := server.Call("/completion", fields)
		top := reply.Get("completion_probabilities.0.top_logprobs").Array()
		logprobs = map[int64]float64{}
		for _, entry := range top {
			logprobs[entry.Get("id").Int()] = entry.Get("logprob").Float()
		}
		return logprobs, top[0].Get("id").Int(), reply.Get("timings.prompt_n").Int()
	}
	clock := func(time string) []int { return server.Tokenize("Current time: 2026-03-01 " + time + "\n") }
	divergences, agreed := map[string][]float64{}, map[string]int{}
	for place := range places {
		rest := text[place*(len(text)-before-changed-after-added)/places:]
		a, gap, c, tail := rest[:before], rest[before:][:changed], rest[before+changed:][:after], rest[before+changed+after:][:added]
		for name, prompts := range map[string][2][]int{
			"exact":     {slices.Concat(a, gap, c), slices.Concat(a, gap, c, tail)},
			"clock":     {slices.Concat(clock("09:59:58"), gap, c), slices.Concat(clock("10:00:03"), gap, c, tail)},
			"deletion":  {slices.Concat(a, gap, c), slices.Concat(a, c, tail)},
			"insertion": {slices.Concat(a, c), slices.Concat(a, gap, c, tail)},
		} {
			salt := fmt.Sprint(name, place)
			server.Call("/completion", object{"prompt": prompts[0], "n_predict": 0, "cache_salt": salt})
			warm, warmBest, prefilled := distribution(prompts[1], object{"cache_salt": salt, "n_cache_reuse": 32})
			require.Less(b, prefilled, int64(after/2))
			cold, coldBest, _ := distribution(prompts[1], object{"cache_prompt": false})
			divergence := 0.0
			for token, logprob := range cold {
				divergence += math.Exp(logprob) * (logprob - warm[token])
			}
			divergences[name] = append(divergences[name], divergence)
			if warmBest == coldBest {
				agreed[name]++
			}
		}
	}
	for name, values := range divergences {
		b.Logf("%s: KL median %.4f, largest %.4f; the same best token in %d of %d", name, median(values), slices.Max(values), agreed[name], places)
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
