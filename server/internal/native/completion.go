// Package native serves llama-server's own routes.
package native

import (
	"encoding/json/jsontext"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/llama"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/input"
	"simmer/server/internal/loaded"
	"simmer/server/internal/wire"
)

// completionOptions are the fields that /completion and /infill share.
type completionOptions struct {
	generate.Params
	ReturnTokens   bool     `json:"return_tokens"`
	ResponseFields []string `json:"response_fields"`
}

const (
	maxResponseFields = 64
	maxReplyBytes     = 128 << 20
)

var stopTypes = map[generate.StopReason]string{generate.StopLimit: "limit", generate.StopEndOfTurn: "eos", generate.StopString: "word"}

// Completion continues one prompt or several, of text or token ids.
func Completion(completer *generate.Completer, reply *wire.Reply, r *http.Request) error {
	request := struct {
		completionOptions
		Prompt input.Prompts `json:"prompt"`
	}{completionOptions: completionOptions{Params: completer.NewParams()}}
	if err := wire.Decode(r, &request); err != nil {
		return err
	}
	if err := completer.Resolve(&request.Params); err != nil {
		return err
	}
	prompts, err := completer.PlainPrompts(r.Context(), request.Prompt, request.Params)
	if err != nil {
		return err
	}
	return complete(completer, reply, r, prompts, request.completionOptions)
}

func complete(completer *generate.Completer, reply *wire.Reply, r *http.Request, prompts []chat.Prompt, options completionOptions) error {
	if len(options.ResponseFields) > maxResponseFields {
		return fault.Invalid("response_fields has more than %d entries", maxResponseFields)
	}
	c := completion{completionOptions: options, model: completer.Model, reply: reply, prompts: prompts, gathered: map[int]*gathered{}}
	choices, err := completer.GenerateAll(r.Context(), prompts, options.Params, c.add)
	if err != nil || options.Stream {
		return err
	}
	finals, size := make([]jsontext.Value, len(choices)), 0
	for i, choice := range choices {
		// Each repeats its prompt, its grammar and its biases.
		if size > maxReplyBytes {
			return fault.Invalid("the reply would be over %d MiB: stream it, or choose its response_fields", maxReplyBytes>>20)
		}
		if finals[i], err = wire.Marshal(c.final(choice)); err != nil {
			return err
		}
		size += len(finals[i])
	}
	if len(finals) == 1 {
		return reply.JSON(finals[0])
	}
	return reply.JSON(finals)
}

// completion streams a request's choices, or gathers them.
type completion struct {
	completionOptions
	model    *loaded.Model
	reply    *wire.Reply
	prompts  []chat.Prompt
	gathered map[int]*gathered
}

type gathered struct {
	generated int
	content   strings.Builder
	tokens    []llama.Token
	logprobs  []*generate.TokenLogprobs
}

type completionChunk struct {
	Index     int                       `json:"index"`
	Content   string                    `json:"content"`
	Tokens    []llama.Token             `json:"tokens"`
	Stop      bool                      `json:"stop"`
	Slot      int                       `json:"id_slot"`
	Predicted int                       `json:"tokens_predicted"`
	Evaluated int                       `json:"tokens_evaluated"`
	Logprobs  []*generate.TokenLogprobs `json:"completion_probabilities,omitempty"`
	Timings   *generate.Timings         `json:"timings,omitzero"`
	Progress  *generate.Progress        `json:"prompt_progress,omitzero"`
}

func (c *completion) promptOf(index int) chat.Prompt { return c.prompts[index/c.Choices] }

func (c *completion) add(event generate.Event) error {
	chunk := completionChunk{
		Index: event.Index, Slot: -1, Evaluated: c.promptOf(event.Index).Size(), Timings: event.Timings, Progress: event.Progress,
	}
	switch event.Kind {
	case generate.Accepted:
		c.gathered[event.Index] = &gathered{}
	case generate.Prefilled:
		return c.reply.Event("", chunk)
	case generate.Waiting:
		if c.Stream {
			return c.reply.Ping()
		}
	case generate.Generated:
		g := c.gathered[event.Index]
		g.generated++
		chunk.Content, chunk.Tokens, chunk.Predicted = event.Text, []llama.Token{event.Token}, g.generated
		if event.Logprobs != nil {
			chunk.Logprobs = append(chunk.Logprobs, event.Logprobs)
		}
		if c.Stream {
			return c.reply.Event("", chunk)
		}
		g.content.WriteString(event.Text)
		g.logprobs = append(g.logprobs, chunk.Logprobs...)
		if c.ReturnTokens {
			g.tokens = append(g.tokens, event.Token)
		}
	case generate.Finished:
		if c.Stream {
			return c.reply.Event("", c.final(*event.Choice))
		}
	}
	return nil
}

// Describe returns the object that ends a completion, with the text that the choice has kept.
func Describe(m *loaded.Model, s generate.Choice) wire.Object {
	return wire.Object{
		"index": s.Index, "content": s.RawText, "tokens": []llama.Token{}, "id_slot": s.Slot, "stop": true, "model": m.Name(),
		"tokens_predicted": s.Generated, "tokens_evaluated": s.PromptTokens, "tokens_cached": s.Computed,
		"generation_settings": settings(s.Params).within(m.ContextSize()).banningEnds(m.Vocab), "prompt": m.Vocab.Text(s.Prompt),
		"has_new_line": s.HasNewLine, "truncated": s.Truncated,
		"stop_type": stopTypes[s.Stop], "stopping_word": s.StopString, "timings": s.Timings(), "usage": s.Usage(),
	}
}

func (c *completion) final(s generate.Choice) wire.Object {
	final, g := Describe(c.model, s), c.gathered[s.Index]
	final["content"], final["tokens"] = g.content.String(), g.tokens
	if len(g.logprobs) > 0 {
		final["completion_probabilities"] = g.logprobs
	}
	if len(c.ResponseFields) > 0 {
		return pick(final, c.ResponseFields)
	}
	return final
}

// pick returns the fields at paths such as generation_settings/seed, each under its path. It leaves unknown ones out.
func pick(object wire.Object, paths []string) wire.Object {
	picked := wire.Object{}
	for _, path := range paths {
		name, inner, nested := strings.Cut(path, "/")
		value, found := object[name]
		if found && nested {
			encoded, _ := wire.Marshal(value)
			member := gjson.GetBytes(encoded, gjson.Escape(inner))
			value, found = jsontext.Value(member.Raw), member.Exists()
		}
		if found {
			picked[path] = value
		}
	}
	return picked
}
