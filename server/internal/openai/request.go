// Package openai translates OpenAI's chat and text completions.
package openai

import (
	"cmp"
	"encoding/json/jsontext"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/grammar"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

type request struct {
	generate.Params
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
	Verbosity           string         `json:"verbosity"`
	PromptCacheOptions  struct {
		Prewarm bool `json:"prewarm"`
	} `json:"prompt_cache_options"`

	// Refused, since a reply that passed them over would look like a good one.
	Functions  []jsontext.Value `json:"functions"`
	Modalities []string         `json:"modalities"`
	Moderation jsontext.Value   `json:"moderation"`
}

type responseFormat struct {
	Type string `json:"type"`
	// Schema is llama-server's spelling.
	Schema     jsontext.Value `json:"schema"`
	JSONSchema struct {
		Schema jsontext.Value `json:"schema"`
		// Bare has the other members. Some clients put the schema's keywords there.
		Bare jsontext.Value `json:",embed"`
	} `json:"json_schema"`
}

func (f responseFormat) description() string {
	return gjson.GetBytes(f.JSONSchema.Bare, "description").Str
}

func (f responseFormat) schema() (jsontext.Value, error) {
	switch {
	case f.Type == "" || f.Type == "text":
		return nil, nil
	case f.Type != "json_object" && f.Type != "json_schema":
		return nil, fault.Invalid("response_format.type must be text, json_object or json_schema, not %q", f.Type)
	case jsonvalue.Given(f.JSONSchema.Schema):
		return f.JSONSchema.Schema, nil
	case jsonvalue.Given(f.Schema):
		return f.Schema, nil
	case grammar.HasKeywords(f.JSONSchema.Bare):
		return f.JSONSchema.Bare, nil
	default:
		return chat.AnyObject, nil
	}
}

// defaultAlternatives is llama-server's number of top_logprobs.
const defaultAlternatives = 20

func decode(chatter *generate.Chatter, r *http.Request) (request, chat.Conversation, error) {
	q := request{Params: chatter.NewParams(), ParallelToolCalls: true}
	if err := wire.Decode(r, &q); err != nil {
		return q, chat.Conversation{}, err
	}
	switch {
	case len(q.Functions) > 0:
		return q, chat.Conversation{}, fault.Invalid("functions is not supported: send tools")
	case slices.Contains(q.Modalities, "audio"):
		return q, chat.Conversation{}, fault.Invalid("modalities must not include audio: replies are text")
	case jsonvalue.Given(q.Moderation):
		return q, chat.Conversation{}, fault.Invalid("moderation is not supported: this server checks neither input nor output")
	case q.ContinueFinalMessage != generate.NotAsked && q.AddGenerationPrompt != nil && *q.AddGenerationPrompt:
		return q, chat.Conversation{}, fault.Invalid("add_generation_prompt and continue_final_message cannot both be set")
	case q.WantLogprobs && q.Alternatives != nil:
		q.Logprobs, q.TopLogprobs = true, *q.Alternatives
	case q.WantLogprobs:
		q.TopLogprobs = defaultAlternatives
	case q.Alternatives != nil && *q.Alternatives != 0:
		return q, chat.Conversation{}, fault.Invalid("top_logprobs needs logprobs to be true")
	}
	if err := chatter.Resolve(&q.Params); err != nil {
		return q, chat.Conversation{}, err
	}
	if q.PromptCacheOptions.Prewarm {
		q.MaxTokens = 0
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
	q.StrictTools = map[string]bool{}
	for _, t := range q.Tools {
		q.StrictTools[t.Function.Name] = t.Function.Strict
	}
	tools := chat.NewToolbox(listed, false)
	c.Messages, err = neutralMessages(q.Messages, tools)
	c.Messages = astext.Settings{Verbosity: q.Verbosity, FormatDescription: q.ResponseFormat.description()}.AddTo(c.Messages)
	c.Tools = tools.Callable(c.AllowedTools)
	return c, err
}
