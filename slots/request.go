package slots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"simmer/llama"
	"simmer/slots/internal/plan"
	"simmer/slots/internal/pool"
)

// Request is a prompt to bring into a slot.
type Request struct {
	// Namespace keeps tenants apart: state never serves another one. It is stored on disk, so it must not be a secret,
	// and it has one line.
	Namespace string
	// Tenant is who gets a fair share of the slots and the batches, whatever its namespaces.
	Tenant string
	// Share, if set, says whose fair share the request takes in place of the Tenant's, and how large that is.
	Share Share
	// IsGuest means that the tenant may be any stranger, whom no shared pin serves.
	IsGuest bool
	Prompt  []llama.Token
	// Images stand, ascending, where the prompt has their tokens. Such a prompt is neither shifted nor reused in chunks.
	Images []llama.PlacedImage
	// Marks are the positions, ascending, at which later prompts are likely to branch off.
	Marks []int
	// NoCache keeps the request from reading the cache, and from leaving anything in it.
	NoCache bool
	// ReuseChunk, if above 0, lets runs of at least so many cached tokens be used after text that
	// has changed. The answer then only approximates that of a cold run.
	ReuseChunk int
	// FirstQuestion is where a chat's first user message begins, and where the reply to it does. It tells one conversation's chunks from another's.
	FirstQuestion Range
	// Adapters apply to this request alone, and its state serves only requests with the same ones.
	Adapters []llama.ScaledAdapter
	// Shift is nil for a reply that ends when the context is full.
	Shift *Shift
	// MaxTokens, if above 0, is the most that the generator will take. Drafts keep within it.
	MaxTokens int
	// Repeatable keeps measured times from choosing the drafts, so that the reply rounds the same way each time on an idle server.
	Repeatable bool
	// Progress, if set, is told after each batch of the prefill how many tokens of the prompt are in place.
	// It runs on the scheduler's goroutine, so it must not block.
	Progress func(tokens int)
	// Note is shown in SlotStats, and means nothing to the scheduler.
	Note any
}

// These are described where they are defined.
type (
	Generator = pool.Generator
	Share     = plan.Share
	Range     = plan.Range
	Shift     = plan.Shift
	Result    = plan.Result
	Tier      = plan.Tier
	Counters  = plan.Counters
	SlotStats = plan.SlotStats

	DraftSource = plan.DraftSource
)

// The tiers, fastest first.
const (
	TierPool   = plan.TierPool
	TierRAM    = plan.TierRAM
	TierDisk   = plan.TierDisk
	TierRemote = plan.TierRemote
)

// job checks a request, and divides it between the plan and the pool. Without a generator it is idle work.
func (r Request) job(ctx context.Context, generator Generator, shape llama.Shape) (*plan.Job, *pool.Work, error) {
	images, err := r.describeImages()
	switch n := len(r.Prompt); {
	case n == 0 || n >= shape.SequenceSize:
		return nil, nil, fmt.Errorf("a prompt has 1 to %d tokens, not %d", shape.SequenceSize-1, n)
	case err != nil:
		return nil, nil, err
	case shape.EncoderOnly:
		return nil, nil, errors.New("the model can only embed")
	case strings.Contains(r.Namespace, "\n"):
		return nil, nil, errors.New("a namespace has one line")
	case generator != nil && llama.IsImageToken(r.Prompt[n-1]):
		return nil, nil, errors.New("a prompt must end in text")
	case len(images) > 0:
		r.ReuseChunk, r.Shift = 0, nil
	}
	adapters := adapterLines(r.Adapters)
	work := &pool.Work{Context: ctx, Adapters: r.Adapters, Generator: generator, Images: r.Images, Ended: make(chan plan.Notice, 1)}
	if generator != nil {
		work.Progress = r.Progress
	}
	return &plan.Job{
		Namespace: r.Namespace + adapters, Tenant: r.Tenant, Marks: r.Marks, Images: images, NoCache: r.NoCache, ReuseChunk: r.ReuseChunk,
		FirstQuestion: r.FirstQuestion, Share: r.Share, Shift: r.Shift, MaxTokens: r.MaxTokens, Repeatable: r.Repeatable, Adapters: adapters, Note: r.Note, Owner: work,
		// Growing copies the prompt here, and not on the scheduler's goroutine at the first token.
		Tokens: slices.Grow(slices.Clip(r.Prompt), 1), PromptTokens: len(r.Prompt), ArrivedAt: time.Now(), Idle: generator == nil,
	}, work, nil
}

var errImages = errors.New("the prompt's images are not where its tokens say")

// describeImages makes sure that each negative token belongs to an image.
func (r Request) describeImages() (images []plan.Image, err error) {
	text := 0
	for _, placed := range r.Images {
		tokens := placed.Image.Tokens()
		if placed.At < text || placed.At+len(tokens) > len(r.Prompt) || !slices.Equal(r.Prompt[placed.At:][:len(tokens)], tokens) ||
			slices.ContainsFunc(r.Prompt[text:placed.At], llama.IsImageToken) {
			return nil, errImages
		}
		images = append(images, plan.Image{At: placed.At, Tokens: len(tokens), Cells: placed.Image.Cells(), Bytes: placed.Image.FileBytes()})
		text = placed.At + len(tokens)
	}
	if slices.ContainsFunc(r.Prompt[text:], llama.IsImageToken) {
		return nil, errImages
	}
	return images, nil
}
