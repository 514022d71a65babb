package server

import (
	"fmt"
	"iter"
	"net/http"
	"path/filepath"
	"strings"

	"simmer/server/internal/held"
	"simmer/server/internal/pins"
	"simmer/server/internal/tenant"
	"simmer/server/internal/wire"
)

// PinFile is a file with a chat request, whose system prompt and tools are to stay cached.
type PinFile struct {
	Path string
	// Route is the one that takes Body.
	Route string
	Body  []byte
}

// holdings is what the cache has of a model, as clients see it. It can be listed after the model has left memory.
type holdings struct {
	pins          *pins.Keeper
	conversations *held.List
}

func (s *Server) holdingRoutes() []route {
	return []route{
		{method: "GET", paths: []string{"/cache/conversations"}, handle: s.listConversations, errors: wire.LlamaError, guard: s.guardConversations},
		{method: "DELETE", paths: []string{"/cache/conversations/{id}"}, handle: s.eraseConversation, errors: wire.LlamaError, guard: s.guardConversations},
		{method: "GET", paths: []string{"/cache/pins"}, handle: s.listPins, errors: wire.LlamaError},
		{method: "POST", paths: []string{"/cache/pins"}, serve: addPin, errors: wire.LlamaError, guard: s.guardPins},
		{method: "DELETE", paths: []string{"/cache/pins/{name}"}, handle: s.removePin, errors: wire.LlamaError, guard: s.guardPins},
	}
}

// openHoldings starts on the pins of a model that has just been loaded.
func (s *Server) openHoldings(b *backend, m Model) error {
	if m.Scheduler == nil {
		return nil // a dry run holds nothing
	}
	var files []pins.Definition
	for _, file := range m.Pins {
		name := strings.TrimSuffix(filepath.Base(file.Path), filepath.Ext(file.Path))
		definition, err := pins.Define(name, file.Route, file.Body)
		if err != nil {
			return fmt.Errorf("--pin %s: %w", file.Path, err)
		}
		files = append(files, definition)
	}
	var previous *pins.Keeper
	if last, found := s.holdings.Load(b.model.Name()); found {
		previous = last.(*holdings).pins
	}
	keeper, err := pins.Start(b.chatter, m.Scheduler, files, previous, s.options.Log)
	if err != nil {
		return err
	}
	b.holdings, b.runner.BeforeRun = &holdings{keeper, held.NewList(b.runner.Saved, m.Scheduler)}, keeper.Refresh
	s.holdings.Store(b.model.Name(), b.holdings)
	return nil
}

// close follows that of the model's scheduler.
func (h *holdings) close() {
	h.pins.Close()
	h.conversations.Close()
}

// holdingsFor yields those of the models that have been loaded since the start, or only of the one that the query names.
func (s *Server) holdingsFor(r *http.Request) iter.Seq2[*served, *holdings] {
	return func(yield func(*served, *holdings) bool) {
		c, name := s.catalog.Load(), r.URL.Query().Get("model")
		if c == nil {
			return
		}
		for _, m := range c.models {
			names := m.listing().Names
			if len(names) == 0 || !tenant.PersonOf(r.Context()).MayUse(names) || c.byName && name != "" && c.named(name) != m {
				continue
			}
			if h, found := s.holdings.Load(names[0]); found && !yield(m, h.(*holdings)) {
				return
			}
		}
	}
}

// changeHoldings runs change with the model in memory, if a request could have it loaded.
func (s *Server) changeHoldings(m *served, r *http.Request, change func(*holdings) error) error {
	c := s.catalog.Load()
	if err := s.permitLoad(c, m, r); err != nil {
		return err
	}
	return c.use(m, r, func() error { return change(m.current().holdings) })
}

func notFound(format string, args ...any) error {
	return &wire.Error{Status: http.StatusNotFound, Message: fmt.Sprintf(format, args...)}
}
