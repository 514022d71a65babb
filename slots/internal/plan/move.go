package plan

// Where the engine can rotate keys, chunks can also be moved to their new positions. That takes the old sequence over,
// and frees the cells of what was removed. It has none of an overlay's bounds, but its state stays in the pool.

import "simmer/slots/internal/prefix"

// withMovedChunks returns a route by the job's nearest sequence, with the chunks that can be moved and the state
// that has been, or the exact route if that does as well.
func (w *World) withMovedChunks(j *Job, exact route) route {
	s := j.nearestInPool
	if s == nil || s.job != nil || !s.serves(j) || s.isPatched() {
		return exact
	}
	r := route{source: s, pooled: prefix.Common(s.tokens, j.cacheable()), reusing: true, seen: exact.seen, passed: []*sequence{s}}
	// The last token counts toward a chunk's length, though it is decoded again.
	for _, chunk := range findChunks(s.tokens, j.Tokens, r.pooled, j.ReuseChunk) {
		if chunk.To = min(chunk.To, chunk.From+len(j.cacheable())-chunk.At); chunk.To > chunk.From {
			r.chunks = append(r.chunks, chunk)
		}
	}
	canMove := len(r.chunks) == 0 || w.sharedWithRunning(s, len(s.tokens)) <= r.chunks[0].From
	if r.pooled+chunkTokens(r.chunks) > exact.End && canMove && !w.takesAnotherConversation(j, r) {
		return r
	}
	return exact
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
