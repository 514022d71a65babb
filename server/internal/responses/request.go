package responses

import (
	"encoding/json/jsontext"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/wire"
)

type request struct {
	generate.Params
	settings
	Input              input    `json:"input"`
	Include            []string `json:"include"`
	PromptCacheOptions struct {
		Prewarm bool `json:"prewarm"`
	} `json:"prompt_cache_options"`
	Generate bool `json:"generate"`

	// Refused, since they need what only OpenAI has.
	Conversation jsontext.Value `json:"conversation"`
	Prompt       jsontext.Value `json:"prompt"`
	Moderation   jsontext.Value `json:"moderation"`
	MultiAgent   struct {
		Enabled bool `json:"enabled"`
	} `json:"multi_agent"`

	// takesImages is true of a model with a projector.
	takesImages bool
}

// settings are the fields of a request that its response repeats.
type settings struct {
	Instructions       *string        `json:"instructions"`
	PreviousResponseID *string        `json:"previous_response_id"`
	Store              bool           `json:"store"`
	Tools              []tool         `json:"tools"`
	ToolChoice         toolChoice     `json:"tool_choice"`
	ParallelToolCalls  bool           `json:"parallel_tool_calls"`
	MaxOutputTokens    *int           `json:"max_output_tokens"`
	MaxToolCalls       *int           `json:"max_tool_calls"`
	Alternatives       int            `json:"top_logprobs"`
	Metadata           jsontext.Value `json:"metadata"`
	PromptCacheKey     *string        `json:"prompt_cache_key"`
	Reasoning          struct {
		Effort  string `json:"effort,omitzero"`
		Summary string `json:"summary,omitzero"`
	} `json:"reasoning"`
	Text struct {
		Format    textFormat `json:"format"`
		Verbosity string     `json:"verbosity,omitzero"`
	} `json:"text"`
}

type textFormat struct {
	Type   string         `json:"type"`
	Schema jsontext.Value `json:"schema,omitzero"`
	Others jsontext.Value `json:",embed"`
}

func (f textFormat) description() string { return gjson.GetBytes(f.Others, "description").Str }

func (f textFormat) schema() (jsontext.Value, error) {
	switch f.Type {
	case "text":
		return nil, nil
	case "json_object":
		return chat.AnyObject, nil
	case "json_schema":
		if !jsonvalue.Given(f.Schema) {
			return nil, fault.Invalid("text.format.schema is required")
		}
		return f.Schema, nil
	default:
		return nil, fault.Invalid("text.format.type must be text, json_object or json_schema, not %q", f.Type)
	}
}

// The values of include that add something here.
const (
	includeLogprobs           = "message.output_text.logprobs"
	includeEncryptedReasoning = "reasoning.encrypted_content"
)

func (q *request) includes(extra string) bool { return slices.Contains(q.Include, extra) }

func (q *request) onlyPrefills() bool { return q.PromptCacheOptions.Prewarm || !q.Generate }

func decode(chatter *generate.Chatter, r *http.Request) (*request, error) {
	q := &request{Params: chatter.NewParams(), Generate: true, takesImages: chatter.TakesImages()}
	q.Store, q.ParallelToolCalls, q.ToolChoice.Mode, q.Text.Format.Type = true, true, "auto", "text"
	if err := wire.Decode(r, q); err != nil {
		return nil, err
	}
	switch {
	case jsonvalue.Given(q.Conversation):
		return nil, fault.Invalid("conversation is not supported: use previous_response_id, or send the whole input")
	case jsonvalue.Given(q.Prompt):
		return nil, fault.Invalid("prompt is not supported: send instructions and input")
	case jsonvalue.Given(q.Moderation):
		return nil, fault.Invalid("moderation is not supported: this server checks neither input nor output")
	case q.MaxToolCalls != nil && *q.MaxToolCalls < 1:
		return nil, fault.Invalid("max_tool_calls must be at least 1: for no calls, set tool_choice to none")
	case q.MultiAgent.Enabled:
		return nil, fault.Invalid("multi_agent is not supported: this server runs no agents, so the client must")
	}
	if q.MaxOutputTokens != nil {
		q.MaxTokens = *q.MaxOutputTokens
	}
	if q.Alternatives != 0 || q.includes(includeLogprobs) {
		q.Logprobs, q.TopLogprobs = true, q.Alternatives
	}
	// Items stream one after another, so reasoning cannot go to two of them at once.
	if q.ReasoningFormat == "deepseek-legacy" {
		q.ReasoningFormat = "deepseek"
	}
	err := chatter.Resolve(&q.Params)
	if q.onlyPrefills() {
		q.MaxTokens = 0
	}
	return q, err
}

// conversation continues from the items of earlier responses. The toolbox is for translating the reply's calls.
func (q *request) conversation(earlier []item) (c chat.Conversation, tools *toolbox, err error) {
	t := transcript{tools: newToolbox(), effort: q.Reasoning.Effort, format: q.Text.Format, takesImages: q.takesImages, callIDs: map[string]string{}}
	if _, err := t.format.schema(); err != nil {
		return c, nil, err
	}
	if err := t.addTools(q.Tools); err != nil {
		return c, nil, err
	}
	if q.Instructions != nil {
		t.tell(*q.Instructions)
	}
	if err := t.addAll("previous_response_id", earlier); err != nil {
		return c, nil, err
	}
	if err := t.addAll("input", q.Input); err != nil {
		return c, nil, err
	}
	if len(t.messages) == 0 {
		return c, nil, fault.Invalid("input must have at least one message")
	}
	if t.unread != nil {
		return c, nil, t.unread
	}
	c = chat.Conversation{OneCall: !q.ParallelToolCalls, Effort: t.effort}
	if q.MaxToolCalls != nil {
		c.MaxCalls = *q.MaxToolCalls
	}
	c.Messages = astext.Settings{Verbosity: q.Text.Verbosity, FormatDescription: q.Text.Format.description()}.AddTo(t.messages)
	if c.Schema, err = t.format.schema(); err != nil {
		return c, nil, err
	}
	c.ToolMode, c.AllowedTools, err = q.ToolChoice.resolve(t.tools)
	c.Tools, q.StrictTools, q.HoldsCall = t.tools.functions(), t.tools.strict(), t.tools.isBuiltIn
	return c, t.tools, err
}
