package server

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

// guards decide whose cache a request uses and what it may do, by its person and by the page and the name that it comes from.
type guards struct {
	hasKeys bool
	// allowedHosts and listedOrigins are those of --allowed-hosts and --cors-origins.
	allowedHosts, listedOrigins []string
}

func forbidden(format string, args ...any) error {
	return &wire.Error{Status: http.StatusForbidden, Message: fmt.Sprintf(format, args...)}
}

var errForeignPage = forbidden("a page on another origin may not use this route")

// requireOwnName refuses a request without a key under a name that may be a stranger's. What it asks for completes the message.
func (g guards) requireOwnName(r *http.Request, what string) error {
	if name := hostName(r); !g.hasKeys && !g.ownsName(name) {
		return forbidden("without --api-key, %s under the name %q only if --allowed-hosts lists it", what, name)
	}
	return nil
}

// showsText matches the routes that give out other clients' text without an identifier that cannot be guessed.
var showsText = regexp.MustCompile(`^(/api)?(/v1)?/(cache/requests$|streams?(/|$))`)

// protectPrivateRoutes keeps web pages elsewhere from the routes that CORS does not open, where CORS alone would not.
func (g guards) protectPrivateRoutes(next http.Handler) http.HandlerFunc {
	forgery := http.NewCrossOriginProtection()
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		switch {
		case g.hasKeys || !sameOriginOnly(r.URL.Path):
		case forgery.Check(r) != nil:
			err = errForeignPage
		case showsText.MatchString(r.URL.Path):
			err = g.requireOwnName(r, "prompts and replies are shown")
		}
		if err != nil {
			wire.NewReply(w, wire.LlamaError).Fail(err)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// library keeps all but admins from changing the models or the downloads, and on a server without keys web pages elsewhere.
func (g guards) library(r *http.Request) error {
	if g.hasKeys {
		return g.admin(r)
	}
	// The check passes any GET, and a reload is one.
	unsafe := *r
	unsafe.Method = http.MethodPost
	if http.NewCrossOriginProtection().Check(&unsafe) != nil || isEmbedded(r) {
		return errForeignPage
	}
	return g.requireOwnName(r, "models are managed")
}

// controls is library for what changes no file: which models are loaded, and the scales of adapters.
func (g guards) controls(r *http.Request) error {
	if !g.hasKeys && g.isListed(r) {
		return g.requireOwnName(r, "models are managed")
	}
	return g.library(r)
}

// totals keeps guests from the figures that add up all tenants, which show the length and the hits of each prompt.
func (g guards) totals(r *http.Request) error {
	if _, isForeign := foreignOrigin(r); isForeign && !g.isListed(r) {
		return errForeignPage
	}
	return g.requireOwnName(r, "the server's figures are shown")
}

// admin keeps all but admins from changing the server. Without keys, everyone is one but guests.
func (g guards) admin(r *http.Request) error {
	switch {
	case tenant.PersonOf(r.Context()).IsAdmin:
		return nil
	case g.hasKeys:
		return forbidden("only an admin's key may do that")
	}
	if err := g.requireOwnName(r, "the server is managed"); err != nil {
		return err
	}
	return errForeignPage
}

// pins also refuses guests, who count as admins on a server without keys.
func (g guards) pins(r *http.Request) error {
	if tenant.IsGuest(r.Context()) {
		return cmp.Or(g.requireOwnName(r, "pins are changed"), errForeignPage)
	}
	return g.admin(r)
}

// conversations refuses a name that may be a stranger's, under which all clients of a server without keys are one tenant.
func (g guards) conversations(r *http.Request) error {
	return g.requireOwnName(r, "conversations are shown")
}

// isListed is true of a page whose origin --cors-origins names.
func (g guards) isListed(r *http.Request) bool {
	return slices.Contains(g.listedOrigins, r.Header.Get("Origin"))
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
