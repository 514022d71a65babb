package chat

import (
	"crypto/sha256"
	"fmt"

	"simmer/server/internal/archive"
	"simmer/server/internal/volatile"
)

// open returns what the model sees of a system prompt that is new to its conversation. If another conversation of the
// namespace had it under another clock, that is the one, which is cached, and a note on the newest message tells the time.
func (p *Pinner) open(owner archive.Owner, system string, newest int, learn bool) (seen string, notes *note) {
	timeless := volatile.WithoutClock(system)
	if timeless == system {
		return system, nil
	}
	// The shared prompt is kept as the one turn of a history that no conversation can have.
	key := sha256.Sum256(fmt.Appendf(nil, "any clock %q %s", owner.Namespace, timeless))
	shared := p.firstKnown(owner, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	// Another request may have come meanwhile.
	if held, known := p.turns.Get(owner.Share(), key); known {
		shared = held.turns
	}
	seen = system
	if len(shared) > 0 {
		if next, isVolatile := shared[0].next(system, newest); isVolatile {
			seen, notes = next.seen, next.notes
		}
	}
	// It is stored at each use, since the archive drops its oldest files.
	if learn {
		p.put(owner, key, pinnedTurn{seen: seen, sent: seen}, nil)
	}
	return seen, notes
}
