package server

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/tenant"
)

// identify notes a request's tenant and person. The holder may be nil.
func (g guards) identify(r *http.Request, h *holder) *http.Request {
	if h == nil {
		return r.WithContext(g.withTenant(r, ""))
	}
	ctx, person := g.withTenant(r, h.cacheKey), h.Person
	// Any web site can be a guest of a server without keys.
	if !g.hasKeys && tenant.IsGuest(ctx) {
		person.IsAdmin = false
	}
	return r.WithContext(tenant.WithPerson(ctx, person))
}

// withTenant decides whose cache a request uses. Hits tell what a cache holds, so each web site gets its own: a page
// shows itself by its origin, or by the name that its site has pointed at this server.
//
// A key does not admit a page to that key's cache, since a proxy may add one to whatever the browser sends. It does make
// the name irrelevant, since a site that borrows the server's address has no key.
func (g guards) withTenant(r *http.Request, key string) context.Context {
	ctx, keyless := tenant.WithKey(r.Context(), key), !g.hasKeys
	origin, isForeign := foreignOrigin(r)
	name := hostName(r)
	if !keyless || g.ownsName(name) {
		name = ""
	}
	if !isForeign && name == "" {
		return ctx
	}
	// Local files have the origin null, and any site can take it too, with a sandboxed frame.
	return tenant.AsGuest(ctx, fmt.Sprintf("%t %q %q", isForeign, origin, name), keyless && origin == "null")
}

// foreignOrigin reports whether a page other than the server's own made the request. The origin may be unknown even so.
func foreignOrigin(r *http.Request) (origin string, isForeign bool) {
	origin = strings.ToLower(r.Header.Get("Origin"))
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin":
		return "", false // no page can set this header, and it holds behind a proxy that changes Host
	case "cross-site", "same-site":
		// A link opens its target for the user, and not for the page that has it.
		isLink := origin == "" && r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Dest") == "document"
		return origin, !isLink
	}
	if origin == "" || hasHost(origin, r.Host) {
		return "", false
	}
	return origin, true
}

func hostName(r *http.Request) string { return (&url.URL{Host: strings.ToLower(r.Host)}).Hostname() }

// privateName matches names that no one can register.
var privateName = regexp.MustCompile(`^[^.]*$|\.(localhost|local|internal|lan|home\.arpa)$`)

// ownsName is false for a name that a stranger may have pointed at this server, to make a page of theirs same-origin.
func (g guards) ownsName(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || privateName.MatchString(host) ||
		slices.ContainsFunc(g.allowedHosts, func(allowed string) bool { return strings.EqualFold(allowed, host) })
}
