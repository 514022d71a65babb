package bench

import (
	"math"
	"slices"
	"time"
)

// A run is one play of a script on one target.
type run struct {
	Target   int        `json:"target"`
	Requests []exchange `json:"requests"`
	// LeastEstimated is set if common prefixes were found in characters, for want of a tokenizer.
	LeastEstimated bool `json:"least_estimated,omitzero"`
}

// A metric makes one number of a run, or NaN if the run does not tell.
type metric struct {
	name, label string
	unit        unit
	better      direction
	of          func(run) float64
}

type unit string

const (
	seconds   unit = "seconds"
	perSecond unit = "tokens_per_second"
	perMinute unit = "turns_per_minute"
	share     unit = "share"
	times     unit = "ratio"
	count     unit = "tokens"
)

// direction is the power to which a ratio of two targets' numbers is raised to give a speed-up.
type direction float64

const (
	lower   direction = -1
	neither direction = 0
	higher  direction = 1
)

// These roles, like setUp, are left out of the general figures.
const cold, alone = "cold", "alone"

// leastTimed is the shortest reply that says something of the decode rate.
const leastTimed = 16

var generalMetrics = []metric{
	{"first_token_median", "First token, median", seconds, lower, func(r run) float64 { return quantile(r.waits(), 0.5) }},
	{"first_token_p95", "First token, 95th percentile", seconds, lower, func(r run) float64 {
		if waits := r.waits(); len(waits) > 1 {
			return quantile(waits, 0.95)
		}
		return math.NaN()
	}},
	// A server that prefills more has larger batches, so this is no speed-up.
	{"prefill", "Prefill", perSecond, neither, prefillRate},
	{"decode", "Decode", perSecond, higher, func(r run) float64 { return decodeRate(r.counted()) }},
	draftedShare("drafted", "Tokens from drafts", func(e exchange) float64 { return orZero(e.Drafted) }),
	draftedBy("ngram", "  from the conversation"),
	draftedBy("head", "  from the draft head"),
	draftedBy("model", "  from the draft model"),
	{"hit_rate", "Hit rate", share, neither, func(r run) float64 { return 1 - sum(r.counted(), fresh)/sum(r.counted(), prompt) }},
	{"prefilled_over_least", "Prefilled over least", times, neither, func(r run) float64 {
		return sum(r.counted(), fresh) / sum(r.counted(), func(e exchange) float64 { return reported(e.Least) })
	}},
}

func draftedShare(name, label string, tokens func(exchange) float64) metric {
	return metric{name, label, share, neither, func(r run) float64 {
		drafted := sum(r.counted(), tokens)
		if drafted == 0 {
			return math.NaN()
		}
		return drafted / sum(r.counted(), func(e exchange) float64 { return float64(e.Generated) })
	}}
}

func draftedBy(source, label string) metric {
	return draftedShare("drafted_by_"+source, label, func(e exchange) float64 { return float64(e.DraftedBy[source]) })
}

var sessionMetrics = []metric{
	{"total_wait", "All waits together", seconds, lower, func(r run) float64 { return sum(r.counted(), wait) }},
	{"sent_tokens", "Tokens sent", count, neither, func(r run) float64 { return sum(r.counted(), prompt) }},
	{"prefilled_tokens", "Tokens prefilled", count, neither, func(r run) float64 { return sum(r.counted(), fresh) }},
}

var teamMetrics = []metric{{"turns_per_minute", "Turns a minute", perMinute, higher, turnsAMinute}}

func turnsAMinute(r run) float64 { return float64(len(r.counted())) / elapsed(r.counted()) * 60 }

func outputRate(r run) float64 {
	return sum(r.counted(), func(e exchange) float64 { return float64(e.Generated) }) / elapsed(r.counted())
}

// elapsed is the seconds from the first request to the end of the last reply.
func elapsed(exchanges []exchange) float64 {
	from, until := math.Inf(1), math.Inf(-1)
	for _, e := range exchanges {
		sent := e.first.Sub(exchanges[0].first).Seconds() - e.Wait
		from, until = min(from, sent), max(until, sent+e.Seconds)
	}
	return until - from
}

// waitOf is the mean wait of the requests in a role.
func waitOf(role, label string) metric {
	return metric{"first_token_" + role, label, seconds, lower, func(r run) float64 {
		chosen := r.inRole(role)
		return sum(chosen, wait) / float64(len(chosen))
	}}
}

func (r run) inRole(role string) []exchange {
	return slices.DeleteFunc(slices.Clone(r.Requests), func(e exchange) bool { return e.Role != role })
}

func (r run) counted() []exchange {
	return slices.DeleteFunc(slices.Clone(r.Requests), func(e exchange) bool { return e.Role == setUp || e.Role == cold || e.Role == alone })
}

func (r run) waits() (waits []float64) {
	for _, e := range r.counted() {
		waits = append(waits, e.Wait)
	}
	return waits
}

func wait(e exchange) float64   { return e.Wait }
func prompt(e exchange) float64 { return reported(e.Prompt) }
func fresh(e exchange) float64  { return reported(e.Prompt) - reported(e.Cached) }

func reported(n *int) float64 {
	if n == nil {
		return math.NaN()
	}
	return float64(*n)
}

func orZero(n *int) float64 {
	if n == nil {
		return 0
	}
	return float64(*n)
}

func sum(exchanges []exchange, of func(exchange) float64) (total float64) {
	for _, e := range exchanges {
		total += of(e)
	}
	return total
}

// sentTogether groups the requests that were sent at once. Each turn of an agent stands alone.
func sentTogether(exchanges []exchange) (groups [][]exchange) {
	for i, e := range exchanges {
		if i == 0 || e.Agent > 0 || e.Step != exchanges[i-1].Step {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], e)
	}
	return groups
}

func lastToStart(step []exchange) exchange {
	return slices.MaxFunc(step, func(a, b exchange) int { return a.first.Compare(b.first) })
}

func prefillRate(r run) float64 { return sum(r.counted(), fresh) / timeToPrefill(r) }

// coldPrefill needs no count of cached tokens, which some servers do not give.
func coldPrefill(role string) metric {
	return metric{"cold_prefill", "Cold prefill", perSecond, higher, func(r run) float64 {
		return sum(r.inRole(role), prompt) / sum(r.inRole(role), wait)
	}}
}

func timeToPrefill(r run) (total float64) {
	for _, step := range sentTogether(r.counted()) {
		total += lastToStart(step).Wait
	}
	return total
}

// decodeRate counts what all streams of a step deliver after the last of them has started, so that no prefill is in it.
func decodeRate(exchanges []exchange) float64 {
	var tokens float64
	var took time.Duration
	for _, step := range sentTogether(exchanges) {
		from := lastToStart(step).first
		until := from
		for _, e := range step {
			if e.Generated < leastTimed {
				continue
			}
			for _, at := range e.arrivals {
				if at.After(from) {
					// An event may hold several tokens.
					tokens += float64(e.Generated) / float64(len(e.arrivals))
				}
				if at.After(until) {
					until = at
				}
			}
		}
		took += until.Sub(from)
	}
	return tokens / took.Seconds()
}

func decodeBesideIdle(r run) float64 { return decodeRate(r.counted()) / decodeRate(r.inRole(alone)) }

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return below + part*(above-below)
}
