// Package doctor ranks what broke the prompt cache, from a server's log or from a file of requests.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// entry is what a report needs of an entry of /cache/requests.
type entry struct {
	ID           int         `json:"id"`
	Cause        string      `json:"cause"`
	Advice       string      `json:"advice"`
	PromptTokens int         `json:"prompt_tokens"`
	CachedTokens int         `json:"cached_tokens"`
	LostTokens   int         `json:"lost_tokens"`
	LostSeconds  float64     `json:"lost_seconds"`
	Divergence   *divergence `json:"divergence"`
}

type divergence struct {
	Request int    `json:"request"`
	Message *int   `json:"message"`
	Token   int    `json:"token"`
	Before  string `json:"before"`
	After   string `json:"after"`
}

// cacheReport is what became of a run of requests.
type cacheReport struct {
	// entries are oldest first.
	entries []entry
	// places says where in a file the request with an id is.
	places map[int]string
	// skipped are the requests that could not be analysed.
	skipped []Request
	// toolCalls is what a running server says of them, or empty.
	toolCalls string
}

// tally sums up some requests.
type tally struct {
	requests, prompt, cached, lost int
	seconds                        float64
	worst                          entry
}

func (t *tally) add(e entry) {
	if t.requests == 0 || e.LostTokens > t.worst.LostTokens {
		t.worst = e
	}
	t.requests++
	t.prompt += e.PromptTokens
	t.cached += e.CachedTokens
	t.lost += e.LostTokens
	t.seconds += e.LostSeconds
}

func (t tally) loss() string {
	text := count(t.lost, "token") + " lost"
	if t.seconds >= 0.005 {
		text += fmt.Sprintf(" (%.2f s)", t.seconds)
	}
	return text
}

// rank returns the tally of all requests, and one for each cause that is not healthy, costliest first.
func (r cacheReport) rank() (all tally, breakers []tally) {
	for _, e := range r.entries {
		all.add(e)
		if e.Cause == "append" || e.Cause == "new" {
			continue
		}
		i := slices.IndexFunc(breakers, func(t tally) bool { return t.worst.Cause == e.Cause })
		if i < 0 {
			i, breakers = len(breakers), append(breakers, tally{})
		}
		breakers[i].add(e)
	}
	slices.SortStableFunc(breakers, func(a, b tally) int { return cmp.Compare(b.lost, a.lost) })
	return all, breakers
}

// String returns the report for a terminal.
func (r cacheReport) String() string {
	if r.toolCalls == "" {
		return r.ranking()
	}
	return r.ranking() + "\n" + describeCalls(r.toolCalls)
}

func (r cacheReport) ranking() string {
	all, breakers := r.rank()
	if all.requests == 0 {
		return "The server's log has no requests yet. An API key sees only its own.\n"
	}
	var b strings.Builder
	fmt.Fprintf(&b, "%s, %.1f%% of %s cached, %s", count(all.requests, "request"),
		100*float64(all.cached)/float64(max(1, all.prompt)), count(all.prompt, "prompt token"), all.loss())
	if len(r.skipped) > 0 {
		fmt.Fprintf(&b, "; %d not analysed", len(r.skipped))
	}
	b.WriteString("\n")
	if len(breakers) == 0 {
		b.WriteString("Nothing broke the cache.\n")
	}
	for i, breaker := range breakers {
		fmt.Fprintf(&b, "\n%d. %s: %s, %s\n", i+1, printable(breaker.worst.Cause), count(breaker.requests, "request"), breaker.loss())
		b.WriteString(r.example(breaker.worst))
		b.WriteString(field("advice", printable(breaker.worst.Advice)))
	}
	if len(r.skipped) > 0 {
		fmt.Fprintf(&b, "\nNot analysed:\n%s\n", listProblems(r.skipped))
	}
	return b.String()
}

func (r cacheReport) example(e entry) string {
	where, d := r.place(e.ID), e.Divergence
	if d == nil {
		return field("worst", where+": "+count(e.LostTokens, "token")+" lost")
	}
	where += " against " + r.place(d.Request)
	if d.Message != nil {
		where += fmt.Sprintf(", message %d", *d.Message)
	}
	text := field("worst", fmt.Sprintf("%s, token %d: %s lost", where, d.Token, count(e.LostTokens, "token")))
	if d.Before != d.After {
		text += excerpts(d.Before, d.After)
	}
	return text
}

func (r cacheReport) place(id int) string { return cmp.Or(r.places[id], fmt.Sprintf("request %d", id)) }
