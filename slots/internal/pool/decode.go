package pool

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/draft"
	"simmer/slots/internal/plan"
)

// ErrNotFinite is the error of a reply whose logits are no numbers.
var ErrNotFinite = errors.New("the model's output is not a number: its file, an adapter or a flag such as the KV type may be at fault")

func workOf(j *plan.Job) *Work { return j.Owner.(*Work) }

func (p *Pool) decode(op *plan.Decode) plan.Outcome {
	p.spans = p.spans[:0]
	for _, span := range op.Spans {
		p.spans = append(p.spans, llama.Span{Seq: span.Seq, Pos: span.From, Tokens: span.Job.Tokens[span.From:span.To], WantLogits: span.WantsLogits()})
	}
	mayDraft := op.DraftRoom > 0 && p.addDrafts(op)
	decode := func() error { return p.engine.Decode(p.spans) }
	outcome := p.compute(op.Spans[0].Job, decode)
	if outcome.Status == plan.NoRoom && len(p.spans[0].Draft) > 0 {
		for i := range p.spans {
			p.spans[i].Draft = nil
		}
		mayDraft = false
		outcome = p.compute(op.Spans[0].Job, decode)
	}
	if outcome.Status != plan.OK {
		return outcome
	}
	p.replies = slices.Grow(p.replies[:0], len(op.Spans))[:len(op.Spans)]
	outcome.Replies = p.replies
	for i, span := range op.Spans {
		reportProgress(span.Job, span.To)
		if p.replies[i] = (plan.Reply{Tokens: p.replies[i].Tokens[:0], Held: span.To}); span.WantsLogits() {
			p.generate(i, span.Job, &p.replies[i])
		}
	}
	if mayDraft {
		p.drafts.Verified(outcome.Elapsed, p.replies)
	}
	return outcome
}

func (p *Pool) decodeImage(op plan.DecodeImage) plan.Outcome {
	placed := workOf(op.Job).Images[op.Image]
	outcome := p.compute(op.Job, func() error { return p.engine.DecodeImage(op.Seq, placed.At, placed.Image) })
	if outcome.Status == plan.OK {
		reportProgress(op.Job, placed.At+len(placed.Image.Tokens()))
	}
	return outcome
}

func (p *Pool) applyPatches(op plan.ApplyPatches) plan.Outcome {
	if op.Forks {
		if err := p.engine.Fork(op.Seq, op.Base, op.At); err != nil {
			return outcomeOf(err)
		}
	}
	patches := make([]llama.Patch, len(op.Patches))
	for i, patch := range op.Patches {
		patches[i] = llama.Patch(patch)
	}
	return p.compute(op.Job, func() error { return p.engine.Patch(op.Seq, op.At, patches) })
}

func reportProgress(j *plan.Job, tokens int) {
	if progress := workOf(j).Progress; progress != nil && j.Generated == 0 {
		progress(j.PromptDone(tokens))
	}
}

// compute runs a batch under a job's adapters. After a failure it finds out whether the engine still works.
func (p *Pool) compute(j *plan.Job, batch func() error) plan.Outcome {
	start := time.Now()
	err := p.engine.Adapt(workOf(j).Adapters)
	if err == nil {
		err = batch()
	}
	outcome := outcomeOf(err)
	outcome.Elapsed = time.Since(start)
	switch {
	case p.weightsTouched():
		outcome.Status = plan.Stale
	case outcome.Status == plan.Failed:
		p.log.Error("a batch failed, and with it its requests", "cause", err)
		if err := p.engine.Probe(); !errors.Is(err, llama.ErrNoRoom) {
			p.DeviceErr = err
		}
	}
	return outcome
}

func (p *Pool) addDrafts(op *plan.Decode) bool {
	p.streams = p.streams[:0]
	longest := op.DraftRoom / len(op.Spans)
	for _, span := range op.Spans {
		j := span.Job
		if j.State != plan.Decoding {
			return false
		}
		most := p.shape.SequenceSize - j.Cells() - 1
		if longest = min(longest, most); j.MaxTokens > 0 {
			most = min(most, j.MaxTokens-j.Generated-1)
		}
		p.streams = append(p.streams, draft.Stream{
			Job: j.ID, Slot: j.Result.Slot, Seq: span.Seq, Namespace: j.Namespace, Tokens: j.Tokens, MaxTokens: most, NoCache: j.NoCache, Repeatable: j.Repeatable,
		})
	}
	return p.drafts.Propose(p.streams, p.spans, max(0, longest))
}

// generate samples after the i-th span, and goes on from its draft for as long as that was right. It takes the rest of the draft back.
func (p *Pool) generate(i int, j *plan.Job, reply *plan.Reply) {
	span := p.spans[i]
	p.sample(j, p.engine.Logits(i), reply)
	if len(span.Draft) == 0 {
		return
	}
	reply.Drafted, reply.Source = p.drafts.Draft(i)
	for ; !reply.Done && reply.Accepted < reply.Drafted && reply.Tokens[reply.Accepted] == span.Draft[reply.Accepted]; reply.Accepted++ {
		p.sample(j, p.engine.DraftLogits(i, reply.Accepted), reply)
	}
	var err error
	if reply.Held, err = p.engine.Settle(span.Seq, reply.Held+reply.Accepted); err != nil {
		p.log.Warn("a draft could not be taken back, so its reply is prefilled again", "cause", err)
		reply.Held = 0
	}
}

// sample adds a token to a reply, or ends it. A generator's faults stay with its own request.
func (p *Pool) sample(j *plan.Job, logits []float32, reply *plan.Reply) {
	defer func() {
		if cause := recover(); cause != nil {
			p.log.Error("a reply failed", "cause", cause, "stack", string(debug.Stack()))
			reply.Done, reply.Err = true, fmt.Errorf("the reply failed: %v", cause)
		}
	}()
	// One such value in the last layer's output spreads to every logit.
	if math.IsNaN(float64(logits[0])) {
		reply.Done, reply.Status, reply.Err = true, plan.NotFinite, ErrNotFinite
		return
	}
	token, more, err := workOf(j).Generator.Next(logits)
	if reply.Done, reply.Err = !more || err != nil || token == llama.NoToken, err; err == nil && token != llama.NoToken {
		reply.Tokens = append(reply.Tokens, token)
	}
}
