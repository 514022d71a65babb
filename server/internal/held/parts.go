package held

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/slots"
)

// part is every cached prompt that is the same up to the first reply to a user, or else one path of tokens.
// A conversation has a part for each system prompt that it was sent with: with a clock there, one for each turn.
type part struct {
	id, namespace string
	// tokens are the opening if isChat, and else the whole path.
	tokens []llama.Token
	isChat bool
	// question is where the first user message begins.
	question int
	// exchanges stand for the ways in which it went on, each from the first question to the second reply.
	exchanges map[string]bool
	// joined is nil for the part that names the conversation.
	joined *part
}

// parts gathers those of one survey.
type parts struct {
	model      string
	firstTurns func([]llama.Token) (question, reply, nextReply int)
	byID       map[string]*part
}

func digest(prefix string, tokens []llama.Token) string {
	encoded, _ := binary.Append([]byte(prefix+"\n"), binary.LittleEndian, tokens) // they have a fixed size
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}

// identify is for slots.Survey.
func (all parts) identify(namespace string, tokens []llama.Token) (id string, decidedBy int) {
	question, reply, nextReply := all.firstTurns(tokens)
	own := tokens
	if reply >= 0 {
		own = tokens[:reply]
	}
	id = digest(all.model+"\n"+namespace, own)
	if all.byID[id] == nil {
		all.byID[id] = &part{id: id, namespace: namespace, tokens: slices.Clone(own), isChat: reply >= 0, question: question, exchanges: map[string]bool{}}
	}
	if nextReply < 0 {
		return id, 0
	}
	all.byID[id].exchanges[digest(namespace, tokens[question:nextReply])] = true
	return id, nextReply
}

// join is for slots.Survey.
func (all parts) join() map[string]string {
	byQuestion, byExchange := map[string][]*part{}, map[string]*part{}
	for _, id := range slices.Sorted(maps.Keys(all.byID)) {
		p := all.byID[id]
		if !p.isChat {
			continue
		}
		question := digest(p.namespace, p.tokens[p.question:])
		byQuestion[question] = append(byQuestion[question], p)
		for exchange := range p.exchanges {
			byExchange[exchange] = cmp.Or(byExchange[exchange], p)
			p.join(byExchange[exchange])
		}
	}
	// A first turn has no exchange, and a template may rewrite one. But one message, such as a greeting, does not make two chats the same.
	for _, asked := range byQuestion {
		for _, later := range asked {
			if len(later.exchanges) == 0 {
				continue
			}
			for _, p := range asked {
				if p.first() != later.first() && areAlike(p.tokens, later.tokens) {
					p.join(later)
				}
			}
		}
	}
	ids := make(map[string]string, len(all.byID))
	for id, p := range all.byID {
		ids[id] = p.first().id
	}
	return ids
}

// conversationOf follows join, and returns what to erase for a part's conversation to be gone.
func (all parts) conversationOf(named *part) (c slots.Conversation) {
	// Unrelated questions are unlikely to begin with so many of the same tokens.
	const tellingTokens = 32
	for _, p := range all.byID {
		switch {
		case p.first() != named.first():
		// Eviction may have left only the start of a first question, while the history has all of it.
		case p.isChat || p.question >= 0 && len(p.tokens)-p.question >= tellingTokens:
			c.Openings = append(c.Openings, p.tokens)
		default:
			c.Paths = append(c.Paths, p.tokens)
		}
	}
	return c
}

// first returns the part that names p's conversation.
func (p *part) first() *part {
	if p.joined == nil {
		return p
	}
	p.joined = p.joined.first()
	return p.joined
}

// join has a first turn name the conversation, so that its ID lasts through later ones.
func (p *part) join(other *part) {
	a, b := p.first(), other.first()
	switch order := cmp.Or(min(len(a.exchanges), 1)-min(len(b.exchanges), 1), cmp.Compare(a.id, b.id)); {
	case order < 0:
		b.joined = a
	case order > 0:
		a.joined = b
	}
}

// areAlike reports whether two openings differ by no more than a time and an identifier would make them.
func areAlike(a, b []llama.Token) bool {
	const mostDifferent = 64
	if len(a) < len(b) {
		a, b = b, a
	}
	same := chat.CommonPrefix(a, b)
	a, b = a[same:], b[same:]
	// They are lined up at their ends, since what differs may have changed their lengths.
	different := len(a) - len(b)
	a = a[different:]
	for i := 0; i < len(b) && different <= mostDifferent; i++ {
		if a[i] != b[i] {
			different++
		}
	}
	return different <= mostDifferent
}
