package explain

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"simmer/internal/bounded"
)

const (
	// maxEntries bounds the log. An entry has only excerpts.
	maxEntries = 1000
	// maxBacklogBytes bounds the requests that have yet to be explained.
	maxBacklogBytes = 64 << 20
	// maxCountsBytes has room for more tenants than there are entries, so no two of a tenant's entries have one id.
	maxCountsBytes = 1 << 20
)

// Entry is the explanation of one request.
type Entry struct {
	ID   int       `json:"id"`
	Time time.Time `json:"time"`
	// Conversation is the ID of the first request of the conversation that this one belongs to.
	Conversation int    `json:"conversation"`
	Model        string `json:"model"`
	Cause        Cause  `json:"cause"`
	Advice       string `json:"advice"`

	PromptTokens    int    `json:"prompt_tokens"`
	CachedTokens    int    `json:"cached_tokens"`
	FreshTokens     int    `json:"fresh_tokens"`
	GeneratedTokens int    `json:"generated_tokens"`
	Tier            string `json:"tier"`

	// LostTokens were prefilled again because of the cause.
	LostTokens        int     `json:"lost_tokens"`
	LostSeconds       float64 `json:"lost_seconds"`
	SavedSeconds      float64 `json:"saved_seconds"`
	FirstTokenSeconds float64 `json:"first_token_seconds"`
	// Divergence is nil for a healthy request.
	Divergence *Divergence `json:"divergence"`

	// Person is the Request's, for OnEntry.
	Person string `json:"-"`

	tenant string
}

// Divergence is where a request leaves the nearest earlier one.
type Divergence struct {
	Request int `json:"request"`
	// Message is nil if the difference is in no message.
	Message *int `json:"message"`
	Token   int  `json:"token"`
	// Before and After are the same place in the earlier prompt and in this one. Both begin with Shared.
	Shared string `json:"shared"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// Log explains requests in the background, in the order of their ends, and keeps the latest explanations.
type Log struct {
	// OnEntry, if set, is called with each entry before any reader can see it.
	OnEntry func(Entry)

	mu sync.Mutex
	// caughtUp is closed once all that was added has been explained.
	caughtUp chan struct{}
	entries  []Entry
	// backlogBytes are those of the requests that wait to be explained, and keptBytes those of memory and counts.
	backlogBytes, keptBytes int

	// These belong to the explanation that is under way.
	memory memory
	// counts numbers each tenant's requests apart, so that ids tell nothing of the others.
	counts *bounded.LRU[string, int]
}

// Add has a request explained. It returns at once, unless explanations have fallen far behind.
func (l *Log) Add(r Request) {
	r.Conversation = compared(r.Conversation)
	done, bytes := make(chan struct{}), r.bytes()
	l.mu.Lock()
	previous := l.caughtUp
	l.caughtUp = done
	l.backlogBytes += bytes
	behind := l.backlogBytes > maxBacklogBytes
	l.mu.Unlock()
	go func() {
		defer close(done)
		defer func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.backlogBytes -= bytes
		}()
		if previous != nil {
			<-previous
		}
		// No explanation is worth the server.
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("cannot explain a request", "cause", cause)
			}
		}()
		entry := l.explain(&r)
		entry.Person = r.Person
		if l.OnEntry != nil {
			l.OnEntry(entry)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.entries = append(l.entries[max(0, len(l.entries)-maxEntries+1):], entry)
		l.keptBytes = l.memory.bytes + l.counts.Bytes()
	}()
	if behind {
		<-done
	}
}

// Bytes is the memory of the entries, and of the requests that are remembered or wait to be explained.
func (l *Log) Bytes() int {
	const entryBytes, divergenceBytes = 320, 80
	l.mu.Lock()
	defer l.mu.Unlock()
	bytes := l.backlogBytes + l.keptBytes + entryBytes*len(l.entries)
	for _, entry := range l.entries {
		if d := entry.Divergence; d != nil {
			bytes += divergenceBytes + len(d.Shared) + len(d.Before) + len(d.After)
		}
	}
	return bytes
}

// Wait returns once every request that was added has its entry.
func (l *Log) Wait() {
	l.mu.Lock()
	caughtUp := l.caughtUp
	l.mu.Unlock()
	if caughtUp != nil {
		<-caughtUp
	}
}

// Entries returns a tenant's entries, newest first.
func (l *Log) Entries(tenant string) []Entry {
	l.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	var entries []Entry
	for _, entry := range slices.Backward(l.entries) {
		if entry.tenant == tenant {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (l *Log) explain(r *Request) Entry {
	if l.counts == nil {
		l.counts = bounded.NewLRU(maxCountsBytes, func(tenant string, _ int) int { return len(tenant) })
	}
	count, _ := l.counts.Get(r.Tenant)
	count++
	l.counts.Put(r.Tenant, count)
	now := newOutline(r)
	now.id, now.conversation = count, count
	f, old := diagnose(now, l.memory.recent(r.Namespace))
	if f.continues {
		now.conversation = old.conversation
	}
	lost := max(0, f.reusable-r.Cached)
	if f.cause == Disabled {
		lost = max(lost, f.common)
	}
	entry := Entry{
		ID: now.id, Time: r.At, Conversation: now.conversation, Model: r.Model, Cause: f.cause, Advice: Advice[f.cause],
		PromptTokens: len(r.Tokens), CachedTokens: r.Cached, FreshTokens: len(r.Tokens) - r.Cached, GeneratedTokens: r.Generated, Tier: r.Tier,
		SavedSeconds: float64(r.Cached) * r.SecondsPerToken, tenant: r.Tenant,
	}
	if r.PromptTime > 0 {
		entry.FirstTokenSeconds = (r.QueueTime + r.PromptTime).Seconds()
	}
	if f.cause != Append && f.cause != New {
		entry.LostTokens, entry.LostSeconds = lost, float64(lost)*r.SecondsPerToken
		if r.PromptTime > 0 {
			entry.LostSeconds = r.PromptTime.Seconds() * float64(lost) / float64(entry.FreshTokens)
		}
		// A request that stays out of the cache leaves no text here either.
		if old != nil && !r.NoCache {
			entry.Divergence = divergence(old, now, f)
		}
	}
	if !r.NoCache {
		if f.continues && f.common >= old.Stable && r.Computed >= old.Stable {
			l.memory.remove(old)
		}
		now.detach()
		l.memory.add(now)
	}
	return entry
}

// These bound the excerpts of a Divergence.
const tokensBefore, tokensAfter, maxExcerptBytes = 24, 24, 400

func divergence(old, now *outline, f finding) *Divergence {
	from := max(0, f.common-tokensBefore)
	excerpt := func(o *outline, to int) string {
		text := o.opening // another model has no token in common
		if o.Model == now.Model {
			text = now.text(o.Tokens[from:min(to, len(o.Tokens))])
		}
		return strings.ToValidUTF8(text[:min(len(text), maxExcerptBytes)], "")
	}
	d := &Divergence{
		Request: old.id, Token: f.common,
		Shared: excerpt(now, f.common), Before: excerpt(old, f.common+tokensAfter), After: excerpt(now, f.common+tokensAfter),
	}
	if f.cause == TemplateRewrote || f.cause == Evicted || f.cause == NoCheckpoint {
		f.message = now.messageAt(f.common)
	}
	if f.message >= 0 {
		d.Message = &f.message
	}
	return d
}
