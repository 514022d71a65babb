package server

import (
	"cmp"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"simmer/server/internal/wire"
)

// CORS says what web pages on other origins may do. The zero value lets any of them use the API, as llama-server does.
type CORS struct {
	// Restricted refuses all pages but the server's own and those of Origins, which are in lower case.
	Restricted bool
	Origins    []string
	// Methods are all that routes have by default, and Headers all that a page asks for.
	Methods, Headers []string
	NoCredentials    bool
}

var privateRoutes = regexp.MustCompile(`^(/api)?(/v1)?/(cache|slots|responses/|streams?(/|$))`)

// sameOriginOnly is true of the routes that show what other clients have sent, or touch their state. CORS opens none of them.
func sameOriginOnly(path string) bool {
	return privateRoutes.MatchString(path) && !strings.HasSuffix(path, "/responses/input_tokens")
}

func (s *Server) withCORS(next http.Handler) http.HandlerFunc {
	cors := s.options.CORS
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Add("Vary", "Origin")
		private := sameOriginOnly(r.URL.Path)
		if private {
			header.Set("Cross-Origin-Resource-Policy", "same-origin")
		} else if allowed := cors.allowedOrigin(r.Header.Get("Origin")); allowed != "" {
			header.Set("Access-Control-Allow-Origin", allowed)
		}
		switch {
		case !private && r.Method == http.MethodOptions:
			cors.answerPreflight(header, r)
		case cors.Restricted && (!s.isOwnHost(r) || !cors.admitsPage(r)):
			// A browser sends simple requests without asking, so to hide the reply would not stop their effect.
			wire.NewReply(w, wire.LlamaError).Fail(&wire.Error{Status: http.StatusForbidden, Message: "this page's origin or host is not one that --cors-origins allows"})
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// allowedOrigin is empty for an origin that may not read replies.
func (c CORS) allowedOrigin(origin string) string {
	switch {
	case c.Restricted && !slices.Contains(c.Origins, origin):
		return ""
	case !c.Restricted && c.NoCredentials:
		return "*"
	}
	return origin
}

func (c CORS) answerPreflight(header http.Header, r *http.Request) {
	if !c.NoCredentials {
		header.Set("Access-Control-Allow-Credentials", "true")
	}
	header.Set("Access-Control-Allow-Methods", cmp.Or(strings.Join(c.Methods, ", "), "GET, POST, DELETE, OPTIONS"))
	headers := cmp.Or(strings.Join(c.Headers, ", "), "*")
	if headers == "*" {
		// To a browser, * does not cover Authorization.
		headers = cmp.Or(r.Header.Get("Access-Control-Request-Headers"), "*")
	}
	header.Set("Access-Control-Allow-Headers", headers)
}

// admitsPage is true of a request from no page at all, from the server's own, or from one of Origins.
func (c CORS) admitsPage(r *http.Request) bool {
	if origin := r.Header.Get("Origin"); origin != "" {
		return slices.Contains(c.Origins, origin) || hasHost(origin, r.Host)
	}
	if site := r.Header.Get("Sec-Fetch-Site"); site != "cross-site" && site != "same-site" {
		return true
	}
	// A link may lead to the chat page.
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && (r.URL.Path == "/" || r.URL.Path == "/index.html")
}

// isOwnHost is false for a stranger's name that leads to the loopback address, which makes their page same-origin.
func (s *Server) isOwnHost(r *http.Request) bool {
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return !isTCP || !local.IP.IsLoopback() || s.guards.ownsName(hostName(r)) ||
		slices.ContainsFunc(s.options.CORS.Origins, func(origin string) bool { return hasHost(origin, r.Host) })
}

func hasHost(origin, host string) bool {
	_, own, found := strings.Cut(origin, "://")
	return found && strings.EqualFold(own, host)
}
