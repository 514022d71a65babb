package plan

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

var errInjected = errors.New("an injected fault")

// cell is the state of one token, which sequences share by its pointer.
type cell struct {
	namespace string
	token     Token
	pos       int
	// approximate state was moved, or computed after some that was. private state is of a job with NoCache.
	approximate, private bool
}

type faultySequence struct {
	cells, parked []*cell
	// partial is where its window or recurrent layers can go on.
	partial Range
	restore prefix.Restore
	// patches stand in for some of the cells.
	patches []Patch
}

// text is the tokens that the sequence attends to.
func (q *faultySequence) text() (tokens []Token) {
	for _, c := range q.cells {
		tokens = append(tokens, c.token)
	}
	for _, patch := range slices.Backward(q.patches) {
		tokens = slices.Replace(tokens, patch.From, patch.To, patch.Tokens[patch.LeadIn:]...)
	}
	return tokens
}

// faultyEngine knows what each cell holds, fails the test if one is misused, and fails one operation in so many.
type faultyEngine struct {
	*simulation
	random *rand.Rand
	oneIn  int
	held   []faultySequence
}

func (s *simulation) injectFaults(random *rand.Rand, oneIn int) *faultyEngine {
	e := &faultyEngine{simulation: s, random: random, oneIn: oneIn, held: make([]faultySequence, len(s.pool))}
	s.engine = e
	return e
}

// fails makes a rare operation fail more often than a batch.
func (e *faultyEngine) fails(weight int) bool { return e.random.IntN(e.oneIn) < weight }

func (e *faultyEngine) resumable(seq int) Range { return e.held[seq].partial }

func (e *faultyEngine) resumes(q *faultySequence, pos int) bool {
	return pos == 0 || !e.shape.needsCheckpoints() || q.partial.From <= pos && pos <= q.partial.To
}

func (e *faultyEngine) fork(source, target, n int) Outcome {
	q := &e.held[source]
	forked := faultySequence{cells: slices.Clone(q.cells[:n:len(q.cells)])}
	// The pool clears a sequence that keeps nothing.
	if n > 0 {
		forked.patches = q.patches
	}
	if e.resumes(q, n) {
		forked.partial = Range{n, n}
	}
	if e.held[target] = forked; n > 0 && e.fails(20) {
		return e.spoil(target)
	}
	return Outcome{}
}

// spoil leaves a sequence that is of no use until it is cleared.
func (e *faultyEngine) spoil(seq int) Outcome {
	e.held[seq].cells = []*cell{{namespace: "spoiled"}}
	return Outcome{Status: Failed, Err: errInjected}
}

func (e *faultyEngine) park(seq, keep int, chunks ...Chunk) Outcome {
	if e.fails(20) {
		return e.spoil(seq)
	}
	q := &e.held[seq]
	for _, chunk := range chunks {
		for _, c := range q.cells[chunk.From:chunk.To:len(q.cells)] {
			c.pos, c.approximate = c.pos+chunk.At-chunk.From, true
			q.parked = append(q.parked, c)
		}
	}
	q.cells = q.cells[:keep:len(q.cells)]
	return Outcome{}
}

func (e *faultyEngine) patch(op ApplyPatches) Outcome {
	q := &e.held[op.Seq]
	if len(q.cells) != op.At || !e.resumes(q, op.At) || q.patches != nil || op.Forks && len(e.held[op.Base].cells) > 0 {
		e.t.Fatalf("%+v meets %d cells and the partial state of %v", op, len(q.cells), q.partial)
	}
	end := -1
	for _, patch := range op.Patches {
		if patch.From <= end || patch.LeadIn > patch.From || patch.To > op.At-e.shape.Window {
			e.t.Fatalf("%+v follows position %d, in a sequence of %d", patch, end, op.At)
		}
		end = patch.To + max(0, patch.overflow())
	}
	if end > op.At {
		e.t.Fatalf("patches reach position %d, in a sequence of %d", end, op.At)
	}
	if op.Forks && e.fork(op.Seq, op.Base, op.At).Status != OK || e.fails(20) {
		return e.spoil(op.Seq)
	}
	q.patches = op.Patches
	return Outcome{}
}

func (e *faultyEngine) execute(op Op) (outcome Outcome) {
	switch op := op.(type) {
	case *Decode:
		return e.decode(op)
	case DecodeImage:
		if e.fails(20) {
			e.spoil(op.Seq)
			return Outcome{Status: NoRoom, Err: errInjected}
		}
		image := op.Job.Images[op.Image]
		e.decodeSpan(Span{Job: op.Job, Seq: op.Seq, From: image.At, To: image.At + image.Tokens})
	case Import:
		return e.importState(op)
	case Export:
		return e.export(op)
	case Checkpoint:
		return e.export(Export{Checkpoint: &op})
	case Place:
		if len(op.Chunks) > 0 {
			return e.park(op.Seq, op.Keep, op.Chunks...)
		}
		outcome = e.fork(op.Source, op.Seq, op.Keep)
		e.held[op.Seq].restore = op.Restore
	case Snapshot:
		return e.fork(op.Source, op.Seq, op.Pos)
	case ApplyPatches:
		return e.patch(op)
	case Splice:
		if op.Moves {
			return e.park(op.Seq, op.Keep, op.Chunk)
		}
	case Unpark:
		for q := &e.held[op.Seq]; len(q.parked) > 0 && q.parked[0].pos < op.End; {
			q.cells, q.parked = append(q.cells, q.parked[0]), q.parked[1:]
		}
	case Release:
		if e.held[op.Seq].parked = nil; op.Restoring {
			e.held[op.Seq].partial = Range{}
		}
	case Clear:
		e.held[op.Seq] = faultySequence{parked: e.held[op.Seq].parked}
	case Evict:
		e.held[op.Seq] = faultySequence{}
	case Wipe:
		clear(e.held)
	case RunTask:
		if e.fails(50) {
			return Outcome{Status: NoRoom, Err: errInjected}
		}
	}
	return outcome
}

// check fails unless a sequence begins with the state of a key, none of which is refused.
func (e *faultyEngine) check(seq int, key prefix.Key, refused func(*cell) bool) {
	cells := e.held[seq].cells
	if len(cells) < len(key.Tokens) {
		e.t.Fatalf("sequence %d has %d tokens, not %d", seq, len(cells), len(key.Tokens))
	}
	for pos, token := range key.Tokens {
		if c := cells[pos]; c.token != token || c.pos != pos || c.namespace != key.Namespace || refused(c) {
			e.t.Fatalf("sequence %d has %+v for token %d at %d in %q", seq, *c, token, pos, key.Namespace)
		}
	}
}

func (e *faultyEngine) decode(op *Decode) (outcome Outcome) {
	e.now = e.now.Add(10 * time.Millisecond)
	switch {
	case e.fails(1):
		return Outcome{Status: NoRoom, Err: errInjected}
	case e.fails(1):
		for _, span := range op.Spans {
			outcome = e.spoil(span.Seq)
		}
		outcome.Status = []Status{Stale, Failed}[e.random.IntN(2)]
		return outcome
	}
	for _, span := range op.Spans {
		if slices.Min(span.Job.Tokens[span.From:span.To]) < 0 || span.Job.Adapters != op.Spans[0].Job.Adapters {
			e.t.Fatalf("%d to %d has a part of an image, or other adapters than its batch", span.From, span.To)
		}
		outcome.Replies = append(outcome.Replies, e.decodeSpan(span))
	}
	return outcome
}

func (e *faultyEngine) decodeSpan(span Span) Reply {
	j, q := span.Job, &e.held[span.Seq]
	if len(q.cells) != span.From || !e.resumes(q, span.From) || span.To > e.shape.SequenceTokens {
		e.t.Fatalf("%d to %d is decoded after %d cells and the partial state of %v", span.From, span.To, len(q.cells), q.partial)
	}
	approximate, c := q.patches != nil, j.Owner.(*client)
	e.check(span.Seq, prefix.Key{Namespace: j.Namespace, Tokens: j.Tokens[:span.From]}, func(held *cell) bool {
		approximate = approximate || held.approximate
		return held.private != j.NoCache
	})
	if approximate && !c.reusesChunks && !j.Result.Truncated {
		e.t.Fatalf("%d to %d is decoded after approximate state", span.From, span.To)
	}
	for pos := span.From; pos < span.To; pos++ {
		q.cells = append(q.cells, &cell{j.Namespace, j.Tokens[pos], pos, approximate, j.NoCache})
	}
	if q.partial = (Range{span.From, span.To}); e.shape.Recurrent {
		q.partial.From = span.To
	}
	if !span.WantsLogits() {
		return Reply{Held: span.To}
	}
	if text := q.text(); !j.Result.Truncated && !slices.Equal(text[:len(text)-j.Generated], c.prompt) {
		e.t.Fatalf("a reply attends to %v, and its prompt is %v", text, c.prompt)
	}
	reply := Reply{Held: span.To, Tokens: []Token{Token(j.Generated % 7)}, Done: j.Generated+1 >= c.replyTokens}
	switch {
	case e.fails(1):
		return Reply{Done: true, Status: NotFinite, Err: errInjected}
	case e.fails(1): // a draft that could not be taken back
		reply.Held = 0
	case e.shape.Recurrent && j.State == Decoding && j.remaining() == 1 && e.fails(20): // a wrong draft
		reply.Held, q.cells, q.partial = span.From, q.cells[:span.From], Range{span.From, span.From}
	}
	return reply
}

func (e *faultyEngine) importState(op Import) (outcome Outcome) {
	q, j := &e.held[op.Seq], e.sequences[op.Seq].job
	switch item := q.restore.Items()[0]; {
	case !item.InRAM || e.fails(20):
		return Outcome{Status: Gone}
	case e.fails(20):
		return e.spoil(op.Seq)
	case item.Pos > 0:
		if q.partial = (Range{item.Pos, item.Pos}); item.Pos != len(q.cells) {
			e.t.Fatalf("the checkpoint of %d is restored after %d cells", item.Pos, len(q.cells))
		}
	default:
		piece := q.restore.Pieces[0]
		for pos := piece.From; pos < piece.To; pos++ {
			q.cells = append(q.cells, &cell{namespace: j.Namespace, token: item.Node.Tokens[pos-item.Node.Start], pos: pos})
		}
		q.partial, q.restore.Pieces = Range{}, q.restore.Pieces[1:]
	}
	return Outcome{Copies: []Copy{e.copied(1 << 20)}}
}

func (e *faultyEngine) export(op Export) Outcome {
	checkFit := func(seq int, key prefix.Key) {
		e.check(seq, key, func(c *cell) bool { return c.approximate || c.private || e.held[seq].patches != nil })
	}
	checkFit(op.Seq, op.Key)
	if c := op.Checkpoint; c != nil {
		if checkFit(c.Seq, c.Key); e.resumes(&e.held[c.Seq], len(c.Tokens)) && len(c.Tokens) > 0 {
			e.pool[c.Seq].tip = len(c.Tokens)
		} else {
			op.Checkpoint = nil
		}
	}
	if e.fails(5) {
		e.cache.busyUntil = e.now.Add(time.Duration(e.random.IntN(1500)) * time.Millisecond)
	}
	return e.simulation.export(op)
}

// checkMirror fails unless the mirror shows what the engine holds.
func (e *faultyEngine) checkMirror() {
	used, patchCells := map[*cell]bool{}, 0
	for seq, s := range e.sequences {
		q := e.held[seq]
		if len(q.cells) != len(s.tokens) || len(q.parked) != chunkTokens(s.parked) {
			e.t.Fatalf("sequence %d has %d and %d parked cells, and its mirror %d and %v", seq, len(q.cells), len(q.parked), len(s.tokens), s.parked)
		}
		e.check(seq, prefix.Key{Namespace: s.namespace, Tokens: s.tokens}, func(c *cell) bool { return c.approximate && c.pos < s.shiftedFrom })
		for _, c := range slices.Concat(q.cells, q.parked) {
			used[c] = true
		}
		for _, patch := range q.patches {
			patchCells += len(patch.Tokens)
		}
	}
	if len(used)+patchCells != e.sequences.cells() {
		e.t.Fatalf("the pool has %d cells in use, and the mirror %d", len(used)+patchCells, e.sequences.cells())
	}
}
