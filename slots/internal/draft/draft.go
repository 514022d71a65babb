// Package draft guesses how replies go on, where that is expected to pay. A drafted token counts only if
// the reply's sampler picks it too, so drafts change a reply no more than another batch size does.
package draft

import (
	"cmp"
	"log/slog"
	"time"

	"simmer/llama"
)

// Options sets up speculative decoding. The zero value drafts nothing.
type Options struct {
	// NGrams guesses that a conversation repeats what it has said before.
	NGrams bool
	// Model, which may be nil, guesses wherever n-grams have little to offer.
	Model *llama.Drafter
	// MaxTokens limits one draft. The default is 63 for n-grams and 16 for the model.
	MaxTokens int
	// MinModelTokens is the shortest draft of the model that is worth verifying.
	MinModelTokens int
	// CachedOnly spares requests with NoCache, so that they round the same way each time.
	CachedOnly bool
}

// Stream is a reply whose newest token is about to be decoded.
type Stream struct {
	Job, Slot int
	Namespace string
	Tokens    []llama.Token
	// MaxTokens is the most that may be drafted.
	MaxTokens int
	NoCache   bool
}

// Drafter serves one pool.
type Drafter struct {
	options Options
	shape   llama.Shape
	log     *slog.Logger
	slots   []slot
	cost    stepCost
	// drafts has one for each stream of the batch. jobs tells those streams from others.
	drafts []*draft
	jobs   int
	// The batch had so many drafted tokens, and took so long.
	drafted int
	elapsed time.Duration
}

// slot is what is known of the job in one.
type slot struct {
	job     int
	ngrams  ngrams
	ledger  ledger
	draft   draft
	byModel bool
	// namespace is that of what the draft model has read.
	namespace string
}

// New returns a drafter for a pool of this shape.
func New(options Options, shape llama.Shape, log *slog.Logger) *Drafter {
	return &Drafter{options: options, shape: shape, log: log, slots: make([]slot, shape.Slots)}
}

// Propose gives each stream's span a draft, with at most room tokens among them. It reports false if such a batch never has any.
func (d *Drafter) Propose(streams []Stream, spans []llama.Span, room int) bool {
	// Recurrent state can be taken back for one sequence at a time.
	if !d.options.NGrams && d.options.Model == nil || d.shape.WholeState || d.shape.Recurrent && len(streams) > 1 {
		return false
	}
	jobs := 0
	for _, stream := range streams {
		jobs += stream.Job
	}
	if jobs != d.jobs {
		d.jobs, d.cost.plain = jobs, timing{}
	}
	d.drafts = d.drafts[:0]
	for _, stream := range streams {
		d.drafts = append(d.drafts, d.draftFor(stream))
	}
	length := d.cost.bestLength(d.drafts, room, d.shape.Recurrent)
	for i, draft := range d.drafts {
		spans[i].Draft = draft.tokens[:min(length, len(draft.tokens))]
	}
	return true
}

func (d *Drafter) draftFor(stream Stream) *draft {
	const modelBeats = 3 // expected tokens
	s := &d.slots[stream.Slot]
	// A context shift moves the tokens.
	if s.job != stream.Job || s.ngrams.seen > len(stream.Tokens) {
		s.job, s.ngrams, s.ledger = stream.Job, ngrams{}, ledger{}
	}
	s.draft.cut(0)
	s.byModel = false
	if stream.MaxTokens < 1 || stream.NoCache && d.options.CachedOnly || d.cost.needsPlainStep() {
		return &s.draft
	}
	if d.options.NGrams {
		s.ngrams.follow(stream.Tokens)
		s.ngrams.propose(&s.draft, stream.Tokens, min(stream.MaxTokens, cmp.Or(d.options.MaxTokens, 63)))
	}
	if d.options.Model != nil && s.draft.expected() < modelBeats {
		d.draftByModel(stream, min(stream.MaxTokens, cmp.Or(d.options.MaxTokens, 16), llama.DraftBatchSize))
	}
	return &s.draft
}

func (d *Drafter) draftByModel(stream Stream, most int) {
	model, s := d.options.Model, &d.slots[stream.Slot]
	if s.ledger.review(); s.ledger.resting > 0 {
		s.ledger.resting--
		return
	}
	if s.namespace != stream.Namespace {
		s.namespace = stream.Namespace
		model.Forget(stream.Slot)
	}
	var tokens []llama.Token
	start := time.Now()
	ready, err := model.CatchUp(stream.Slot, stream.Tokens, most)
	if !ready {
		// Reading may never be repaid, so the reply gets as much time before the next part.
		s.ledger.resting = int(d.cost.inSteps(time.Since(start)))
	} else {
		var buffer [llama.DraftBatchSize]llama.Token
		start = time.Now()
		tokens, err = model.Draft(stream.Slot, stream.Tokens, buffer[:most])
		s.ledger.credit -= d.cost.inSteps(time.Since(start))
		if s.byModel = len(tokens) >= max(1, d.options.MinModelTokens) && err == nil; s.byModel {
			s.draft.cut(0)
			for _, token := range tokens {
				if !s.draft.add(token, s.ledger.chance()) {
					break
				}
			}
		}
	}
	if err != nil {
		d.log.Warn("the draft model failed, and the reply goes on without it", "cause", err)
		s.ledger.resting = d.shape.SequenceSize
	}
}

// Decoded takes in the time of the batch for which Propose returned true.
func (d *Drafter) Decoded(drafted int, elapsed time.Duration) {
	d.drafted, d.elapsed = drafted, elapsed
	d.cost.measured(len(d.drafts), drafted, elapsed)
}

// Verified takes in how much of a slot's draft in that batch was right.
func (d *Drafter) Verified(slot, drafted, accepted int) {
	if s := &d.slots[slot]; s.byModel {
		s.ledger.verified(drafted, accepted)
		// Each stream has its share of a step, and of what the drafts added to it.
		added := (d.cost.inSteps(d.elapsed) - 1) * float64(drafted) / float64(d.drafted)
		s.ledger.credit += float64(accepted)/float64(len(d.drafts)) - added
	}
}

// Forget drops what the draft model has read for the slots that match.
func (d *Drafter) Forget(matches func(slot int, namespace string) bool) {
	for i, s := range d.slots {
		if d.options.Model != nil && matches(i, s.namespace) {
			d.options.Model.Forget(i)
		}
	}
}
