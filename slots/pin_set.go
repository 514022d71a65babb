package slots

import (
	"context"
	"slices"
	"sync"

	"simmer/slots/internal/plan"
	"simmer/slots/internal/prefix"
)

// pinSet is a scheduler's pins.
type pinSet struct {
	mu   sync.Mutex
	pins []*Pin
	// lastTurn is nil before the first.
	lastTurn chan struct{}
}

// takeTurn has pins come in one at a time, since two that share out the last of the budget would both fail.
// It returns what is closed once the earlier ones are done.
func (set *pinSet) takeTurn(done chan struct{}) (earlier <-chan struct{}) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.lastTurn == nil {
		set.lastTurn = make(chan struct{})
		close(set.lastTurn)
	}
	earlier, set.lastTurn = set.lastTurn, done
	return earlier
}

func (set *pinSet) add(p *Pin) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.pins = append(set.pins, p)
}

func (set *pinSet) remove(p *Pin) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.pins = slices.DeleteFunc(set.pins, func(other *Pin) bool { return other == p })
}

func (set *pinSet) all() []*Pin {
	set.mu.Lock()
	defer set.mu.Unlock()
	return slices.Clone(set.pins)
}

// close follows the end of the loop, and has the folder get what it has lost of the pins.
func (set *pinSet) close() {
	for _, p := range set.all() {
		<-p.tend()
		p.renew()
	}
}

// PinBudget is Options.PinBytes.
func (s *Scheduler) PinBudget() int64 { return s.options.PinBytes }

// awaitPin returns the namespace of the pin that gives a request most, or "". It waits for one that is on its way, if that pays.
func (s *Scheduler) awaitPin(ctx context.Context, request Request, j *plan.Job) string {
	// Fewer tokens are cheaper to compute than the block that has them is to import.
	const fewestTokens = 32
	var best *Pin
	var common, most int
	for _, p := range s.pins.all() {
		serves := p.audience == "" && !request.IsGuest || p.audience != "" && p.audience == request.Namespace
		if !serves || p.key.Namespace != p.request.Namespace+j.Adapters {
			continue
		}
		n := prefix.Common(p.key.Tokens, j.Tokens)
		usable := n
		if s.shape.NeedsCheckpoints() && n < len(p.key.Tokens) {
			usable = n / 2 // it resumes at an earlier checkpoint, if there is one
		}
		if n >= min(fewestTokens, len(p.key.Tokens)) && usable > most && p.Status().Failure == nil {
			best, common, most = p, n, usable
		}
	}
	if best == nil {
		return ""
	}
	if settled := best.tend(); 2*common >= len(best.key.Tokens) && s.cache.Known(j.Key()) < common {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
	return best.key.Namespace
}
