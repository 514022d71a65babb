package slots

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"simmer/llama"
)

// demand is what one running job could decode in the next batch.
type demand struct {
	slot    int
	arrival int
	tokens  int
	// remaining is all that the job has to decode before its next token; tokens may stop short of it.
	remaining int
}

// planBatch shares a budget of tokens out, and returns the demands cut to their shares.
// Running streams go first. Half of the rest goes to the shortest prompts, so that a
// long one does not hold them up, and all else to the oldest, so that none starves.
func planBatch(demands []demand, budget int) []demand {
	slices.SortFunc(demands, func(a, b demand) int {
		return cmp.Or(cmp.Compare(a.remaining, b.remaining), cmp.Compare(a.arrival, b.arrival))
	})
	var storage [8]int
	shares := append(storage[:0], make([]int, len(demands))...)
	give := func(i, most int) {
		n := max(0, min(demands[i].tokens-shares[i], most))
		shares[i], budget = shares[i]+n, budget-n
	}
	for i, d := range demands {
		if d.remaining == 1 {
			give(i, budget)
		}
	}
	reserved := (budget + 1) / 2
	for i := range demands {
		give(i, budget-reserved)
	}
	for budget > 0 {
		oldest := -1
		for i, d := range demands {
			if shares[i] < d.tokens && (oldest < 0 || d.arrival < demands[oldest].arrival) {
				oldest = i
			}
		}
		if oldest < 0 {
			break
		}
		give(oldest, budget)
	}
	for i := range demands {
		demands[i].tokens = shares[i]
	}
	return slices.DeleteFunc(demands, func(d demand) bool { return d.tokens == 0 })
}

// step plans one batch, decodes it and commits it.
func (s *Scheduler) step() {
	s.chooseAdapters()
	s.stepImage()
	s.plan()
	if len(s.spans) == 0 {
		return
	}
	s.addDrafts()
	err := s.decode()
	if errors.Is(err, llama.ErrNoRoom) && s.dropDrafts() {
		err = s.decode()
	}
	switch {
	case err == nil:
		s.commit()
	case errors.Is(err, llama.ErrNoRoom) && s.makeRoom():
	default:
		var failed []*slot
		for _, span := range s.spans {
			failed = append(failed, s.pool[span.Seq])
		}
		s.fail(err, failed...)
	}
}

func (s *Scheduler) decode() error {
	start := time.Now()
	err := s.engine.Adapt(s.adapters)
	if err == nil {
		err = s.engine.Decode(s.spans)
	}
	s.lastStep = time.Since(start)
	return err
}

func (s *Scheduler) plan() {
	var storage [8]demand
	// short counts the tokens of streams, and of prompts that are over in one batch and so not worth cutting.
	demands, budget, short := storage[:0], s.shape.BatchSize, 0
	for _, slot := range s.pool {
		if !s.mayDecode(slot) {
			continue
		}
		remaining := len(slot.job.tokens) - len(slot.tokens)
		d := demand{slot: slot.id, arrival: slot.job.id, tokens: remaining, remaining: remaining}
		// Recurrent state can be copied only while it is the newest.
		if s.shape.Recurrent && len(slot.checkpoints) > 0 {
			d.tokens = min(remaining, slot.checkpoints[0]-len(slot.tokens))
		}
		if len(slot.parked) > 0 {
			d.tokens = slot.parked[0].At - len(slot.tokens)
		}
		if image, found := slot.job.nextImage(len(slot.tokens)); found {
			d.tokens = min(d.tokens, image.At-len(slot.tokens))
		}
		if slot.job.isBackground() {
			budget = min(budget, s.rates.backgroundBatch())
		}
		if slot.streams() || len(slot.job.tokens)-slot.job.result.Cached <= s.shape.BatchSize {
			short += d.tokens
		}
		demands = append(demands, d)
	}
	if slices.ContainsFunc(s.pool, (*slot).streams) {
		budget = min(budget, max(short, s.chunkCost.besideStreams(s.shape.BatchSize)))
	}
	demands = planBatch(demands, budget)
	slices.SortFunc(demands, func(a, b demand) int { return cmp.Compare(a.slot, b.slot) })
	s.spans = s.spans[:0]
	for _, d := range demands {
		slot := s.pool[d.slot]
		pos := len(slot.tokens)
		s.spans = append(s.spans, llama.Span{
			Seq: d.slot, Pos: pos, Tokens: slot.job.tokens[pos : pos+d.tokens],
			WantLogits: d.tokens == d.remaining && !slot.job.isBackground(),
		})
	}
}

func (s *Scheduler) commit() {
	decoded := 0
	for _, span := range s.spans {
		slot := s.pool[span.Seq]
		slot.tokens = append(slot.tokens, span.Tokens...)
		slot.job.lastBatch = s.counters.Batches + 1
		s.unpark(slot)
		decoded += len(span.Tokens)
		s.counters.LongestSequence = max(s.counters.LongestSequence, len(slot.tokens))
		if span.Pos < len(slot.job.Prompt) || !span.WantLogits {
			s.countPrefill(slot, len(span.Tokens))
		}
	}
	s.counters.Batches++
	s.counters.BatchSlots += len(s.spans)
	s.measureStep(decoded)
	var spoiled []*slot
	for i, span := range s.spans {
		slot := s.pool[span.Seq]
		var done bool
		var err error
		if span.WantLogits {
			done, err = s.generate(slot.job, s.engine.Logits(i))
		} else {
			done = len(slot.tokens) == len(slot.job.tokens)
		}
		if len(span.Draft) > 0 {
			done, err = s.verify(i, done, err)
		}
		if errors.Is(err, errNotFinite) {
			spoiled = append(spoiled, slot)
			continue
		}
		s.takeCheckpoints(slot)
		switch {
		case done:
			s.finish(slot, err)
		case len(slot.job.tokens) >= s.shape.SequenceSize:
			s.shift(slot)
		case len(slot.tokens) == 0:
			s.requeue(s.vacate(slot))
		}
	}
	if len(spoiled) > 0 {
		s.purge(spoiled)
	}
}

func (s *Scheduler) measureStep(decoded int) {
	drafted := s.draftedTokens()
	if len(s.guesses) > 0 {
		s.draftCost.measured(len(s.spans), drafted, s.lastStep)
	}
	if drafted == 0 {
		largest := slices.MaxFunc(s.spans, func(a, b llama.Span) int { return cmp.Compare(len(a.Tokens), len(b.Tokens)) })
		s.rates.decoded(decoded, s.lastStep)
		s.chunkCost.decoded(decoded, largest.Pos, s.lastStep)
	}
}

func (s *Scheduler) countPrefill(slot *slot, tokens int) {
	j := slot.job
	if j.isBackground() {
		s.counters.IdleTokens += tokens
		return
	}
	s.counters.PromptTokens += tokens
	if j.Progress != nil && j.firstTokenAt.IsZero() {
		j.Progress(len(slot.tokens))
	}
}

func (s *Scheduler) generate(j *job, logits []float32) (done bool, err error) {
	token, more, err := s.next(j, logits)
	if j.firstTokenAt.IsZero() && !errors.Is(err, errNotFinite) {
		j.firstTokenAt = time.Now()
		j.result.PromptTime = j.firstTokenAt.Sub(j.admittedAt)
	}
	if err != nil || token == llama.NoToken {
		return true, err
	}
	s.counters.GeneratedTokens++
	if j.generated == 0 {
		s.counters.FirstTokens++
	}
	j.tokens, j.generated, j.metNaN = append(j.tokens, token), j.generated+1, false
	if more && j.Shift == nil && j.cells() >= s.shape.SequenceSize {
		j.result.Truncated, more = true, false
	}
	return !more, nil
}
