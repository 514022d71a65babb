package explain

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
)

// lineage names a request and its conversation in the archive, where ids would clash between servers that share it.
type lineage struct {
	Key string `json:"key"`
	// First is the key of the conversation's first request.
	First string `json:"first"`
}

// newKey sorts after the earlier ones.
func newKey() string { return fmt.Sprintf("%016x%s", time.Now().UnixNano(), rand.Text()) }

// storedEntry is an Entry in the archive.
type storedEntry struct {
	Lineage lineage `json:"lineage"`
	// Against is the key of the request that the Divergence names.
	Against string `json:"against,omitzero"`
	Entry   Entry  `json:"entry"`
}

// storedPrompt is an outline in the archive, without its tokens.
type storedPrompt struct {
	Lineage      lineage `json:"lineage"`
	ID           int     `json:"id"`
	Conversation int     `json:"conversation"`

	Model    string    `json:"model"`
	Weights  string    `json:"weights"`
	Layout   string    `json:"layout"`
	Template string    `json:"template"`
	At       time.Time `json:"time"`
	Stable   int       `json:"stable"`
	Computed int       `json:"computed"`
	Moved    bool      `json:"moved,omitzero"`
	// Tokens are the prompt's, if the record's are those of its base.
	Tokens []int32 `json:"tokens,omitzero"`

	Opening     string       `json:"opening"`
	System      string       `json:"system"`
	Tools       string       `json:"tools"`
	SortedTools []string     `json:"sorted_tools"`
	ToolNames   []string     `json:"tool_names"`
	History     []storedTurn `json:"history"`
	Reply       string       `json:"reply"`
}

type storedTurn struct {
	Role      chat.Role `json:"role"`
	Text      string    `json:"text"`
	Reasoning string    `json:"reasoning,omitzero"`
	Calls     string    `json:"calls,omitzero"`
	Images    uint64    `json:"images,omitzero,string"`
}

func (o *outline) record() archive.Record {
	p := storedPrompt{
		Lineage: o.lineage, ID: o.id, Conversation: o.conversation,
		Model: o.Model, Weights: o.Weights, Layout: o.Layout, Template: o.Template, At: o.At, Stable: o.Stable, Computed: o.Computed, Moved: o.Moved,
		Opening: o.opening, System: o.system, Tools: o.tools, SortedTools: o.sortedTools, ToolNames: o.toolNames, Reply: o.Reply,
	}
	for _, t := range o.history {
		p.History = append(p.History, storedTurn{t.role, t.text, t.reasoning, t.calls, t.images})
	}
	if o.Base != nil {
		p.Tokens = o.Tokens
	}
	return archive.Record{Kind: archive.Prompts, Key: o.lineage.Key, Tokens: o.cachedAs(), Content: p, Bytes: o.bytes}
}

// restoredOutline has no Load, which thus differs from that of any later request.
func restoredOutline(owner archive.Owner, found archive.Found[storedPrompt]) *outline {
	p := found.Content
	owner.Namespace = found.Namespace
	o := &outline{
		Request: &Request{
			Owner: owner, Model: p.Model, Weights: p.Weights, Layout: p.Layout, Template: p.Template,
			At: p.At, Tokens: found.Tokens, Stable: p.Stable, Computed: p.Computed, Moved: p.Moved, Reply: p.Reply,
		},
		lineage: p.Lineage, id: p.ID, conversation: p.Conversation,
		opening: p.Opening, system: p.System, tools: p.Tools, sortedTools: p.SortedTools, toolNames: p.ToolNames,
	}
	if p.Tokens != nil {
		o.Tokens, o.Base = p.Tokens, found.Tokens
	}
	for _, t := range p.History {
		o.history = append(o.history, turn{t.Role, t.Text, t.Reasoning, t.Calls, t.Images})
	}
	o.cut()
	o.detach()
	return o
}

// numbering keeps the ids of one server's requests as they were, and gives new ones where those of two servers clash.
type numbering struct {
	last               int
	ids, conversations map[string]int
	isConversation     map[int]bool
}

// renumber takes a tenant's entries in the order of their keys.
func (n *numbering) renumber(s storedEntry) Entry {
	e := s.Entry
	e.ID = max(e.ID, n.last+1)
	n.last, n.ids[s.Lineage.Key] = e.ID, e.ID
	if n.conversations[s.Lineage.First] == 0 {
		if e.ID != s.Entry.ID || n.isConversation[e.Conversation] {
			e.Conversation = e.ID
		}
		n.conversations[s.Lineage.First], n.isConversation[e.Conversation] = e.Conversation, true
	}
	e.Conversation = n.conversations[s.Lineage.First]
	if d := e.Divergence; d != nil {
		d.Request = cmp.Or(n.ids[s.Against], d.Request)
	}
	return e
}

// lastID returns the id of a tenant's latest request. The first time, it reads the tenant's history from the archive.
// It belongs to the turn that is under way.
func (l *Log) lastID(owner archive.Owner) int {
	if id, known := l.counts.Get(owner.Share(), owner.Tenant); known {
		return id
	}
	entries, entriesErr := archive.List[storedEntry](l.archive, archive.Entries, owner.Tenant)
	prompts, promptsErr := archive.List[storedPrompt](l.archive, archive.Prompts, owner.Tenant)
	if err := cmp.Or(entriesErr, promptsErr); err != nil {
		slog.Warn("cannot read the history of requests", "cause", err)
	}
	// An erase does not say whether its tenant is a guest.
	owner.IsGuest = owner.IsGuest || len(entries) > 0 && entries[0].IsGuest || len(prompts) > 0 && prompts[0].IsGuest
	slices.SortFunc(entries, func(a, b archive.Found[storedEntry]) int {
		return cmp.Compare(a.Content.Lineage.Key, b.Content.Lineage.Key)
	})
	n := numbering{ids: map[string]int{}, conversations: map[string]int{}, isConversation: map[int]bool{}}
	for _, found := range entries {
		e := n.renumber(found.Content)
		e.Owner, e.key = archive.Owner{Tenant: owner.Tenant, Namespace: found.Namespace, IsGuest: owner.IsGuest}, found.Content.Lineage.Key
		l.keep(e)
	}
	for _, found := range prompts {
		o := restoredOutline(owner, found)
		o.id, o.conversation = cmp.Or(n.ids[o.lineage.Key], o.id), cmp.Or(n.conversations[o.lineage.First], o.conversation)
		n.last = max(n.last, o.id)
		l.memory.add(o)
	}
	l.counts.Put(owner.Share(), owner.Tenant, n.last)
	return n.last
}
