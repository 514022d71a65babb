package generate

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
)

// maxChoices is OpenAI's limit on n, and maxReplies bounds all the choices of a request's prompts.
const (
	maxChoices = 128
	maxReplies = 4096
)

// Choice is one of a request's replies. Those of one prompt are next to each other.
type Choice struct {
	Summary
	Index  int
	Params Params
	// Message is a chat's.
	Message chat.Message
}

type chooser func(ctx context.Context, prompt int, p Params, emit func(Event) error) (Choice, error)

// fanOut has choose make each choice of each prompt, and passes their events on one at a time.
// A prompt's first choice prefills it. The others start once it has a slot, and find the prompt in the cache or on its way there.
func (r *Runner) fanOut(ctx context.Context, prompts int, p Params, emit func(Event) error, choose chooser) ([]Choice, error) {
	choices := make([]Choice, prompts*p.Choices)
	if !p.Stream {
		p.gather()
	}
	var emitting sync.Mutex
	run := func(ctx context.Context, index int, begun func()) (err error) {
		defer begun()
		own := p.forChoice(index % p.Choices)
		forward := func(event Event) error {
			if event.Index = index; event.Kind == Begun {
				begun()
			}
			emitting.Lock()
			defer emitting.Unlock()
			return emit(event)
		}
		choice := &choices[index]
		if *choice, err = choose(ctx, index/p.Choices, own, forward); err != nil {
			return err
		}
		choice.Index, choice.Params = index, own
		return forward(Event{Kind: Finished, Choice: choice})
	}
	if len(choices) == 1 {
		return choices, run(ctx, 0, func() {})
	}

	group, groupCtx := errgroup.WithContext(ctx)
	// More would only hold memory, and keep other clients waiting behind all of them.
	group.SetLimit(max(1, r.Shape.Slots))
	for index := 0; index < len(choices) && groupCtx.Err() == nil; index++ {
		starting, begun := context.WithCancel(groupCtx)
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			return run(groupCtx, index, begun)
		})
		if index%p.Choices == 0 {
			<-starting.Done()
		}
	}
	return choices, cmp.Or(group.Wait(), ctx.Err())
}

// forChoice returns the parameters of a prompt's nth choice. As in llama-server, seeds count up from a fixed one.
func (p Params) forChoice(n int) Params {
	p.Choices, p.repeat = 1, n > 0
	if p.HasSeed() {
		p.Seed += int64(n)
	}
	return p
}
