package prefix

import (
	"cmp"
	"slices"
)

const (
	// A search samples runs of sampleTokens, about mostSamples in the length of its prompt, so that it can afford to read a whole tree.
	sampleTokens, shortestStride, mostSamples = 16, 32, 512
	// A sample that the prompt lacks counts a little against its sequence, so that of two with the same text the closer wins.
	foundScore, lackingScore = 4, -1

	lacking = -1
)

// Search finds the known tokens that have most in common with a prompt, wherever in the two that stands.
type Search struct {
	// Nearest is nil until some have been offered that have anything in common with it.
	Nearest   []int32
	bestScore int

	prompt []int32
	// firstAt has the position of each run of the prompt, by its hash.
	firstAt map[uint64]int32
	stride  int
	// samples are those of the tokens that are being read. Each stride of the prompt is claimed by at most one, or repeats would score again.
	samples []sample
	claimed []bool
}

// sample was found at a position of the prompt, or is lacking. Its score includes those before it.
type sample struct{ at, score int }

// NewSearch has found nothing yet.
func NewSearch(prompt []int32) *Search {
	stride := max(shortestStride, len(prompt)/mostSamples)
	s := &Search{prompt: prompt, firstAt: make(map[uint64]int32, len(prompt)), stride: stride, claimed: make([]bool, len(prompt)/stride+1)}
	for at, hash := range slices.Backward(RunHashes(prompt, sampleTokens)) {
		s.firstAt[hash] = int32(at)
	}
	return s
}

// Reset forgets what has been offered.
func (s *Search) Reset() { s.Nearest, s.bestScore = nil, 0 }

// Offer reports whether a sequence is nearer than all before it.
func (s *Search) Offer(tokens []int32) (isNearest bool) {
	if isNearest = s.read(0, tokens); isNearest {
		s.Nearest = tokens
	}
	return isNearest
}

// OfferTree considers each path from a root whose blocks are held.
func (s *Search) OfferTree(root *Node) {
	var nearest *Node
	var visit func(*Node)
	visit = func(parent *Node) {
		children := parent.children
		// Later ones first, since one that starts earlier drops the samples that they go on from.
		if len(children) > 1 {
			children = slices.SortedFunc(slices.Values(children), func(a, b *Node) int { return cmp.Compare(b.Start, a.Start) })
		}
		for _, node := range children {
			if !node.Block.Held() {
				continue
			}
			if s.read(node.Start, node.Tokens) {
				nearest = node
			}
			visit(node)
		}
	}
	visit(root)
	if nearest != nil {
		s.Nearest = nearest.Path()
	}
}

// read samples tokens that follow those before position start of the last call, and reports whether a prefix of all is the best yet.
func (s *Search) read(start int, tokens []int32) (isBest bool) {
	kept := (start + s.stride - 1) / s.stride
	for _, dropped := range s.samples[kept:] {
		if dropped.at != lacking {
			s.claimed[dropped.at/s.stride] = false
		}
	}
	s.samples = s.samples[:kept]
	last, from := sample{at: lacking}, kept*s.stride-start
	if kept > 0 {
		last = s.samples[kept-1]
		isBest = s.beats(last, s.stride-from, tokens)
	}
	for ; from < len(tokens); from += s.stride {
		// The run lies before the sample, where it can, since a child that keeps the sample may go on otherwise.
		back := min(from, sampleTokens)
		next := sample{s.find(tokens[from-back:min(len(tokens), from-back+sampleTokens)], back, last), last.score + lackingScore}
		if next.at != lacking {
			s.claimed[next.at/s.stride], next.score = true, last.score+foundScore
		}
		s.samples, last = append(s.samples, next), next
		isBest = s.beats(next, 0, tokens[from:]) || isBest
	}
	return isBest
}

// beats scores the text up to a sample. The tokens that follow it after a gap settle a tie, as between chats with short questions.
func (s *Search) beats(last sample, gap int, following []int32) bool {
	if last.at == lacking || last.at+gap > len(s.prompt) {
		return false
	}
	score := last.score*s.stride + gap + Common(following[:min(len(following), s.stride)], s.prompt[last.at+gap:])
	isBest := score > s.bestScore
	s.bestScore = max(s.bestScore, score)
	return isBest
}

// find returns where the prompt has a sample whose run begins so many tokens before it: a stride after the last, or else at its first copy.
func (s *Search) find(run []int32, back int, last sample) int {
	isFree := func(at int) bool {
		return at < len(s.prompt) && !s.claimed[at/s.stride] && Common(s.prompt[at-back:], run) == len(run)
	}
	if last.at != lacking && isFree(last.at+s.stride) {
		return last.at + s.stride
	}
	if first, found := s.firstAt[RunHash(run)]; found && isFree(int(first)+back) {
		return int(first) + back
	}
	return lacking
}

const runHashBase = 0x9e3779b97f4a7c15

// RunHash is as one of RunHashes.
func RunHash(run []int32) (hash uint64) {
	for _, token := range run {
		hash = hash*runHashBase + uint64(token)
	}
	return hash
}

// RunHashes returns a hash of each run of size tokens.
func RunHashes(tokens []int32, size int) []uint64 {
	hashes := make([]uint64, 0, len(tokens))
	hash, oldest := uint64(0), uint64(1)
	for i, token := range tokens {
		hash = hash*runHashBase + uint64(token)
		if i < size {
			oldest *= runHashBase
		} else {
			hash -= oldest * uint64(tokens[i-size])
		}
		if i >= size-1 {
			hashes = append(hashes, hash)
		}
	}
	return hashes
}
