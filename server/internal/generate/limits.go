package generate

import (
	"sync/atomic"

	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

const (
	// maxHeldEntries bounds the tokens of replies that are in memory for one client, each with its top_logprobs.
	maxHeldEntries = 1 << 20
	// maxReusedChunks bounds the time for which others wait: each chunk that is moved costs a pass over the pool.
	maxReusedChunks = 1024
)

var (
	errReplyTooLarge = fault.Invalid("the reply has more than %d tokens and top_logprobs in all: "+
		"lower n_probs, top_logprobs, n or max_tokens, or stream a completion", maxHeldEntries)
	errClientTooSlow = fault.New(fault.TooSlow, "the client has fallen too far behind in reading the stream")
)

// entries is the event's share of maxHeldEntries.
func (e Event) entries() int { return max(1, len(e.odds)) }

// gather says that the request's replies are held until the last has ended.
func (p *Params) gather() { p.gathered = new(atomic.Int64) }

// checkPastCalls holds all calls' arguments together to the shape of one body. Most protocols send them in strings,
// whose parts a body's check does not count, and a template gets each part as a value of hundreds of bytes.
func checkPastCalls(c chat.Conversation) error {
	var all jsonvalue.Shape
	size := 0
	for _, m := range c.Messages {
		for _, call := range m.Calls {
			// Arguments that are too much by themselves stay one string.
			if shape, err := jsonvalue.ShapeOf([]byte(call.Arguments)); err == nil {
				all, size = all.Plus(shape), size+len(call.Arguments)
			}
		}
	}
	err := all.Check()
	if err == nil {
		return nil
	}
	// A token of such JSON has about two bytes.
	return fault.OverflowOr(fault.Invalid("the JSON of all calls' arguments %v", err), size/2, c.ContextSize)
}
