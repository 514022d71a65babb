package chat

import (
	"cmp"
	"slices"

	"simmer/server/internal/archive"
)

// storedTurn is a pinnedTurn in the archive.
type storedTurn struct {
	// Seen is left out if it is Sent.
	Seen    string `json:"seen,omitzero"`
	Sent    string `json:"sent"`
	Changed []int  `json:"changed,omitempty"`
	// Notes are newest first.
	Notes []storedNote `json:"notes,omitempty"`
}

type storedNote struct {
	Message int    `json:"message"`
	Text    string `json:"text"`
}

// maxStoredTurnsBytes leaves the archive room for other histories beside one that many conversations open with.
const maxStoredTurnsBytes = 1 << 20

// storeTurns needs mu, so that the latest turns are written last.
func (p *Pinner) storeTurns(owner archive.Owner, key historyKey, turns []pinnedTurn) {
	var stored []storedTurn
	bytes := 0
	for i, turn := range turns {
		if turn.inMemoryOnly || bytes > maxStoredTurnsBytes {
			continue
		}
		s := storedTurn{Sent: turn.sent, Changed: turn.changed}
		if turn.seen != turn.sent {
			s.Seen = turn.seen
		}
		for n := turn.notes; n != nil; n = n.earlier {
			s.Notes = append(s.Notes, storedNote{n.message, n.text})
		}
		stored = append(stored, s)
		bytes += pinnedBytes(turns[i : i+1])
	}
	p.archive.Put(owner, archive.Record{Kind: archive.Stabilized, Key: string(key[:]), Content: stored, Bytes: bytes})
}

// readTurns returns the turns of the first history that the archive has.
func (p *Pinner) readTurns(owner archive.Owner, keys []historyKey) (turns []pinnedTurn) {
	// A conversation that has had more replies elsewhere is not worth a search for each.
	const mostSearched = 16
	var names []string
	for _, key := range keys[:min(len(keys), mostSearched)] {
		names = append(names, string(key[:]))
	}
	found, _ := archive.Find[[]storedTurn](p.archive, archive.Stabilized, owner.Tenant, names...) // without it, the prompt goes as it was sent
	if found == nil {
		return nil
	}
	for _, s := range found.Content {
		turn := pinnedTurn{seen: cmp.Or(s.Seen, s.Sent), sent: s.Sent, changed: s.Changed}
		for _, n := range slices.Backward(s.Notes) {
			turn.notes = &note{n.Message, n.Text, turn.notes}
		}
		turns = append(turns, turn)
	}
	return turns
}

// KeepOffDisk keeps what a namespace has pinned so far from being written again, since some of it may have been erased.
// A conversation that goes on writes its next turn.
func (p *Pinner) KeepOffDisk(tenant, namespace string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, share := range archive.SharesOf(tenant) {
		// All are put back, which keeps their order.
		for _, h := range p.turns.Values(share) {
			if h.namespace == namespace {
				h.turns = slices.Clone(h.turns)
				for i := range h.turns {
					h.turns[i].inMemoryOnly = true
				}
			}
			p.turns.Put(share, h.key, h)
		}
	}
}
