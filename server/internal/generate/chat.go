package generate

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/fault"
	"simmer/server/internal/grammar"
	"simmer/server/internal/inflight"
	"simmer/server/internal/input"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/saved"
	"simmer/server/internal/tenant"
)

// Chatter answers conversations.
type Chatter struct {
	*Runner
	// IdlePrefill turns on preparing each conversation's next turn.
	IdlePrefill bool
	// SortTools and Pinner, which may be nil, stabilize prompts.
	SortTools bool
	Pinner    *chat.Pinner
	// NoPrefillAssistant and SkipChatParsing are described at server.Model.
	NoPrefillAssistant, SkipChatParsing bool

	preparations sync.WaitGroup
	preparing    atomic.Int64
}

// question is a conversation that is ready to be answered.
type question struct {
	chat.Conversation
	// prefill is the start of the reply, if the client has written one.
	prefill chat.Message
	prompt  chat.Prompt
	// setting stands for the template and its variables.
	setting string
}

// Chat answers a conversation, and then prepares its next turn. The reply has only complete calls.
// If it continues a last assistant message, that is not a part of it, but is the summary's Prefill.
func (ch *Chatter) Chat(ctx context.Context, c chat.Conversation, p Params, emit func(Event) error) (chat.Message, Summary, error) {
	return ch.ChatAndKeep(ctx, c, p, emit, func(Summary) error { return nil })
}

// ChatAndKeep is Chat for a caller who stores the reply, in keep. An erase of the conversation waits for that, and so finds it.
func (ch *Chatter) ChatAndKeep(ctx context.Context, c chat.Conversation, p Params, emit func(Event) error, keep func(Summary) error) (chat.Message, Summary, error) {
	if p.Choices > 1 {
		return chat.Message{}, Summary{}, fault.Invalid("n must be 1: this protocol has no place for several choices")
	}
	// These protocols end even a stream with the whole reply.
	p.gather()
	q, err := ch.ask(ctx, c, &p)
	if err != nil {
		return chat.Message{}, Summary{}, err
	}
	defer ch.Saved.Track(ctx, p.SlotID, q.prompt.Tokens)()
	reply, summary, err := ch.answer(ctx, q, p, emit)
	if err == nil {
		err = keep(summary)
	}
	return reply, summary, err
}

// ChatAll is Chat with p.Choices replies. It calls emit with one event at a time.
func (ch *Chatter) ChatAll(ctx context.Context, c chat.Conversation, p Params, emit func(Event) error) ([]Choice, error) {
	q, err := ch.ask(ctx, c, &p)
	if err != nil {
		return nil, err
	}
	return ch.fanOut(ctx, 1, p, emit, func(ctx context.Context, _ int, p Params, emit func(Event) error) (Choice, error) {
		reply, summary, err := ch.answer(ctx, q, p, emit)
		return Choice{Summary: summary, Message: reply}, err
	})
}

func (ch *Chatter) answer(ctx context.Context, q question, p Params, emit func(Event) error) (chat.Message, Summary, error) {
	c, prefill, prompt := q.Conversation, q.prefill, q.prompt
	defer ch.Saved.Track(ctx, p.SlotID, prompt.Tokens)()
	reader, err := ch.constrain(c, prefill, &prompt, &p)
	if err != nil {
		return chat.Message{}, Summary{}, err
	}
	turn := turn{emit: checkingStrictCalls(c.Tools, p.StrictTools, emit), stream: p.Stream, holds: p.HoldsCall}
	check := schemaCheck{validator: p.validator, vocab: ch.Vocab}
	summary, err := ch.generate(ctx, prompt, p, reader, check.recording(turn.add))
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
		err = fault.Overflow(summary.PromptTokens+summary.Generated, ch.ContextSize())
	}
	if err == nil {
		err = check.checkAnswer(ch.TemplateFor(c), c, prompt, summary)
	}
	whole := prefill.Continued(reply)
	ch.explain(ctx, explain.Request{Template: q.setting, Conversation: c, Reply: whole.Text}, prompt, p, summary)
	if err == nil && summary.Generated > 0 && !p.repeat {
		ch.prepareNextTurn(ctx, summary.Slot, c, prompt, whole, p)
	}
	return reply, summary, err
}

// Render returns the text of a conversation's prompt.
func (ch *Chatter) Render(ctx context.Context, c chat.Conversation, p Params) (string, error) {
	c, prefill, err := ch.settle(ctx, c, &p, false)
	if err != nil {
		return "", err
	}
	return ch.TemplateFor(c).PrefilledText(tenant.Namespace(ctx, p.CacheSalt), c, prefill)
}

// CountTokens returns the length of a conversation's prompt.
func (ch *Chatter) CountTokens(ctx context.Context, c chat.Conversation, p Params) (int, error) {
	q, err := ch.pose(ctx, c, &p, false)
	return q.prompt.Size(), err
}

// ask poses a question that is to be answered, and so must fit the context.
func (ch *Chatter) ask(ctx context.Context, c chat.Conversation, p *Params) (question, error) {
	c.ContextSize = ch.ContextSize()
	q, err := ch.pose(ctx, c, p, true)
	if err != nil {
		return q, err
	}
	if len(q.Schema) > 0 {
		if p.validator, err = grammar.NewValidator(q.Schema); err != nil {
			return q, unusableSchema(err)
		}
	}
	if err := ch.checkPrompt(q.prompt); err != nil {
		return q, err
	}
	if ch.Saved.Enabled() {
		p.histories = saved.Histories(q.Conversation)
	}
	q.setting = ch.TemplateFor(q.Conversation).Setting(q.Conversation)
	return q, nil
}

func (ch *Chatter) pose(ctx context.Context, c chat.Conversation, p *Params, learn bool) (q question, err error) {
	if q.Conversation, q.prefill, err = ch.settle(ctx, c, p, learn); err == nil {
		q.prompt, err = ch.TemplateFor(q.Conversation).PrefilledPrompt(tenant.Namespace(ctx, p.CacheSalt), q.Conversation, q.prefill)
	}
	return q, err
}

// settle returns a conversation as it is to be rendered, and the start of the reply that it ended with, if any.
func (ch *Chatter) settle(ctx context.Context, c chat.Conversation, p *Params, learn bool) (_ chat.Conversation, prefill chat.Message, err error) {
	if p.defaultConstraint && (jsonvalue.Given(c.Schema) || len(c.Tools) > 0 && c.ToolMode != chat.ToolsNone) {
		p.Grammar, p.JSONSchema = "", nil
	}
	if c, err = complete(c, *p); err != nil {
		return c, prefill, err
	}
	if c, err = input.LoadImages(ctx, ch.Model, tenant.Namespace(ctx, p.CacheSalt), c); err != nil {
		return c, prefill, err
	}
	c.Dates = chat.StoredDates{Archive: ch.History.Archive, Owner: ch.Owner(ctx, *p)}
	return ch.splitPrefill(ch.stabilize(ctx, c, *p, learn), p.ContinueFinalMessage)
}

func (ch *Chatter) stabilize(ctx context.Context, c chat.Conversation, p Params, learn bool) chat.Conversation {
	if ch.SortTools {
		c.Tools = chat.SortTools(c.Tools)
	}
	if ch.Pinner != nil && p.caches(ctx) {
		c.Messages = ch.Pinner.Pin(ch.Owner(ctx, p), c.Messages, learn)
	}
	return c
}

// complete adds what the shared parameters say of a conversation, and checks what no protocol need check itself.
func complete(c chat.Conversation, p Params) (chat.Conversation, error) {
	c.Variables = p.TemplateVariables
	if c.Schema = grammar.Unwrap(c.Schema); !jsonvalue.Given(c.Schema) {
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
	if err := checkPastCalls(c); err != nil {
		return c, err
	}
	listed := map[string]bool{}
	for i, tool := range c.Tools {
		if strings.TrimSpace(tool.Name) == "" {
			return c, fault.Invalid("tools[%d] has no name", i)
		}
		if jsonvalue.Given(tool.Parameters) && tool.Parameters.Kind() != '{' {
			return c, fault.Invalid("tools: the schema of %s must be an object", tool.Name)
		}
		listed[tool.Name] = true
	}
	if at := slices.IndexFunc(c.AllowedTools, func(name string) bool { return !listed[name] }); at >= 0 {
		return c, fault.Invalid("tool_choice names %q, which is not among the tools", c.AllowedTools[at])
	}
	switch {
	case len(c.Messages) == 0:
		return c, fault.Invalid("messages must have at least one message")
	case c.ToolMode == chat.ToolsRequired && len(c.Tools) == 0:
		return c, fault.Invalid("tool_choice requires a call, but there are no tools that this server can call")
	case p.Grammar != "" && len(c.Schema) > 0:
		return c, fault.Invalid("grammar and a JSON schema cannot both be given")
	}
	return c, nil
}

// prepareNextTurn has the reply prefilled as it will come back, while the client reads it or runs its tools.
func (ch *Chatter) prepareNextTurn(ctx context.Context, slot int, c chat.Conversation, prompt chat.Prompt, reply chat.Message, p Params) {
	if !ch.IdlePrefill || !p.caches(ctx) {
		return
	}
	ch.preparing.Add(1)
	claim, end := inflight.Of(ctx).Retain(), ch.Saved.Track(ctx, p.SlotID, prompt.Tokens)
	ch.preparations.Go(func() {
		defer end()
		defer ch.preparing.Add(-1)
		defer claim.Close()
		_ = claim.BeginWork(context.WithoutCancel(ctx)) // it fails only when its context ends
		// If the template refuses the next turn, that request will say so.
		if err := ch.prepare(ctx, slot, c, prompt, reply, p); err != nil && fault.Of(err).Panic != "" {
			slog.Error("preparing a next turn panicked: " + fault.Of(err).Panic)
		}
	})
}

func (ch *Chatter) prepare(ctx context.Context, slot int, c chat.Conversation, prompt chat.Prompt, reply chat.Message, p Params) (err error) {
	defer fault.Recover(&err)
	next, err := ch.TemplateFor(c).NextPrefix(tenant.Namespace(ctx, p.CacheSalt), c, reply)
	if err == nil {
		ch.Saved.HoldNextTurn(ctx, slot, prompt.Tokens, next.Tokens)
		ch.Scheduler.Prepare(ch.request(ctx, next, p), prompt.Tokens)
	}
	return err
}

// Preparing is the number of next turns that are still being rendered.
func (ch *Chatter) Preparing() int { return int(ch.preparing.Load()) }

// Wait returns once no work in the background uses the model.
func (ch *Chatter) Wait() { ch.preparations.Wait() }
