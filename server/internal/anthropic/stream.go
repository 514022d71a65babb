package anthropic

import (
	"net/http"
	"time"

	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

// maxPingTime is how long a queued request gets only pings. Claude Code ignores them, and gives up after five minutes.
const maxPingTime = 4 * time.Minute

// errBrokenCall ends a stream with the call's block left open. Clients run a block that has been
// stopped, or is part of a message that has, with its input repaired or emptied.
var errBrokenCall = &wire.Error{
	Status: http.StatusBadRequest, Message: "the reply ended inside a tool call, which must not be run: raise max_tokens or shorten the call",
}

type stream struct {
	reply    *wire.Reply
	head     response
	caching  bool
	toolsets members
	// filler is the kind of block that is opened to keep the client alive.
	filler blockKind

	acceptedAt   time.Time
	promptTokens int
	// started means that message_start has been sent. It waits for the size of the cache hit.
	started bool
	blocks  blockWriter
}

func newStream(reply *wire.Reply, head response, q *request) *stream {
	reply.OnStreamError = func(e *wire.Error) {
		_ = reply.Event("error", Error(e)) // a client that has left needs no answer
	}
	s := &stream{reply: reply, head: head, caching: q.CachePrompt, toolsets: q.toolsets, filler: thinkingKind, blocks: blockWriter{reply: reply}}
	if q.Thinking.Type == "disabled" || q.Thinking.Type == "" {
		s.filler = textKind
	}
	return s
}

func (s *stream) send(event generate.Event) error {
	switch event.Kind {
	case generate.Accepted:
		s.acceptedAt, s.promptTokens = time.Now(), event.PromptTokens
	case generate.Begun:
		return s.start(event.Cached)
	case generate.Waiting:
		return s.keepAlive()
	case generate.Reasoning:
		return s.blocks.write(thinkingKind, event.Text)
	case generate.Text:
		if event.Text != "" {
			return s.blocks.write(textKind, event.Text)
		}
	case generate.CallStart:
		return s.blocks.start(callKind, toolUseBlock(event.Call.ID, s.toolsets.origin(event.Call.Name), ""))
	case generate.CallArguments:
		return s.blocks.extend(event.Text)
	case generate.CallEnd:
		return s.blocks.stop()
	}
	return nil
}

func (s *stream) start(cached int) error {
	if s.started {
		return nil
	}
	s.started, s.head.Usage = true, promptUsage(s.promptTokens, cached, s.caching)
	return sendEvent(s.reply, "message_start", wire.Object{"message": s.head})
}

// keepAlive sends an empty delta as soon as it may, since Claude Code takes no ping for a sign of life.
func (s *stream) keepAlive() error {
	if !s.started && time.Since(s.acceptedAt) < maxPingTime {
		return sendEvent(s.reply, "ping", wire.Object{})
	}
	// If the hit is not known yet, message_delta will correct this.
	if err := s.start(0); err != nil {
		return err
	}
	if s.blocks.open != noKind {
		return s.blocks.extend("")
	}
	return s.blocks.write(s.filler, "")
}

func (s *stream) finish(summary generate.Summary) error {
	if summary.BrokenCall {
		return errBrokenCall
	}
	if err := s.blocks.stop(); err != nil {
		return err
	}
	last := wire.Object{"delta": describeEnding(summary), "usage": finalUsage(summary, s.caching), "timings": summary.Timings()}
	if err := sendEvent(s.reply, "message_delta", last); err != nil {
		return err
	}
	return sendEvent(s.reply, "message_stop", wire.Object{})
}

func sendEvent(reply *wire.Reply, name string, fields wire.Object) error {
	fields["type"] = name
	return reply.Event(name, fields)
}
