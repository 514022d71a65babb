package server

import (
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"simmer/server/internal/explain"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// metrics has llama-server's names for what both servers count.
type metrics struct {
	requests, fresh, lost *prometheus.CounterVec
	firstToken            prometheus.Histogram
	startedAt             time.Time
}

func newMetrics() *metrics {
	byCause := func(name, help string) *prometheus.CounterVec {
		counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"cause"})
		for cause := range explain.Advice {
			counter.WithLabelValues(string(cause))
		}
		return counter
	}
	return &metrics{
		startedAt: time.Now(),
		requests:  byCause("simmer_requests_total", "Requests, by what decided their cache hit."),
		fresh:     byCause("simmer_fresh_tokens_total", "Prompt tokens that were not cached, by cause."),
		lost:      byCause("simmer_lost_tokens_total", "Prompt tokens that were prefilled again, by cause."),
		firstToken: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "simmer_time_to_first_token_seconds", Help: "From a request's arrival in the queue to its first token.",
			Buckets: prometheus.ExponentialBuckets(0.01, 2, 17),
		}),
	}
}

func (m *metrics) count(e explain.Entry) {
	m.requests.WithLabelValues(string(e.Cause)).Inc()
	m.fresh.WithLabelValues(string(e.Cause)).Add(float64(e.FreshTokens))
	m.lost.WithLabelValues(string(e.Cause)).Add(float64(e.LostTokens))
	if e.FirstTokenSeconds > 0 {
		m.firstToken.Observe(e.FirstTokenSeconds)
	}
}

// countForcedCollections shows when an idle server has given memory back.
var countForcedCollections = collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/cycles/forced:`)})

// serveMetrics reports on the server as a whole, or on the scheduler of the one model that the query names.
func (s *Server) serveMetrics(c *catalog, reply *wire.Reply, r *http.Request) error {
	s.explanations.Wait()
	registry, models := prometheus.NewRegistry(), c.all()
	if c.byName && r.URL.Query().Get("model") != "" {
		m, err := c.choose(r)
		if err != nil {
			return err
		}
		models = []*served{m}
	} else {
		registry.MustRegister(s.metrics.requests, s.metrics.fresh, s.metrics.lost, s.metrics.firstToken, memoryCollector(s.memoryByStore))
		registry.MustRegister(collectors.NewGoCollector(countForcedCollections), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		if s.options.HasKeys() {
			registry.MustRegister(usageCollector{s.visibleUsage(r), s.keys.refused.count()})
		}
	}
	registry.MustRegister(schedulerCollector(totals(models).stats))
	reply.Delegate(promhttp.HandlerFor(registry, promhttp.HandlerOpts{ProcessStartTime: s.metrics.startedAt}), r)
	return nil
}

// schedulerCollector reports one snapshot of the scheduler per scrape.
type schedulerCollector func() slots.Stats

func (schedulerCollector) Describe(chan<- *prometheus.Desc) {}

func (snapshot schedulerCollector) Collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	s := snapshot()
	report := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
	}
	byTier := func(kind prometheus.ValueType, name, help string, values map[slots.Tier]int64) {
		for tier, value := range values {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, []string{"tier"}, nil), kind, float64(value), string(tier))
		}
	}
	ratio := func(total int, over float64) float64 {
		if over == 0 {
			return 0
		}
		return float64(total) / over
	}
	running := 0
	for _, slot := range s.Slots {
		running += min(slot.Request, 1)
	}

	report(counter, "llamacpp:prompt_tokens_total", "Tokens prefilled while a request waited.", float64(s.PromptTokens))
	report(counter, "llamacpp:prompt_tokens_cached_total", "Prompt tokens that came from the cache.", float64(s.FromPool+s.FromRAM+s.FromDisk+s.FromRemote))
	report(counter, "llamacpp:prompt_seconds_total", "Time from admission to the first token.", s.PromptTime.Seconds())
	report(counter, "llamacpp:tokens_predicted_total", "Tokens generated.", float64(s.GeneratedTokens))
	report(counter, "llamacpp:tokens_predicted_seconds_total", "Time from the first token to the last.", s.GenerateTime.Seconds())
	report(counter, "llamacpp:n_decode_total", "Batches decoded.", float64(s.Batches))
	report(counter, "llamacpp:n_tokens_max", "Most tokens that a slot has held.", float64(s.LongestSequence))
	report(counter, "llamacpp:spec_decode_num_drafts_total", "Drafts that were verified.", float64(s.Drafts))
	report(counter, "llamacpp:spec_decode_num_draft_tokens_total", "Tokens in those drafts.", float64(s.Drafted))
	report(counter, "llamacpp:spec_decode_num_accepted_tokens_total", "Tokens of drafts that were right.", float64(s.Accepted))
	byPosition := prometheus.NewDesc("llamacpp:spec_decode_num_accepted_tokens_per_pos_total", "Tokens of drafts that were right, by position.", []string{"position"}, nil)
	for position, accepted := range s.AcceptedAt {
		if accepted > 0 {
			out <- prometheus.MustNewConstMetric(byPosition, counter, float64(accepted), strconv.Itoa(position))
		}
	}
	report(gauge, "llamacpp:n_busy_slots_per_decode", "Average slots in a batch.", ratio(s.BatchSlots, float64(s.Batches)))
	report(gauge, "llamacpp:prompt_tokens_seconds", "Average prefill rate, in tokens a second.", ratio(s.PromptTokens, s.PromptTime.Seconds()))
	report(gauge, "llamacpp:predicted_tokens_seconds", "Average generation rate, in tokens a second.", ratio(s.GeneratedTokens-s.FirstTokens, s.GenerateTime.Seconds()))
	report(gauge, "llamacpp:requests_processing", "Requests in a slot.", float64(running))
	report(gauge, "llamacpp:requests_deferred", "Requests that wait for a slot.", float64(s.Waiting))

	report(counter, "simmer_idle_prefill_tokens_total", "Tokens prefilled in idle time, ahead of a request.", float64(s.IdleTokens))
	report(gauge, "simmer_idle_prefills_pending", "Prompts that wait for their idle-time prefill.", float64(s.IdleWork))
	report(counter, "simmer_draft_tokens_total", "Tokens guessed by speculative decoding.", float64(s.Drafted))
	report(counter, "simmer_draft_tokens_accepted_total", "Guessed tokens that were right.", float64(s.Accepted))
	drafted := prometheus.NewDesc("simmer_draft_source_tokens_total", "Tokens guessed, by source.", []string{"source"}, nil)
	accepted := prometheus.NewDesc("simmer_draft_source_tokens_accepted_total", "Guessed tokens that were right, by source.", []string{"source"}, nil)
	for source, n := range s.BySource {
		out <- prometheus.MustNewConstMetric(drafted, counter, float64(n.Drafted), slots.DraftSource(source).String())
		out <- prometheus.MustNewConstMetric(accepted, counter, float64(n.Accepted), slots.DraftSource(source).String())
	}
	report(counter, "simmer_pauses_total", "Requests paused to make way for others.", float64(s.Preemptions))
	report(gauge, "simmer_cache_unsaved", "Slots and items that have yet to reach the lowest tier.", float64(s.Unsaved))
	report(gauge, "simmer_pool_tokens", "Cells of the KV pool that are used.", float64(s.PoolTokens))
	report(counter, "simmer_remote_uploaded_bytes_total", "State written to the remote store.", float64(s.UploadedBytes))
	report(counter, "simmer_remote_fetched_bytes_total", "State read from the remote store.", float64(s.FetchedBytes))
	report(counter, "simmer_remote_errors_total", "Times that the remote store was slow, absent or damaged.", float64(s.RemoteErrors))
	byTier(counter, "simmer_cached_tokens_total", "Cached prompt tokens, by the slowest tier that their prompt needed.",
		map[slots.Tier]int64{
			slots.TierPool: int64(s.FromPool), slots.TierRAM: int64(s.FromRAM), slots.TierDisk: int64(s.FromDisk), slots.TierRemote: int64(s.FromRemote),
		})
	byTier(counter, "simmer_evictions_total", "Idle slots and items that had to make room.",
		map[slots.Tier]int64{slots.TierPool: int64(s.PoolEvictions), slots.TierRAM: int64(s.RAMEvictions), slots.TierDisk: int64(s.DiskEvictions)})
	byTier(gauge, "simmer_cache_bytes", "Bytes of a tier's budget that are used.", map[slots.Tier]int64{slots.TierRAM: s.RAMBytes, slots.TierDisk: s.DiskBytes})
}
