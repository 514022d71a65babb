// Package adapter has a model's LoRA adapters and control vectors, and the scales at which a request applies them.
package adapter

import (
	"math"
	"slices"
	"sync"

	"simmer/llama"
	"simmer/server/internal/fault"
)

// Adapter is a loaded LoRA adapter or control vector.
type Adapter struct {
	*llama.Adapter
	Path string
}

// Scale names an adapter by its place among those of its kind.
type Scale struct {
	ID    int     `json:"id"`
	Scale float32 `json:"scale"`
}

// Scales are those of the adapters of one kind, for requests that give none. They outlive an unload, so they refer to nothing in the engine.
type Scales struct {
	mu     sync.Mutex
	scales []Scale
}

// Add lists one more adapter.
func (s *Scales) Add(scale float32) { s.scales = append(s.scales, Scale{len(s.scales), scale}) }

// Get lists every adapter.
func (s *Scales) Get() []Scale {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.scales)
}

// Set turns off the adapters that are not given.
func (s *Scales) Set(field string, given []Scale) error {
	scales, err := s.complete(field, given)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.scales = scales
	}
	return err
}

func (s *Scales) resolve(field string, given []Scale) ([]Scale, error) {
	if len(given) == 0 {
		return s.Get(), nil
	}
	return s.complete(field, given)
}

func (s *Scales) complete(field string, given []Scale) ([]Scale, error) {
	scales := s.Get()
	for i := range scales {
		scales[i].Scale = 0
	}
	for _, a := range given {
		switch {
		case a.ID < 0 || a.ID >= len(scales):
			return nil, fault.Invalid("%s: there is no adapter with id %d: the server has %d of this kind, numbered from 0", field, a.ID, len(scales))
		case math.Abs(float64(a.Scale)) > maxScale:
			return nil, fault.Invalid("%s: a scale must be between %d and %d", field, -maxScale, maxScale)
		}
		scales[a.ID] = a
	}
	return scales, nil
}

// maxScale keeps state finite. A NaN in one cell of the pool spreads to every sequence, masked or not.
const maxScale = 100
