package slots

import (
	"cmp"
	"time"

	"simmer/llama"
)

// Drafting sets up speculative decoding. A drafted token counts only if the generator picks
// it too, so drafts change a reply no more than another batch size does. The zero value drafts nothing.
type Drafting struct {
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

// drafts is a slot's part in drafting.
type drafts struct {
	// job is the one that the rest is about.
	job     int
	lookup  lookup
	ledger  ledger
	guess   guess
	byModel bool
	// namespace is that of what the draft model has read.
	namespace string
}

// addDrafts adds guesses to a batch of running streams, where they are expected to pay.
func (s *Scheduler) addDrafts() {
	options := s.options.Drafting
	s.guesses = s.guesses[:0]
	// Recurrent state can be taken back for one sequence at a time.
	if !options.NGrams && options.Model == nil || s.shape.WholeState || s.shape.Recurrent && len(s.spans) > 1 {
		return
	}
	jobs := 0
	for _, span := range s.spans {
		slot := s.pool[span.Seq]
		if len(span.Tokens) > 1 || !span.WantLogits || !slot.streams() {
			return
		}
		jobs += slot.job.id
	}
	if jobs != s.draftingJobs {
		s.draftingJobs, s.draftCost.plain = jobs, timing{}
	}
	for _, span := range s.spans {
		s.guesses = append(s.guesses, s.guess(s.pool[span.Seq]))
	}
	room := min(s.shape.BatchSize, s.shape.PoolSize-s.pool.cells()) - len(s.spans)
	length := s.draftCost.bestLength(s.guesses, room, s.shape.Recurrent)
	for i, g := range s.guesses {
		s.spans[i].Draft = g.tokens[:min(length, len(g.tokens))]
	}
}

// guess returns what a slot's stream may go on with, which may be nothing.
func (s *Scheduler) guess(slot *slot) *guess {
	const modelBeats = 3 // expected tokens
	options, j, d := s.options.Drafting, slot.job, &slot.drafts
	// A context shift moves the tokens.
	if d.job != j.id || d.lookup.seen > len(j.tokens) {
		d.job, d.lookup, d.ledger = j.id, lookup{}, ledger{}
	}
	d.guess.cut(0)
	d.byModel = false
	most := s.shape.SequenceSize - j.cells() - 1
	if j.MaxTokens > 0 {
		most = min(most, j.MaxTokens-j.generated-1)
	}
	if most < 1 || j.NoCache && options.CachedOnly || s.draftCost.needsPlainStep() {
		return &d.guess
	}
	if options.NGrams {
		d.lookup.follow(j.tokens)
		d.lookup.propose(&d.guess, j.tokens, min(most, cmp.Or(options.MaxTokens, 63)))
	}
	if options.Model != nil && d.guess.expected() < modelBeats {
		s.guessByModel(slot, min(most, cmp.Or(options.MaxTokens, 16), llama.DraftBatchSize))
	}
	return &d.guess
}

func (s *Scheduler) guessByModel(slot *slot, most int) {
	model, j, d := s.options.Drafting.Model, slot.job, &slot.drafts
	if d.ledger.review(); d.ledger.resting > 0 {
		d.ledger.resting--
		return
	}
	if d.namespace != j.Namespace {
		d.namespace = j.Namespace
		model.Forget(slot.id)
	}
	var draft []llama.Token
	start := time.Now()
	ready, err := model.CatchUp(slot.id, j.tokens, most)
	if !ready {
		// Reading may never be repaid, so the reply gets as much time in between.
		d.ledger.resting = int(s.draftCost.inSteps(time.Since(start)))
	} else {
		var buffer [llama.DraftBatchSize]llama.Token
		draft, err = model.Draft(slot.id, j.tokens, buffer[:most])
		d.ledger.credit -= s.draftCost.inSteps(time.Since(start))
		if d.byModel = len(draft) >= max(1, s.options.Drafting.MinModelTokens) && err == nil; d.byModel {
			d.guess.cut(0)
			for _, token := range draft {
				if !d.guess.add(token, d.ledger.chance()) {
					break
				}
			}
		}
	}
	if err != nil {
		s.options.Log.Warn("the draft model failed, and the reply goes on without it", "cause", err)
		d.ledger.resting = s.shape.SequenceSize
	}
}

// forgetDrafts drops what the draft model has read for a slot.
func (s *Scheduler) forgetDrafts(slot *slot) {
	if model := s.options.Drafting.Model; model != nil {
		model.Forget(slot.id)
	}
}

func (s *Scheduler) draftedTokens() (n int) {
	for _, span := range s.spans {
		n += len(span.Draft)
	}
	return n
}

// dropDrafts reports whether the batch had any.
func (s *Scheduler) dropDrafts() bool {
	had := s.draftedTokens() > 0
	for i := range s.spans {
		s.spans[i].Draft = nil
	}
	return had
}

// verify goes on generating from the logits of the i-th span's draft for as long as that was right, and takes the
// rest back. done and err are what the token before the draft gave. If that cannot be done, the slot is left empty.
func (s *Scheduler) verify(i int, done bool, err error) (bool, error) {
	span := s.spans[i]
	slot := s.pool[span.Seq]
	j, accepted := slot.job, 0
	for ; !done && accepted < len(span.Draft) && j.tokens[len(j.tokens)-1] == span.Draft[accepted]; accepted++ {
		done, err = s.generate(j, s.engine.DraftLogits(i, accepted))
	}
	j.result.Drafted, j.result.Accepted = j.result.Drafted+len(span.Draft), j.result.Accepted+accepted
	s.counters.countDraft(len(span.Draft), accepted)
	if d := &slot.drafts; d.byModel {
		d.ledger.verified(len(span.Draft), accepted)
		// Each stream has its share of a step, and of what the drafts added to it.
		added := (s.draftCost.inSteps(s.lastStep) - 1) * float64(len(span.Draft)) / float64(s.draftedTokens())
		d.ledger.credit += float64(accepted)/float64(len(s.spans)) - added
	}
	if end, err := s.engine.Settle(slot.id, len(slot.tokens)+accepted); err == nil {
		slot.tokens = append(slot.tokens[:span.Pos], j.tokens[span.Pos:end]...)
	} else {
		s.options.Log.Warn("a draft could not be taken back, so its reply is prefilled again", "cause", err)
		s.clear(slot)
	}
	return done, err
}
