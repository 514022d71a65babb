package explain

import (
	"slices"

	"simmer/internal/bounded"
	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
)

// These bound the requests that later ones are compared with. A request that is continued makes way for its continuation.
const (
	maxRemembered      = 2048
	maxRememberedBytes = 256 << 20
	// maxSearched bounds the chunks that one search looks up, so that it costs the same however much is remembered.
	maxSearched = 40_000
)

// memory holds earlier requests by their keys.
type memory struct {
	*bounded.Shares[string, *outline]
}

func newMemory() memory {
	return memory{bounded.NewShares[string](maxRemembered, maxRememberedBytes, func(o *outline) int { return o.bytes })}
}

func (m memory) add(o *outline)    { m.Put(o.Share(), o.lineage.Key, o) }
func (m memory) remove(o *outline) { m.Remove(o.Share(), o.lineage.Key) }

// recent returns the requests of a namespace, newest first.
func (m memory) recent(share, namespace string) []*outline {
	found := slices.DeleteFunc(m.Values(share), func(o *outline) bool { return o.Namespace != namespace })
	slices.Reverse(found)
	return found
}

// forget removes those of a namespace whose tokens erased accepts, and returns the titles of its others. It also removes
// the earlier requests of their conversations, which have the same text under other tokens if a clock or a tool has changed.
func (m memory) forget(tenant, namespace string, erased func([]int32) bool) (removed []*outline, titles map[string]bool) {
	titles = map[string]bool{}
	isErased := map[string]bool{}
	for _, share := range archive.SharesOf(tenant) {
		for _, o := range m.recent(share, namespace) {
			if isErased[o.lineage.First] || erased(o.Tokens) || o.Base != nil && erased(o.Base) {
				m.remove(o)
				removed, isErased[o.lineage.First] = append(removed, o), true
			} else {
				titles[o.title()] = true
			}
		}
	}
	return removed, titles
}

// nearest returns the candidate that shares most text with o, or nil. Of equals it takes the one
// that shares the longer prefix, and then the newer. Old candidates count only if o's history opens as theirs.
func nearest(o *outline, candidates []*outline) *outline {
	var best *outline
	most, searched := 0, 0
	for _, candidate := range candidates {
		sameOpening := len(o.history) > 0 && len(candidate.history) > 0 && o.history[0] == candidate.history[0]
		if searched > maxSearched && (!sameOpening || searched > 2*maxSearched) {
			continue
		}
		searched += len(candidate.preamble) + len(candidate.body)
		shared := candidate.preamble.shared(o.preamble) + candidate.body.shared(o.body)
		if shared == 0 && !o.isPlain() && !sameOpening {
			continue
		}
		if best == nil || shared > most || shared == most && commonTokens(candidate, o) > commonTokens(best, o) {
			best, most = candidate, shared
		}
	}
	// A prompt that was sent anew starts a conversation of its own, however much text its last run shares with o.
	for _, newer := range candidates[:max(0, slices.Index(candidates, best))] {
		if common := commonTokens(newer, o); common >= len(newer.Tokens) && common >= commonTokens(best, o) && len(o.Tokens) > common {
			return newer
		}
	}
	return best
}

func commonTokens(old, now *outline) int {
	if old.Weights != now.Weights {
		return 0
	}
	return chat.CommonPrefix(old.Tokens, now.Tokens)
}
