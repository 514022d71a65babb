// Package openai translates OpenAI's chat and text completions.
package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"net/http"
	"slices"

	"simmer/server/internal/chat"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

type request struct {
	infer.Params
	Messages      []message `json:"messages"`
	WantLogprobs  bool      `json:"logprobs"`
	Alternatives  *int      `json:"top_logprobs"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	AddGenerationPrompt *bool          `json:"add_generation_prompt"`
	Tools               []tool         `json:"tools"`
	ToolChoice          toolChoice     `json:"tool_choice"`
	ParallelToolCalls   bool           `json:"parallel_tool_calls"`
	ResponseFormat      responseFormat `json:"response_format"`
	ReasoningEffort     string         `json:"reasoning_effort"`

	// Refused, since a reply that passed them over would look like a good one.
	Functions  []jsontext.Value `json:"functions"`
	Modalities []string         `json:"modalities"`
}

type responseFormat struct {
	Type string `json:"type"`
	// Schema is llama-server's spelling.
	Schema     jsontext.Value `json:"schema"`
	JSONSchema struct {
		Schema jsontext.Value `json:"schema"`
	} `json:"json_schema"`
}

func (f responseFormat) schema() (jsontext.Value, error) {
	switch {
	case f.Type == "" || f.Type == "text":
		return nil, nil
	case f.Type != "json_object" && f.Type != "json_schema":
		return nil, wire.Invalid("response_format.type must be text, json_object or json_schema, not %q", f.Type)
	case wire.Given(f.JSONSchema.Schema):
		return f.JSONSchema.Schema, nil
	case wire.Given(f.Schema):
		return f.Schema, nil
	default:
		return chat.AnyObject, nil
	}
}

// defaultAlternatives is llama-server's number of top_logprobs.
const defaultAlternatives = 20

func decode(b *infer.Backend, r *http.Request) (request, chat.Conversation, error) {
	q := request{Params: b.NewParams(), ParallelToolCalls: true}
	if err := wire.Decode(r, &q); err != nil {
		return q, chat.Conversation{}, err
	}
	switch {
	case len(q.Functions) > 0:
		return q, chat.Conversation{}, wire.Invalid("functions is not supported: send tools")
	case slices.Contains(q.Modalities, "audio"):
		return q, chat.Conversation{}, wire.Invalid("modalities must not include audio: replies are text")
	case q.ContinueFinalMessage != infer.NotAsked && q.AddGenerationPrompt != nil && *q.AddGenerationPrompt:
		return q, chat.Conversation{}, wire.Invalid("add_generation_prompt and continue_final_message cannot both be set")
	case q.WantLogprobs && q.Alternatives != nil:
		q.Logprobs, q.TopLogprobs = true, *q.Alternatives
	case q.WantLogprobs:
		q.TopLogprobs = defaultAlternatives
	case q.Alternatives != nil && *q.Alternatives != 0:
		return q, chat.Conversation{}, wire.Invalid("top_logprobs needs logprobs to be true")
	}
	if err := b.Resolve(&q.Params); err != nil {
		return q, chat.Conversation{}, err
	}
	c, err := q.conversation()
	return q, c, err
}

func (q *request) conversation() (c chat.Conversation, err error) {
	c = chat.Conversation{NoGenerationPrompt: !*cmp.Or(q.AddGenerationPrompt, new(true)), OneCall: !q.ParallelToolCalls, Effort: q.ReasoningEffort}
	if c.Schema, err = q.ResponseFormat.schema(); err != nil {
		return c, err
	}
	listed, err := functions(q.Tools)
	if err != nil {
		return c, err
	}
	if c.ToolMode, c.AllowedTools, err = q.ToolChoice.resolve(); err != nil {
		return c, err
	}
	tools := chat.NewToolbox(listed, false)
	c.Messages, err = neutralMessages(q.Messages, tools)
	c.Tools = tools.Callable(c.AllowedTools)
	return c, err
}
