package plan

import (
	"math"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

const notShifted = math.MaxInt

// Range is the positions From to To, both included. The zero value has only position 0.
type Range struct{ From, To int }

// Chunk is a run of a sequence's tokens that is to start at another position.
type Chunk struct{ From, To, At int }

func (c Chunk) size() int { return c.To - c.From }

// end is where it is to end.
func (c Chunk) end() int { return c.At + c.size() }

// sequence mirrors one of the pool's, which the engine cannot be asked about.
type sequence struct {
	id        int
	namespace string
	tokens    []Token
	// shiftedFrom is where the state stops being that of a cold run, or notShifted.
	shiftedFrom int
	// shared is how many leading cells it shares with each sequence, and sharedWithEarlier the most with one of a lower id.
	shared            []int
	sharedWithEarlier int
	// resumable is where its window and recurrent layers can go on.
	resumable Range

	// job is nil while the sequence is idle.
	job *Job
	// restore is what has yet to come from the cache. Nothing else may use the sequence meanwhile.
	restore *prefix.Restore
	// checkpoints are the positions, ascending, at which to take one.
	checkpoints []int
	// parked are the moved chunks, ascending, that wait for the tokens before them to be decoded.
	parked []Chunk
	// patched is the overlay that has been applied, or nil. Such a sequence has no exact state, and ends with that overlay's job.
	patched *overlay

	conversation
	saving
}

// conversation is what a sequence remembers of its last job.
type conversation struct {
	score     float64
	lastMark  int
	idleSince time.Time
	// superseded means that a later prompt has gone on from it in another sequence.
	superseded bool
	// slot and marks are those of the last request, as opposed to idle work.
	slot  int
	marks []int
	// reusesChunks keeps the state in the pool, which is the only place that chunks are taken from.
	reusesChunks bool
}

// saving is how far the cache has been offered a sequence's state.
type saving struct {
	// exported counts the tokens of the blocks that were offered, and unsaved means that more remains, or a checkpoint does.
	exported int
	unsaved  bool
	// stored means that the cache took all of it.
	stored bool
	// isSnapshot means that the sequence stands for a checkpoint at its end.
	isSnapshot bool
	// busySince and retryAt are set while the cache waits for the disk.
	busySince, retryAt time.Time
}

// exact is the part that may serve any request, or be stored.
func (s *sequence) exact() prefix.Key {
	return prefix.Key{Namespace: s.namespace, Tokens: s.tokens[:min(len(s.tokens), s.shiftedFrom)]}
}

func (s *sequence) isPatched() bool { return s.patched != nil }

func (s *sequence) resumesAt(pos int) bool {
	return pos == 0 || s.resumable.From <= pos && pos <= s.resumable.To
}

// serves reports whether j may take state from the sequence.
func (s *sequence) serves(j *Job) bool {
	return s.namespace == j.Namespace && (s.job == nil || !s.job.NoCache)
}

// atCheckpoint reports whether the sequence has reached a checkpoint that is yet to be taken.
func (s *sequence) atCheckpoint() bool {
	return s.restore == nil && len(s.checkpoints) > 0 && s.checkpoints[0] <= len(s.tokens)
}

func (s *sequence) becomeIdle(now time.Time) {
	s.checkpoints = slices.DeleteFunc(s.checkpoints, func(pos int) bool { return pos > len(s.tokens) || s.restore != nil })
	// At its end it can stand for the checkpoint itself.
	if last := len(s.checkpoints) - 1; last >= 0 && s.checkpoints[last] == len(s.tokens) {
		s.checkpoints, s.isSnapshot = s.checkpoints[:last], true
	}
	s.unsaved = s.unsaved && !s.isPatched()
	s.job = nil
	s.restore = nil
	s.parked = nil
	s.idleSince = now
}

func chunkTokens(chunks []Chunk) (n int) {
	for _, chunk := range chunks {
		n += chunk.size()
	}
	return n
}

// sequences is the pool.
type sequences []*sequence

func newSequences(n int) sequences {
	all := make(sequences, n)
	for i := range all {
		all[i] = &sequence{id: i, shiftedFrom: notShifted, shared: make([]int, n)}
	}
	return all
}

func (all sequences) clear(s *sequence) {
	all.truncate(s, 0)
	s.saving, s.patched = saving{}, nil
}

// truncate notes that s keeps only its first n tokens.
func (all sequences) truncate(s *sequence, n int) {
	s.tokens = s.tokens[:n]
	s.exported = min(s.exported, n)
	s.checkpoints = nil
	if n <= s.shiftedFrom {
		s.shiftedFrom = notShifted
	}
	all.share(s, func(other *sequence) int { return min(s.shared[other.id], n) })
}

// fork notes that target, which was empty, is now the first n tokens of source. It shares so many cells with that.
func (all sequences) fork(source, target *sequence, n, sharedCells int) {
	target.tokens = append(target.tokens[:0], source.tokens[:n]...)
	target.namespace = source.namespace
	target.exported = min(source.exported, n)
	all.share(target, func(other *sequence) int {
		if other == source {
			return sharedCells
		}
		return min(source.shared[other.id], sharedCells)
	})
}

func (all sequences) share(s *sequence, cellsWith func(other *sequence) int) {
	for _, other := range all {
		if cells := cellsWith(other); other != s && cells != s.shared[other.id] {
			s.shared[other.id], other.shared[s.id] = cells, cells
			other.sharedWithEarlier = slices.Max(other.shared[:other.id+1])
		}
	}
	s.sharedWithEarlier = slices.Max(s.shared[:s.id+1])
}

// cells is the number in use, shared ones once. Images may take more, and patched sequences fewer.
func (all sequences) cells() (n int) {
	for _, s := range all {
		n += len(s.tokens) + chunkTokens(s.parked) - s.sharedWithEarlier
		if s.isPatched() {
			n += s.patched.patchTokens
		}
	}
	return n
}

// cheapestIdle returns the idle sequence that would be missed least of those that accept takes, or nil.
func (all sequences) cheapestIdle(accept func(*sequence) bool) (best *sequence) {
	for _, s := range all {
		if s.job != nil || !accept(s) {
			continue
		}
		if len(s.tokens) == 0 {
			return s
		}
		if best == nil || s.superseded && !best.superseded || s.superseded == best.superseded && s.score < best.score {
			best = s
		}
	}
	return best
}

func holdsState(s *sequence) bool { return len(s.tokens) > 0 }
