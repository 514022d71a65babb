// Package held lists the conversations that the cache has of a model, and erases them. It goes by the cached tokens alone,
// so the list is true after a restart too, and nothing more is stored for it.
package held

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"sync"

	"simmer/llama"
	"simmer/server/internal/saved"
	"simmer/slots"
)

// Conversation is every cached prompt that is the same up to the first reply to a user, or else one path of tokens.
type Conversation struct {
	slots.Held
	Model string
	// Title is the first words of its first question.
	Title string
}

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
	const titleTokens = 96
	titles := map[string]string{}
	found, err := l.scheduler.Held(ctx, slots.Survey{Picks: picks, Identify: func(namespace string, tokens []llama.Token) string {
		id, _ := l.identify(namespace, tokens)
		if _, isKnown := titles[id]; !isKnown {
			titles[id] = firstWords(l.slots.Model.Template.FirstQuestion(tokens, titleTokens))
		}
		return id
	}})
	conversations := make([]Conversation, len(found))
	for i, held := range found {
		conversations[i] = Conversation{held, l.slots.Model.Name(), titles[held.ID]}
	}
	return conversations, err
}

// identify returns the opening too, if the tokens have one.
func (l *List) identify(namespace string, tokens []llama.Token) (id string, opening []llama.Token) {
	if opening = l.slots.Model.Template.Opening(tokens); opening != nil {
		tokens = opening
	}
	encoded, _ := binary.Append([]byte(l.slots.Model.Name()+"\n"+namespace+"\n"), binary.LittleEndian, tokens) // they have a fixed size
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8]), opening
}

func firstWords(text string) string {
	const mostRunes = 80
	title := []rune(strings.Join(strings.Fields(strings.ToValidUTF8(text, "")), " "))
	if len(title) > mostRunes {
		return string(title[:mostRunes-1]) + "…"
	}
	return string(title)
}

// Erase takes a conversation out of every tier, and reports whether picks had one with that id. The caller holds the model.
func (l *List) Erase(ctx context.Context, id string, picks Picker) (found bool, err error) {
	var erased slots.Conversation
	var in string
	_, err = l.scheduler.Held(ctx, slots.Survey{Picks: picks, Identify: func(namespace string, tokens []llama.Token) string {
		own, opening := l.identify(namespace, tokens)
		if own == id && !found {
			found, in, erased.Paths = true, namespace, [][]llama.Token{slices.Clone(tokens)}
			if opening != nil {
				erased.Openings = [][]llama.Token{slices.Clone(opening)}
			}
		}
		return own
	}})
	if err != nil || !found {
		return false, err
	}
	return true, l.slots.EraseConversation(ctx, in, erased)
}

// Close follows that of the scheduler, and comes before the model is freed.
func (l *List) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.left, _ = l.survey(context.Background(), func(string, string) bool { return true }) // it fails only when its context ends
	l.slots, l.scheduler = nil, nil
}
