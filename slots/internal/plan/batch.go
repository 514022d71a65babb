package plan

import (
	"cmp"
	"slices"
	"time"
)

const (
	// adapterTurn is how long jobs under one set of adapters keep the engine from others. A batch has one set, and changing it is slow.
	adapterTurn = 200 * time.Millisecond
	// streamsPerIdleWork is how many times as long as idle work the streams beside it get.
	streamsPerIdleWork = 4
)

// turns is whose turn it is, wherever work alternates.
type turns struct {
	adapters  string
	adaptedAt time.Time
	// These describe the last use of the engine.
	tookTask, tookPrefill, tookPatches bool
	prefills                           int
	streamedAt                         time.Time
	// owedToStreams is the time that they get before idle work's next batch.
	owedToStreams time.Duration
}

// planBatch returns the next batch and the cells that it needs, or nil.
// Streams and prompts take turns, and share a batch only where that is cheaper than one for each.
func (p *planner) planBatch() (op Op, cells int) {
	streams, prompts := p.readyJobs()
	var batch Decode
	if len(streams) > 0 && p.streamsCanWait(prompts) {
		streams = nil
	}
	if len(prompts) > 0 {
		j := prompts[0]
		pos := len(j.sequence.tokens)
		if image := j.nextImage(pos); image < 0 || j.Images[image].At > pos {
			batch = p.prefill(prompts, streams)
		} else if len(streams) == 0 || !p.turns.tookPrefill {
			return DecodeImage{Job: j, Seq: j.sequence.id, Image: image}, j.Images[image].Cells
		}
	}
	if len(streams) > 0 && (batch.prefills == 0 || p.turns.tookPrefill) && batch.streams == 0 {
		batch = Decode{Spans: p.memory.batch.Spans[:0]}
		batch.addStreams(streams, p.shape.BatchTokens)
	}
	if len(batch.Spans) == 0 {
		return nil, 0
	}
	slices.SortFunc(batch.Spans, func(a, b Span) int { return a.Seq - b.Seq })
	if cells = batch.tokens(); cells == batch.streams {
		batch.DraftRoom = min(p.shape.BatchTokens, p.freeCells()) - cells
	}
	p.memory.batch = batch
	return &p.memory.batch, cells
}

// streamsCanWait reports whether the prompts are nearly done. They then go first, and join the streams in fewer and fuller batches.
func (p *planner) streamsCanWait(prompts []*Job) bool {
	const longestWait = 160 * time.Millisecond
	// An import would add to the wait.
	if len(prompts) == 0 || prompts[0].Idle || slices.ContainsFunc(p.running, func(j *Job) bool { return j.State == Restoring }) {
		return false
	}
	j := prompts[0]
	rest := seconds(float64(j.remaining()) * max(p.costs.prefill.of(1), p.costs.chunks.perToken(len(j.Tokens))))
	return rest > 0 && p.now.Add(rest).Before(p.turns.streamedAt.Add(longestWait))
}

// readyJobs returns those that can decode under the adapters whose turn it is, each list in the order of service.
func (p *planner) readyJobs() (streams, prompts []*Job) {
	p.memory.ready = append(p.memory.ready[:0], p.running...)
	ready := slices.DeleteFunc(p.memory.ready, func(j *Job) bool {
		return j.State == Restoring || j.sequence.atCheckpoint() || j.awaitsPatches() || p.isFull(j) ||
			j.Idle && len(p.running) > 1 && p.turns.owedToStreams > 0
	})
	slices.SortStableFunc(ready, func(a, b *Job) int { return a.lastBatch - b.lastBatch })
	adapters := p.turns.adapters
	hasOwn := slices.ContainsFunc(ready, func(j *Job) bool { return j.Adapters == adapters })
	if other := slices.IndexFunc(ready, func(j *Job) bool { return j.Adapters != adapters }); other >= 0 && (!hasOwn || p.now.Sub(p.turns.adaptedAt) >= adapterTurn) {
		adapters = ready[other].Adapters
	}
	streams = ready[:0]
	for _, j := range ready {
		switch {
		case j.Adapters != adapters:
		case !j.Idle && (j.State == Decoding || j.remaining() == 1):
			streams = append(streams, j)
		default:
			prompts = append(prompts, j)
		}
	}
	// Every other batch goes to the shortest prompt, so that a long one does not hold it up, and the rest to the least served, so that none starves.
	slices.SortFunc(prompts, func(a, b *Job) int {
		switch {
		case a.Idle || b.Idle:
			return trueFirst(b.Idle, a.Idle)
		case p.turns.prefills%2 == 0:
			return cmp.Or(a.remaining()-b.remaining(), a.ID-b.ID)
		}
		return cmp.Or(cmp.Compare(a.tenant.servedTokens, b.tenant.servedTokens), a.ID-b.ID)
	})
	return streams, prompts
}

// prefill returns a batch of the first prompt, and of the streams and further prompts that are worth adding.
func (p *planner) prefill(prompts, streams []*Job) (batch Decode) {
	first := prompts[0]
	budget := p.shape.BatchTokens
	switch {
	case first.Idle:
		budget, prompts = min(budget, p.costs.idleBatch()), prompts[:1]
	// A prompt that is over in one batch is not worth cutting.
	case len(streams) > 0 && len(first.Tokens)-first.Result.Cached > budget:
		budget = p.costs.chunks.besideStreams(budget, len(first.sequence.tokens))
	}
	batch.add(p.nextSpan(first, budget))
	if len(streams) > 0 && !first.Idle {
		var mixed Decode
		mixed.add(p.nextSpan(first, max(1, min(budget, p.shape.BatchTokens-len(streams)))))
		if mixed.addStreams(streams, p.shape.BatchTokens); mixed.streams > 0 && p.isWorthMixing(mixed.Spans) {
			batch = mixed
		}
	}
	for _, j := range prompts[1:] {
		span := p.nextSpan(j, budget-batch.tokens())
		if span.To > span.From && !j.Idle && p.isWorthMixing(append(batch.Spans, span)) {
			batch.add(span)
		}
	}
	return batch
}

// nextSpan is as much of a job as can be decoded at once, up to so many tokens.
func (w *World) nextSpan(j *Job, tokens int) Span {
	s := j.sequence
	span := Span{Job: j, Seq: s.id, From: len(s.tokens), To: min(len(j.Tokens), len(s.tokens)+tokens)}
	// Recurrent state can be copied only while it is the newest.
	if w.shape.Recurrent && len(s.checkpoints) > 0 {
		span.To = min(span.To, s.checkpoints[0])
	}
	if len(s.parked) > 0 {
		span.To = min(span.To, s.parked[0].At)
	}
	if j.overlay != nil && !s.isPatched() {
		span.To = min(span.To, j.overlay.forkAt)
	}
	if image := j.nextImage(span.From); image >= 0 {
		span.To = min(span.To, j.Images[image].At)
	}
	return span
}

// isWorthMixing compares one batch of spans of unequal length, whose tokens each attend to the cells of all, with one more batch.
func (w *World) isWorthMixing(spans []Span) bool {
	// The engine cuts a recurrent model's batch into equal runs by itself.
	if !w.shape.Sliced || w.shape.Recurrent {
		return true
	}
	allCells, added := 0, 0.0
	for _, span := range spans {
		allCells += span.To
	}
	for _, span := range spans {
		added += float64(span.To-span.From) * (w.costs.chunks.perToken(allCells) - w.costs.chunks.perToken(span.To))
	}
	return added < w.costs.streamStep.value()
}

func (d *Decode) add(prefill Span) {
	d.Spans = append(d.Spans, prefill)
	d.prefills++
}

func (d *Decode) addStreams(streams []*Job, batchTokens int) {
	room := batchTokens - d.tokens()
	for _, j := range streams {
		if tokens := min(j.remaining(), room); tokens > 0 {
			pos := len(j.sequence.tokens)
			d.Spans = append(d.Spans, Span{Job: j, Seq: j.sequence.id, From: pos, To: pos + tokens})
			d.streams++
			room -= tokens
		}
	}
}

func (d *Decode) tokens() (n int) {
	for _, span := range d.Spans {
		n += span.To - span.From
	}
	return n
}
