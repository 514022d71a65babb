package plan

import (
	"slices"

	"simmer/slots/internal/prefix"
)

// seekChunks finds the cached text that a job can reuse in chunks, and chooses between an overlay and moving them.
func (w *World) seekChunks(j *Job) {
	if j.ReuseChunk <= 0 || j.NoCache || !w.shape.CanPatch {
		return
	}
	exact, search := w.route(j), prefix.NewSearch(j.Tokens)
	for _, s := range w.sequences {
		if w.shape.CanShift && s.serves(j) && !s.isPatched() && search.Offer(s.tokens) {
			j.nearestInPool = s
		}
	}
	held, chunks := w.earlierTurn(j, search)
	o, cached := w.overlayOf(j, held, chunks)
	if o == nil || o.baseTokens()-cached+o.patchTokens+longestTail > len(j.Tokens)-exact.End {
		return
	}
	if !j.prefersMoving(w.withMovedChunks(j, exact), o) {
		j.layOver(o, held, cached)
	}
}

func (j *Job) prefersMoving(moved route, o *overlay) bool {
	// An editor's prompt changes before its end with each keystroke, and a tail would be most of what it computes.
	if isChat := j.FirstQuestion.To > 0; moved.reusing && !isChat && len(j.Tokens)-o.end().end() < shortestTail {
		return true
	}
	// Moved state is not stored, so it must gain more than a last chunk that is too short to patch before.
	return moved.pooled+chunkTokens(moved.chunks) > chunkTokens(o.chunks)+followingTokens+longestTail
}

// earlierTurn returns the exact tokens of the job's conversation that have most of its prompt, and the chunks that it has of them.
func (w *World) earlierTurn(j *Job, search *prefix.Search) (held []Token, chunks []Chunk) {
	held, chunks = w.nearest(j, search)
	if !j.isContinuedBy(chunks) {
		// Another conversation has more of it, such as a file that both have read.
		held, chunks = w.nearest(j, prefix.NewSearch(j.Tokens[:j.FirstQuestion.To]))
	}
	if !j.isContinuedBy(chunks) {
		return nil, nil
	}
	return held, chunks
}

// nearest looks in the pool, in RAM and on disk. The first of its chunks is the common prefix.
func (w *World) nearest(j *Job, search *prefix.Search) (held []Token, chunks []Chunk) {
	search.Reset()
	for _, s := range w.sequences {
		if s.serves(j) {
			search.Offer(s.exact().Tokens)
		}
	}
	w.cache.Search(j.Namespace, search)
	held = search.Nearest
	if image := slices.IndexFunc(held, func(token Token) bool { return token < 0 }); image >= 0 {
		held = held[:image]
	}
	common := prefix.Common(held, j.Tokens)
	return held, slices.Insert(findChunks(held, j.Tokens, common, j.ReuseChunk), 0, Chunk{To: common})
}

// isContinuedBy reports whether chunks come from the job's own conversation: they have its first question, or several later messages.
// On another's base it would be listed and erased as a part of that, and would keep that one's text after an erase.
func (j *Job) isContinuedBy(chunks []Chunk) bool {
	const tellingMessages = 3
	question, messages := j.FirstQuestion, 0
	for _, chunk := range chunks {
		if chunk.At <= question.From && question.From < chunk.end() {
			question.From = chunk.end()
		}
		for _, mark := range j.Marks {
			if mark > max(chunk.At, question.To) && mark < chunk.end() {
				messages++
			}
		}
	}
	return question.From >= question.To || messages >= tellingMessages
}
