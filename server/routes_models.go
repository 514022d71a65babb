package server

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/gorilla/mux"

	"simmer/llama"
	"simmer/server/internal/fault"
	"simmer/server/internal/native"
	"simmer/server/internal/roster"
	"simmer/server/internal/wire"
)

// modelRoutes describe and manage the models. None counts as a model's activity.
func (s *Server) modelRoutes() []route {
	return []route{
		{method: "GET", paths: []string{"/health", "/v1/health"}, handle: s.withCatalog(health), errors: wire.LlamaError, public: true},
		{method: "GET", paths: []string{"/v1/models", "/models"}, handle: s.withCatalog(s.listModels), errors: wire.LlamaError, public: true},
		{method: "GET", paths: []string{"/v1/models/{id:.+}"}, handle: s.withCatalog(s.describeModel), errors: wire.LlamaError, public: true},
		{method: "GET", paths: []string{"/models/sse"}, handle: s.streamModelEvents, errors: wire.LlamaError},
		{method: "POST", paths: []string{"/models"}, handle: s.withLibrary(s.downloadModel), errors: wire.LlamaError},
		{method: "DELETE", paths: []string{"/models"}, handle: s.withLibrary(s.deleteModel), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/models/load"}, handle: s.withCatalog(loadModel), errors: wire.LlamaError, guard: s.guards.controls},
		{method: "POST", paths: []string{"/models/unload"}, handle: s.withCatalog(s.unloadModel), errors: wire.LlamaError, guard: s.guards.controls},
		{method: "GET", paths: []string{"/props"}, handle: s.withCatalog(s.props), errors: wire.LlamaError},
		{method: "POST", paths: []string{"/props"}, handle: s.withCatalog(s.setProps), errors: wire.LlamaError},
		{method: "GET", paths: []string{"/metrics"}, handle: s.withCatalog(s.serveMetrics), errors: wire.LlamaError, guard: s.guards.totals},
	}
}

var errLoading = &wire.Error{Status: http.StatusServiceUnavailable, Message: "Loading model"}

func (s *Server) withCatalog(handle func(*catalog, *wire.Reply, *http.Request) error) handler {
	return func(reply *wire.Reply, r *http.Request) error {
		if c := s.catalog.Load(); c != nil {
			return handle(c, reply, r)
		}
		return errLoading
	}
}

// withLibrary is for the routes that change the files on the server's disk.
func (s *Server) withLibrary(handle func(*catalog, *wire.Reply, *http.Request) error) handler {
	return s.withCatalog(func(c *catalog, reply *wire.Reply, r *http.Request) error {
		if !c.byName {
			return errOneModel
		}
		if err := s.guards.library(r); err != nil {
			return err
		}
		return handle(c, reply, r)
	})
}

func health(_ *catalog, reply *wire.Reply, _ *http.Request) error {
	return reply.JSON(wire.Object{"status": "ok"})
}

func (s *Server) listModels(c *catalog, reply *wire.Reply, r *http.Request) error {
	if !c.byName {
		return reply.JSON(native.Models(permittedModels(r, c.models[0].listing()), c.createdAt))
	}
	if reload := r.URL.Query().Get("reload"); reload != "" && reload != "0" && reload != "false" {
		// The list needs no key, but a reload may unload models.
		if s.keys.authenticate(r) == nil {
			return s.keys.refuse(r)
		}
		if err := s.guards.library(r); err != nil {
			return err
		}
		if err := s.reload(); err != nil {
			return err
		}
		c = s.catalog.Load()
	}
	downloads := s.shelf.unfinished()
	var listings []native.Listing
	for _, m := range c.models {
		downloading := slices.ContainsFunc(downloads, func(d native.Listing) bool { return d.Names[0] == m.Names[0] })
		if listing, shown := m.entry(c.roster.Status(&m.turns)); shown && !downloading {
			listings = append(listings, listing)
		}
	}
	listings = permittedModels(r, append(listings, downloads...)...)
	s.hideSetup(r, listings...)
	return reply.JSON(native.Models(listings, c.createdAt))
}

var errCauseNeedsKey = errors.New("send an API key to see the cause")

// hideSetup leaves out the flags and the causes of failures if the request lacks a key. They show the server's folders
// and its templates' variables.
func (s *Server) hideSetup(r *http.Request, listings ...native.Listing) {
	if s.keys.authenticate(r) != nil {
		return
	}
	for _, listing := range listings {
		listing.Status.Args = nil
		if listing.Status.Failure != nil {
			listing.Status.Failure = errCauseNeedsKey
		}
	}
}

// describeModel gives a lone model for any name, as the routes that generate do.
func (s *Server) describeModel(c *catalog, reply *wire.Reply, r *http.Request) error {
	if !c.byName {
		return reply.JSON(c.models[0].listing().ForOpenAI(c.createdAt))
	}
	name := mux.Vars(r)["id"]
	m := c.named(name)
	if m == nil {
		return &wire.Error{Status: http.StatusNotFound, Message: "model '" + name + "' not found"}
	}
	listing, _ := m.entry(c.roster.Status(&m.turns))
	s.hideSetup(r, listing)
	return reply.JSON(listing.ForOpenAI(c.createdAt))
}

var errOneModel = &wire.Error{Status: http.StatusNotFound, Message: "this server has one model: start it with --models-dir or --models-preset to load others"}

func loadModel(c *catalog, reply *wire.Reply, r *http.Request) error {
	m, err := c.choose(r)
	switch {
	case !c.byName:
		return errOneModel
	case errors.As(err, new(unknownModel)):
		return &wire.Error{Status: http.StatusNotFound, Message: err.Error()}
	case err != nil:
		return err
	case c.status(m) != roster.Unloaded:
		return fault.Invalid("model is already running")
	}
	c.roster.Request(&m.turns)
	return reply.JSON(wire.Object{"success": true})
}

// unloadModel pauses a download too, as in llama-server.
func (s *Server) unloadModel(c *catalog, reply *wire.Reply, r *http.Request) error {
	if !c.byName {
		return errOneModel
	}
	name, err := requestedName(r)
	if err != nil {
		return err
	}
	paused := false
	if s.shelf.isUnfinished(name) {
		if err := s.guards.library(r); err != nil {
			return err
		}
		paused = s.shelf.pause(name)
	}
	m, err := c.choose(r)
	switch {
	case paused && (m == nil || c.status(m) == roster.Unloaded):
		return reply.JSON(wire.Object{"success": true})
	case err != nil:
		return err
	case c.status(m) == roster.Unloaded:
		return fault.Invalid("model is not running")
	}
	if err := c.roster.Dismiss(r.Context(), &m.turns); err != nil {
		return unavailable(err)
	}
	return reply.JSON(wire.Object{"success": true})
}

// props loads a model only if it has never been loaded, since nothing is known of it before.
func (s *Server) props(c *catalog, reply *wire.Reply, r *http.Request) error {
	if c.byName && r.URL.Query().Get("model") == "" {
		return reply.JSON(wire.Object{
			"role": "router", "max_instances": s.options.MaxModels, "models_autoload": !s.options.NoAutoload,
			"model_alias": "simmer", "model_path": "none", "default_generation_settings": wire.Object{"params": nil, "n_ctx": 0},
			"ui_settings": wire.Object{}, "webui_settings": wire.Object{}, "build_info": llama.Engine().BuildInfo, "cors_proxy_enabled": false,
		})
	}
	m, err := c.choose(r)
	if err == nil {
		err = s.permitLoad(c, m, r)
	}
	if err == nil && m.described() == nil {
		err = c.use(m, r, func() error { return nil })
	}
	if err != nil {
		return err
	}
	properties := maps.Clone(m.described().properties)
	maps.Copy(properties, wire.Object{
		"is_sleeping": c.status(m) != roster.Loaded, "ui": !s.options.NoUI, "webui": !s.options.NoUI,
		"endpoint_slots": !s.options.NoSlots, "endpoint_props": s.options.PostProps, "endpoint_metrics": true,
	})
	return reply.JSON(properties)
}

// setProps changes nothing, as in llama-server, which has no property that can be set.
func (s *Server) setProps(_ *catalog, reply *wire.Reply, _ *http.Request) error {
	if !s.options.PostProps {
		return fault.New(fault.NotSupported, "This server does not support changing global properties. Start it with `--props`")
	}
	return reply.JSON(wire.Object{"success": true})
}
