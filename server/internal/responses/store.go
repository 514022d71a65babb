package responses

import (
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxStoredResponses = 4096
	maxStoredBytes     = 128 << 20
)

// record is a stored response.
type record struct {
	owner caller
	body  []byte
	last  *link
}

// link is one exchange of a conversation, shared by all the responses that follow it. Only holders ever changes.
type link struct {
	previous *link
	exchange []byte
	// holders counts the records, and the held links, that point to it.
	holders int
}

// chain returns the conversation up to and including l.
func (l *link) chain() (links []*link) {
	for ; l != nil; l = l.previous {
		links = append(links, l)
	}
	slices.Reverse(links)
	return links
}

// store keeps the most recently used responses.
//
//   - A link outlives its own record for as long as a later one needs it, so a stored conversation is always whole.
//   - bytes is the size of every record's body and of every held link, each counted once.
type store struct {
	mu              sync.Mutex
	records         *simplelru.LRU[string, record]
	bytes, maxBytes int
}

func newStore(maxResponses, maxBytes int) *store {
	s := &store{maxBytes: maxBytes}
	s.records, _ = simplelru.NewLRU(max(1, maxResponses), s.release) // fails only for a size below 1
	return s
}

// put leaves out a response that would not fit on its own, rather than evict all others for nothing.
func (s *store) put(id string, r record) {
	size := cap(r.body)
	for l := r.last; l != nil; l = l.previous {
		size += cap(l.exchange)
	}
	if size > s.maxBytes {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold(r)
	s.records.Add(id, r)
	for s.bytes > s.maxBytes {
		s.records.RemoveOldest()
	}
}

// size adds the bookkeeping, which the number of records bounds, to bytes.
func (s *store) size() int {
	const recordBytes = 448
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bytes + recordBytes*s.records.Len()
}

func (s *store) get(key, id string) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.has(key, id) {
		return record{}, false
	}
	return s.records.Get(id)
}

func (s *store) remove(key, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.has(key, id) && s.records.Remove(id)
}

func (s *store) has(key, id string) bool {
	r, found := s.records.Peek(id)
	return found && r.owner.key == key
}

// hold also takes back links that were released while the response was being generated.
func (s *store) hold(r record) {
	s.bytes += cap(r.body)
	for l := r.last; l != nil; l = l.previous {
		if l.holders++; l.holders > 1 {
			return
		}
		s.bytes += cap(l.exchange)
	}
}

func (s *store) release(_ string, r record) {
	s.bytes -= cap(r.body)
	for l := r.last; l != nil; l = l.previous {
		if l.holders--; l.holders > 0 {
			return
		}
		s.bytes -= cap(l.exchange)
	}
}
