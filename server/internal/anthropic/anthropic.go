// Package anthropic translates Anthropic's Messages API.
package anthropic

import (
	"net/http"

	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

// Messages answers a conversation.
func Messages(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(chatter, r)
	if err != nil {
		return err
	}
	if jsonvalue.Given(q.Compaction) {
		return fault.Invalid("compaction is not supported: ask for a summary in a message")
	}
	head := newResponse(chatter.Name())
	if q.Stream {
		stream := newStream(reply, head, q)
		_, summary, err := chatter.Chat(r.Context(), conversation, q.Params, stream.send)
		if err != nil {
			return err
		}
		return stream.finish(summary)
	}
	answer, summary, err := chatter.Chat(r.Context(), conversation, q.Params, func(generate.Event) error { return nil })
	if err != nil {
		return err
	}
	head.Content, head.ending = describeMessage(answer, q.toolsets), describeEnding(summary)
	head.Usage = finalUsage(summary, q.CachePrompt)
	return reply.JSON(head)
}

// CountTokens returns the length of the prompt that a request renders to, even one that does not fit the context.
func CountTokens(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(chatter, r)
	if err != nil {
		return err
	}
	count, err := chatter.CountTokens(r.Context(), conversation, q.Params)
	if err != nil {
		return err
	}
	return reply.JSON(wire.Object{"input_tokens": count})
}
