package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"simmer/server/internal/native"
	"simmer/server/internal/roster"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// Source is a model that the server loads and unloads itself.
type Source struct {
	// Names choose the model among several.
	Names []string
	// Tags, Args and Images describe it in /models before it is loaded. Only Args need an API key there.
	Tags, Args []string
	Images     bool
	// Origin is where the model was found. Only one from FromCache can be deleted.
	Origin Origin
	// Sidecars are the kinds of file that were downloaded beside it, or nil if it is not from Hugging Face.
	Sidecars []string
	// Hidden leaves it out of /models.
	Hidden bool
	// Definition stands for all its settings. A reload replaces a model whose Definition has changed.
	Definition string
	// Check, which may be nil, fetches and examines the model before another is unloaded for it.
	Check func(context.Context) error
	// Fits, which may be nil, reports whether there is memory for the model beside those that are loaded.
	Fits func(context.Context) bool
	// Load returns the model with its scheduler running. The server closes that, and then calls free.
	Load func(context.Context) (m Model, free func(), err error)
	// Preload has the model loaded without a request.
	Preload bool
	// SleepAfter is the time without a request after which the model leaves memory; 0 means never.
	SleepAfter time.Duration
}

// SetSource loads a model, and starts serving it under any name.
func (s *Server) SetSource(ctx context.Context, source Source) error {
	return s.serveOnly(ctx, s.newServed(source))
}

func (s *Server) serveOnly(ctx context.Context, m *served) error {
	c := newCatalog(0, false, m)
	if err := c.roster.Hold(ctx, &m.turns); err != nil {
		_ = c.roster.Close(ctx)
		return err
	}
	defer c.roster.Release(&m.turns)
	s.catalog.Store(c)
	return nil
}

// Close fails the requests that are left, and stores what the Sources have cached, for as long as ctx lasts.
// It leaves their memory to the end of the process, so that a handler that lingers cannot outlive it.
func (s *Server) Close(ctx context.Context) error {
	s.Drain()
	if c := s.catalog.Load(); c != nil {
		return errors.Join(c.roster.Close(ctx), s.flushHistory(ctx))
	}
	return nil
}

// served is a model through all its loads.
type served struct {
	Source
	server *Server
	turns  roster.Model
	// scheduler and free are set while the model is loaded, and belong to the roster's calls.
	scheduler *slots.Scheduler
	free      func()

	mu sync.Mutex
	// backend is nil while the model is not in memory. Only a request that holds the model may reach the engine through it.
	backend *backend
	// description is nil until the first load.
	description *description
	// hidden and sidecars are the Source's at the latest reload, since they change without a change to the model.
	hidden   bool
	sidecars []string
	// past is what remains of the figures of earlier loads.
	past slots.Stats
}

// description answers for a model whether it is in memory or not. It never changes.
type description struct {
	listing    native.Listing
	properties wire.Object
}

func (s *Server) newServed(source Source) *served {
	m := &served{Source: source, server: s, hidden: source.Hidden, sidecars: source.Sidecars}
	m.turns = roster.Model{
		Load: m.load, Unload: m.unload, Changed: m.announce, SleepAfter: source.SleepAfter,
		Stop: func(ctx context.Context) error { return m.scheduler.Close(ctx) },
	}
	m.turns.Fits = source.Fits
	if source.Check != nil {
		m.turns.Check = func(ctx context.Context) error { return m.report(source.Check(ctx)) }
	}
	return m
}

func (m *served) load(ctx context.Context) error {
	model, free, err := m.Load(ctx)
	if err != nil {
		return m.report(err)
	}
	if err := m.attach(model, model.Scheduler); err != nil {
		_ = model.Scheduler.Close(ctx) // it has nothing to store
		free()
		return m.report(err)
	}
	if described := m.current().model; described.Generates() {
		m.server.options.Log.Info("tool calls are "+described.CallOrigin().Summary, "model", described.Name())
	}
	m.scheduler, m.free = model.Scheduler, free
	return nil
}

// report logs a failed load, unless it is the one whose error ends the start.
func (m *served) report(err error) error {
	if err != nil && (len(m.Names) > 0 || m.described() != nil) {
		m.server.options.Log.Error("cannot load "+m.listing().Names[0], "cause", err)
	}
	return err
}

func (m *served) attach(model Model, scheduler scheduler) error {
	b, err := m.server.newBackend(model, scheduler)
	if err != nil {
		return err
	}
	if err := m.server.holdings.open(b, model); err != nil {
		return err
	}
	described := b.description()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.backend, m.description = b, described
	return nil
}

func (m *served) unload(ctx context.Context) {
	b, log := m.current(), m.server.options.Log
	b.chatter.Wait()
	m.server.explanations.Wait()
	if err := m.scheduler.Close(ctx); err != nil {
		log.Warn("the cache was not all written", "model", b.model.Name(), "cause", err)
		if errors.Is(err, slots.ErrStuck) {
			return
		}
	}
	b.holdings.close()
	m.mu.Lock()
	m.backend, m.past = nil, retire(addCounters(b.stats(), m.past))
	m.mu.Unlock()
	m.free()
	m.scheduler, m.free = nil, nil
	log.Info("unloaded " + b.model.Name())
}

func (m *served) current() *backend {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.backend
}

func (m *served) described() *description {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.description
}

func (m *served) listing() native.Listing {
	if described := m.described(); described != nil {
		return described.listing
	}
	return native.Listing{Names: m.Names, Tags: m.Tags, Images: m.Images}
}

// entry is the listing of one model among several, and false if that is hidden.
func (m *served) entry(status roster.Status, failure error) (native.Listing, bool) {
	listing := m.listing()
	m.mu.Lock()
	defer m.mu.Unlock()
	listing.Status = &native.Status{
		Value: string(status), Args: m.Args, Failure: failure,
		Origin: string(m.Origin), Removable: m.Origin == FromCache, Sidecars: m.sidecars,
	}
	return listing, !m.hidden
}
