package slots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"simmer/llama"
)

// ErrClosed means that the scheduler stopped before a request was done.
var ErrClosed = errors.New("the server is shutting down")

// ErrStuck means that Close gave up on an engine that is still in use, and so must not be freed.
var ErrStuck = errors.New("the engine has not finished its batch")

// Request is a prompt to bring into a slot.
type Request struct {
	// Namespace keeps tenants apart: state never serves another one. It is stored on disk, so it must not be a secret,
	// and it has one line.
	Namespace string
	Prompt    []llama.Token
	// Images stand, ascending, where the prompt has their tokens. Such a prompt is neither shifted nor reused in chunks.
	Images []llama.PlacedImage
	// Marks are the positions, ascending, at which later prompts are likely to branch off.
	Marks []int
	// NoCache keeps the request from reading the cache, and from leaving anything in it.
	NoCache bool
	// ReuseChunk, if above 0, lets runs of at least so many cached tokens be moved to
	// new positions. The answer then only approximates that of a cold run.
	ReuseChunk int
	// Adapters apply to this request alone, and its state serves only requests with the same ones.
	Adapters []llama.ScaledAdapter
	// Shift is nil for a reply that ends when the context is full.
	Shift *Shift
	// MaxTokens, if above 0, is the most that the generator will take. Drafts keep within it.
	MaxTokens int
	// Progress, if set, is told after each batch of the prefill how many tokens of the prompt are in place.
	// It runs on the scheduler's goroutine, so it must not block.
	Progress func(tokens int)
	// Note is shown in SlotStats, and means nothing to the scheduler.
	Note any
}

// Generator produces a reply. Its methods run on the scheduler's goroutine, so they must not block.
type Generator interface {
	// Begin is called once, when it is known how many tokens of the prompt are cached.
	Begin(cached int)
	// Next picks a token from logits, which it must not keep, and says whether another is wanted.
	// It returns llama.NoToken to end without one.
	Next(logits []float32) (token llama.Token, more bool, err error)
}

// Tier is where cached state came from.
type Tier string

// The tiers, fastest first.
const (
	TierPool   Tier = "pool"
	TierRAM    Tier = "ram"
	TierDisk   Tier = "disk"
	TierRemote Tier = "remote"
)

// Result says how a request went.
type Result struct {
	Slot int
	// Cached counts the tokens of the prompt that were not prefilled, and Tier is the slowest that they came from.
	Cached int
	Tier   Tier
	// Stored is how many tokens had their blocks at hand. Beyond Cached, they lacked a checkpoint.
	Stored int
	// Computed is how many tokens the slot held at the end, and Tokens are those.
	Computed int
	Tokens   []llama.Token
	// Drafted counts the guessed tokens that were decoded, and Accepted those that were right.
	Drafted, Accepted int
	// Truncated means that the context was full, so that generation stopped or shifted.
	Truncated bool
	// QueueTime runs until admission, PromptTime from there to the first token, and GenerateTime to the last.
	QueueTime    time.Duration
	PromptTime   time.Duration
	GenerateTime time.Duration
}

// job is a request on its way through the scheduler.
type job struct {
	Request
	ctx context.Context
	// generator is nil for idle-time work.
	generator Generator
	id        int
	// tokens is the prompt and what has been generated.
	tokens []llama.Token
	// extraCells is how many more cells than tokens its images take.
	extraCells int
	score      float64
	// resumeLimit is the most tokens to take from the cache. A restore that cannot fit lowers it.
	resumeLimit int
	// awaits is a job that is prefilling this one's first awaitedTokens.
	awaits        *job
	awaitedTokens int
	slot          *slot
	// metNaN means that the job is being recomputed after a NaN, and has had no token since.
	metNaN bool
	// follows is the prompt that idle-time work comes after, if any.
	follows []llama.Token

	// due orders the queue.
	due time.Time
	// lastBatch numbers the last batch that the job was in.
	lastBatch    int
	generated    int
	begun        bool
	arrivedAt    time.Time
	admittedAt   time.Time
	firstTokenAt time.Time
	result       Result
	done         chan error
}

func newJob(ctx context.Context, request Request, generator Generator, shape llama.Shape) (*job, error) {
	if n := len(request.Prompt); n == 0 || n >= shape.SequenceSize {
		return nil, fmt.Errorf("a prompt has 1 to %d tokens, not %d", shape.SequenceSize-1, n)
	}
	extraCells, err := checkImages(request)
	switch {
	case err != nil:
		return nil, err
	case shape.EncoderOnly:
		return nil, errors.New("the model can only embed")
	case strings.Contains(request.Namespace, "\n"):
		return nil, errors.New("a namespace has one line")
	case generator != nil && llama.IsImageToken(request.Prompt[len(request.Prompt)-1]):
		return nil, errors.New("a prompt must end in text")
	case len(request.Images) > 0:
		request.ReuseChunk, request.Shift = 0, nil
	}
	request.Namespace = request.scope()
	// Growing copies the prompt here, and not on the scheduler's goroutine at the first token.
	return &job{
		Request: request, ctx: ctx, generator: generator, extraCells: extraCells, arrivedAt: time.Now(),
		tokens: slices.Grow(slices.Clip(request.Prompt), 1), resumeLimit: shape.SequenceSize, done: make(chan error, 1),
	}, nil
}

func (j *job) cells() int { return len(j.tokens) + j.extraCells }

func (j *job) isBackground() bool { return j.generator == nil }

// cacheable is the part of the job's tokens that the cache may supply. The last
// token of a request is always decoded, since logits are not cached.
func (j *job) cacheable() []llama.Token {
	switch {
	case j.NoCache:
		return nil
	case j.isBackground():
		return j.tokens[:min(len(j.tokens), j.resumeLimit)]
	default:
		return j.tokens[:min(len(j.tokens)-1, j.resumeLimit)]
	}
}

// lastMark is where the part of the prompt begins that the next turn may render differently.
func (j *job) lastMark() int {
	if len(j.Marks) == 0 {
		return len(j.Prompt) - 1
	}
	return j.Marks[len(j.Marks)-1]
}
