package plan

import (
	"slices"

	"simmer/slots/internal/prefix"
)

// withChunks returns a route by the idle sequence that has most of a job's prompt, counting chunks that can be moved and
// state that has been, or the exact route if that does as well.
func (w *World) withChunks(j *Job, exact route) route {
	if j.ReuseChunk <= 0 || !w.shape.CanShift {
		return exact
	}
	best, most := exact, exact.End
	for _, s := range w.sequences {
		if s.job != nil || !s.serves(j) {
			continue
		}
		r := route{source: s, pooled: prefix.Common(s.tokens, j.cacheable()), reusing: true, seen: exact.seen, passed: []*sequence{s}}
		// The last token counts toward a chunk's length, though it is decoded again.
		for _, chunk := range findChunks(s.tokens, j.Tokens, r.pooled, j.ReuseChunk) {
			if chunk.To = min(chunk.To, chunk.From+len(j.cacheable())-chunk.At); chunk.To > chunk.From {
				r.chunks = append(r.chunks, chunk)
			}
		}
		canMove := len(r.chunks) == 0 || w.sharedWithRunning(s, len(s.tokens)) <= r.chunks[0].From
		if tokens := r.pooled + chunkTokens(r.chunks); tokens > most && canMove && !w.takesAnotherConversation(j, r) {
			best, most = r, tokens
		}
	}
	return best
}

// takesAnotherConversation reports whether reusing chunks would cost another conversation its sequence while one is free.
// Two that share a system prompt would otherwise take it from each other every turn.
func (w *World) takesAnotherConversation(j *Job, r route) bool {
	const marksWithAReply, shortestTurn = 4, 64
	marks, end := r.source.marks, r.pooled
	if len(r.chunks) > 0 {
		end = r.chunks[len(r.chunks)-1].To
	}
	return len(marks) > 0 && max(len(marks), len(j.Marks)) >= marksWithAReply && marks[len(marks)-1]-end >= shortestTurn &&
		w.sequences.cheapestIdle(func(s *sequence) bool { return !holdsState(s) }) != nil
}

// sharerOfChunks returns an idle sequence that must leave the pool first, since moving a cell moves it for all that hold it.
func (w *World) sharerOfChunks(s *sequence, chunks []Chunk) *sequence {
	if len(chunks) == 0 {
		return nil
	}
	return w.sequences.cheapestIdle(func(other *sequence) bool { return s.shared[other.id] > chunks[0].From })
}

// unpark appends the chunks that a sequence has reached.
func (w *World) unpark(s *sequence) {
	for len(s.parked) > 0 && s.parked[0].At == len(s.tokens) {
		chunk := s.parked[0]
		end := chunk.end()
		w.cleanups = append(w.cleanups, Unpark{s.id, end})
		s.shiftedFrom = min(s.shiftedFrom, chunk.At)
		s.tokens = append(s.tokens, s.job.Tokens[chunk.At:end]...)
		s.parked = s.parked[1:]
	}
}

// findChunks returns the runs of at least size tokens that held and prompt have in common
// after position from, in an order that is the same in both.
func findChunks(held, prompt []Token, from, size int) []Chunk {
	if min(len(held), len(prompt))-from < size {
		return nil
	}
	starts := make(map[uint64][]int32, len(held)-from)
	for i, hash := range prefix.RunHashes(held[from:], size) {
		starts[hash] = append(starts[hash], int32(from+i))
	}
	var chunks []Chunk
	hashes, used := prefix.RunHashes(prompt[from:], size), from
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
		chunks = append(chunks, Chunk{From: start, To: start + n, At: at})
		at, used = at+n, start+n
	}
	return chunks
}
