package slots

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"simmer/llama"
	"simmer/slots/internal/prefix"
)

// ErrPinBudget means that a pin's state does not fit into Options.PinBytes beside that of the others.
var ErrPinBudget = errors.New("its state does not fit the budget for pins")

// PinRequest is a prefix to keep.
type PinRequest struct {
	// Name tells pins with the same tokens apart.
	Name string
	// Audience is the Namespace of the requests that it serves. If it is empty, it serves all but those of guests.
	Audience string
	// These are as in Request. The end needs no mark.
	Tokens   []llama.Token
	Marks    []int
	Adapters []llama.ScaledAdapter
}

// Pin is a prefix whose state stays in RAM until it is removed or the scheduler closes. It is safe for concurrent use.
//
// Its state is in a namespace of its own, which only the pin writes to. A request copies it into a sequence of the
// request's namespace. So nothing that follows the prefix is shared, and erasing a conversation does not reach it.
type Pin struct {
	scheduler *Scheduler
	audience  string
	request   Request
	// key has the adapters in its namespace.
	key prefix.Key
	// wanted ends when the pin is removed or the scheduler closes.
	wanted context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// settled is closed when the latest attempt to bring the state in has ended, with failure.
	settled   chan struct{}
	failure   error
	renewedAt time.Time
}

// Pin returns at once, and then reads the prefix's state from the folder or computes it. Requests that begin with it wait for that.
func (s *Scheduler) Pin(r PinRequest) (*Pin, error) {
	id := sha256.Sum256(fmt.Appendf(nil, "%q %d", r.Name, r.Tokens))
	marks := slices.DeleteFunc(slices.Clone(r.Marks), func(mark int) bool { return mark >= len(r.Tokens) })
	p := &Pin{scheduler: s, audience: r.Audience, request: Request{
		Namespace: prefix.PinNamespace(r.Audience, fmt.Sprintf("%x", id)), Tenant: "pins",
		Prompt: r.Tokens, Marks: append(marks, len(r.Tokens)), Adapters: r.Adapters,
	}}
	j, _, err := p.request.job(context.Background(), noReply{}, s.shape)
	if err != nil {
		return nil, err
	}
	p.key = prefix.Key{Namespace: j.Namespace, Tokens: r.Tokens}
	p.wanted, p.cancel = context.WithCancel(s.inbox.open)
	s.cache.AddPin(p.key.Namespace)
	p.settled = p.startFilling()
	s.pins.add(p)
	return p, nil
}

// PinStatus is a pin at one moment. One that is not ready, and has no Failure, is on its way.
type PinStatus struct {
	Bytes   int64
	IsReady bool
	Failure error
}

// Status may be called after Close.
func (p *Pin) Status() PinStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.scheduler.cache.PinState(p.key, p.scheduler.shape.NeedsCheckpoints())
	return PinStatus{Bytes: state.Bytes, IsReady: state.IsWhole, Failure: p.failure}
}

// Wait returns once the pin is ready, or why it will not be. A pin that has failed takes no room, and is not tried again.
func (p *Pin) Wait(ctx context.Context) error {
	select {
	case <-p.tend():
		return p.Status().Failure
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Remove takes the pin's state out of every tier. The copies that conversations have of it stay.
func (p *Pin) Remove(ctx context.Context) error {
	p.scheduler.pins.remove(p)
	p.cancel()
	<-p.tend()
	return p.erase(context.WithoutCancel(ctx))
}

func (p *Pin) erase(ctx context.Context) error {
	p.scheduler.cache.RemovePin(p.key.Namespace)
	return p.scheduler.Erase(ctx, p.request.Namespace, Conversation{Paths: [][]llama.Token{p.key.Tokens}})
}

// tend has state that was found damaged computed again, and keeps the copy in the folder. It returns settled.
func (p *Pin) tend() <-chan struct{} {
	const renewAfter = time.Hour
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.settled:
	default:
		return p.settled
	}
	switch s := p.scheduler; {
	case p.failure != nil || p.wanted.Err() != nil:
	case !s.cache.PinState(p.key, s.shape.NeedsCheckpoints()).IsWhole:
		p.settled = p.startFilling()
	case time.Since(p.renewedAt) > renewAfter:
		p.renewedAt = time.Now()
		p.renew()
	}
	return p.settled
}

func (p *Pin) renew() { p.scheduler.cache.RenewPin(p.key, prefix.PinScore(time.Now())) }

func (p *Pin) startFilling() (settled chan struct{}) {
	settled, turn := make(chan struct{}), make(chan struct{})
	earlier := p.scheduler.pins.takeTurn(turn)
	go func() {
		defer func() {
			close(settled)
			// A pin that is removed while it waits must not let the next one pass the earlier ones.
			<-earlier
			close(turn)
		}()
		select {
		case <-earlier:
		case <-p.wanted.Done():
		}
		err := p.fill()
		if err != nil && p.wanted.Err() == nil {
			err = errors.Join(err, p.erase(p.wanted))
		} else if err != nil && p.scheduler.inbox.open.Err() != nil {
			err = ErrClosed
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.failure = err
	}()
	return settled
}

func (p *Pin) fill() error {
	// The pool may have to drop state before the cache has it.
	const attempts = 3
	s := p.scheduler
	for attempt := 0; ; attempt++ {
		s.cache.LoadPin(p.wanted, p.key)
		switch state := s.cache.PinState(p.key, s.shape.NeedsCheckpoints()); {
		case state.IsWhole:
			p.renew()
			return nil
		case state.IsOverBudget:
			return ErrPinBudget
		case attempt == attempts:
			return errors.New("its state could not be kept")
		}
		if err := p.compute(); err != nil {
			return err
		}
	}
}

// compute returns once the cache has been offered all of the state. It leaves none in the pool, where it would serve no request.
func (p *Pin) compute() error {
	const pollInterval = 20 * time.Millisecond
	s := p.scheduler
	j, work, err := p.request.job(p.wanted, noReply{}, s.shape)
	if err != nil {
		return err
	}
	j.Score = prefix.PinScore(time.Now())
	if _, err := s.run(p.wanted, j, work); err != nil {
		return err
	}
	for {
		var isSaved bool
		err := s.inLoop(p.wanted, func(l *loop) {
			if isSaved = !l.world.HasUnsaved(p.key.Namespace); isSaved {
				l.world.Forget(func(key prefix.Key) bool { return key.Namespace == p.key.Namespace }, time.Now())
			}
		})
		if err != nil || isSaved {
			return err
		}
		time.Sleep(pollInterval)
	}
}

// noReply ends a request after its prompt.
type noReply struct{}

func (noReply) Begin(int)                                 {}
func (noReply) Next([]float32) (llama.Token, bool, error) { return llama.NoToken, false, nil }
