// Package generate runs one request through the scheduler and turns its tokens into events, for every protocol.
package generate

import (
	"context"
	"errors"
	"math"
	"time"

	"simmer/llama"
	"simmer/server/internal/adapter"
	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/fault"
	"simmer/server/internal/inflight"
	"simmer/server/internal/loaded"
	"simmer/server/internal/saved"
	"simmer/slots"
)

// Scheduler is the part of slots.Scheduler that generates.
type Scheduler interface {
	Run(context.Context, slots.Request, slots.Generator) (slots.Result, error)
	Prepare(slots.Request, []llama.Token)
	Stats() slots.Stats
}

// Runner takes a prompt's tokens through the scheduler. It is what a Completer and a Chatter share.
type Runner struct {
	*loaded.Model
	Scheduler    Scheduler
	Defaults     Params
	Adapters     adapter.Set
	Saved        *saved.Slots
	Explanations *explain.Log
	History      History
	// BeforeRun, if set, is called before each request goes to the scheduler.
	BeforeRun func(context.Context)
	// PingInterval is the longest that a stream may be silent. 0 or less means that there is no limit.
	PingInterval time.Duration
	// Special and ContextShift are described at server.Model.
	Special, ContextShift bool
}

func (r *Runner) generate(ctx context.Context, prompt chat.Prompt, p Params, reader *replyReader, emit func(Event) error) (Summary, error) {
	g, err := r.newGenerator(prompt, p, reader)
	if err != nil {
		return Summary{}, err
	}
	defer g.sampler.Close()
	inflight.Of(ctx).EndWork()
	if err := emit(Event{Kind: Accepted, PromptTokens: prompt.Size()}); err != nil {
		return Summary{}, err
	}
	request := r.request(ctx, prompt, p)
	g.task = newTask(ctx, p, prompt.Size())
	request.Note = g.task
	if p.Stream && p.ReturnProgress {
		request.Progress = g.reportProgress
	}
	result, err := r.run(ctx, request, g, emit)
	if errors.Is(err, slots.ErrClosed) {
		err = fault.New(fault.Unavailable, "%v", err)
	}
	summary := g.summary(result)
	count(ctx, summary, p)
	return summary, err
}

func (r *Runner) checkPrompt(prompt chat.Prompt) error {
	switch n := prompt.Size(); {
	case !r.Generates():
		return fault.Invalid("%s cannot generate text: it is an encoder, for /v1/embeddings or /v1/rerank", r.Name())
	case n == 0:
		return fault.Invalid("the prompt is empty")
	case n >= r.ContextSize():
		return fault.Overflow(n, r.ContextSize())
	}
	return nil
}

func (r *Runner) newGenerator(prompt chat.Prompt, p Params, reader *replyReader) (*generator, error) {
	if err := r.checkPrompt(prompt); err != nil {
		return nil, err
	}
	sampler, err := r.Vocab.NewSampler(p.Sampling, prompt.Tokens, r.ContextSize())
	if err != nil {
		return nil, fault.Invalid("%v", err)
	}
	if reader != nil {
		if err := sampler.Follow(reader.lead); err != nil {
			sampler.Close()
			return nil, fault.Invalid("the last assistant message is not the start of a reply that this request allows: %v", err)
		}
	}
	limit := p.MaxTokens
	if limit < 0 {
		limit = math.MaxInt
	}
	return &generator{
		vocab: r.Vocab, sampler: sampler, params: p, reader: reader, special: r.Special,
		filter: textFilter{stops: p.Stop}, lines: lineLimits{minIndent: p.MinIndent, maxMS: p.MaxGenerateMS},
		prompt: prompt, limit: limit, room: r.room(prompt.Size()), events: newEventQueue(),
	}, nil
}

func (r *Runner) run(ctx context.Context, request slots.Request, g *generator, emit func(Event) error) (slots.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	var result slots.Result
	var runErr error
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		defer fault.Recover(&runErr)
		result, runErr = r.schedule(ctx, request, g.params, g)
	}()
	// The sampler is freed next, so the scheduler must be done with it, even after a panic.
	stop := func() {
		cancel()
		<-finished
	}
	defer stop()

	pings := r.pings(g.params)
	for running := true; running; {
		select {
		case <-g.events.ready:
		case <-pings:
			g.events.put(Event{Kind: Waiting})
		case <-finished:
			running = false
		}
		for _, event := range g.events.take() {
			if len(event.odds) > 0 {
				event.Logprobs = describeOdds(g.vocab, event.odds, g.params.PostSampling)
			}
			if err := emit(event); err != nil {
				stop()
				return result, err
			}
		}
	}
	return result, runErr
}

// pings ticks twice in an interval, since a chat passes over the first tick after an event. It is nil if there are to be none.
func (r *Runner) pings(p Params) <-chan time.Time {
	interval := r.PingInterval
	if p.PingSeconds != nil {
		interval = time.Duration(*p.PingSeconds) * time.Second
	}
	return time.Tick(interval / 2)
}
