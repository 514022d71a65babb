package explain

import (
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"simmer/internal/bounded"
	"simmer/server/internal/archive"
)

const (
	// maxEntries bounds a tenant's entries, and the next two those of all. An entry has only excerpts.
	maxEntries                        = 1000
	maxAllEntries, maxAllEntriesBytes = 16_000, 16 << 20
	// maxBacklogBytes bounds the requests that have yet to be explained.
	maxBacklogBytes = 64 << 20
	// maxCounts has room for every tenant that has entries, so no two of a tenant's entries have one id.
	maxCounts = maxAllEntries
)

// Entry is the explanation of one request.
type Entry struct {
	ID   int       `json:"id"`
	Time time.Time `json:"time"`
	// Conversation is the ID of the first request of the conversation that this one belongs to.
	Conversation int    `json:"conversation"`
	Model        string `json:"model"`
	// Title is the first words of the conversation's first user message. It is empty if the request was not cached, or is erased.
	Title  string `json:"title"`
	Cause  Cause  `json:"cause"`
	Advice string `json:"advice"`

	PromptTokens    int    `json:"prompt_tokens"`
	CachedTokens    int    `json:"cached_tokens"`
	FreshTokens     int    `json:"fresh_tokens"`
	GeneratedTokens int    `json:"generated_tokens"`
	Tier            string `json:"tier"`
	// Approximate means that --cache-reuse supplied state that was computed after other text.
	Approximate bool `json:"approximate"`

	// LostTokens were prefilled again because of the cause.
	LostTokens        int     `json:"lost_tokens"`
	LostSeconds       float64 `json:"lost_seconds"`
	SavedSeconds      float64 `json:"saved_seconds"`
	FirstTokenSeconds float64 `json:"first_token_seconds"`
	// Divergence is nil for a healthy request.
	Divergence *Divergence `json:"divergence"`

	// Person is the Request's, for OnEntry.
	Person string `json:"-"`

	Owner archive.Owner `json:"-"`
	key   string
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

func (d *Divergence) withoutText() *Divergence {
	return &Divergence{Request: d.Request, Message: d.Message, Token: d.Token}
}

func (e Entry) bytes() int {
	const entryBytes, divergenceBytes = 512, 80
	bytes := entryBytes + len(e.Model) + len(e.Title) + len(e.Advice)
	if d := e.Divergence; d != nil {
		bytes += divergenceBytes + len(d.Shared) + len(d.Before) + len(d.After)
	}
	return bytes
}

// Log explains requests in the background, in the order of their ends, and keeps the latest explanations.
type Log struct {
	// OnEntry, if set, is called with each new entry before any reader can see it.
	OnEntry func(Entry)
	// OnForget, if set, is called before Forget changes the archive, for others that keep a conversation's text.
	OnForget func(tenant, namespace string, erased func(tokens []int32) bool) error
	archive  *archive.Archive

	mu sync.Mutex
	// caughtUp is closed once the latest turn has ended.
	caughtUp chan struct{}
	// backlogBytes are those of the requests that wait to be explained, and keptBytes those of the stores below.
	backlogBytes, keptBytes int

	// These belong to the turn that is under way.
	entries *bounded.Shares[string, Entry]
	memory  memory
	// counts numbers each tenant's requests apart, so that ids tell nothing of the others.
	counts *bounded.Shares[string, int]
}

// NewLog returns one that goes on from what the archive has, which may be nil.
func NewLog(a *archive.Archive) *Log {
	const tenantBytes = 64
	caughtUp := make(chan struct{})
	close(caughtUp)
	return &Log{
		caughtUp: caughtUp, archive: a, memory: newMemory(), entries: bounded.NewShares[string](maxAllEntries, maxAllEntriesBytes, Entry.bytes),
		counts: bounded.NewShares[string](maxCounts, math.MaxInt, func(int) int { return tenantBytes }),
	}
}

// inTurn does work in the background, after all that came before it.
func (l *Log) inTurn(work func()) (done chan struct{}) {
	done = make(chan struct{})
	l.mu.Lock()
	previous := l.caughtUp
	l.caughtUp = done
	l.mu.Unlock()
	go func() {
		defer close(done)
		<-previous
		// No explanation is worth the server.
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("cannot explain a request", "cause", cause)
			}
		}()
		work()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.keptBytes = l.entries.Bytes() + l.memory.Bytes() + l.counts.Bytes()
	}()
	return done
}

// Add has a request explained. It returns at once, unless explanations have fallen far behind.
func (l *Log) Add(r Request) {
	r.Conversation = compared(r.Conversation)
	bytes := r.bytes()
	behind := l.addBacklog(bytes) > maxBacklogBytes
	done := l.inTurn(func() {
		defer l.addBacklog(-bytes)
		entry := l.explain(&r)
		entry.Person = r.Person
		if l.OnEntry != nil {
			l.OnEntry(entry)
		}
		l.keep(entry)
	})
	if behind {
		<-done
	}
}

func (l *Log) addBacklog(bytes int) (total int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.backlogBytes += bytes
	return l.backlogBytes
}

// keep belongs to the turn that is under way.
func (l *Log) keep(e Entry) {
	share := e.Owner.Share()
	l.entries.Put(share, e.key, e)
	if l.entries.Count(share) > maxEntries {
		oldest := l.entries.RemoveOldest(share)
		l.archive.Discard(archive.Entries, oldest.Owner.Tenant, oldest.key)
	}
}

// Bytes is the memory of the entries, and of the requests that are remembered or wait to be explained.
func (l *Log) Bytes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.backlogBytes + l.keptBytes
}

// Wait returns once every request that was added has its entry.
func (l *Log) Wait() { <-l.CaughtUp() }

// CaughtUp is closed once every request that was added has its entry, and its records are queued in the archive.
func (l *Log) CaughtUp() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.caughtUp
}

// Entries returns those of an owner's tenant, newest first.
func (l *Log) Entries(owner archive.Owner) (entries []Entry) {
	<-l.inTurn(func() {
		l.lastID(owner)
		entries = slices.DeleteFunc(l.entries.Values(owner.Share()), func(e Entry) bool { return e.Owner.Tenant != owner.Tenant })
	})
	slices.Reverse(entries)
	return entries
}

func (l *Log) explain(r *Request) Entry {
	now, key := newOutline(r), newKey()
	now.id = l.lastID(r.Owner) + 1
	l.counts.Put(r.Share(), r.Tenant, now.id)
	now.conversation, now.lineage = now.id, lineage{Key: key, First: key}
	f, old := diagnose(now, l.memory.recent(r.Share(), r.Namespace))
	if f.continues {
		now.conversation, now.lineage.First = old.conversation, old.lineage.First
	}
	entry := newEntry(f, old, now)
	// A request that stays out of the cache leaves no text here either.
	if r.NoCache {
		return entry
	}
	entry.Title = now.title()
	stored := storedEntry{Lineage: now.lineage}
	if !f.cause.isHealthy() && old != nil {
		entry.Divergence, stored.Against = divergence(old, now, f), old.lineage.Key
	}
	stored.Entry = entry
	// The earlier text may be that of a model that keeps off the disk, or that is cleared by itself.
	if entry.Divergence != nil && (old.inMemoryOnly || old.Weights != now.Weights) {
		stored.Entry.Divergence = entry.Divergence.withoutText()
	}
	owner := r.Owner
	now.inMemoryOnly = owner.ModelHash == nil
	now.detach()
	l.archive.Put(owner, archive.Record{Kind: archive.Entries, Key: key, Content: stored, Bytes: entry.bytes()})
	l.archive.Put(owner, now.record())
	if f.continues && f.common >= old.Stable && r.Computed >= old.Stable {
		l.memory.remove(old)
		l.archive.Discard(archive.Prompts, old.Tenant, old.lineage.Key)
	}
	l.memory.add(now)
	return entry
}

// newEntry has none of the request's text.
func newEntry(f finding, old, now *outline) Entry {
	r := now.Request
	lost := max(0, f.reusable-r.Cached)
	if f.cause == Disabled {
		lost = max(lost, f.common)
	}
	entry := Entry{
		ID: now.id, Time: r.At, Conversation: now.conversation, Model: r.Model, Cause: f.cause, Advice: advise(f, old, now),
		PromptTokens: len(r.Tokens), CachedTokens: r.Cached, FreshTokens: len(r.Tokens) - r.Cached, GeneratedTokens: r.Generated, Tier: r.Tier,
		SavedSeconds: float64(r.Cached) * r.SecondsPerToken, Approximate: r.isApproximate(),
		Owner: archive.Owner{Tenant: r.Tenant, Namespace: r.Namespace, IsGuest: r.IsGuest}, key: now.lineage.Key,
	}
	if r.PromptTime > 0 {
		entry.FirstTokenSeconds = (r.QueueTime + r.PromptTime).Seconds()
	}
	if !f.cause.isHealthy() {
		entry.LostTokens, entry.LostSeconds = lost, float64(lost)*r.SecondsPerToken
		if r.PromptTime > 0 {
			entry.LostSeconds = r.PromptTime.Seconds() * float64(lost) / float64(entry.FreshTokens)
		}
	}
	return entry
}

// These bound the excerpts of a Divergence.
const tokensBefore, tokensAfter, maxExcerptBytes = 24, 24, 400

func divergence(old, now *outline, f finding) *Divergence {
	from := max(0, f.common-tokensBefore)
	excerpt := func(o *outline, to int) string {
		text := o.opening // another model has no token in common
		if o.Weights == now.Weights {
			text = now.text(o.Tokens[from:min(to, len(o.Tokens))])
		}
		return strings.ToValidUTF8(text[:min(len(text), maxExcerptBytes)], "")
	}
	d := &Divergence{
		Request: old.id, Token: f.common,
		Shared: excerpt(now, f.common), Before: excerpt(old, f.common+tokensAfter), After: excerpt(now, f.common+tokensAfter),
	}
	if f.cause == TemplateRewrote || f.cause == Evicted || f.cause == Unloaded || f.cause == NoCheckpoint {
		f.message = now.messageAt(f.common)
	}
	if f.message >= 0 {
		d.Message = &f.message
	}
	return d
}
