package infer

import (
	"context"
	"errors"
	"math"
	"net/http"
	"time"

	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/wire"
	"simmer/slots"
)

// GenerateAll continues each prompt p.Choices times, and calls emit with one event at a time. An error from emit cancels all.
func (b *Backend) GenerateAll(ctx context.Context, prompts []chat.Prompt, p Params, emit func(Event) error) ([]Choice, error) {
	if err := p.compileSchema(); err != nil {
		return nil, err
	}
	return b.fanOut(ctx, len(prompts), p, emit, func(ctx context.Context, prompt int, p Params, emit func(Event) error) (Choice, error) {
		summary, err := b.generate(ctx, prompts[prompt], p, nil, emit)
		b.explain(ctx, explain.Request{}, prompts[prompt], p, summary)
		return Choice{Summary: summary}, err
	})
}

func (b *Backend) generate(ctx context.Context, prompt chat.Prompt, p Params, reader *replyReader, emit func(Event) error) (Summary, error) {
	g, err := b.newGenerator(prompt, p, reader)
	if err != nil {
		return Summary{}, err
	}
	defer g.sampler.Close()
	if err := emit(Event{Kind: Accepted, PromptTokens: prompt.Size()}); err != nil {
		return Summary{}, err
	}
	request := b.request(ctx, prompt, p)
	g.task = newTask(ctx, p, prompt.Size())
	request.Note = g.task
	if p.Stream && p.ReturnProgress {
		request.Progress = g.reportProgress
	}
	result, err := b.run(ctx, request, g, emit)
	if errors.Is(err, slots.ErrClosed) {
		err = &wire.Error{Status: http.StatusServiceUnavailable, Message: err.Error()}
	}
	return g.summary(result), err
}

func (b *Backend) checkPrompt(prompt chat.Prompt) error {
	if err := b.checkGenerates(); err != nil {
		return err
	}
	switch n := prompt.Size(); {
	case n == 0:
		return wire.Invalid("the prompt is empty")
	case n >= b.ContextSize():
		return wire.Overflow(n, b.ContextSize())
	}
	return nil
}

func (b *Backend) newGenerator(prompt chat.Prompt, p Params, reader *replyReader) (*generator, error) {
	if err := b.checkPrompt(prompt); err != nil {
		return nil, err
	}
	sampler, err := b.Vocab.NewSampler(p.Sampling, prompt.Tokens, b.ContextSize())
	if err != nil {
		return nil, wire.Invalid("%v", err)
	}
	if reader != nil {
		if err := sampler.Follow(reader.lead); err != nil {
			sampler.Close()
			return nil, wire.Invalid("the last assistant message is not the start of a reply that this request allows: %v", err)
		}
	}
	limit := p.MaxTokens
	if limit < 0 {
		limit = math.MaxInt
	}
	return &generator{
		vocab: b.Vocab, sampler: sampler, params: p, reader: reader, special: b.Special,
		filter: textFilter{stops: p.Stop}, lines: lineLimits{minIndent: p.MinIndent, maxMS: p.MaxGenerateMS},
		prompt: prompt, limit: limit, room: b.room(prompt.Size()), events: newEventQueue(),
	}, nil
}

func (b *Backend) run(ctx context.Context, request slots.Request, g *generator, emit func(Event) error) (slots.Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	var result slots.Result
	var runErr error
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		defer wire.Recover(&runErr)
		result, runErr = b.schedule(ctx, request, g.params, g)
	}()
	// The sampler is freed next, so the scheduler must be done with it, even after a panic.
	stop := func() {
		cancel()
		<-finished
	}
	defer stop()

	pings := b.pings(g.params)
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
func (b *Backend) pings(p Params) <-chan time.Time {
	interval := b.PingInterval
	if p.PingSeconds != nil {
		interval = time.Duration(*p.PingSeconds) * time.Second
	}
	return time.Tick(interval / 2)
}

// explain logs a request, given what is particular to a chat. One that never got a slot has nothing to explain,
// and a prompt counts once however many choices it has.
func (b *Backend) explain(ctx context.Context, r explain.Request, prompt chat.Prompt, p Params, s Summary) {
	if !s.begun || p.repeat {
		return
	}
	r.Tenant, r.Namespace, r.Model = Tenant(ctx), Namespace(ctx, p.CacheSalt), b.variant(p)
	r.Tokens, r.Stable, r.Text = prompt.Tokens, prompt.Marks[len(prompt.Marks)-1], b.Vocab.Text
	r.NoCache, r.Cached, r.Stored, r.Computed, r.Generated, r.Tier = !p.CachePrompt, s.cachedPositions, s.Stored, s.Computed, s.Generated, string(s.Tier)
	if s.Cached == 0 {
		r.Tier = "none"
	}
	r.At, r.QueueTime, r.PromptTime, r.SecondsPerToken = time.Now(), s.QueueTime, s.PromptTime, b.Scheduler.Stats().SecondsPerToken
	r.Admitted = r.At.Add(-s.PromptTime - s.GenerateTime)
	b.Explanations.Add(r)
}
