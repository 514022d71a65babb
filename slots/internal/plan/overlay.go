package plan

// A prompt that changes the middle of a cached one can be laid over it. The job then takes the old text as its own,
// with the prompt's new ending. That base is computed, kept and stored exactly, like any prompt. Shortly before its end
// the job forks off, patches the changes in, and goes on to its reply. The fork is dropped when the job ends.
//
// So approximate state serves one request and is never stored, and it is always one step from exact state,
// however many turns go on from the base. seek.go finds the base, this file builds the overlay, and patch.go applies it.

import "slices"

const (
	// followingTokens after a change are computed with it, since they hold much of what the old text said.
	followingTokens = 16
	// leadInTokens before a change start the window and recurrent layers off. They fill a short convolution, and take the odd
	// state of a first token. More are computed again each turn, and hardly lower the error on the test models.
	leadInTokens = 8
	// The prompt's tail is computed after the patches. It is the new text, if that has shortestTail, up to longestTail.
	shortestTail, longestTail = 8, 64
	// recurrentMemory is how far back a change must be, for recurrent layers to have had time to forget the old text.
	recurrentMemory = 256

	// Patches are computed in one step and again each turn, so they have at most mostPatchTokens.
	mostPatchTokens = 512
	// What they replace is at most mostStaleShare of the prompt, which bounds the error and the cells that the base wastes.
	mostStaleShare = 0.25
	// A prompt that passes a bound keeps only its first changes, such as a clock, within this share of it. That leaves room for later ones.
	shareAfterOverrun = 0.25
	// An overlay leaves at least replyShare of the context to the reply.
	replyShare = 1.0 / 16
)

// Patch puts new tokens in the place of the positions From to To of a base. The first LeadIn of them come before From.
type Patch struct {
	From, To int
	Tokens   []Token
	LeadIn   int
}

// overflow is how many positions the patch shares with the text that follows it.
func (p Patch) overflow() int { return len(p.Tokens) - p.LeadIn - (p.To - p.From) }

// overlay is how a prompt differs from the base that its job computes.
type overlay struct {
	// prompt and marks are the request's own.
	prompt []Token
	marks  []int
	// chunks are what the prompt has of the base: first the common prefix, and then one after each change.
	chunks  []Chunk
	patches []Patch
	// forkAt is where in the base the job forks off.
	forkAt int
	// patchTokens is the length of all patches, and staleTokens that of what they replace.
	patchTokens, staleTokens int
	// sequence is the one that was last patched for it, and base the one that then kept the base. Either may be nil.
	sequence, base *sequence
}

// end is where the base stops being the cached text, and goes on with the prompt's.
func (o *overlay) end() Chunk { return o.chunks[len(o.chunks)-1] }

func (o *overlay) baseTokens() int { return len(o.prompt) + o.end().From - o.end().At }

// layOver gives a job the base for its tokens: the held ones, of which so many are cached, and then its own ending.
func (j *Job) layOver(o *overlay, held []Token, cached int) {
	j.Tokens = slices.Concat(held[:o.end().From], o.prompt[o.end().At:])
	j.PromptTokens, j.Marks = len(j.Tokens), o.marksInBase()
	j.ReuseChunk, j.nearestInPool = 0, nil
	// Idle work only makes the base longer.
	if j.Idle {
		j.Follows = j.Tokens[:cached]
		return
	}
	before, _ := slices.BinarySearch(j.Marks, o.forkAt)
	j.Marks, j.overlay = append(j.Marks[:before], o.forkAt), o
}

// overlayOf returns the overlay with most of the chunks, or nil, and how much of its base is cached.
// From the first change that it leaves out, the base is the prompt's own text.
func (w *World) overlayOf(j *Job, held []Token, chunks []Chunk) (o *overlay, cached int) {
	for share := 1.0; len(chunks) > 1; {
		o = w.newOverlay(j, chunks)
		switch {
		case !w.isClearOfTheTail(o):
			chunks = chunks[:len(chunks)-1]
		case !w.isWithinBounds(j, o, share):
			chunks, share = chunks[:len(chunks)-1], shareAfterOverrun
		default:
			if cached = w.routeTo(j, held[:min(o.end().To, o.forkAt)]).End; cached > o.end().From {
				return o, cached
			}
			// Text after the last checkpoint is computed in any case, so it may as well be the new one.
			chunks = slices.DeleteFunc(chunks, func(chunk Chunk) bool { return chunk.From >= cached })
		}
	}
	return nil, 0
}

func (w *World) newOverlay(j *Job, chunks []Chunk) *overlay {
	o := &overlay{prompt: j.Tokens, marks: j.Marks, chunks: chunks}
	tail := len(o.prompt) - o.end().end()
	if tail < shortestTail || tail > longestTail {
		tail = longestTail
	}
	o.forkAt = o.baseTokens() - tail
	before := chunks[0]
	for i, after := range chunks[1:] {
		following := min(followingTokens, after.size())
		patch := Patch{From: before.To, To: after.From + following}
		if w.shape.needsCheckpoints() {
			patch.LeadIn = min(leadInTokens, before.To, before.end())
		}
		patch.Tokens = o.prompt[before.end()-patch.LeadIn : after.At+following]
		// A chunk that the patch would cover becomes part of it.
		if i+2 < len(chunks) && patch.To+max(0, patch.overflow()) >= after.To {
			continue
		}
		o.patches, before = append(o.patches, patch), after
		o.patchTokens += len(patch.Tokens)
		o.staleTokens += patch.To - patch.From
	}
	return o
}

// isClearOfTheTail reports whether the last change lies behind what the partial state at the fork has read. A patch does not reach that.
func (w *World) isClearOfTheTail(o *overlay) bool {
	last := o.patches[len(o.patches)-1]
	distance := max(last.overflow(), w.shape.Window, 1)
	if w.shape.Recurrent {
		distance = max(distance, recurrentMemory)
	}
	return last.To+distance <= min(o.forkAt, o.end().To)
}

func (w *World) isWithinBounds(j *Job, o *overlay, share float64) bool {
	reply := int(replyShare * float64(w.shape.SequenceTokens))
	if j.MaxTokens > 0 {
		reply = min(reply, j.MaxTokens)
	}
	return float64(o.patchTokens) <= share*mostPatchTokens && float64(o.staleTokens) <= share*mostStaleShare*float64(len(o.prompt)) &&
		o.baseTokens()+o.patchTokens+reply < w.shape.SequenceTokens
}

// marksInBase leaves out the marks in changed text.
func (o *overlay) marksInBase() (marks []int) {
	for i, chunk := range o.chunks {
		for _, mark := range o.marks {
			if mark > chunk.At && (mark <= chunk.end() || i == len(o.chunks)-1) {
				marks = append(marks, mark+chunk.From-chunk.At)
			}
		}
	}
	return marks
}
