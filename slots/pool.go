package slots

import (
	"math"
	"slices"
	"time"

	"simmer/llama"
	"simmer/slots/internal/prefix"
	"simmer/slots/internal/tiers"
)

// slot is a sequence in the KV pool, and the tokens whose state it holds.
type slot struct {
	id        int
	namespace string
	tokens    []llama.Token
	// shiftedFrom is where the state stops being that of a cold run, or notShifted.
	shiftedFrom int
	// shared is how many leading cells the slot shares with each of the others.
	shared []int

	// job is nil while the slot is idle.
	job *job
	// restore is set while state is coming up from a lower tier. Nothing else may use the sequence.
	restore *restore
	// checkpoints are the positions, ascending, at which to take one.
	checkpoints []int
	// parked are the moved chunks, ascending, that wait for the tokens before them to be decoded.
	parked []llama.Chunk
	drafts drafts

	// These describe the last job, for when the slot is idle.
	score     float64
	lastMark  int
	idleSince time.Time
	// reusesChunks keeps the state in the pool, which is the only place that chunks are taken from.
	reusesChunks bool
	// requestMarks and note are those of the last request, as opposed to idle-time work.
	requestMarks []int
	note         any
	// unsaved means that the lower tiers have not been offered all of the slot's state.
	unsaved bool
}

const notShifted = math.MaxInt

// exact is the part of the slot that may serve any request, or be stored.
func (s *slot) exact() tiers.Key {
	return tiers.Key{Namespace: s.namespace, Tokens: s.tokens[:min(len(s.tokens), s.shiftedFrom)]}
}

// ready reports whether the slot has a job, and its state in place.
func (s *slot) ready() bool { return s.job != nil && s.restore == nil }

// streams reports whether the slot's job has begun its reply, and has little but its newest token to decode.
func (s *slot) streams() bool {
	return s.ready() && s.job.generated > 0 && len(s.job.tokens)-len(s.tokens) <= llama.DraftBatchSize
}

// serves reports whether j may take state from the slot.
func (s *slot) serves(j *job) bool {
	return s.namespace == j.Namespace && (s.job == nil || !s.job.NoCache)
}

// exactMatch is how many of tokens, which are j's, have their blocks in the slot.
func (s *slot) exactMatch(j *job, tokens []llama.Token) int {
	if !s.serves(j) || s.restore != nil {
		return 0
	}
	return j.outsideImages(prefix.Common(s.exact().Tokens, tokens))
}

// pool mirrors the KV pool, which cannot be asked how full it is.
type pool []*slot

func newPool(size int) pool {
	p := make(pool, size)
	for i := range p {
		p[i] = &slot{id: i, shiftedFrom: notShifted, shared: make([]int, size)}
	}
	return p
}

// truncate notes that s keeps only its first n tokens.
func (p pool) truncate(s *slot, n int) {
	s.tokens = s.tokens[:n]
	if n <= s.shiftedFrom {
		s.shiftedFrom = notShifted
	}
	p.limitSharing(s, n)
}

func (p pool) limitSharing(s *slot, n int) {
	for _, other := range p {
		shared := min(s.shared[other.id], n)
		s.shared[other.id], other.shared[s.id] = shared, shared
	}
}

// fork notes that dst is now the first n tokens of src.
func (p pool) fork(src, dst *slot, n int) {
	dst.tokens, dst.shiftedFrom = append(dst.tokens[:0], src.tokens[:n]...), notShifted
	for _, other := range p {
		shared := min(src.shared[other.id], n)
		switch other {
		case src:
			shared = n
		case dst:
			shared = 0
		}
		dst.shared[other.id], other.shared[dst.id] = shared, shared
	}
}

// cells is the number in use, shared ones once. Images may take more.
func (p pool) cells() (n int) {
	for _, s := range p {
		n += len(s.tokens) - slices.Max(s.shared[:s.id+1])
	}
	return n
}

// promised is the number of cells that the running jobs need for the tokens they have now.
func (p pool) promised() int {
	cells := 0
	for i, s := range p {
		if s.job == nil {
			continue
		}
		counted := 0
		for _, earlier := range p[:i] {
			if earlier.job != nil {
				counted = max(counted, s.shared[earlier.id])
			}
		}
		cells += s.job.cells() - counted
	}
	return cells
}

// sharedWithRunning is how many of the first n cells of s a running job holds too.
func (p pool) sharedWithRunning(s *slot, n int) int {
	shared := 0
	for _, other := range p {
		switch {
		case other.job == nil:
		case other == s:
			return n
		default:
			shared = max(shared, s.shared[other.id])
		}
	}
	return min(shared, n)
}

func (p pool) running() int {
	n := 0
	for _, s := range p {
		if s.job != nil {
			n++
		}
	}
	return n
}

func holdsState(s *slot) bool { return len(s.tokens) > 0 }

// cheapest returns the idle slot that would be missed least of those that accept takes, or nil.
func (p pool) cheapest(accept func(*slot) bool) *slot {
	var best *slot
	for _, s := range p {
		if s.job != nil || !accept(s) {
			continue
		}
		if len(s.tokens) == 0 {
			return s
		}
		if best == nil || s.score < best.score {
			best = s
		}
	}
	return best
}
