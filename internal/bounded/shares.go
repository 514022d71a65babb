package bounded

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Shares keeps entries in named shares under common bounds. Past one, the share that takes most of it loses its least
// recently used entry. So a share can use all that is free, but cannot push another below an equal part.
// It is not safe for concurrent use.
type Shares[K comparable, V any] struct {
	maxEntries, maxBytes int
	hold, release        func(V) int

	shares         map[string]*share[K, V]
	entries, bytes int
}

type share[K comparable, V any] struct {
	*simplelru.LRU[K, V]
	bytes int
}

// NewShares takes a function that gives the bytes that a value points to. Those must not change while it is stored.
func NewShares[K comparable, V any](maxEntries, maxBytes int, size func(V) int) *Shares[K, V] {
	withEntry := func(value V) int { return entryBytes + size(value) }
	return NewOverlappingShares[K](maxEntries, maxBytes, withEntry, withEntry)
}

// NewOverlappingShares is for values that have memory in common with others of their share.
// hold gives the bytes that a value adds as it comes, and release those that it frees as it goes.
func NewOverlappingShares[K comparable, V any](maxEntries, maxBytes int, hold, release func(V) int) *Shares[K, V] {
	return &Shares[K, V]{maxEntries: maxEntries, maxBytes: maxBytes, hold: hold, release: release, shares: map[string]*share[K, V]{}}
}

// Get returns a key's value, and counts that as a use.
func (s *Shares[K, V]) Get(name string, key K) (value V, found bool) {
	if own := s.shares[name]; own != nil {
		return own.Get(key)
	}
	return value, false
}

// Put replaces a key's value.
func (s *Shares[K, V]) Put(name string, key K, value V) {
	s.Remove(name, key)
	own := s.shares[name]
	if own == nil {
		own = s.newShare(name)
	}
	own.Add(key, value)
	s.count(own, 1, s.hold(value))
	for s.bytes > s.maxBytes {
		s.largest(func(other *share[K, V]) int { return other.bytes }).RemoveOldest()
	}
	for s.entries > s.maxEntries {
		s.largest((*share[K, V]).Len).RemoveOldest()
	}
}

func (s *Shares[K, V]) newShare(name string) *share[K, V] {
	own := &share[K, V]{}
	own.LRU, _ = simplelru.NewLRU(math.MaxInt, func(_ K, value V) { // fails only for a size below 1
		s.count(own, -1, -s.release(value))
		if own.Len() == 0 {
			delete(s.shares, name)
		}
	})
	s.shares[name] = own
	return own
}

func (s *Shares[K, V]) count(own *share[K, V], entries, bytes int) {
	own.bytes += bytes
	s.bytes += bytes
	s.entries += entries
}

func (s *Shares[K, V]) largest(size func(*share[K, V]) int) (largest *share[K, V]) {
	for _, other := range s.shares {
		if largest == nil || size(other) > size(largest) {
			largest = other
		}
	}
	return largest
}

// Remove drops a key's value, and reports whether there was one.
func (s *Shares[K, V]) Remove(name string, key K) bool {
	own := s.shares[name]
	return own != nil && own.Remove(key)
}

// RemoveOldest drops and returns the least recently used value of a share, which must have one.
func (s *Shares[K, V]) RemoveOldest(name string) V {
	_, value, _ := s.shares[name].RemoveOldest()
	return value
}

// Values returns those of a share, least recently used first.
func (s *Shares[K, V]) Values(name string) []V {
	if own := s.shares[name]; own != nil {
		return own.Values()
	}
	return nil
}

// Count is the number of entries in a share.
func (s *Shares[K, V]) Count(name string) int {
	if own := s.shares[name]; own != nil {
		return own.Len()
	}
	return 0
}

// Bytes is the memory that the entries take.
func (s *Shares[K, V]) Bytes() int { return s.bytes }
