package responses

import (
	"slices"
	"sync"

	"simmer/internal/bounded"
	"simmer/server/internal/archive"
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
	// follows is the id of the response that it continues, and prompt the last of the tokens by which an erase finds it.
	follows string
	prompt  *link
}

// link is one exchange of a conversation, or some tokens of its prompt, shared by all the responses that follow it.
// Only holders ever changes.
type link struct {
	previous *link
	exchange []byte
	tokens   []int32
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

func (l *link) bytes() int { return cap(l.exchange) + 4*cap(l.tokens) }

// linkPrompt shares the links that a prompt has in common with an earlier one, which may be nil.
// Else a conversation would take memory by the square of its length.
func linkPrompt(tokens []int32, earlier *link) (last *link) {
	// A template may spell the end of a prompt otherwise in the next turn.
	const endTokens = 32
	for _, l := range earlier.chain() {
		if len(l.tokens) > len(tokens) || !slices.Equal(l.tokens, tokens[:len(l.tokens)]) {
			break
		}
		last, tokens = l, tokens[len(l.tokens):]
	}
	end := max(0, len(tokens)-endTokens)
	for _, part := range [][]int32{tokens[:end], tokens[end:]} {
		if len(part) > 0 {
			last = &link{previous: last, tokens: slices.Clone(part)}
		}
	}
	return last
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
	for _, l := range slices.Concat(r.last.chain(), r.prompt.chain()) {
		bytes += l.bytes()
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

// inNamespace returns a tenant's records that were made with one salt.
func (s *store) inNamespace(tenant, namespace string) (records []record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, share := range archive.SharesOf(tenant) {
		records = append(records, s.records.Values(share)...)
	}
	return slices.DeleteFunc(records, func(r record) bool { return r.owner.key != tenant || r.owner.keyAndSalt != namespace })
}

func hold(r record) int    { return r.last.hold() + r.prompt.hold() + recordBytes + cap(r.body) }
func release(r record) int { return r.last.release() + r.prompt.release() + recordBytes + cap(r.body) }

// hold also takes back links that were released while the response was being generated.
func (l *link) hold() (bytes int) {
	for ; l != nil; l = l.previous {
		if l.holders++; l.holders > 1 {
			break
		}
		bytes += l.bytes()
	}
	return bytes
}

func (l *link) release() (bytes int) {
	for ; l != nil; l = l.previous {
		if l.holders--; l.holders > 0 {
			break
		}
		bytes += l.bytes()
	}
	return bytes
}
