// Package usage counts what each person has asked of the server since it started. It holds no text.
package usage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Counts are one person's.
type Counts struct {
	Name string `json:"name"`
	// Requests counts prompts that reached a model, and requests for embeddings.
	Requests int `json:"requests"`
	// Running counts those that wait too.
	Running         int `json:"running"`
	PromptTokens    int `json:"prompt_tokens"`
	CachedTokens    int `json:"cached_tokens"`
	GeneratedTokens int `json:"generated_tokens"`
	// Refused counts requests beyond the person's rights or limit.
	Refused int            `json:"refused"`
	Causes  map[string]int `json:"causes"`
}

// Ledger has an account for each name. Only the server's own files give names, so no client can make it grow.
type Ledger struct {
	mu       sync.Mutex
	accounts map[string]*Account
}

// Account opens one if the name has none.
func (l *Ledger) Account(name string) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accounts == nil {
		l.accounts = map[string]*Account{}
	}
	if l.accounts[name] == nil {
		l.accounts[name] = &Account{counts: Counts{Name: name, Causes: map[string]int{}}, ended: make(chan struct{})}
	}
	return l.accounts[name]
}

// All returns everyone's counts, in the order of their names.
func (l *Ledger) All() (all []Counts) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(l.accounts)) {
		all = append(all, l.accounts[name].Counts())
	}
	return all
}

// Account is one person's. The Add methods take nil, for work that no one has asked for.
type Account struct {
	mu     sync.Mutex
	counts Counts
	// ended is closed and replaced whenever a request ends.
	ended chan struct{}
}

// Counts returns a copy.
func (a *Account) Counts() Counts {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts := a.counts
	counts.Causes = maps.Clone(counts.Causes)
	return counts
}

func (a *Account) change(change func(*Counts)) {
	if a != nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		change(&a.counts)
	}
}

// AddRequest counts a request with its prompt, of which the cached tokens are a part.
func (a *Account) AddRequest(promptTokens, cachedTokens int) {
	a.change(func(c *Counts) {
		c.Requests++
		c.PromptTokens += promptTokens
		c.CachedTokens += cachedTokens
	})
}

// AddReply counts one of a request's replies.
func (a *Account) AddReply(tokens int) { a.change(func(c *Counts) { c.GeneratedTokens += tokens }) }

// AddCause counts what decided a request's cache hit.
func (a *Account) AddCause(cause string) { a.change(func(c *Counts) { c.Causes[cause]++ }) }

// AddRefusal counts a request beyond the person's rights or limit.
func (a *Account) AddRefusal() { a.change(func(c *Counts) { c.Refused++ }) }

// endingTime is how long a request may still run after its client has left, or has read the last event.
const endingTime = time.Second

// Begin counts a request as running, unless limit others are; 0 is no limit. If it reports true, End must follow.
// It waits for requests that are just ending, so that a client that keeps to its limit is not refused.
func (a *Account) Begin(ctx context.Context, limit int) bool {
	ctx, cancel := context.WithTimeout(ctx, endingTime)
	defer cancel()
	for {
		begun, ended := a.tryBegin(limit)
		if begun {
			return true
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return false
		}
	}
}

func (a *Account) tryBegin(limit int) (begun bool, ended <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if limit > 0 && a.counts.Running >= limit {
		return false, a.ended
	}
	a.counts.Running++
	return true, nil
}

// End follows Begin.
func (a *Account) End() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts.Running--
	close(a.ended)
	a.ended = make(chan struct{})
}
