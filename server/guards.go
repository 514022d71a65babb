package server

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/wire"
)

func forbidden(format string, args ...any) error {
	return &wire.Error{Status: http.StatusForbidden, Message: fmt.Sprintf(format, args...)}
}

var errForeignPage = forbidden("a page on another origin may not use this route")

// guardName refuses a request without a key under a name that may be a stranger's. What it asks for completes the message.
func (s *Server) guardName(r *http.Request, what string) error {
	if name := hostName(r); !s.options.HasKeys() && !s.ownsName(name) {
		return forbidden("without --api-key, %s under the name %q only if --allowed-hosts lists it", what, name)
	}
	return nil
}

// showsText matches the routes that give out other clients' text without an identifier that cannot be guessed.
var showsText = regexp.MustCompile(`^(/api)?(/v1)?/(cache/requests$|streams?(/|$))`)

// guardPrivate keeps web pages elsewhere from the routes that CORS does not open, where CORS alone would not.
func (s *Server) guardPrivate(next http.Handler) http.HandlerFunc {
	forgery := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case s.options.HasKeys() || !sameOriginOnly(r.URL.Path):
		case forgery.Check(r) != nil:
			err = errForeignPage
		case showsText.MatchString(r.URL.Path):
			err = s.guardName(r, "prompts and replies are shown")
		}
		if err != nil {
			wire.NewReply(w, wire.LlamaError).Fail(err)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// guardLibrary keeps all but admins from changing the models or the downloads, and on a server without keys web pages elsewhere.
func (s *Server) guardLibrary(r *http.Request) error {
	if s.options.HasKeys() {
		return s.guardAdmin(r)
	}
	// The check passes any GET, and a reload is one.
	unsafe := *r
	unsafe.Method = http.MethodPost
	if http.NewCrossOriginProtection().Check(&unsafe) != nil || isEmbedded(r) {
		return errForeignPage
	}
	return s.guardName(r, "models are managed")
}

// guardControls is guardLibrary for what changes no file: which models are loaded, and the scales of adapters.
func (s *Server) guardControls(r *http.Request) error {
	if !s.options.HasKeys() && s.isListed(r) {
		return s.guardName(r, "models are managed")
	}
	return s.guardLibrary(r)
}

// guardTotals keeps guests from the figures that add up all tenants, which show the length and the hits of each prompt.
func (s *Server) guardTotals(r *http.Request) error {
	if _, isForeign := foreignOrigin(r); isForeign && !s.isListed(r) {
		return errForeignPage
	}
	return s.guardName(r, "the server's figures are shown")
}

// isListed is true of a page whose origin --cors-origins names.
func (s *Server) isListed(r *http.Request) bool {
	return slices.Contains(s.options.CORS.Origins, r.Header.Get("Origin"))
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
