package plan

import (
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

func (op *Decode) commit(w *World, outcome Outcome, now time.Time) {
	if outcome.Status != OK {
		w.batchFailed(op.Spans, outcome, now)
		return
	}
	w.countBatch(op.Spans[0].Job, op.prefills > 0, outcome.Elapsed, now)
	if w.counters.BatchSlots += len(op.Spans); op.streams > 0 {
		w.turns.streamedAt = now
	}
	if !slices.ContainsFunc(outcome.Replies, func(r Reply) bool { return r.Drafted > 0 }) {
		w.costs.decoded(op, outcome.Elapsed)
	}
	spoiled := map[*Job]error{}
	for i, span := range op.Spans {
		if reply := outcome.Replies[i]; reply.Status == NotFinite {
			w.extend(span.Job, reply.Tokens, now)
			spoiled[span.Job] = reply.Err
		} else {
			w.decoded(span, reply, now)
		}
	}
	if len(spoiled) > 0 {
		w.purge(spoiled, now)
	}
	w.wakeAwaiting()
}

func (op DecodeImage) commit(w *World, outcome Outcome, now time.Time) {
	image := op.Job.Images[op.Image]
	span := Span{Job: op.Job, Seq: op.Seq, From: image.At, To: image.At + image.Tokens}
	switch {
	// A part of the image may be in the sequence.
	case outcome.Status == NoRoom && w.canMakeRoom():
		w.restart(op.Job, w.shape.SequenceTokens, now)
	case outcome.Status != OK:
		w.batchFailed([]Span{span}, outcome, now)
	default:
		w.countBatch(op.Job, true, outcome.Elapsed, now)
		w.countPrefill(op.Job, image.Cells-image.Tokens)
		w.decoded(span, Reply{Held: span.To}, now)
		w.wakeAwaiting()
	}
}

func (w *World) batchFailed(spans []Span, outcome Outcome, now time.Time) {
	if outcome.Status == NoRoom && w.canMakeRoom() {
		w.overflowed = true
		return
	}
	for _, span := range spans {
		s := w.sequences[span.Seq]
		if w.discard(s); s.job == nil {
			continue
		}
		if outcome.Status == Stale {
			w.requeue(span.Job, Queued, now)
		} else {
			w.end(span.Job, outcome.Err, now)
		}
	}
}

// countBatch takes any job of the batch.
func (w *World) countBatch(j *Job, isPrefill bool, elapsed time.Duration, now time.Time) {
	t := &w.turns
	w.counters.Batches++
	w.costs.lastBatch = elapsed
	w.overflowed = false
	t.tookTask, t.tookPatches = false, false
	t.tookPrefill = isPrefill
	if isPrefill {
		t.prefills++
	}
	if t.owedToStreams -= elapsed; j.Idle {
		t.owedToStreams = streamsPerIdleWork * elapsed
	}
	if j.Adapters != t.adapters {
		t.adapters, t.adaptedAt = j.Adapters, now
	}
}

func (w *World) countPrefill(j *Job, tokens int) {
	if j.Idle {
		w.counters.IdleTokens += tokens
	} else {
		w.counters.PromptTokens += tokens
	}
}

// decoded takes in one span of a batch.
func (w *World) decoded(span Span, reply Reply, now time.Time) {
	j, s := span.Job, w.sequences[span.Seq]
	if span.From < j.PromptTokens || !span.WantsLogits() {
		w.countPrefill(j, span.To-span.From)
	}
	if !j.Idle {
		j.tenant.servedTokens += float64(span.To-span.From) / j.tenant.weight
	}
	if span.WantsLogits() {
		w.extend(j, reply.Tokens, now)
	}
	// A turn begins after what was lost has been recomputed, or a long prompt might never get further.
	if span.To <= j.furthest {
		j.sinceBatch = w.counters.Batches
	}
	j.lastBatch, j.furthest = w.counters.Batches, max(j.furthest, span.To)
	j.Result.AddDrafts(reply.Source, reply.DraftCount)
	w.counters.countDraft(reply)
	if reply.Held < span.From || reply.Held == 0 {
		w.discard(s)
	} else {
		s.tokens = append(s.tokens, j.Tokens[span.From:reply.Held]...)
		s.unsaved = !j.NoCache
		w.unpark(s)
	}
	w.counters.LongestSequence = max(w.counters.LongestSequence, len(s.tokens))
	switch {
	case reply.Done || j.remaining() == 0:
		w.end(j, reply.Err, now)
	// The base's stale text must not cut a reply short.
	case j.overlay != nil && j.Cells() >= w.shape.SequenceTokens:
		w.dropOverlay(j, now)
	case j.Shift == nil && j.Cells() >= w.shape.SequenceTokens && j.State == Decoding:
		j.Result.Truncated = true
		w.end(j, nil, now)
	case !holdsState(s):
		w.requeue(j, Queued, now)
	}
}

// extend adds generated tokens to a job.
func (w *World) extend(j *Job, tokens []Token, now time.Time) {
	if j.firstTokenAt.IsZero() {
		j.firstTokenAt, j.Result.PromptTime = now, now.Sub(j.admittedAt)
	}
	if len(tokens) == 0 {
		return
	}
	if j.Generated == 0 {
		w.counters.FirstTokens++
	}
	w.counters.GeneratedTokens += len(tokens)
	j.Tokens = append(j.Tokens, tokens...)
	j.Generated += len(tokens)
	j.State, j.metNaN = Decoding, false
}

// purge starts the pool afresh after a NaN, which spreads even from freed and masked cells. It may have come from the cache,
// or have reached it through any running job, so their paths go too. A job fails only if recomputing it gives another.
func (w *World) purge(spoiled map[*Job]error, now time.Time) {
	var wipe Wipe
	for _, j := range slices.Clone(w.running) {
		wipe.Paths = append(wipe.Paths, j.Key())
		if j.Pin != "" {
			wipe.Paths = append(wipe.Paths, prefix.Key{Namespace: j.Pin, Tokens: j.Tokens})
		}
		j.Result.Cached, j.Result.Stored, j.Result.Tier = 0, 0, TierPool
		if err := spoiled[j]; err != nil && j.metNaN {
			w.discard(j.sequence)
			w.end(j, err, now)
		} else if err != nil {
			j.metNaN = true
		}
	}
	w.ForgetAll(now)
	w.cleanups = append(w.cleanups, wipe)
}
