package plan

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/slots/internal/prefix"
)

// A run is the cells of some positions, which the sequences that point to it share.
type run struct{ from, to int }

type simulatedSequence struct {
	runs   []*run
	length int
	// tip is the position of its recurrent state.
	tip     int
	restore prefix.Restore
}

func (q *simulatedSequence) grow(to int) {
	q.runs, q.length = append(q.runs, &run{q.length, to}), to
}

// cut returns the sequence with only its first n tokens.
func (q *simulatedSequence) cut(n int) simulatedSequence {
	kept := simulatedSequence{runs: slices.DeleteFunc(slices.Clone(q.runs), func(r *run) bool { return r.from >= n }), length: n}
	if q.tip == n {
		kept.tip = n
	}
	return kept
}

// usedCells counts them without the planner's bookkeeping.
func (s *simulation) usedCells() (cells int) {
	reach := map[*run]int{}
	for _, sequence := range s.pool {
		for i, r := range sequence.runs {
			end := sequence.length
			if i+1 < len(sequence.runs) {
				end = sequence.runs[i+1].from
			}
			reach[r] = max(reach[r], end)
		}
	}
	for r, end := range reach {
		cells += end - r.from
	}
	return cells
}

func (s *simulation) resumable(seq int) Range { return Range{s.pool[seq].tip, s.pool[seq].tip} }

func (s *simulation) execute(op Op) (outcome Outcome) {
	switch op := op.(type) {
	case *Decode:
		return s.decode(op)
	case Import:
		return s.importState(op)
	case Export:
		return s.export(op)
	case Checkpoint:
		return s.export(Export{Checkpoint: &op})
	case Place:
		require.GreaterOrEqual(s.t, s.pool[op.Source].length, op.Keep)
		s.pool[op.Seq] = s.pool[op.Source].cut(op.Keep)
		s.pool[op.Seq].restore = op.Restore
		s.cache.use(op.Job.Key(), op.Score)
	case Snapshot:
		s.pool[op.Seq] = s.pool[op.Source].cut(op.Pos)
	case ApplyPatches:
		if op.Forks {
			s.pool[op.Base] = s.pool[op.Seq].cut(op.At)
		}
	case Clear:
		s.pool[op.Seq] = simulatedSequence{}
	case Evict:
		s.pool[op.Seq] = simulatedSequence{}
	}
	return outcome
}

func (s *simulation) decode(op *Decode) (outcome Outcome) {
	m, allCells, isMixed := s.machine, 0, false
	for _, span := range op.Spans {
		allCells += span.To
		isMixed = isMixed || span.To-span.From != op.Spans[0].To-op.Spans[0].From
	}
	if op.tokens() > min(s.shape.BatchTokens, s.freeCells()) {
		s.t.Fatalf("a batch of %d tokens has %d free cells", op.tokens(), s.freeCells())
	}
	cost := m.perBatch
	for _, span := range op.Spans {
		tokens, cells := float64(span.To-span.From), float64(span.To)
		cost += tokens*m.perToken + cells*m.perStreamCell
		if isMixed && !s.shape.Recurrent {
			cells = float64(allCells)
		}
		cost += tokens * cells * m.perPrefillCell
	}
	outcome.Elapsed = seconds(cost)
	if s.now = s.now.Add(outcome.Elapsed); len(s.waiting)+s.requestsRunning() > 0 {
		s.computing += outcome.Elapsed
	}
	s.batches = append(s.batches, slices.Clone(op.Spans))
	for _, span := range op.Spans {
		outcome.Replies = append(outcome.Replies, s.decodeSpan(span))
	}
	return outcome
}

func (s *simulation) decodeSpan(span Span) Reply {
	sequence, reply := &s.pool[span.Seq], Reply{Held: span.To}
	if sequence.length != span.From || s.shape.Recurrent && sequence.tip != span.From {
		s.t.Fatalf("position %d is decoded after %d blocks and the recurrent state of %d", span.From, sequence.length, sequence.tip)
	}
	sequence.grow(span.To)
	if sequence.tip = span.To; !span.WantsLogits() {
		return reply
	}
	c := span.Job.Owner.(*client)
	if c.firstTokenAt.IsZero() {
		c.firstTokenAt, c.lastTokenAt = s.now, s.now
	}
	s.longestPause, c.lastTokenAt = max(s.longestPause, s.now.Sub(c.lastTokenAt)), s.now
	reply.Tokens, reply.Done = []Token{1}, span.Job.Generated+1 >= c.replyTokens
	return reply
}

func (s *simulation) copied(bytes int) Copy {
	elapsed := seconds(float64(bytes) / s.machine.bytesPerSecond)
	s.now = s.now.Add(elapsed)
	return Copy{Bytes: bytes, Tier: TierRAM, InEngine: elapsed}
}

func (s *simulation) importState(op Import) (outcome Outcome) {
	sequence, bytes := &s.pool[op.Seq], 0
	for _, item := range sequence.restore.Items() {
		switch {
		case bytes > 0 && bytes >= op.Bytes:
			return outcome
		case !item.InRAM:
			outcome.Status = Gone
			return outcome
		case item.Pos > 0:
			sequence.tip = item.Pos
		default:
			sequence.grow(sequence.restore.Pieces[0].To)
			sequence.tip, sequence.restore.Pieces = 0, sequence.restore.Pieces[1:]
		}
		outcome.Copies, bytes = append(outcome.Copies, s.copied(int(item.Bytes))), bytes+int(item.Bytes)
	}
	return outcome
}

func (s *simulation) export(op Export) (outcome Outcome) {
	if s.now.Before(s.cache.busyUntil) {
		return Outcome{Status: Busy}
	}
	bytes := 0
	store := func(item *prefix.Item, size int) bool {
		switch {
		case item.InRAM:
			return true
		case bytes > 0 && bytes >= op.Bytes:
			outcome.Status = OK
		case !s.cache.keep(item, size):
			outcome.Status = NoRoom
		default:
			outcome.Copies, bytes = append(outcome.Copies, s.copied(size)), bytes+size
		}
		return item.InRAM
	}
	outcome.Status = Complete
	for _, node := range s.cache.insert(op.Deposit) {
		if outcome.Reached = node.Start; !store(&node.Block, len(node.Tokens)*s.machine.tokenBytes) {
			return outcome
		}
		outcome.Reached = min(node.End(), len(op.Tokens))
	}
	if c := op.Checkpoint; c != nil && s.pool[c.Seq].tip == len(c.Tokens) {
		path := s.cache.insert(c.Deposit)
		checkpoint := path[len(path)-1].Checkpoint(len(c.Tokens))
		checkpoint.Score = max(checkpoint.Score, c.Score)
		s.cache.ranking.Rescored(checkpoint)
		store(checkpoint, s.machine.checkpointBytes)
	}
	return outcome
}

// simulatedCache is a RAM tier that holds no bytes, on the real tree and the real order of eviction.
type simulatedCache struct {
	roots         map[string]*prefix.Node
	ranking       prefix.Ranking
	budget, bytes int64
	// busyUntil stands for a slow disk.
	busyUntil time.Time
}

func (c *simulatedCache) root(namespace string) *prefix.Node {
	if c.roots[namespace] == nil {
		c.roots[namespace] = prefix.NewRoot(namespace)
	}
	return c.roots[namespace]
}

func (c *simulatedCache) match(key prefix.Key) prefix.Match {
	return c.root(key.Namespace).Match(key.Tokens)
}
func (c *simulatedCache) Search(namespace string, search *prefix.Search) {
	search.OfferTree(c.root(namespace))
}

func (c *simulatedCache) Known(key prefix.Key) int { return c.match(key).Known() }

func (c *simulatedCache) Plan(q prefix.Query) prefix.Restore {
	match := c.match(q.Key)
	return q.Quickest(match.Cover(q.Pooled, (*prefix.Item).Held), slices.DeleteFunc(match.Checkpoints(), func(*prefix.Item) bool { return !q.NeedsCheckpoint }),
		func(item *prefix.Item) float64 { return q.Costs.PerByteImport * float64(item.Bytes) })
}

func (c *simulatedCache) use(key prefix.Key, score float64) {
	c.match(key).Touch(len(key.Tokens), score, c.ranking.Rescored)
}

func (c *simulatedCache) insert(d prefix.Deposit) []*prefix.Node {
	path := c.root(d.Namespace).Insert(d.Tokens, d.Growing)
	c.use(d.Key, d.Score)
	return path
}

func (c *simulatedCache) keep(item *prefix.Item, size int) bool {
	victims, enough := c.ranking.Victims(item, c.bytes+int64(size)-c.budget)
	if !enough {
		return false
	}
	for _, victim := range victims {
		c.ranking.Remove(victim)
		victim.InRAM, c.bytes = false, c.bytes-victim.Bytes
	}
	item.InRAM, item.Bytes, c.bytes = true, int64(size), c.bytes+int64(size)
	c.ranking.Add(item)
	return true
}
