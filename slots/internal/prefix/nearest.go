package prefix

import (
	"cmp"
	"slices"
)

const (
	// A search samples a run of sampleTokens from every sampleStride, so that it can afford to read a whole tree.
	sampleTokens, sampleStride = 16, 32
	// A sample that the prompt lacks counts a little against its sequence, so that of two with the same text the closer wins.
	foundScore, lackingScore = 4, -1

	runHashBase = 0x9e3779b97f4a7c15
)

// Search finds the known tokens that have most in common with a prompt, wherever in the two that stands.
type Search struct {
	// Nearest is nil until some have been offered that have anything in common with it.
	Nearest   []int32
	bestScore int
	runs      map[uint64]struct{}
	// scores has the sum before each sample of the tokens that are being read, and after the last.
	scores []int
}

// NewSearch has found nothing yet.
func NewSearch(prompt []int32) *Search {
	s := &Search{runs: make(map[uint64]struct{}, len(prompt)), scores: []int{0}}
	for _, hash := range RunHashes(prompt, sampleTokens) {
		s.runs[hash] = struct{}{}
	}
	return s
}

// Offer considers a sequence. Of equals the first stays.
func (s *Search) Offer(tokens []int32) {
	if s.improves(tokens, 0) {
		s.Nearest = tokens
	}
}

// OfferTree considers each path from a root whose blocks are held.
func (s *Search) OfferTree(root *Node) {
	var path []int32
	var nearest *Node
	var visit func(*Node)
	visit = func(parent *Node) {
		// Later children first, since one that starts earlier overwrites the path that they go on from.
		for _, node := range slices.SortedFunc(slices.Values(parent.children), func(a, b *Node) int { return cmp.Compare(b.Start, a.Start) }) {
			if !node.Block.Held() {
				continue
			}
			if path = append(path[:node.Start], node.Tokens...); s.improves(path, node.Start) {
				nearest = node
			}
			visit(node)
		}
	}
	if visit(root); nearest != nil {
		s.Nearest = nearest.Path()
	}
}

// improves scores tokens whose first so many are those of the last call, and reports whether a prefix of them beats all before.
func (s *Search) improves(tokens []int32, unchanged int) (isBest bool) {
	s.scores = s.scores[:unchanged/sampleStride+1]
	for end := len(s.scores) * sampleStride; end <= len(tokens); end += sampleStride {
		score := s.scores[len(s.scores)-1] + lackingScore
		if _, isFound := s.runs[runHash(tokens[end-sampleTokens:end])]; isFound {
			score += foundScore - lackingScore
		}
		if s.scores = append(s.scores, score); score > s.bestScore {
			s.bestScore, isBest = score, true
		}
	}
	return isBest
}

func runHash(run []int32) (hash uint64) {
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
