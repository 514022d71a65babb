package server

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"simmer/server/internal/anthropic"
	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/page"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

type (
	handler      = func(*wire.Reply, *http.Request) error
	modelHandler = func(*backend, *wire.Reply, *http.Request) error
)

type route struct {
	method string
	paths  []string
	// A route has one of these. One with handle loads no model, and keeps none awake.
	handle handler
	serve  modelHandler
	errors wire.ErrorShape
	// public routes need no API key.
	public bool
	// guard, if set, may refuse a request before any model is loaded for it.
	guard func(*http.Request) error
	// resumable routes let a stream outlive its connection, if the request asks for that.
	resumable bool
	// admission is nil for static files, which read no body.
	admission *admission
}

func (s *Server) routeTable() []route {
	return slices.Concat(s.switchedOffRoutes(), s.vertexRoutes(), s.modelRoutes(), generationRoutes(s.responses), embeddingRoutes(), s.stateRoutes(), s.streamRoutes(), s.uiRoutes(), []route{
		{method: "GET", paths: []string{"/cache"}, handle: page.Serve, errors: wire.LlamaError, public: true},
		{method: "GET", paths: []string{"/cache/queue"}, handle: s.withCatalog(serveQueue), errors: wire.LlamaError, guard: s.guards.totals},
		{method: "GET", paths: []string{"/cache/requests"}, handle: s.serveExplanations, errors: wire.LlamaError},
		{method: "GET", paths: []string{"/cache/usage"}, handle: s.serveUsage, errors: wire.LlamaError, guard: s.guards.totals},
		{method: "GET", paths: []string{"/cache/tiers"}, handle: s.serveTiers, errors: wire.LlamaError, guard: s.guards.totals},
	})
}

// switchedOffRoutes hide the routes that follow them in the table.
func (s *Server) switchedOffRoutes() []route {
	if !s.options.NoSlots {
		return nil
	}
	return []route{{method: "GET", paths: []string{"/slots"}, errors: wire.LlamaError,
		handle: func(*wire.Reply, *http.Request) error {
			return fault.New(fault.NotSupported, "This server does not support slots endpoint. Start it with `--slots`")
		}}}
}

func (s *Server) routes() http.Handler {
	router := mux.NewRouter()
	for _, route := range s.routeTable() {
		route.admission = &s.admission
		methods := []string{route.method}
		if route.method == http.MethodGet {
			methods = append(methods, http.MethodHead)
		}
		for _, path := range route.paths {
			router.Handle(path, s.handler(route)).Methods(methods...)
			if strings.HasPrefix(path, "/v1/") {
				router.Handle("/api"+path, s.handler(route)).Methods(methods...)
			}
		}
	}
	router.NotFoundHandler = s.withStaticFiles(refusal(http.StatusNotFound, "no such route"))
	router.MethodNotAllowedHandler = refusal(http.StatusMethodNotAllowed, "wrong method for this route")
	return underPrefix(s.options.Prefix, s.withCORS(s.guards.protectPrivateRoutes(router)))
}

// underPrefix gives next the clean path below the prefix.
func underPrefix(prefix string, next http.Handler) http.HandlerFunc {
	prefix = strings.TrimSuffix(path.Clean("/"+prefix), "/")
	return func(w http.ResponseWriter, r *http.Request) {
		// A base URL that ends in a slash makes //v1/models. The router would redirect, and clients follow that with a GET.
		rest, found := strings.CutPrefix(path.Clean("/"+r.URL.Path), prefix)
		switch {
		case !found || rest != "" && rest[0] != '/':
			refusal(http.StatusNotFound, "no such route outside "+prefix)(w, r)
		case rest == "" && !strings.HasSuffix(r.URL.Path, "/"):
			addSlash(w, r)
		default:
			r.URL.Path = path.Clean("/" + rest)
			next.ServeHTTP(w, r)
		}
	}
}

// addSlash redirects to a folder's own URL, which its page's relative URLs need. It is relative too, for proxies.
func addSlash(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Location", "./"+path.Base(r.URL.EscapedPath())+"/")
	w.WriteHeader(http.StatusTemporaryRedirect)
}

func refusal(status int, reason string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		shape := wire.LlamaError
		if strings.Contains(r.URL.Path+"/", "/v1/messages/") {
			shape = anthropic.Error
		}
		wire.NewReply(w, shape).Fail(&wire.Error{Status: status, Message: reason + ": " + r.Method + " " + r.URL.Path})
	}
}

func (s *Server) handler(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		reply := wire.NewReply(w, route.errors)
		if err := s.answer(route, reply, r); err != nil {
			if stack := fault.Of(err).Panic; stack != "" {
				s.options.Log.Error("a request panicked: "+stack, "route", r.Method+" "+r.URL.Path)
			}
			reply.Fail(err)
		}
	}
}

func (s *Server) answer(route route, reply *wire.Reply, r *http.Request) (err error) {
	defer fault.Recover(&err)
	holder := s.keys.authenticate(r)
	r = s.guards.identify(r, holder)
	if holder == nil && !route.public {
		return s.keys.refuse(r)
	}
	defer func(r *http.Request) { countRefusal(r, err) }(r)
	if route.guard != nil {
		if err := route.guard(r); err != nil {
			return err
		}
	}
	if route.admission != nil {
		var release func()
		// Routes that report on the server answer however full it is.
		if r, release, err = route.admission.admit(r, reply, route.method == http.MethodPost && route.serve != nil); err != nil {
			return err
		}
		defer release()
	}
	// A public route reads no body, so a client without a key takes no room.
	if route.admission != nil && !route.public {
		if err := inflight.Of(r.Context()).Receive(r); err != nil {
			return err
		}
	}
	c := s.catalog.Load()
	switch {
	case route.public && route.serve == nil:
		return route.handle(reply, r)
	case route.serve == nil:
		return holder.untilRevoked(func(r *http.Request) error { return route.handle(reply, r) })(r)
	case c == nil:
		return errLoading
	}
	m, err := c.choose(r)
	if err != nil {
		return err
	}
	if err := s.permitLoad(c, m, r); err != nil {
		return err
	}
	run := holder.untilRevoked(func(r *http.Request) error {
		return c.use(m, r, func() error {
			claim := inflight.Of(r.Context())
			if err := claim.BeginWork(r.Context()); err != nil {
				return err
			}
			defer claim.EndWork()
			return route.serve(m.current(), reply, r)
		})
	})
	if route.resumable {
		return s.streams.Run(tenant.Name(r.Context()), reply, r, run)
	}
	return run(r)
}
