package server

import (
	"context"
	"fmt"
	"maps"

	"simmer/server/internal/tenant"
)

// Person is someone with a named key.
type Person struct {
	Name, Key string
	// IsAdmin may change the server, and see everyone's counts.
	IsAdmin bool
	// Weight is the person's share of a busy server; 0 means 1.
	Weight float64
	// MaxRequests is the most that run or wait at once; 0 means no limit.
	MaxRequests int
	// Models are the names or aliases of those that the person may use, or empty for all.
	Models []string
}

// HasKeys is true of a server that requires a key. No later SetKeys changes that.
func (o Options) HasKeys() bool { return len(o.APIKeys)+len(o.People) > 0 }

// keyring is the keys that are accepted. It never changes: keys.replace makes another.
// Keys are found by their hashes, so the time that takes tells nothing of a key.
type keyring struct {
	holders map[string]*holder
	// names has those of revoked keys too.
	names map[string]string
	// unnamed counts the keys that have been given a number for a name.
	unnamed int
}

// holder is whom an accepted key stands for.
type holder struct {
	tenant.Person
	// cacheKey finds the person's cache.
	cacheKey string
	// accepted ends when the key is revoked.
	accepted context.Context
	revoke   context.CancelFunc
}

// hashOf is the tenant.Name of a key that has a cache of its own.
func hashOf(key string) string { return CacheNamespace(key, "") }

// replace is described at Server.SetKeys.
func (k *keys) replace(unnamed []string, people []Person) {
	old := k.ring.Load()
	next := &keyring{holders: map[string]*holder{}, names: maps.Clone(old.names), unnamed: old.unnamed}
	add := func(p Person) {
		h := &holder{Person: tenant.Person{
			Name: p.Name, IsAdmin: p.IsAdmin, Weight: p.Weight, MaxRequests: p.MaxRequests, Models: p.Models, Account: k.usage.Account(p.Name),
		}}
		if !k.shareOneCache {
			h.cacheKey = p.Key
		}
		hash := hashOf(p.Key)
		if kept := old.holders[hash]; kept != nil {
			h.accepted, h.revoke = kept.accepted, kept.revoke
		} else {
			h.accepted, h.revoke = context.WithCancel(context.Background())
		}
		next.holders[hash], next.names[hash] = h, p.Name
	}
	for _, key := range unnamed {
		name, known := next.names[hashOf(key)]
		if !known {
			next.unnamed++
			name = fmt.Sprintf("key#%d", next.unnamed) // no name in a file has a #
		}
		add(Person{Name: name, Key: key, IsAdmin: true})
	}
	for _, p := range people {
		add(p)
	}
	k.ring.Store(next)
	for hash, h := range old.holders {
		if next.holders[hash] == nil {
			h.revoke()
		}
	}
}

// nameOf returns the name of the person whose tenant.Name that is, or "" if there is none, as with a shared cache.
func (k *keys) nameOf(tenantName string) string { return k.ring.Load().names[tenantName] }
