package responses

import (
	"slices"
	"sync"

	"simmer/internal/bounded"
)

const (
	maxStoredResponses = 4096
	maxStoredBytes     = 128 << 20
)

// record is a stored response.
type record struct {
	id    string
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

// store keeps the most recently used responses in memory.
//
//   - A link outlives its own record for as long as a later one needs it, so a stored conversation is always whole.
//   - A share's bytes are the size of every record's body and of every held link, each counted once.
type store struct {
	mu       sync.Mutex
	records  *bounded.Shares[recordKey, record]
	maxBytes int
}

type recordKey struct{ key, id string }

// recordBytes is about what the bookkeeping of a record takes.
const recordBytes = 512

func newStore(maxResponses, maxBytes int) *store {
	return &store{records: bounded.NewOverlappingShares[recordKey](maxResponses, maxBytes, hold, release), maxBytes: maxBytes}
}

// put leaves out a response that would not fit on its own, rather than evict all others for nothing.
func (s *store) put(r record) {
	if r.wholeBytes() > s.maxBytes {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records.Put(r.owner.share, recordKey{r.owner.key, r.id}, r)
}

// wholeBytes counts all of the conversation.
func (r record) wholeBytes() int {
	bytes := recordBytes + cap(r.body)
	for l := r.last; l != nil; l = l.previous {
		bytes += cap(l.exchange)
	}
	return bytes
}

func (s *store) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records.Bytes()
}

func (s *store) get(who caller, id string) (record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records.Get(who.share, recordKey{who.key, id})
}

func (s *store) remove(who caller, id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records.Remove(who.share, recordKey{who.key, id})
}

// hold also takes back links that were released while the response was being generated.
func hold(r record) (bytes int) {
	for l := r.last; l != nil; l = l.previous {
		if l.holders++; l.holders > 1 {
			break
		}
		bytes += cap(l.exchange)
	}
	return bytes + recordBytes + cap(r.body)
}

func release(r record) (bytes int) {
	for l := r.last; l != nil; l = l.previous {
		if l.holders--; l.holders > 0 {
			break
		}
		bytes += cap(l.exchange)
	}
	return bytes + recordBytes + cap(r.body)
}
