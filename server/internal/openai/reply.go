package openai

import (
	"net/http"
	"time"

	"simmer/server/internal/chat"
	"simmer/server/internal/generate"
	"simmer/server/internal/loaded"
	"simmer/server/internal/native"
	"simmer/server/internal/wire"
)

const overflowCode = "context_length_exceeded"

// Error is llama-server's shape, with the code on which agents compact.
func Error(e *wire.Error) any {
	body := wire.NewErrorBody(e)
	if e.IsOverflow() {
		body.Error.Code = overflowCode
	}
	return body
}

// ApplyTemplate returns the prompt that a chat request renders to.
func ApplyTemplate(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(chatter, r)
	if err != nil {
		return err
	}
	prompt, err := chatter.Render(r.Context(), conversation, q.Params)
	if err != nil {
		return err
	}
	return reply.JSON(wire.Object{"prompt": prompt})
}

// CountTokens returns the length of the prompt that a chat request renders to, even one that does not fit the context.
func CountTokens(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(chatter, r)
	if err != nil {
		return err
	}
	count, err := chatter.CountTokens(r.Context(), conversation, q.Params)
	if err != nil {
		return err
	}
	return reply.JSON(wire.Object{"object": "response.input_tokens", "input_tokens": count})
}

type completion struct {
	// Choices are of chat or of text.
	Choices     []any              `json:"choices"`
	Created     int64              `json:"created"`
	ID          string             `json:"id"`
	Model       string             `json:"model"`
	Fingerprint string             `json:"system_fingerprint"`
	Object      string             `json:"object"`
	Usage       *generate.Usage    `json:"usage,omitzero"`
	Timings     *generate.Timings  `json:"timings,omitzero"`
	Progress    *generate.Progress `json:"prompt_progress,omitzero"`
	Verbose     wire.Object        `json:"__verbose,omitzero"`

	model *loaded.Model
}

type choice struct {
	FinishReason *string     `json:"finish_reason"`
	Index        int         `json:"index"`
	Message      wire.Object `json:"message,omitzero"`
	Delta        wire.Object `json:"delta,omitzero"`
	Logprobs     *logprobs   `json:"logprobs,omitzero"`
}

type logprobs struct {
	Content []*generate.TokenLogprobs `json:"content"`
}

// orNil is for a field that is null without log-probabilities.
func (l *logprobs) orNil() *logprobs {
	if len(l.Content) == 0 {
		return nil
	}
	return l
}

func (c completion) with(choices ...any) completion {
	c.Choices = choices
	return c
}

func newCompletion(m *loaded.Model, object string) completion {
	return completion{Created: time.Now().Unix(), ID: wire.NewID("chatcmpl-"), Model: m.Name(), Fingerprint: m.Build, Object: object, model: m}
}

// verbose adds /completion's account of a choice, if its request asked for that.
func (c completion) verbose(choice generate.Choice) completion {
	if choice.Params.Verbose {
		c.Verbose = native.Describe(c.model, choice)
	}
	return c
}

// accounted adds the usage of all choices, and the timings of the first, which did the prefill.
func (c completion) accounted(choices []generate.Choice) completion {
	c.Usage, c.Timings = new(generate.TotalUsage(choices)), new(choices[0].Timings())
	return c
}

// during adds what an event says of the generation so far.
func (c completion) during(event generate.Event) completion {
	c.Timings, c.Progress = event.Timings, event.Progress
	return c
}

var finishReasons = map[generate.StopReason]string{
	generate.StopLimit: "length", generate.StopEndOfTurn: "stop", generate.StopString: "stop", generate.StopCalls: "tool_calls",
}

func describeCall(call chat.Call) wire.Object {
	return wire.Object{"id": call.ID, "type": "function", "function": wire.Object{"name": call.Name, "arguments": call.Arguments}}
}

func describeMessage(m chat.Message) wire.Object {
	described := wire.Object{"role": "assistant", "content": m.Text}
	if m.Reasoning != "" {
		described["reasoning_content"] = m.Reasoning
	}
	var calls []wire.Object
	for _, call := range m.Calls {
		calls = append(calls, describeCall(call))
	}
	if calls != nil {
		described["tool_calls"] = calls
	}
	return described
}

// ChatCompletion answers a conversation.
func ChatCompletion(chatter *generate.Chatter, reply *wire.Reply, r *http.Request) error {
	q, conversation, err := decode(chatter, r)
	if err != nil {
		return err
	}
	if q.Stream {
		stream := newStream(reply, newCompletion(chatter.Model, "chat.completion.chunk"), q.Choices, q.StreamOptions.IncludeUsage)
		answers, err := chatter.ChatAll(r.Context(), conversation, q.Params, stream.sendChat)
		if err != nil {
			return err
		}
		return stream.finish(answers)
	}
	gathered := make([]logprobs, q.Choices)
	answers, err := chatter.ChatAll(r.Context(), conversation, q.Params, func(event generate.Event) error {
		gathered[event.Index].add(event)
		return nil
	})
	if err != nil {
		return err
	}
	choices := make([]any, len(answers))
	for i, answer := range answers {
		// As in llama-server, a whole message includes its prefill, and a stream does not.
		message := describeMessage(answer.Prefill.Continued(answer.Message))
		choices[i] = choice{Index: i, FinishReason: new(finishReasons[answer.Stop]), Message: message, Logprobs: gathered[i].orNil()}
	}
	return reply.JSON(newCompletion(chatter.Model, "chat.completion").accounted(answers).verbose(answers[0]).with(choices...))
}

func (l *logprobs) add(event generate.Event) {
	if event.Logprobs != nil {
		l.Content = append(l.Content, event.Logprobs)
	}
}
