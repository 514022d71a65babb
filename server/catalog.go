package server

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"simmer/server/internal/fault"
	"simmer/server/internal/roster"
	"simmer/server/internal/wire"
)

// catalog is the models that requests choose from. It never changes: a reload makes another, with the same roster.
type catalog struct {
	models []*served
	// retired are those that a reload took away, whose figures still count.
	retired []*served
	roster  *roster.Roster
	// byName is false if the one model answers to any name.
	byName    bool
	createdAt time.Time
}

func newCatalog(max int, byName bool, models ...*served) *catalog {
	turns := make([]*roster.Model, len(models))
	for i, m := range models {
		turns[i] = &m.turns
	}
	return &catalog{models: models, roster: roster.New(max, turns), byName: byName, createdAt: time.Now()}
}

// all may be called on nil, which is the catalog until there is a model.
func (c *catalog) all() []*served {
	if c == nil {
		return nil
	}
	return slices.Concat(c.models, c.retired)
}

// named returns nil if no model has the name.
func (c *catalog) named(name string) *served {
	for _, m := range c.models {
		if slices.Contains(m.listing().Names, name) {
			return m
		}
	}
	return nil
}

func (c *catalog) status(m *served) roster.Status {
	status, _ := c.roster.Status(&m.turns)
	return status
}

// unknownModel is a 400 on every route but /models/load, as in llama-server.
type unknownModel struct{ error }

func (e unknownModel) Unwrap() error { return e.error }

// requestedName returns the model that a request names in its body, or else in its query. The body can be read again.
func requestedName(r *http.Request) (string, error) {
	body, err := wire.PeekBody(r)
	if err != nil {
		return "", err
	}
	var named struct {
		Model string `json:"model"`
	}
	err = wire.Unmarshal(body, &named)
	name := cmp.Or(named.Model, r.URL.Query().Get("model"))
	if name == "" && len(body) > 0 && body[0] != '[' {
		return "", err
	}
	return name, nil
}

// choose returns the model that a request is for.
func (c *catalog) choose(r *http.Request) (*served, error) {
	if !c.byName {
		return c.models[0], nil
	}
	name, err := requestedName(r)
	if err != nil {
		return nil, err
	}
	if m := c.named(name); m != nil {
		return m, nil
	}
	var known []string
	for _, m := range c.models {
		known = append(known, m.Names[0])
	}
	if name == "" {
		return nil, fault.Invalid("model name is missing from the request: give model in the body or the query, as one of %s", strings.Join(known, ", "))
	}
	return nil, unknownModel{fault.Invalid("model '%.200s' not found: the models are %s", name, strings.Join(known, ", "))}
}

// permitLoad refuses a request whose key may not use the model, or whose model is not loaded and may not be loaded for it.
func (s *Server) permitLoad(c *catalog, m *served, r *http.Request) error {
	if err := permitModel(m, r); err != nil {
		return err
	}
	autoload, err := strconv.ParseBool(r.URL.Query().Get("autoload"))
	if err != nil {
		autoload = !s.options.NoAutoload
	}
	switch {
	case autoload && !s.options.NoAutoload || c.status(m) != roster.Unloaded:
	case autoload:
		return s.guards.controls(r) // to override the server's setting is as much as POST /models/load
	default:
		return fault.Invalid("model is not loaded: POST /models/load loads %s", m.Names[0])
	}
	return nil
}

// use runs f while the model is in memory.
func (c *catalog) use(m *served, r *http.Request, f func() error) error {
	if err := c.roster.Hold(r.Context(), &m.turns); err != nil {
		return unavailable(fmt.Errorf("model '%s' failed to load: %w", m.listing().Names[0], err))
	}
	defer c.roster.Release(&m.turns)
	return f()
}

// unavailable makes the end of the server, or of a model that was reloaded, a 503, and leaves other errors as they are.
func unavailable(err error) error {
	switch {
	case errors.Is(err, roster.ErrClosed):
		return &wire.Error{Status: http.StatusServiceUnavailable, Message: roster.ErrClosed.Error()}
	case errors.Is(err, roster.ErrRetired):
		return &wire.Error{Status: http.StatusServiceUnavailable, Message: err.Error()}
	}
	return err
}
