package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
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

// showsText matches the routes that give out other clients' text without an identifier that cannot be guessed.
var showsText = regexp.MustCompile(`^(/api)?(/v1)?/(cache/requests$|streams?(/|$))`)

// guardPrivate keeps web pages elsewhere from the routes that CORS does not open, where CORS alone would not.
func (s *Server) guardPrivate(next http.Handler) http.HandlerFunc {
	forgery := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		var reason string
		switch host := (&url.URL{Host: strings.ToLower(r.Host)}).Hostname(); {
		case len(s.options.APIKeys) > 0 || !sameOriginOnly(r.URL.Path):
		case forgery.Check(r) != nil:
			reason = "a page on another origin may not use this route"
		case showsText.MatchString(r.URL.Path) && !s.ownsName(host):
			reason = fmt.Sprintf("without --api-key, prompts and replies are shown under the name %q only if --allowed-hosts lists it", host)
		}
		if reason != "" {
			wire.NewReply(w, wire.LlamaError).Fail(&wire.Error{Status: http.StatusForbidden, Message: reason})
			return
		}
		next.ServeHTTP(w, r)
	}
}

// guardLibrary keeps web pages elsewhere from changing the models or the downloads of a server without keys.
func (s *Server) guardLibrary(r *http.Request) error {
	// The check passes any GET, and a reload is one.
	unsafe := *r
	unsafe.Method = http.MethodPost
	switch host := (&url.URL{Host: strings.ToLower(r.Host)}).Hostname(); {
	case len(s.options.APIKeys) > 0:
	case http.NewCrossOriginProtection().Check(&unsafe) != nil || isEmbedded(r):
		return &wire.Error{Status: http.StatusForbidden, Message: "a page on another origin may not use this route"}
	case !s.ownsName(host):
		return &wire.Error{Status: http.StatusForbidden, Message: fmt.Sprintf("without --api-key, models are managed under the name %q only if --allowed-hosts lists it", host)}
	}
	return nil
}

// isEmbedded tells a foreign page's tag, such as <img>, whose GET over plain HTTP has neither Origin nor Sec-Fetch-Site.
func isEmbedded(r *http.Request) bool {
	if r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" {
		return false // those say more, and hold behind a proxy that changes Host
	}
	if referer := r.Referer(); referer != "" {
		if page, err := url.Parse(referer); err != nil || !strings.EqualFold(page.Host, r.Host) {
			return true
		}
	}
	return strings.HasPrefix(r.Header.Get("Accept"), "image/")
}

// privateName matches names that no one can register.
var privateName = regexp.MustCompile(`^[^.]*$|\.(localhost|local|internal|lan|home\.arpa)$`)

// ownsName is false for a name that a stranger may have pointed at this server, to make a page of theirs same-origin.
func (s *Server) ownsName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || privateName.MatchString(host) ||
		slices.ContainsFunc(s.options.AllowedHosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}
