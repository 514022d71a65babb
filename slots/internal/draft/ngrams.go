package draft

import "simmer/llama"

const (
	shortestMatch = 2
	// longestSearched bounds the search. A match that goes on being right grows past it.
	longestSearched = 64
)

// ngrams guesses that a conversation goes on as it did when it last had the same ending. It needs no
// index: a search costs far less than attention over the same tokens, and a match that holds needs none.
type ngrams struct {
	// The length tokens before next equal those before seen.
	next, length, seen int
	// The odds against a draft are taken to be misses/exposure/length. Both count every
	// guess, drafted or not, so that how much a reply copies is learned at no cost.
	misses, exposure float64
	job              int
	guess            []llama.Token
}

// ngramSource has its guesses as soon as it knows their chances.
type ngramSource struct {
	longest int
	slots   []ngrams
}

func (n *ngramSource) foresee(s *stream, o *outlook, most int, _ bool) {
	l := &n.slots[s.Slot]
	// A context shift moves the tokens.
	if l.job != s.Job || l.seen > len(s.Tokens) {
		*l = ngrams{job: s.Job, guess: l.guess}
	}
	if most > 0 && l.seen < len(s.Tokens) {
		l.follow(s.Tokens)
	}
	l.propose(o, s.Tokens, min(most, n.longest))
}

func (n *ngramSource) guess(streams []*stream) bool {
	for _, s := range streams {
		s.guess = append(s.guess, n.slots[s.Slot].guess...)
	}
	return true
}

func (*ngramSource) verified(*stream, int) {}

// follow takes in the tokens that were added since the last call.
func (l *ngrams) follow(tokens []llama.Token) {
	const memory = 0.85
	for ; l.length > 0 && l.seen < len(tokens); l.seen++ {
		l.exposure += 1 / float64(l.length+1)
		if tokens[l.next] != tokens[l.seen] {
			l.misses, l.exposure, l.length = l.misses*memory+1, l.exposure*memory, 0
			break
		}
		l.next, l.length = l.next+1, l.length+1
	}
	if l.length == 0 {
		l.next, l.length = longestMatch(tokens)
	}
	l.seen = len(tokens)
}

// longestMatch returns the end and the length of the latest of the longest earlier copies of the ending of tokens.
func longestMatch(tokens []llama.Token) (end, length int) {
	last := len(tokens) - 1
	for i := last - 1; i >= length && length < longestSearched; i-- {
		if tokens[i] != tokens[last] || tokens[i-length] != tokens[last-length] {
			continue
		}
		n := 1
		for n <= i && n < longestSearched && tokens[i-n] == tokens[last-n] {
			n++
		}
		if n > length {
			end, length = i+1, n
		}
	}
	if length < shortestMatch {
		return 0, 0
	}
	return end, length
}

// propose guesses at most so many of the tokens that follow.
func (l *ngrams) propose(o *outlook, tokens []llama.Token, most int) {
	const priorMisses, priorExposure = 2, 1
	odds := (l.misses + priorMisses) / (l.exposure + priorExposure)
	l.guess = l.guess[:0]
	for i := 0; l.length > 0 && i < most; i++ {
		var token llama.Token
		if at := l.next + i; at < len(tokens) {
			token = tokens[at]
		} else {
			token = l.guess[at-len(tokens)]
		}
		length := float64(l.length + i)
		if llama.IsImageToken(token) || !o.add(length/(length+odds)) {
			return
		}
		l.guess = append(l.guess, token)
	}
}
