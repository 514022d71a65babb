package infer

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/wire"
)

// question is a conversation that is ready to be answered.
type question struct {
	chat.Conversation
	// prefill is the start of the reply, if the client has written one.
	prefill chat.Message
	prompt  chat.Prompt
}

// Chat answers a conversation, and then prepares its next turn. The reply has only complete calls.
// If it continues a last assistant message, that is not a part of it, but is the summary's Prefill.
func (b *Backend) Chat(ctx context.Context, c chat.Conversation, p Params, emit func(Event) error) (chat.Message, Summary, error) {
	if p.Choices > 1 {
		return chat.Message{}, Summary{}, wire.Invalid("n must be 1: this protocol has no place for several choices")
	}
	// These protocols end even a stream with the whole reply.
	p.gather()
	q, err := b.ask(ctx, c, &p)
	if err != nil {
		return chat.Message{}, Summary{}, err
	}
	return b.answer(ctx, q, p, emit)
}

// ChatAll is Chat with p.Choices replies. It calls emit with one event at a time.
func (b *Backend) ChatAll(ctx context.Context, c chat.Conversation, p Params, emit func(Event) error) ([]Choice, error) {
	q, err := b.ask(ctx, c, &p)
	if err != nil {
		return nil, err
	}
	return b.fanOut(ctx, 1, p, emit, func(ctx context.Context, _ int, p Params, emit func(Event) error) (Choice, error) {
		reply, summary, err := b.answer(ctx, q, p, emit)
		return Choice{Summary: summary, Message: reply}, err
	})
}

func (b *Backend) answer(ctx context.Context, q question, p Params, emit func(Event) error) (chat.Message, Summary, error) {
	c, prefill, prompt := q.Conversation, q.prefill, q.prompt
	reader, err := b.constrain(c, prefill, &prompt, &p)
	if err != nil {
		return chat.Message{}, Summary{}, err
	}
	turn := turn{emit: emit, stream: p.Stream}
	summary, err := b.generate(ctx, prompt, p, reader, turn.add)
	summary.ReasoningTokens, summary.BrokenCall, summary.Prefill = reader.reasoningTokens, turn.broken(), prefill
	reply := turn.message()
	switch {
	case turn.inCall && !summary.BrokenCall:
		summary.Stop = StopLimit // whatever cut the call off, the reply is not whole without it
	case len(reply.Calls) > 0 && summary.Stop == StopEndOfTurn:
		summary.Stop = StopCalls
	}
	if err == nil && summary.Truncated && turn.inCall && len(reply.Calls) == 0 {
		// An agent takes a reply without its call for the end of the task, but compacts on this.
		err = wire.Overflow(summary.PromptTokens+summary.Generated, b.ContextSize())
	}
	whole := prefill.Continued(reply)
	b.explain(ctx, explain.Request{Template: b.templateFor(c).Setting(c), Conversation: c, Reply: whole.Text}, prompt, p, summary)
	if err == nil && summary.Generated > 0 && !p.repeat {
		b.prepareNextTurn(ctx, c, prompt, whole, p)
	}
	return reply, summary, err
}

// Render returns the text of a conversation's prompt.
func (b *Backend) Render(ctx context.Context, c chat.Conversation, p Params) (string, error) {
	c, prefill, err := b.settle(ctx, c, &p, false)
	if err != nil {
		return "", err
	}
	return b.templateFor(c).PrefilledText(Namespace(ctx, p.CacheSalt), c, prefill)
}

// CountTokens returns the length of a conversation's prompt.
func (b *Backend) CountTokens(ctx context.Context, c chat.Conversation, p Params) (int, error) {
	q, err := b.pose(ctx, c, &p, false)
	return q.prompt.Size(), err
}

// ask poses a question that is to be answered, and so must fit the context.
func (b *Backend) ask(ctx context.Context, c chat.Conversation, p *Params) (question, error) {
	c.ContextSize = b.ContextSize()
	q, err := b.pose(ctx, c, p, true)
	if err != nil {
		return q, err
	}
	return q, b.checkPrompt(q.prompt)
}

func (b *Backend) pose(ctx context.Context, c chat.Conversation, p *Params, learn bool) (q question, err error) {
	if q.Conversation, q.prefill, err = b.settle(ctx, c, p, learn); err == nil {
		q.prompt, err = b.templateFor(q.Conversation).PrefilledPrompt(Namespace(ctx, p.CacheSalt), q.Conversation, q.prefill)
	}
	return q, err
}

// settle returns a conversation as it is to be rendered, and the start of the reply that it ended with, if any.
func (b *Backend) settle(ctx context.Context, c chat.Conversation, p *Params, learn bool) (_ chat.Conversation, prefill chat.Message, err error) {
	if p.defaultConstraint && (wire.Given(c.Schema) || len(c.Tools) > 0 && c.ToolMode != chat.ToolsNone) {
		p.Grammar, p.JSONSchema = "", nil
	}
	if c, err = complete(c, *p); err != nil {
		return c, prefill, err
	}
	if c, err = b.loadImages(ctx, c, *p); err != nil {
		return c, prefill, err
	}
	return b.splitPrefill(b.stabilize(ctx, c, *p, learn), p.ContinueFinalMessage)
}

func (b *Backend) stabilize(ctx context.Context, c chat.Conversation, p Params, learn bool) chat.Conversation {
	if b.SortTools {
		c.Tools = chat.SortTools(c.Tools)
	}
	if b.Pinner != nil && p.CachePrompt {
		c.Messages = b.Pinner.Pin(Namespace(ctx, p.CacheSalt), c.Messages, learn)
	}
	return c
}

func (b *Backend) templateFor(c chat.Conversation) *chat.Template {
	if len(c.Tools) > 0 && b.ToolTemplate != nil {
		return b.ToolTemplate
	}
	return b.Template
}

// complete adds what the shared parameters say of a conversation, and checks what no protocol need check itself.
func complete(c chat.Conversation, p Params) (chat.Conversation, error) {
	c.Variables = p.TemplateVariables
	if !wire.Given(c.Schema) {
		c.Schema = p.JSONSchema
	}
	if c.Effort == chat.NoEffort || p.ReasoningBudget == 0 || c.Thinking == nil && c.Effort == "" && p.NoReasoning {
		c.Thinking = new(false)
	}
	// The server's effort must not contradict a request that turns reasoning on or off.
	if thinks := c.Thinking == nil || *c.Thinking; c.Effort == "" && thinks == (p.DefaultEffort != chat.NoEffort) {
		c.Effort = p.DefaultEffort
	}
	if err := c.CheckSize(); err != nil {
		return c, err
	}
	listed := map[string]bool{}
	for i, tool := range c.Tools {
		if strings.TrimSpace(tool.Name) == "" {
			return c, wire.Invalid("tools[%d] has no name", i)
		}
		if wire.Given(tool.Parameters) && tool.Parameters.Kind() != '{' {
			return c, wire.Invalid("tools: the schema of %s must be an object", tool.Name)
		}
		listed[tool.Name] = true
	}
	if at := slices.IndexFunc(c.AllowedTools, func(name string) bool { return !listed[name] }); at >= 0 {
		return c, wire.Invalid("tool_choice names %q, which is not among the tools", c.AllowedTools[at])
	}
	switch {
	case len(c.Messages) == 0:
		return c, wire.Invalid("messages must have at least one message")
	case c.ToolMode == chat.ToolsRequired && len(c.Tools) == 0:
		return c, wire.Invalid("tool_choice requires a call, but there are no tools that this server can call")
	case p.Grammar != "" && len(c.Schema) > 0:
		return c, wire.Invalid("grammar and a JSON schema cannot both be given")
	}
	return c, nil
}

// prepareNextTurn has the reply prefilled as it will come back, while the client reads it or runs its tools.
func (b *Backend) prepareNextTurn(ctx context.Context, c chat.Conversation, prompt chat.Prompt, reply chat.Message, p Params) {
	if !b.IdlePrefill || !p.CachePrompt {
		return
	}
	b.preparing.Add(1)
	b.preparations.Go(func() {
		defer b.preparing.Add(-1)
		// If the template refuses the next turn, that request will say so.
		if err := b.prepare(ctx, c, prompt, reply, p); err != nil && wire.AsError(err).Panic != "" {
			slog.Error("preparing a next turn panicked: " + wire.AsError(err).Panic)
		}
	})
}

func (b *Backend) prepare(ctx context.Context, c chat.Conversation, prompt chat.Prompt, reply chat.Message, p Params) (err error) {
	defer wire.Recover(&err)
	next, err := b.templateFor(c).NextPrefix(Namespace(ctx, p.CacheSalt), c, reply)
	if err == nil {
		b.Scheduler.Prepare(b.request(ctx, next, p), prompt.Tokens)
	}
	return err
}
