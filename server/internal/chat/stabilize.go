package chat

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"simmer/internal/bounded"
	"simmer/server/internal/archive"
	"simmer/server/internal/volatile"
)

// SortTools returns the tools in order of name, with their schemas' keys sorted.
func SortTools(tools []Function) []Function {
	sorted := slices.Clone(tools)
	for i := range sorted {
		sorted[i].Parameters = bytes.Clone(sorted[i].Parameters)
		_ = sorted[i].Parameters.Format(jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	slices.SortStableFunc(sorted, func(a, b Function) int { return cmp.Compare(a.Name, b.Name) })
	return sorted
}

// Pinner keeps the lines of a system prompt that change between turns as they were first seen, and
// gives their current values at the end of the newest message. It is safe for concurrent use.
type Pinner struct {
	archive *archive.Archive

	mu sync.Mutex
	// turns holds the requests that were sent with each history, newest first. A request takes
	// its state from the turn that it continues, so a retry, an edit or a side request disturbs nothing.
	turns *bounded.Shares[historyKey, pinnedHistory]
}

type historyKey = [sha256.Size]byte

type pinnedHistory struct {
	key       historyKey
	namespace string
	turns     []pinnedTurn
}

type pinnedTurn struct {
	// seen is the system prompt that the model got, and sent the one in the request.
	seen, sent string
	// changed holds the numbers of the lines that differed from the turn before.
	changed []int
	// notes holds what was added to the messages. It stays there, or the next turn would lose its prefix.
	notes *note
	// inMemoryOnly keeps it out of the archive when a turn of another conversation with the same history is stored.
	inMemoryOnly bool
}

type note struct {
	message int
	text    string
	earlier *note
}

const (
	maxTurnsPerHistory = 64
	maxPinnedBytes     = 64 << 20
	noteHeading        = "Current values of the system prompt's lines that have changed:\n"
)

// pinnedBytes counts what turns share once for each, since any of them may be the last to keep it.
func pinnedBytes(turns []pinnedTurn) (bytes int) {
	const turnBytes, noteBytes = 80, 32
	for _, turn := range turns {
		bytes += turnBytes + len(turn.sent) + 8*cap(turn.changed)
		if turn.seen != turn.sent {
			bytes += len(turn.seen)
		}
		for n := turn.notes; n != nil; n = n.earlier {
			bytes += noteBytes + len(n.text)
		}
	}
	return bytes
}

// NewPinner returns a pinner that goes on from what the archive has, which may be nil.
func NewPinner(a *archive.Archive) *Pinner {
	const historyBytes = 192
	size := func(h pinnedHistory) int { return historyBytes + pinnedBytes(h.turns) }
	return &Pinner{archive: a, turns: bounded.NewShares[historyKey](math.MaxInt, maxPinnedBytes, size)}
}

// Bytes is the memory of what has been pinned.
func (p *Pinner) Bytes() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.turns.Bytes()
}

// Pin returns the messages that the model is to see. Unless learn is set, it only looks.
func (p *Pinner) Pin(owner archive.Owner, messages []Message, learn bool) []Message {
	system, history := SplitSystem(messages)
	if system == "" || len(history) == 0 || history[len(history)-1].Role == Assistant {
		return messages
	}
	// keys[i] stands for the first i messages.
	keys := []historyKey{sha256.Sum256([]byte(owner.Namespace))}
	for _, m := range history {
		keys = append(keys, sha256.Sum256(fmt.Appendf(nil, "%s%s\n%s", keys[len(keys)-1], m.Role, m.Text)))
	}
	var turn pinnedTurn
	previous, continues := nearestTurn(p.previousTurns(owner, keys, history), system)
	if continues {
		turn, continues = previous.next(system, len(history)-1)
	}
	if !continues {
		turn.sent = system
		turn.seen, turn.notes = p.open(owner, system, len(history)-1, learn)
	}
	if learn {
		p.remember(owner, keys[len(history)], turn)
	}
	for n := turn.notes; n != nil; n = n.earlier {
		history[n.message].Text = joinTexts(history[n.message].Text, n.text)
	}
	return slices.Insert(history, 0, Message{Role: System, Text: turn.seen})
}

// previousTurns returns the requests that the latest known reply in history may have answered.
func (p *Pinner) previousTurns(owner archive.Owner, keys []historyKey, history []Message) []pinnedTurn {
	var answered []historyKey
	for i, m := range slices.Backward(history) {
		if m.Role == Assistant {
			answered = append(answered, keys[i])
		}
	}
	return p.firstKnown(owner, answered...)
}

// firstKnown returns the turns of the first of some histories that is in memory or in the archive.
func (p *Pinner) firstKnown(owner archive.Owner, keys ...historyKey) []pinnedTurn {
	var held pinnedHistory
	p.mu.Lock()
	if at := slices.IndexFunc(keys, func(key historyKey) (known bool) {
		held, known = p.turns.Get(owner.Share(), key)
		return known
	}); at >= 0 {
		keys = keys[:at]
	}
	p.mu.Unlock()
	if stored := p.readTurns(owner, keys); stored != nil {
		return stored
	}
	return held.turns
}

func (p *Pinner) remember(owner archive.Owner, key historyKey, turn pinnedTurn) {
	turns := p.firstKnown(owner, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	// Another request may have come meanwhile.
	if held, known := p.turns.Get(owner.Share(), key); known {
		turns = held.turns
	}
	p.put(owner, key, turn, turns)
}

// put keeps a turn in front of the earlier ones of its history. It needs mu.
func (p *Pinner) put(owner archive.Owner, key historyKey, turn pinnedTurn, turns []pinnedTurn) {
	if turn.seen == turn.sent {
		turn.seen = turn.sent // one copy, as it is counted
	}
	turn.inMemoryOnly = owner.ModelHash == nil
	turns = slices.Concat([]pinnedTurn{turn}, turns[:min(len(turns), maxTurnsPerHistory-1)])
	for len(turns) > 1 && pinnedBytes(turns) > maxPinnedBytes/2 {
		turns = slices.Delete(turns, len(turns)-1, len(turns))
	}
	p.turns.Put(owner.Share(), key, pinnedHistory{key, owner.Namespace, turns})
	p.storeTurns(owner, key, turns)
}

// nearestTurn tells apart conversations that open alike, by the fewest changed lines.
func nearestTurn(turns []pinnedTurn, system string) (nearest pinnedTurn, found bool) {
	fewest := 0
	for _, turn := range turns {
		if changed, aligned := changedLines(turn.sent, system); aligned && (!found || len(changed) < fewest) {
			nearest, found, fewest = turn, true, len(changed)
		}
	}
	return nearest, found
}

func changedLines(old, now string) (changed []int, aligned bool) {
	before, after := strings.Split(old, "\n"), strings.Split(now, "\n")
	if len(before) != len(after) {
		return nil, false
	}
	for i := range after {
		if before[i] != after[i] {
			changed = append(changed, i)
		}
	}
	return changed, true
}

// next returns the turn that follows. After any change but a volatile one, that only says which lines have changed.
func (t pinnedTurn) next(system string, newest int) (_ pinnedTurn, isVolatile bool) {
	changed, aligned := changedLines(t.sent, system)
	if !aligned {
		return pinnedTurn{}, false
	}
	before, after := strings.Split(t.sent, "\n"), strings.Split(system, "\n")
	var values []string
	for _, i := range changed {
		value, isVolatile := currentValue(before[i], after[i], slices.Contains(t.changed, i))
		if !isVolatile {
			return pinnedTurn{changed: changed}, false
		}
		values = append(values, value)
	}
	// A line that has not changed since is as the latest note gave it.
	turn := pinnedTurn{seen: t.seen, sent: system, changed: changed, notes: t.notes}
	if values != nil {
		turn.notes = &note{newest, noteHeading + strings.Join(values, "\n"), t.notes}
	}
	return turn, true
}

// currentValue returns the text that tells of a changed line, if the change is
// volatile: by its look, or because the line changed in the turn before too.
func currentValue(old, now string, restless bool) (string, bool) {
	const longestLine, context = 300, 40
	spans, short := volatile.Changes(old, now)
	byLook := short && volatile.AreClocksOrIDs(spans)
	if len(now) <= longestLine {
		return now, byLook || short && restless
	}
	var excerpts []string
	for _, span := range spans {
		excerpts = append(excerpts, strings.ToValidUTF8(now[max(0, span.At-context):min(len(now), span.At+len(span.New)+context)], ""))
	}
	return strings.Join(excerpts, "\n"), byLook
}
