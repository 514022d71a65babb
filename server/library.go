package server

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Library is where a server with several models finds them.
type Library interface {
	// Sources reads the folder, the presets and the downloads afresh.
	Sources() ([]Source, error)
	// Download fetches ORG/REPO[:QUANT], going on from what an earlier call left.
	// It brings those kinds of sidecar, of several draft heads only the first that the repo has, or for nil the usual ones.
	Download(ctx context.Context, name string, sidecars []string, progress func(file string, done, total int64)) error
	// DropPartial deletes what an unfinished download left.
	DropPartial(name string) error
	// Remove deletes a downloaded model, or only its sidecar of one kind.
	Remove(name, onlySidecar string) error
}

// Origin is where a model was found, in llama-server's words.
type Origin string

// The origins.
const (
	FromFolder Origin = "models_dir"
	FromPreset Origin = "preset"
	FromCache  Origin = "cache"
)

// shelf is a server's Library, with the downloads into it.
type shelf struct {
	Library
	// reloading orders the changes of the catalog.
	reloading sync.Mutex

	mu sync.Mutex
	// downloads are those that run, are paused or have failed half way.
	downloads map[string]*download
}

// SetLibrary starts serving several models, each to the requests that name it. sources are those that it has now.
func (s *Server) SetLibrary(library Library, sources []Source) error {
	s.shelf = &shelf{Library: library, downloads: map[string]*download{}}
	c, err := s.revise(newCatalog(s.options.MaxModels, true), sources)
	if err != nil {
		return err
	}
	for _, m := range c.models {
		if m.Preload {
			c.roster.Request(&m.turns)
		}
	}
	s.catalog.Store(c)
	return nil
}

// reload brings the catalog up to the library. If that cannot be read, the catalog stays as it is.
func (s *Server) reload() error {
	s.shelf.reloading.Lock()
	defer s.shelf.reloading.Unlock()
	sources, err := s.shelf.Sources()
	if err != nil {
		return fmt.Errorf("cannot reload the models: %w", err)
	}
	old := s.catalog.Load()
	next, err := s.revise(old, sources)
	if err != nil {
		return fmt.Errorf("cannot reload the models: %w", err)
	}
	s.catalog.Store(next)
	for _, m := range next.retired[len(old.retired):] {
		next.roster.Retire(&m.turns)
		if next.named(m.Names[0]) == nil {
			s.events.publish(modelEvent{Model: m.Names[0], Event: "model_remove"})
		}
	}
	s.events.publish(modelEvent{Model: "*", Event: "models_reload"})
	return nil
}

// revise returns a catalog of the sources, in which the models that have not changed stay as they are.
func (s *Server) revise(old *catalog, sources []Source) (*catalog, error) {
	if err := checkNames(sources); err != nil {
		return nil, err
	}
	next := *old
	next.models, next.retired = nil, slices.Clone(old.retired)
	for _, source := range sources {
		m := old.named(source.Names[0])
		if m == nil || m.Definition != source.Definition || m.Origin != source.Origin || !slices.Equal(m.Names, source.Names) {
			m = s.newServed(source)
			next.roster.Add(&m.turns)
		}
		m.mu.Lock()
		m.hidden, m.sidecars = source.Hidden, source.Sidecars
		m.mu.Unlock()
		next.models = append(next.models, m)
	}
	for _, m := range old.models {
		if !slices.Contains(next.models, m) {
			next.retired = append(next.retired, m)
		}
	}
	return &next, nil
}

func checkNames(sources []Source) error {
	owners := map[string]int{}
	for i, source := range sources {
		if len(source.Names) == 0 {
			return fmt.Errorf("model %d has no name", i+1)
		}
		for _, name := range source.Names {
			if other, taken := owners[name]; taken && other != i {
				return fmt.Errorf("the name %q is given to both %s and %s", name, sources[other].Names[0], source.Names[0])
			}
			owners[name] = i
		}
	}
	return nil
}
