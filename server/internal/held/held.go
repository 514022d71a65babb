// Package held lists the conversations that the cache has of a model, and erases them. It goes by the cached tokens alone,
// so the list is true after a restart too, and nothing more is stored for it.
package held

import (
	"context"
	"os"
	"slices"
	"sync"

	"simmer/server/internal/explain"
	"simmer/server/internal/saved"
	"simmer/slots"
)

// Conversation is the parts that belong together.
type Conversation struct {
	slots.Held
	Model string
	// Title is the first words of its first question.
	Title string
	// partIDs has ID, and any that it had in an earlier list.
	partIDs []string
}

// HasID is also true of an ID that the conversation had before its latest turns.
func (c Conversation) HasID(id string) bool { return slices.Contains(c.partIDs, id) }

// Picker chooses conversations. It must not block.
type Picker = func(namespace, tenant string) bool

// List has those of one load of a model. It is safe for concurrent use.
type List struct {
	// mu keeps the model's vocabulary from being freed under a caller who does not hold the model.
	mu sync.RWMutex
	// slots and scheduler are nil after Close. left is then what was on disk.
	slots     *saved.Slots
	scheduler *slots.Scheduler
	left      []Conversation
}

// NewList returns that of a loaded model.
func NewList(saved *saved.Slots, scheduler *slots.Scheduler) *List {
	return &List{slots: saved, scheduler: scheduler}
}

// Get returns conversations, the latest first. It neither needs the model in memory, nor keeps it there.
func (l *List) Get(ctx context.Context, picks Picker) ([]Conversation, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.scheduler != nil {
		return l.survey(ctx, picks)
	}
	return slices.DeleteFunc(slices.Clone(l.left), func(c Conversation) bool { return !picks(c.Namespace, c.Tenant) || !exists(c.File) }), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// survey needs mu.
func (l *List) survey(ctx context.Context, picks Picker) ([]Conversation, error) {
	// Agents put pages of context before the question.
	const titleTokens = 8192
	found, all, err := l.find(ctx, picks)
	partIDs := map[string][]string{}
	for id, p := range all.byID {
		partIDs[p.first().id] = append(partIDs[p.first().id], id)
	}
	conversations := make([]Conversation, len(found))
	for i, held := range found {
		title := explain.Title(l.slots.Model.Template.FirstQuestion(all.byID[held.ID].tokens, titleTokens))
		conversations[i] = Conversation{held, all.model, title, partIDs[held.ID]}
	}
	return conversations, err
}

func (l *List) find(ctx context.Context, picks Picker) ([]slots.Held, parts, error) {
	all := parts{model: l.slots.Model.Name(), firstTurns: l.slots.Model.Template.FirstTurns, byID: map[string]*part{}}
	found, err := l.scheduler.Held(ctx, slots.Survey{Picks: picks, Identify: all.identify, Join: all.join})
	return found, all, err
}

// Erase takes a conversation out of every tier, and reports whether picks had one with that id. The caller holds the model.
func (l *List) Erase(ctx context.Context, id string, picks Picker) (found bool, err error) {
	_, all, err := l.find(ctx, picks)
	named := all.byID[id]
	if err != nil || named == nil {
		return false, err
	}
	return true, l.slots.EraseConversation(ctx, named.namespace, all.conversationOf(named))
}

// Close follows that of the scheduler, and comes before the model is freed.
func (l *List) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left, _ = l.survey(context.Background(), func(string, string) bool { return true }) // it fails only when its context ends
	l.slots, l.scheduler = nil, nil
}
