package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"simmer/server/internal/wire"
)

var errInvalidKey = &wire.Error{Status: http.StatusUnauthorized, Message: "Invalid API Key"}

// authenticate returns the request's key. Without keys, the dummy ones that clients must send all count as the same.
func (s *Server) authenticate(r *http.Request) (key string, accepted bool) {
	bearer := r.Header.Get("Authorization")
	if scheme, token, ok := strings.Cut(bearer, " "); ok && strings.EqualFold(scheme, "Bearer") {
		bearer = strings.TrimSpace(token)
	}
	for _, given := range []string{bearer, r.Header.Get("X-Api-Key")} {
		givenSum := sha256.Sum256([]byte(given))
		for _, known := range s.options.APIKeys {
			if sum := sha256.Sum256([]byte(known)); subtle.ConstantTimeCompare(givenSum[:], sum[:]) == 1 {
				if s.options.SharedCache {
					known = ""
				}
				return known, true
			}
		}
	}
	return "", len(s.options.APIKeys) == 0
}
