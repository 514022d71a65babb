package server

import (
	"fmt"
	"iter"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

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

// close follows that of the model's scheduler.
func (h *holdings) close() {
	h.pins.Close()
	h.conversations.Close()
}

// allHoldings has those of every model that has been loaded since the start. It is safe for concurrent use.
type allHoldings struct {
	catalog    *atomic.Pointer[catalog]
	permitLoad func(*catalog, *served, *http.Request) error
	log        *slog.Logger
	// latest holds the *holdings of the latest load of each model, by name.
	latest sync.Map
}

// open starts on the pins of a model that has just been loaded.
func (a *allHoldings) open(b *backend, m Model) error {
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
	if last, found := a.latest.Load(b.model.Name()); found {
		previous = last.(*holdings).pins
	}
	keeper, err := pins.Start(b.chatter, m.Scheduler, files, previous, a.log)
	if err != nil {
		return err
	}
	b.holdings, b.runner.BeforeRun = &holdings{keeper, held.NewList(b.runner.Saved, m.Scheduler)}, keeper.Refresh
	a.latest.Store(b.model.Name(), b.holdings)
	return nil
}

// visibleTo yields those of the models that the caller may use, or only of the one that the query names.
func (a *allHoldings) visibleTo(r *http.Request) iter.Seq2[*served, *holdings] {
	return func(yield func(*served, *holdings) bool) {
		c, name := a.catalog.Load(), r.URL.Query().Get("model")
		if c == nil {
			return
		}
		for _, m := range c.models {
			names := m.listing().Names
			if len(names) == 0 || !tenant.PersonOf(r.Context()).MayUse(names) || c.byName && name != "" && c.named(name) != m {
				continue
			}
			if h, found := a.latest.Load(names[0]); found && !yield(m, h.(*holdings)) {
				return
			}
		}
	}
}

// change runs apply with the model in memory, if a request could have it loaded.
func (a *allHoldings) change(m *served, r *http.Request, apply func(*holdings) error) error {
	c := a.catalog.Load()
	if err := a.permitLoad(c, m, r); err != nil {
		return err
	}
	return c.use(m, r, func() error { return apply(m.current().holdings) })
}

func notFound(format string, args ...any) error {
	return &wire.Error{Status: http.StatusNotFound, Message: fmt.Sprintf(format, args...)}
}
