// Package draft guesses how replies go on, where that is expected to pay. A drafted token counts only if
// the reply's sampler picks it too, so drafts change a reply no more than another batch size does.
//
// In each step every source says what it expects, choice.go picks the sources and the length, and then they guess.
package draft

import (
	"log/slog"
	"time"

	"simmer/llama"
	"simmer/slots/internal/plan"
)

// Options sets up speculative decoding. The zero value drafts nothing.
type Options struct {
	// NGrams guesses that a conversation repeats what it has said before.
	NGrams bool
	// Head and Model may be nil.
	Head  Head
	Model *llama.Drafter
	// MaxTokens limits one draft. The default is 63 for n-grams, 16 for the model and the head's own limit.
	MaxTokens int
	// MinModelTokens is the shortest draft of the model or the head that is worth verifying. If it is MaxTokens, they always draft.
	MinModelTokens int
	// CachedOnly spares requests with NoCache, so that they round the same way each time.
	CachedOnly bool
	// OnGPU picks the costs that are assumed where none may be measured.
	OnGPU bool
}

// Stream is a reply whose newest token is about to be decoded.
type Stream struct {
	Job, Slot, Seq int
	Namespace      string
	Tokens         []llama.Token
	// MaxTokens is the most that are worth drafting.
	MaxTokens int
	NoCache   bool
	// Repeatable drafts follow from the request alone, and never from a measured time or another request.
	Repeatable bool
}

// stream is what is known of the job in a slot.
type stream struct {
	Stream
	// outlooks has what each source expects, and guess what the chosen one then wrote.
	outlooks [plan.DraftSources]outlook
	records  [plan.DraftSources]record
	source   plan.DraftSource
	guess    []llama.Token
	// asked is how many tokens the source was asked for, and drafted how many of guess are its own.
	asked, drafted int
}

// source is where drafts come from.
type source interface {
	// foresee says, at next to no cost, how well a draft of up to so many tokens would do. With hope, it doubts past failures.
	foresee(s *stream, o *outlook, most int, hope bool)
	// guess appends up to the asked number of tokens to each stream's guess. It reports whether the time that it took is typical.
	guess(streams []*stream) (typical bool)
	// verified takes in how much of a stream's guess was right.
	verified(s *stream, accepted int)
}

// Drafter serves one pool.
type Drafter struct {
	options Options
	shape   llama.Shape
	// sources has nil for those that are off.
	sources [plan.DraftSources]source
	model   *modelSource
	slots   []stream
	chooser chooser

	// These describe the batch that is being decoded.
	streams, guessing []*stream
	step              step
}

// New returns a drafter for a pool of this shape.
func New(options Options, shape llama.Shape, log *slog.Logger) *Drafter {
	d := &Drafter{options: options, shape: shape, slots: make([]stream, shape.Slots), chooser: newChooser(shape, options.OnGPU)}
	if options.NGrams {
		d.sources[plan.FromNGrams] = &ngramSource{longest: options.longest(63), slots: make([]ngrams, shape.Slots)}
	}
	if options.Head != nil {
		d.sources[plan.FromHead] = &headSource{head: options.Head, log: log, learner: newLearner(plan.FromHead, options, options.Head.LongestDraft())}
	}
	if options.Model != nil {
		d.model = &modelSource{model: options.Model, log: log, learner: newLearner(plan.FromModel, options, options.longest(16)), slots: make([]modelSlot, shape.Slots)}
		d.sources[plan.FromModel] = d.model
	}
	for _, helper := range []plan.DraftSource{plan.FromModel, plan.FromHead} {
		if d.sources[helper] != nil && options.MinModelTokens == options.MaxTokens {
			d.chooser.fixed = choice{length: options.MaxTokens, helper: helper}
		}
	}
	return d
}

func (o Options) longest(byDefault int) int {
	if o.MaxTokens > 0 {
		return o.MaxTokens
	}
	return byDefault
}

// Propose gives all streams' spans a draft of one length, which may be 0, and is at most longest. It reports false if there never is any.
// Equal spans are what keeps a batch cheap, and what lets recurrent state be rolled back, so a short guess is filled up.
func (d *Drafter) Propose(streams []Stream, spans []llama.Span, longest int) bool {
	if d.sources == [plan.DraftSources]source{} || d.shape.WholeState {
		return false
	}
	d.streams = d.streams[:0]
	for _, next := range streams {
		s := &d.slots[next.Slot]
		if s.Job != next.Job {
			s.records = [plan.DraftSources]record{}
		}
		if next.NoCache && d.options.CachedOnly {
			next.MaxTokens = 0
		}
		s.Stream, s.guess, s.asked, s.drafted = next, s.guess[:0], 0, 0
		d.streams = append(d.streams, s)
	}
	d.step = step{choice: d.chooser.choose(d.streams, longest, d.foresee)}
	for id, source := range d.sources {
		if source != nil && d.step.length > 0 {
			d.guess(plan.DraftSource(id))
		}
	}
	for i, s := range d.streams {
		for len(s.guess) < d.step.verified {
			s.guess = append(s.guess, s.Tokens[len(s.Tokens)-1])
		}
		spans[i].Draft = s.guess
	}
	return true
}

func (d *Drafter) foresee(longest int, hope bool) {
	for _, s := range d.streams {
		for id, source := range d.sources {
			if s.outlooks[id].reset(); source != nil {
				source.foresee(s, &s.outlooks[id], min(longest, s.MaxTokens), hope)
			}
		}
	}
}

// guess has a source write the drafts of the streams for which it was chosen.
func (d *Drafter) guess(id plan.DraftSource) {
	d.guessing = d.guessing[:0]
	for _, s := range d.streams {
		if length := d.step.length; s.best(d.step.helper, length) == id && s.outlooks[id].expected(length) > 0 {
			s.source, s.asked = id, min(length, len(s.outlooks[id].sums))
			d.guessing = append(d.guessing, s)
		}
	}
	if len(d.guessing) == 0 {
		return
	}
	start := d.chooser.now()
	isTypical := d.sources[id].guess(d.guessing)
	if id == d.step.helper {
		d.step.guessTime, d.step.guessIsTypical = d.chooser.now().Sub(start), isTypical
	}
	for _, s := range d.guessing {
		if s.guess = s.guess[:min(len(s.guess), s.asked)]; len(s.guess) < s.outlooks[id].shortest {
			s.guess = s.guess[:0]
		}
		s.drafted = len(s.guess)
		d.step.verified = max(d.step.verified, s.drafted)
	}
}

// Draft returns how many tokens of the i-th span's draft are a guess, and whose.
func (d *Drafter) Draft(i int) (tokens int, source plan.DraftSource) {
	return d.streams[i].drafted, d.streams[i].source
}

// Verified takes in the time of the batch for which Propose returned true, and what came of each of its spans.
func (d *Drafter) Verified(elapsed time.Duration, replies []plan.Reply) {
	for i, s := range d.streams {
		if s.asked > 0 {
			d.sources[s.source].verified(s, replies[i].Accepted)
			d.step.accepted += replies[i].Accepted
		}
	}
	d.chooser.learn(len(d.streams), d.step, elapsed)
	// They would keep whole conversations in memory.
	for _, s := range d.streams {
		s.Tokens = nil
	}
}

// Forget drops what the draft model has read for the slots that match.
func (d *Drafter) Forget(matches func(slot int, namespace string) bool) {
	if d.model != nil {
		d.model.forget(matches)
	}
}
