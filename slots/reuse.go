package slots

import (
	"slices"

	"simmer/llama"
	"simmer/slots/internal/prefix"
)

// findChunks returns the runs of at least size tokens that held and prompt have in common
// after position from, in an order that is the same in both.
func findChunks(held, prompt []llama.Token, from, size int) []llama.Chunk {
	if min(len(held), len(prompt))-from < size {
		return nil
	}
	starts := make(map[uint64][]int32, len(held)-from)
	for i, hash := range runHashes(held[from:], size) {
		starts[hash] = append(starts[hash], int32(from+i))
	}
	var chunks []llama.Chunk
	hashes, used := runHashes(prompt[from:], size), from
	for at := from; at+size <= len(prompt); {
		candidates := starts[hashes[at-from]]
		next, _ := slices.BinarySearch(candidates, int32(used))
		n := 0
		if next < len(candidates) {
			n = prefix.Common(held[candidates[next]:], prompt[at:])
		}
		if n < size {
			at++
			continue
		}
		start := int(candidates[next])
		chunks = append(chunks, llama.Chunk{From: start, To: start + n, At: at})
		at, used = at+n, start+n
	}
	return chunks
}

// runHashes returns a hash of each run of size tokens.
func runHashes(tokens []llama.Token, size int) []uint64 {
	const base = 0x9e3779b97f4a7c15
	hashes := make([]uint64, 0, len(tokens))
	hash, oldest := uint64(0), uint64(1)
	for i, token := range tokens {
		hash = hash*base + uint64(token)
		if i < size {
			oldest *= base
		} else {
			hash -= oldest * uint64(tokens[i-size])
		}
		if i >= size-1 {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}

// reuse is what a job can take from a slot: a prefix, shifted or not, and chunks after it.
type reuse struct {
	slot   *slot
	keep   int
	chunks []llama.Chunk
}

func chunkTokens(chunks []llama.Chunk) (n int) {
	for _, chunk := range chunks {
		n += chunk.To - chunk.From
	}
	return n
}

func (r reuse) tokens() int { return r.keep + chunkTokens(r.chunks) }

func findReuse(slot *slot, j *job) reuse {
	limit := len(j.cacheable())
	r := reuse{slot: slot, keep: prefix.Common(slot.tokens, j.cacheable())}
	// The last token counts toward a chunk's length, though it is decoded again.
	for _, chunk := range findChunks(slot.tokens, j.tokens, r.keep, j.ReuseChunk) {
		if chunk.To = min(chunk.To, chunk.From+limit-chunk.At); chunk.To > chunk.From {
			r.chunks = append(r.chunks, chunk)
		}
	}
	return r
}

// bestReuse finds the idle slot that has most of j's prompt, counting chunks that can
// be moved and state that has been. Its slot is nil if the exact route does as well.
func (s *Scheduler) bestReuse(j *job, exact route) reuse {
	if j.ReuseChunk <= 0 || !s.shape.CanShift {
		return reuse{}
	}
	best := reuse{keep: exact.End}
	for _, slot := range s.pool {
		if slot.job != nil || !slot.serves(j) {
			continue
		}
		r := findReuse(slot, j)
		if r.tokens() > best.tokens() && !s.robs(r, j) && (len(r.chunks) == 0 || s.pool.sharedWithRunning(slot, len(slot.tokens)) <= r.chunks[0].From) {
			best = r
		}
	}
	return best
}

// reuseChunks takes over the slot of the best reuse, if there is one.
func (s *Scheduler) reuseChunks(j *job, exact route) (*slot, error) {
	best := s.bestReuse(j, exact)
	if best.slot == nil {
		return nil, nil
	}
	s.saveNow(best.slot)
	return best.slot, s.park(best.slot, best.keep, best.chunks)
}

// park cuts a slot to keep tokens and sets its chunks aside. No running job may share them.
func (s *Scheduler) park(slot *slot, keep int, chunks []llama.Chunk) error {
	// Moving a cell moves it for every sequence that holds it.
	for _, other := range s.pool {
		if len(chunks) > 0 && slot.shared[other.id] > chunks[0].From {
			s.saveNow(other)
			s.clear(other)
		}
	}
	s.pool.truncate(slot, keep)
	slot.parked = chunks
	return s.engine.Park(slot.id, keep, chunks)
}

// robs reports whether a reuse would cost another conversation its slot while one is free.
// Two conversations that share a system prompt would otherwise take it from each other every turn.
func (s *Scheduler) robs(r reuse, j *job) bool {
	const marksWithAReply, shortestTurn = 4, 64
	marks, end := r.slot.requestMarks, r.keep
	if len(r.chunks) > 0 {
		end = r.chunks[len(r.chunks)-1].To
	}
	return len(marks) > 0 && max(len(marks), len(j.Marks)) >= marksWithAReply && marks[len(marks)-1]-end >= shortestTurn &&
		s.pool.cheapest(func(other *slot) bool { return !holdsState(other) }) != nil
}

// unpark appends the chunks that the slot has reached.
func (s *Scheduler) unpark(slot *slot) {
	for len(slot.parked) > 0 && slot.parked[0].At == len(slot.tokens) {
		chunk := slot.parked[0]
		end := chunk.At + chunk.To - chunk.From
		s.engine.Unpark(slot.id, end)
		slot.shiftedFrom = min(slot.shiftedFrom, chunk.At)
		slot.tokens, slot.parked = append(slot.tokens, slot.job.tokens[chunk.At:end]...), slot.parked[1:]
	}
}
