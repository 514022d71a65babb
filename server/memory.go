package server

import "github.com/prometheus/client_golang/prometheus"

// memoryByStore returns the bytes that clients' input takes outside the cache.
func (s *Server) memoryByStore() map[string]int {
	bytes := map[string]int{
		"requests": int(s.admission.budget.Held()), "responses": s.responses.Bytes(), "streams": s.streams.Bytes(),
		"explanations": s.explanations.Bytes(), "slots": 0, "templates": 0, "pins": s.pinner.Bytes(),
	}
	for _, kept := range s.retained.Range {
		bytes["slots"] += kept.(*retained).slots.Bytes()
	}
	for _, m := range s.catalog.Load().all() {
		b := m.current()
		if b == nil {
			continue
		}
		for _, template := range b.model.Templates() {
			bytes["templates"] += template.Bytes()
		}
	}
	return bytes
}

// memoryCollector reports the stores once per scrape.
type memoryCollector func() map[string]int

func (memoryCollector) Describe(chan<- *prometheus.Desc) {}

func (byStore memoryCollector) Collect(out chan<- prometheus.Metric) {
	description := prometheus.NewDesc("simmer_memory_bytes", "Memory that requests take outside the cache, by store.", []string{"store"}, nil)
	for store, bytes := range byStore() {
		out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, float64(bytes), store)
	}
}
