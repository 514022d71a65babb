// Package bounded has a store whose memory no client's input can grow past a number of bytes.
package bounded

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// entryBytes is about what the LRU's list and map take for an entry with a key and a value of a few words.
const entryBytes = 256

// LRU drops the least recently used entries to stay within its bytes. It is safe for concurrent use.
type LRU[K comparable, V any] struct {
	size     func(K, V) int
	maxBytes int

	mu      sync.Mutex
	entries *simplelru.LRU[K, V]
	bytes   int
}

// NewLRU takes a function that gives the bytes that a key and its value point to. Those must not change while they are stored.
func NewLRU[K comparable, V any](maxBytes int, size func(K, V) int) *LRU[K, V] {
	c := &LRU[K, V]{maxBytes: maxBytes, size: func(key K, value V) int { return entryBytes + size(key, value) }}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(key K, value V) { c.bytes -= c.size(key, value) }) // fails only for a size below 1
	return c
}

// Get returns a key's value, and counts that as a use.
func (c *LRU[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.Get(key)
}

// Peek is Get that does not count as a use.
func (c *LRU[K, V]) Peek(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.Peek(key)
}

// Put replaces a key's value. It leaves out one that would not fit on its own, rather than evict all others for nothing.
func (c *LRU[K, V]) Put(key K, value V) {
	size := c.size(key, value)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	if size > c.maxBytes {
		return
	}
	c.entries.Add(key, value)
	for c.bytes += size; c.bytes > c.maxBytes; {
		c.entries.RemoveOldest()
	}
}

// Remove drops a key's value, if there is one.
func (c *LRU[K, V]) Remove(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
}

// Clear drops all entries.
func (c *LRU[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Purge()
}

// Oldest returns the least recently used entry.
func (c *LRU[K, V]) Oldest() (K, V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.GetOldest()
}

// Len is the number of entries.
func (c *LRU[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries.Len()
}

// Snapshot returns all entries, and does not count as a use.
func (c *LRU[K, V]) Snapshot() map[K]V {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := make(map[K]V, c.entries.Len())
	for _, key := range c.entries.Keys() {
		all[key], _ = c.entries.Peek(key)
	}
	return all
}

// Bytes is the memory that the entries take.
func (c *LRU[K, V]) Bytes() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}
