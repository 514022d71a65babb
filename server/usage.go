package server

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"simmer/server/internal/explain"
	"simmer/server/internal/tenant"
	"simmer/server/internal/usage"
	"simmer/server/internal/wire"
)

// visibleUsage is everyone's counts for an admin, and for others their own.
func (s *Server) visibleUsage(r *http.Request) []usage.Counts {
	s.explanations.Wait()
	person := tenant.PersonOf(r.Context())
	if person.IsAdmin {
		return s.usage.All()
	}
	return []usage.Counts{person.Account.Counts()}
}

func (s *Server) serveUsage(reply *wire.Reply, r *http.Request) error {
	person := tenant.PersonOf(r.Context())
	return reply.JSON(wire.Object{"you": wire.Object{"name": person.Name, "admin": person.IsAdmin}, "people": s.visibleUsage(r)})
}

// countCause passes over work that no one has asked for.
func (s *Server) countCause(e explain.Entry) {
	if e.Person != "" || !s.options.HasKeys() {
		s.usage.Account(e.Person).AddCause(string(e.Cause))
	}
}

// countRefusal counts the error that ended a request, if that was beyond its person's rights or limit. It may be nil.
func countRefusal(r *http.Request, err error) {
	if err == nil {
		return
	}
	if status := wire.AsError(err).Status; status == http.StatusForbidden || status == http.StatusTooManyRequests {
		tenant.PersonOf(r.Context()).Account.AddRefusal()
	}
}

// usageCollector reports the counts that one scrape may see.
type usageCollector struct {
	people      []usage.Counts
	refusedKeys int
}

func (usageCollector) Describe(chan<- *prometheus.Desc) {}

func (u usageCollector) Collect(out chan<- prometheus.Metric) {
	const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue
	refusedKeys := prometheus.NewDesc("simmer_refused_keys_total", "Requests without a key that is accepted.", nil, nil)
	out <- prometheus.MustNewConstMetric(refusedKeys, counter, float64(u.refusedKeys))
	for _, p := range u.people {
		report := func(kind prometheus.ValueType, name, help string, value int) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, []string{"name"}, nil), kind, float64(value), p.Name)
		}
		report(counter, "simmer_person_requests_total", "A person's requests that reached a model.", p.Requests)
		report(gauge, "simmer_person_requests_running", "A person's requests that run or wait.", p.Running)
		report(counter, "simmer_person_prompt_tokens_total", "Tokens of a person's prompts.", p.PromptTokens)
		report(counter, "simmer_person_cached_tokens_total", "Those of them that came from the cache.", p.CachedTokens)
		report(counter, "simmer_person_generated_tokens_total", "Tokens generated for a person.", p.GeneratedTokens)
		report(counter, "simmer_person_refused_total", "Requests beyond a person's rights or limit.", p.Refused)
	}
}
