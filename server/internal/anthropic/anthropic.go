// Package anthropic translates Anthropic's Messages API.
package anthropic

import (
	"net/http"

	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

// Messages answers a conversation.
func Messages(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(b, r)
	if err != nil {
		return err
	}
	if wire.Given(q.Compaction) {
		return wire.Invalid("compaction is not supported: ask for a summary in a message")
	}
	head := newResponse(b.Name())
	if q.Stream {
		stream := newStream(reply, head, q)
		_, summary, err := b.Chat(r.Context(), conversation, q.Params, stream.send)
		if err != nil {
			return err
		}
		return stream.finish(summary)
	}
	answer, summary, err := b.Chat(r.Context(), conversation, q.Params, func(infer.Event) error { return nil })
	if err != nil {
		return err
	}
	head.Content, head.ending = describeMessage(answer), describeEnding(summary)
	head.Usage = finalUsage(summary, q.CachePrompt)
	return reply.JSON(head)
}

// CountTokens returns the length of the prompt that a request renders to, even one that does not fit the context.
func CountTokens(b *infer.Backend, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(b, r)
	if err != nil {
		return err
	}
	count, err := b.CountTokens(r.Context(), conversation, q.Params)
	if err != nil {
		return err
	}
	return reply.JSON(wire.Object{"input_tokens": count})
}
