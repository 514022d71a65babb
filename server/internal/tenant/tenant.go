// Package tenant says whom a request comes from, and which part of the cache is theirs.
package tenant

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

// identity is who a request comes from.
type identity struct {
	sum     [sha256.Size]byte
	isGuest bool
	// ownSalt is set where strangers share the tenant. It stands in for a missing cache_salt, for this request alone.
	ownSalt string
}

type identityKey struct{}

func identityOf(ctx context.Context) identity {
	t, _ := ctx.Value(identityKey{}).(identity)
	return t
}

// WithKey notes the API key that a request was accepted with.
func WithKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, identityKey{}, identity{sum: sha256.Sum256([]byte(key))})
}

// AsGuest moves a request from its key's tenant to that of its key and a web site. If the site is anonymous, so that
// anyone can pass for it, only requests with a cache_salt are cached.
func AsGuest(ctx context.Context, site string, isAnonymous bool) context.Context {
	// No header holds a NUL, so no key has this sum.
	guest := identity{sum: sha256.Sum256([]byte(Name(ctx) + "\x00" + site)), isGuest: true}
	if isAnonymous {
		guest.ownSalt = rand.Text()
	}
	return context.WithValue(ctx, identityKey{}, guest)
}

// IsGuest is true of a request that may come from any web site, and so must learn nothing of other tenants.
func IsGuest(ctx context.Context) bool { return identityOf(ctx).isGuest }

// Name stands for a request's API key and site, and does not give them away.
func Name(ctx context.Context) string { return Salted(ctx, "") }

// Salted is Name with a cache_salt. It suits what is found by an identifier that cannot be guessed.
func Salted(ctx context.Context, salt string) string {
	t := identityOf(ctx)
	sum := sha256.Sum256(append(t.sum[:], salt...))
	return hex.EncodeToString(sum[:])
}

// Owner is a hash of a request's tenant, or zero for the one of a server that tells no keys apart.
func Owner(ctx context.Context) (owner [sha256.Size]byte) {
	if name := Name(ctx); name != Name(WithKey(ctx, "")) {
		owner = sha256.Sum256([]byte(name))
	}
	return owner
}

// Namespace names the part of the cache for a request's tenant and salt. All that is found by its content goes under one.
func Namespace(ctx context.Context, salt string) string {
	if salt == "" {
		salt = identityOf(ctx).ownSalt
	}
	return Salted(ctx, salt)
}

// CanCache is false if no later request could find the state of one with this salt.
func CanCache(ctx context.Context, salt string) bool {
	return salt != "" || identityOf(ctx).ownSalt == ""
}
