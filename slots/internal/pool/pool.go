// Package pool carries a plan's steps out. It makes the only calls into the engine, and decides nothing.
package pool

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"simmer/llama"
	"simmer/slots/internal/cache"
	"simmer/slots/internal/draft"
	"simmer/slots/internal/plan"
)

// Engine is the part of llama.Context that the pool uses. Tests stand in for it.
type Engine interface {
	Shape() llama.Shape
	Warm() error
	Probe() error
	Adapt([]llama.ScaledAdapter) error
	Decode(spans []llama.Span) error
	DecodeImage(seq, pos int, image *llama.Image) error
	Logits(span int) []float32
	DraftLogits(span, n int) []float32
	Settle(seq, n int) (int, error)

	Clear(seq int)
	Wipe()
	ResumableRange(seq int) (from, to int)
	Truncate(seq, n int) error
	Rewind(seq, n int) error
	Fork(src, dst, n int) error

	Park(seq, keep int, chunks []llama.Chunk) error
	Unpark(seq, end int)
	DropParked(seq int)
	Patch(seq, n int, patches []llama.Patch) error

	Checkpoint(seq, n int, allocate llama.Allocator) ([]byte, error)
	Restore(seq int, checkpoint []byte) error
	Export(seq, from, to int, allocate llama.Allocator) ([]byte, error)
	Import(seq, from, to int, block []byte) error
	Shorten(block []byte, end int, allocate llama.Allocator) ([]byte, error)
}

// Generator produces a reply. Its methods run on the scheduler's goroutine, so they must not block.
type Generator interface {
	// Begin is called once, when it is known how many tokens of the prompt are cached.
	Begin(cached int)
	// Next picks a token from logits, which it must not keep, and says whether another is wanted.
	// It returns llama.NoToken to end without one.
	Next(logits []float32) (token llama.Token, more bool, err error)
}

// Work is the Owner of each of a plan's jobs and tasks.
type Work struct {
	Context  context.Context
	Adapters []llama.ScaledAdapter
	// A job has these. Progress may be nil, and for idle work so is Generator.
	Generator Generator
	Images    []llama.PlacedImage
	Progress  func(tokens int)
	// Task is a task's work, and returns what it has computed. After llama.ErrNoRoom, room is made and it runs again.
	Task func() (inputs, tokens int, err error)
	// Ended gets the last notice.
	Ended chan plan.Notice
}

// Pool is the KV pool, with the cache below it. One goroutine uses it.
type Pool struct {
	engine Engine
	shape  llama.Shape
	cache  *cache.Cache
	drafts *draft.Drafter
	log    *slog.Logger
	// weightsTouched reports whether the weights may have changed since they were last checked.
	weightsTouched func() bool

	// restores has those that are under way, by sequence. readers are their goroutines.
	restores []*restore
	readers  sync.WaitGroup
	// DeviceErr is set once the engine no longer computes.
	DeviceErr error

	// These are reused from step to step.
	done    plan.Done
	spans   []llama.Span
	streams []draft.Stream
	replies []plan.Reply
}

// New takes an engine whose sequences are empty.
func New(engine Engine, tiers *cache.Cache, drafts *draft.Drafter, log *slog.Logger, weightsTouched func() bool) *Pool {
	shape := engine.Shape()
	return &Pool{engine: engine, shape: shape, cache: tiers, drafts: drafts, log: log, weightsTouched: weightsTouched, restores: make([]*restore, shape.Sequences)}
}

// Execute carries a step out. The result is valid until the next call.
func (p *Pool) Execute(step plan.Step) plan.Done {
	p.done.Outcomes, p.done.Resumable = p.done.Outcomes[:0], p.done.Resumable[:0]
	for _, op := range step.Ops {
		p.done.Outcomes = append(p.done.Outcomes, p.execute(op))
	}
	if p.shape.NeedsCheckpoints() {
		for seq := range p.shape.Sequences {
			from, to := p.engine.ResumableRange(seq)
			p.done.Resumable = append(p.done.Resumable, plan.Range{From: from, To: to})
		}
	}
	p.done.At = time.Now()
	return p.done
}

func (p *Pool) execute(op plan.Op) plan.Outcome {
	switch op := op.(type) {
	case *plan.Decode:
		return p.decode(op)
	case plan.DecodeImage:
		return p.decodeImage(op)
	case plan.ApplyPatches:
		return p.applyPatches(op)
	case plan.RunTask:
		return p.runTask(op.Task.Owner.(*Work))
	case plan.Import:
		return p.importState(op)
	case plan.Export:
		return p.export(op)
	case plan.Checkpoint:
		return p.export(plan.Export{Checkpoint: &op})
	case plan.Place:
		return outcomeOf(p.place(op))
	case plan.Snapshot:
		return outcomeOf(p.engine.Fork(op.Source, op.Seq, op.Pos))
	case plan.Release:
		return outcomeOf(p.release(op))
	case plan.Splice:
		if op.Moves {
			return outcomeOf(p.engine.Park(op.Seq, op.Keep, []llama.Chunk{llama.Chunk(op.Chunk)}))
		}
	case plan.Unpark:
		p.engine.Unpark(op.Seq, op.End)
	case plan.Clear:
		p.engine.Clear(op.Seq)
	case plan.Evict:
		p.engine.Clear(op.Seq)
	case plan.ForgetDrafts:
		p.drafts.Forget(func(slot int, _ string) bool { return slot == op.Slot })
	case plan.Distrust:
		p.cache.Discard(op.Item, op.Cause)
	case plan.Wipe:
		p.log.Error("emptying the pool", "cause", ErrNotFinite)
		for _, path := range op.Paths {
			p.cache.DiscardPath(path)
		}
		p.engine.Wipe()
	}
	return plan.Outcome{}
}

func outcomeOf(err error) plan.Outcome {
	switch {
	case err == nil:
		return plan.Outcome{}
	case errors.Is(err, llama.ErrNoRoom):
		return plan.Outcome{Status: plan.NoRoom, Err: err}
	}
	return plan.Outcome{Status: plan.Failed, Err: err}
}

func (p *Pool) place(op plan.Place) (err error) {
	if j := op.Job; !j.NoCache && !j.Idle {
		p.cache.Use(j.Key(), op.Restore.Checkpoint, op.Score)
	}
	switch {
	case len(op.Chunks) > 0:
		chunks := make([]llama.Chunk, len(op.Chunks))
		for i, chunk := range op.Chunks {
			chunks[i] = llama.Chunk(chunk)
		}
		err = p.engine.Park(op.Seq, op.Keep, chunks)
	case op.Keep == 0:
		p.engine.Clear(op.Seq)
	case op.Source == op.Seq:
		err = p.engine.Truncate(op.Seq, op.Keep)
	default:
		err = p.engine.Fork(op.Source, op.Seq, op.Keep)
	}
	if err == nil && len(op.Restore.Pieces) > 0 {
		err = p.engine.Rewind(op.Seq, op.Keep)
	}
	if err == nil && len(op.Restore.Items()) > 0 {
		p.startRestore(op)
	}
	return err
}

func (p *Pool) release(op plan.Release) error {
	p.stopRestore(op.Seq)
	p.engine.DropParked(op.Seq)
	// The partial state that a restore has left, if any, is not to be trusted.
	if op.Restoring && p.shape.NeedsCheckpoints() {
		return p.engine.Rewind(op.Seq, op.Keep)
	}
	return nil
}

func (p *Pool) runTask(work *Work) plan.Outcome {
	if err := work.Context.Err(); err != nil {
		return outcomeOf(err)
	}
	inputs, tokens, err := work.Task()
	outcome := outcomeOf(err)
	outcome.Inputs, outcome.Tokens = inputs, tokens
	return outcome
}

// Close ends the restores, and waits for their readers.
func (p *Pool) Close() {
	for seq := range p.restores {
		p.stopRestore(seq)
	}
	p.readers.Wait()
}
