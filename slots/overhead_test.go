package slots_test

import (
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server"
	"simmer/slots"
)

// BenchmarkCacheOverhead gives unrelated prompts to a server with all tiers, and to one with no cache. It reports the CPU time
// outside the engine's batches until all is on disk, over that in the request's batches. A machine's drift cancels out of that.
func BenchmarkCacheOverhead(b *testing.B) {
	const rounds, promptTokens, replyTokens = 9, 450, 16
	path := testkit.Model(b, "trained")
	files, err := slots.OpenModel([]string{path})
	require.NoError(b, err)
	model, err := llama.Load(path, llama.ModelOptions{})
	require.NoError(b, err)
	defer model.Close()
	code, err := os.ReadFile(testkit.Path(b, "slots/internal/prefix/tree.go"))
	require.NoError(b, err)

	for name, cached := range map[string]bool{"cached": true, "bare": false} {
		b.Run(name, func(b *testing.B) {
			context, err := model.NewContext(llama.ContextOptions{Size: 8192, Threads: 1})
			require.NoError(b, err)
			defer context.Close()
			engine, options := &slots.TimedEngine{Context: context}, slots.Options{}
			if cached {
				options = slots.Options{RAMBytes: 1 << 30, DiskBytes: 1 << 30, Dir: b.TempDir(), Model: files}
			}
			s := &stack{b: b, handler: server.New(server.Options{Log: slog.New(slog.DiscardHandler)})}
			s.model = server.Model{Path: path, Model: model, Sampling: llama.DefaultSampling(), Scheduler: slots.StartTimed(b, engine, options)}
			require.NoError(b, s.handler.SetModel(s.model))
			defer s.stop()
			s.source, err = model.Vocab().Tokenize(string(code), llama.TokenizeOptions{})
			require.NoError(b, err)

			var outside, idle []float64
			// The first round also hashes the model and touches its pages.
			for round := range rounds + 1 {
				text := s.text(round, 0) + model.Vocab().Text(s.source[:promptTokens-100])
				body := encode(testkit.Object{
					"messages":   []testkit.Object{testkit.Message("system", text), testkit.Message("user", "Go on.")},
					"max_tokens": replyTokens, "temperature": 0, "ignore_eos": true, "cache_prompt": cached,
				})
				began := s.cpuTime()
				reply := s.post("/v1/chat/completions", body)
				// Asking whether the saves are done costs CPU time too.
				time.Sleep(time.Second)
				s.settle()
				used, requested, prepared := s.cpuTime()-began, float64(engine.Requested.Swap(0)), float64(engine.Idle.Swap(0))
				require.Less(b, gjson.Get(reply, "timings.cache_n").Int(), int64(8), "more than the template's opening was a hit")
				require.LessOrEqual(b, gjson.Get(reply, "timings.prompt_n").Int(), int64(context.Shape().BatchSize))
				if round > 0 {
					outside, idle = append(outside, 100*(float64(used)-requested-prepared)/requested), append(idle, 100*prepared/requested)
				}
			}
			require.Equal(b, cached, s.model.Scheduler.Stats().DiskBytes > 0)
			slices.Sort(outside)
			slices.Sort(idle)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(outside[rounds/2], "outside-percent")
			b.ReportMetric(outside[rounds-1], "most-outside-percent")
			b.ReportMetric(idle[rounds/2], "idle-prefill-percent")
		})
	}
}
