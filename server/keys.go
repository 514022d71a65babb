package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

var (
	errInvalidKey = &wire.Error{Status: http.StatusUnauthorized, Message: "Invalid API Key"}
	errRevoked    = &wire.Error{Status: http.StatusUnauthorized, Message: "Invalid API Key: it was revoked while the request ran"}
)

// givenKeys returns the keys in a request's headers.
func givenKeys(r *http.Request) (keys []string) {
	bearer := r.Header.Get("Authorization")
	if scheme, token, ok := strings.Cut(bearer, " "); ok && strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(token)
	}
	for _, key := range []string{bearer, r.Header.Get("X-Api-Key")} {
		if key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// authenticate returns nil if the request has no key that is accepted.
// Without keys, the dummy ones that clients must send all count as the same.
func (s *Server) authenticate(r *http.Request) *holder {
	if !s.options.HasKeys() {
		return &holder{Person: tenant.Person{IsAdmin: true, Account: s.usage.Account("")}, accepted: context.Background()}
	}
	holders := s.keyring.Load().holders
	for _, key := range givenKeys(r) {
		if h := holders[hashOf(key)]; h != nil {
			return h
		}
	}
	return nil
}

// identify notes a request's tenant and person. The holder may be nil.
func (s *Server) identify(r *http.Request, h *holder) *http.Request {
	if h == nil {
		return r.WithContext(s.withTenant(r, ""))
	}
	ctx, person := s.withTenant(r, h.cacheKey), h.Person
	// Any web site can be a guest of a server without keys.
	if !s.options.HasKeys() && tenant.IsGuest(ctx) {
		person.IsAdmin = false
	}
	return r.WithContext(tenant.WithPerson(ctx, person))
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
