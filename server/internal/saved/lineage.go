package saved

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/slots"
)

const (
	// shortestOpening is the fewest tokens of a plain prompt that unrelated ones are unlikely to begin with.
	shortestOpening = 32
	// maxInheritedBytes bounds each of a lineage's two lists. Only turns that do not extend the one before add to them.
	maxInheritedBytes = 4 << 20
)

// Digest stands for the messages of a chat.
type Digest = [sha256.Size]byte

// lineage is the conversation that a slot's last request belongs to. It is stored in the cache folder.
// Once a slot has it, it does not change, so it is read without a lock and shares its tokens with later ones.
type lineage struct {
	Namespace string `json:"namespace"`
	// Prompt is as it was sent, with its images and before any shift.
	Prompt []llama.Token `json:"prompt"`
	// Base is the opening of the text that is cached in the prompt's place, if the request reused chunks of that.
	Base []llama.Token `json:"base,omitzero"`
	// Length is how many tokens the slot holds.
	Length int `json:"length"`
	// Chosen means that the client named the slot.
	Chosen bool `json:"chosen"`
	// History stands for a chat's messages, apart from the system prompt.
	History Digest `json:"history"`
	// Openings and Paths are as in slots.Conversation.
	Openings [][]llama.Token `json:"openings"`
	Paths    [][]llama.Token `json:"paths"`

	// uncached keeps it off the disk.
	uncached bool
}

func (l *lineage) bytes() int {
	const ownBytes = 256
	return ownBytes + listBytes(l.Prompt, l.Base) + listBytes(l.Openings...) + listBytes(l.Paths...)
}

func listBytes(list ...[]llama.Token) (bytes int) {
	const headerBytes = 24
	for _, tokens := range list {
		bytes += headerBytes + 4*cap(tokens)
	}
	return bytes
}

// Histories returns a digest of a chat up to each of its messages. A system prompt may change from turn to turn, so it is left out.
func Histories(c chat.Conversation) (digests []Digest) {
	var last Digest
	_, messages := chat.SplitSystem(c.Messages)
	for _, m := range messages {
		last = sha256.Sum256(fmt.Appendf(nil, "%s%s\n%s", last, m.Role, m.Text))
		digests = append(digests, last)
	}
	return digests
}

func (s *Slots) newLineage(request slots.Request, result slots.Result, chosen bool, histories []Digest) *lineage {
	l := &lineage{Namespace: request.Namespace, Prompt: request.Prompt, Base: result.Base, Chosen: chosen, uncached: request.NoCache}
	if n := len(histories); n > 0 {
		l.History = histories[n-1]
	}
	l.Paths = [][]llama.Token{result.Tokens}
	if !beginsWith(result.Tokens, request.Prompt) {
		l.Paths = append(l.Paths, request.Prompt)
	}
	opening := s.Model.Template.Opening(request.Prompt)
	switch {
	case opening != nil:
	case len(histories) > 0 || result.Truncated && request.Shift != nil:
		opening = request.Prompt
	case len(result.Tokens) > len(request.Prompt) && len(result.Tokens) >= shortestOpening:
		opening = result.Tokens[:max(len(request.Prompt), shortestOpening)]
	default:
		return l // a prompt with no reply may only warm the cache for others
	}
	// A copy, so that later turns do not keep all of this prompt in memory.
	l.Openings = [][]llama.Token{slices.Clone(opening)}
	return l
}

func beginsWith(tokens, start []llama.Token) bool {
	return len(start) <= len(tokens) && slices.Equal(tokens[:len(start)], start)
}

func (l *lineage) conversation() slots.Conversation {
	c := slots.Conversation{Openings: l.Openings, Paths: l.Paths}
	if l.Base != nil {
		c.Openings = append(slices.Clip(c.Openings), l.Base)
	}
	return c
}

// isIn reports whether the request belongs to a conversation of the cache.
func (l *lineage) isIn(c slots.Conversation) bool {
	return len(l.Prompt) > 0 && c.Has(l.Prompt) || l.Base != nil && c.Has(l.Base)
}

func (l *lineage) withPath(path []llama.Token) *lineage {
	longer := *l
	longer.Paths = slices.Concat([][]llama.Token{path}, l.Paths)
	return &longer
}

func (l *lineage) opens(tokens []llama.Token) bool {
	return slices.ContainsFunc(l.Openings, func(opening []llama.Token) bool { return beginsWith(tokens, opening) })
}

// follows reports whether the request is a later turn of an earlier one, or a retry. Its tokens alone
// may not show that, since a client may trim a reply, and a template may rewrite the turns before.
func (l *lineage) follows(earlier *lineage, histories []Digest) bool {
	if l.Namespace != earlier.Namespace || len(earlier.Prompt) == 0 {
		return false
	}
	// A prompt's last token may merge with the text that follows it.
	extends := len(earlier.Prompt) >= shortestOpening && beginsWith(l.Prompt, earlier.Prompt[:len(earlier.Prompt)-1])
	// One message, such as a greeting, does not make two chats the same.
	sameChat := len(histories) > 1 && slices.Contains(histories, earlier.History)
	return sameChat || extends || earlier.opens(l.Prompt) || slices.Equal(l.Prompt, earlier.Prompt)
}

// inherit adds what an earlier turn's conversation has beyond that of a new lineage.
func (l *lineage) inherit(earlier *lineage) {
	l.Openings = slices.DeleteFunc(l.Openings, earlier.opens)
	if earlier.Base != nil && !slices.Equal(earlier.Base, l.Base) {
		l.Openings = append(l.Openings, earlier.Base)
	}
	l.Openings = appendWithin(l.Openings, earlier.Openings, l.opens)
	l.Paths = appendWithin(l.Paths, earlier.Paths, l.conversation().Has)
}

// appendWithin adds the earlier ones that are not covered, as far as there is room. The newest come first.
func appendWithin(list, earlier [][]llama.Token, isCovered func([]llama.Token) bool) [][]llama.Token {
	room := maxInheritedBytes
	for _, tokens := range earlier {
		if size := listBytes(tokens); size <= room && !isCovered(tokens) {
			list, room = append(list, tokens), room-size
		}
	}
	return list
}

// apartFrom returns the start by which another slot's conversation differs, if the client keeps the two apart.
func (l *lineage) apartFrom(other *lineage) ([]llama.Token, bool) {
	common := chat.CommonPrefix(l.Prompt, other.Prompt)
	if !l.Chosen || !other.Chosen || l.Namespace != other.Namespace || common == len(other.Prompt) {
		return nil, false
	}
	return other.Prompt[:common+1], true
}

// isPartOf tells an earlier turn or a branch from a short prompt that another conversation happens to begin with.
func (l *lineage) isPartOf(other *lineage) bool {
	return !slices.ContainsFunc(l.Paths, func(path []llama.Token) bool { return !other.conversation().Has(path) }) ||
		len(l.Prompt) >= shortestOpening
}
