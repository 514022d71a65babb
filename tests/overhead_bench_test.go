package tests

import (
	"io"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkCacheOverhead gives unrelated prompts to a server with all tiers and to one with no cache, in turns. Many short rounds even noise out.
// It reports how much more the first takes: until the reply, and in CPU time until all is saved. The quartile range is the noise.
func BenchmarkCacheOverhead(b *testing.B) {
	const promptTokens, replyTokens, duration = 130, 4, 150 * time.Second
	cached, bare := startSimmer(b, "trained"), startSimmer(b, "trained", "--cache-ram", "0", "--cache-disk", "0")
	var waits, work []float64
	for round, start := uint64(0), time.Now(); round < 4 || time.Since(start) < duration; round++ {
		messages, order := []object{message("system", cached.Text(round, promptTokens)), message("user", "Go on.")}, []*process{cached, bare}
		if round%2 == 1 {
			slices.Reverse(order)
		}
		wait, cpu := map[*process]float64{}, map[*process]float64{}
		for _, server := range order {
			used, began := cpuSeconds(server), time.Now()
			reply := server.Call(chatRoute, object{
				"messages": messages, "max_tokens": replyTokens, "temperature": 0, "ignore_eos": true, "cache_prompt": server == cached,
			})
			wait[server] = time.Since(began).Seconds()
			require.Less(b, reply.Get("timings.cache_n").Int(), int64(8), "more than the template's opening was a hit")
			// Asking whether the saves are done costs CPU time too.
			time.Sleep(500 * time.Millisecond)
			awaitRest(server)
			cpu[server] = cpuSeconds(server) - used
		}
		// The first round also hashes the model and touches its pages.
		if round > 0 {
			waits, work = append(waits, 100*(wait[cached]/wait[bare]-1)), append(work, 100*(cpu[cached]/cpu[bare]-1))
		}
	}
	require.Positive(b, cached.Metric(`simmer_cache_bytes{tier="disk"}`))
	b.Logf("percent more in each round\nwait: %.1f\nCPU: %.1f", waits, work)
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(waits), "wait-percent")
	b.ReportMetric(median(work), "cpu-percent")
	b.ReportMetric(waits[len(waits)*3/4]-waits[len(waits)/4], "wait-quartile-range")
}

var cpuMetric = regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`)

func cpuSeconds(p *process) float64 {
	response := p.Send("/metrics", nil)
	text, err := io.ReadAll(response.Body)
	require.NoError(p.T, err)
	require.NoError(p.T, response.Body.Close())
	seconds, err := strconv.ParseFloat(string(cpuMetric.FindSubmatch(text)[1]), 64)
	require.NoError(p.T, err)
	return seconds
}
