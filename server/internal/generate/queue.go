package generate

import (
	"sync"

	"simmer/server/internal/output"
)

// eventQueue takes events from the scheduler's goroutine to a handler's. It never blocks,
// and allocates only while the handler falls further behind than it has before.
type eventQueue struct {
	// ready has a value if there may be events.
	ready chan struct{}

	mu sync.Mutex
	// filling is written while the handler reads taken.
	filling, taken eventBatch
}

// eventBatch holds events, and the slices that they point into.
type eventBatch struct {
	events []Event
	parts  []output.Event
	odds   []odds
	// entries is the sum of the events' entries.
	entries int
}

func newEventQueue() *eventQueue { return &eventQueue{ready: make(chan struct{}, 1)} }

// put copies an event, and returns how many entries are unread.
func (q *eventQueue) put(event Event) (unread int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := &q.filling
	b.parts, b.odds = append(b.parts, event.parts...), append(b.odds, event.odds...)
	event.parts, event.odds = b.parts[len(b.parts)-len(event.parts):], b.odds[len(b.odds)-len(event.odds):]
	b.events, b.entries = append(b.events, event), b.entries+event.entries()
	select {
	case q.ready <- struct{}{}:
	default:
	}
	return b.entries
}

// take returns the unread events, which are valid until the next take.
func (q *eventQueue) take() []Event {
	q.mu.Lock()
	defer q.mu.Unlock()
	spent := q.taken
	q.taken, q.filling = q.filling, eventBatch{events: spent.events[:0], parts: spent.parts[:0], odds: spent.odds[:0]}
	return q.taken.events
}
