package infer

import (
	"net/http"
	"sync/atomic"

	"simmer/server/internal/chat"
	"simmer/server/internal/wire"
)

const (
	// maxRequestTokens is for all of a request's prompts or inputs together.
	maxRequestTokens = 1 << 21
	// maxHeldEntries bounds the tokens of replies that are in memory for one client, each with its top_logprobs.
	maxHeldEntries = 1 << 20
	// maxReusedChunks bounds the time for which others wait: each chunk that is moved costs a pass over the pool.
	maxReusedChunks = 1024
)

var (
	errReplyTooLarge = wire.Invalid("the reply has more than %d tokens and top_logprobs in all: "+
		"lower n_probs, top_logprobs, n or max_tokens, or stream a completion", maxHeldEntries)
	errClientTooSlow = &wire.Error{Status: http.StatusRequestTimeout, Message: "the client has fallen too far behind in reading the stream"}
)

// entries is the event's share of maxHeldEntries.
func (e Event) entries() int { return max(1, len(e.odds)) }

// gather says that the request's replies are held until the last has ended.
func (p *Params) gather() { p.gathered = new(atomic.Int64) }

// CheckText refuses the text of a request if it is too much to tokenize, whatever the context.
func (b *Backend) CheckText(texts ...string) error { return chat.CheckText(b.Vocab, 0, texts...) }

// CheckTokenCount refuses a request whose prompts or inputs have too many tokens together.
func (b *Backend) CheckTokenCount(tokens int) error {
	if limit := max(maxRequestTokens, b.ContextSize()); tokens > limit {
		return wire.Invalid("the request has more than %d tokens in all", limit)
	}
	return nil
}
