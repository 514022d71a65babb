package server

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"

	"simmer/server/internal/tenant"
	"simmer/server/internal/usage"
	"simmer/server/internal/wire"
)

var (
	errInvalidKey = &wire.Error{Status: http.StatusUnauthorized, Message: "Invalid API Key"}
	errRevoked    = &wire.Error{Status: http.StatusUnauthorized, Message: "Invalid API Key: it was revoked while the request ran"}
)

// keys tells whom a request's key stands for, and logs those that it refuses. It is safe for concurrent use.
type keys struct {
	// areRequired stays as it was at the start, so a server that had keys never opens.
	areRequired, shareOneCache bool
	usage                      *usage.Ledger
	log                        *slog.Logger

	ring    atomic.Pointer[keyring]
	refused refusedKeys
}

func newKeys(options Options, ledger *usage.Ledger) *keys {
	k := &keys{areRequired: options.HasKeys(), shareOneCache: options.SharedCache, usage: ledger, log: options.Log}
	k.ring.Store(&keyring{names: map[string]string{}})
	k.replace(options.APIKeys, options.People)
	return k
}

// givenKeys returns the keys in a request's headers.
func givenKeys(r *http.Request) (given []string) {
	bearer := r.Header.Get("Authorization")
	if scheme, token, ok := strings.Cut(bearer, " "); ok && strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(token)
	}
	for _, key := range []string{bearer, r.Header.Get("X-Api-Key")} {
		if key != "" {
			given = append(given, key)
		}
	}
	return given
}

// authenticate returns nil if the request has no key that is accepted.
// Without keys, the dummy ones that clients must send all count as the same.
func (k *keys) authenticate(r *http.Request) *holder {
	if !k.areRequired {
		return &holder{Person: tenant.Person{IsAdmin: true, Account: k.usage.Account("")}, accepted: context.Background()}
	}
	holders := k.ring.Load().holders
	for _, key := range givenKeys(r) {
		if h := holders[hashOf(key)]; h != nil {
			return h
		}
	}
	return nil
}

// untilRevoked makes run end when the key is revoked.
func (h *holder) untilRevoked(run func(*http.Request) error) func(*http.Request) error {
	return func(r *http.Request) error {
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		defer context.AfterFunc(h.accepted, func() { cancel(errRevoked) })()
		err := run(r.WithContext(ctx))
		if err != nil && errors.Is(context.Cause(ctx), errRevoked) {
			return errRevoked
		}
		return err
	}
}
