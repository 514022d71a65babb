package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"net/http"

	"simmer/server/internal/chat"
	"simmer/server/internal/infer"
	"simmer/server/internal/wire"
)

type request struct {
	infer.Params
	System        content    `json:"system"`
	Messages      []message  `json:"messages"`
	Tools         []tool     `json:"tools"`
	ToolChoice    toolChoice `json:"tool_choice"`
	StopSequences []string   `json:"stop_sequences"`
	Thinking      thinking   `json:"thinking"`
	OutputConfig  struct {
		Effort string        `json:"effort"`
		Format *outputFormat `json:"format"`
	} `json:"output_config"`
	// OutputFormat is the earlier spelling of output_config.format.
	OutputFormat *outputFormat `json:"output_format"`

	// Refused where they need what only Anthropic's servers keep or make.
	Thread struct {
		Type string `json:"type"`
	} `json:"thread"`
	Compaction jsontext.Value `json:"compaction"`
}

type thinking struct {
	Type         string `json:"type"`
	BudgetTokens *int   `json:"budget_tokens"`
}

// wanted is nil if the server decides.
func (t thinking) wanted() (*bool, error) {
	if t.BudgetTokens != nil && *t.BudgetTokens < 0 {
		return nil, wire.Invalid("thinking.budget_tokens must not be negative")
	}
	switch t.Type {
	case "enabled":
		return new(true), nil
	case "disabled":
		return new(false), nil
	case "", "adaptive", "between_tools":
		return nil, nil
	default:
		return nil, wire.Invalid("thinking.type must be enabled, adaptive or disabled, not %q", t.Type)
	}
}

type outputFormat struct {
	Type   string         `json:"type"`
	Schema jsontext.Value `json:"schema"`
}

func (q *request) schema() (jsontext.Value, error) {
	field, format := "output_config.format", q.OutputConfig.Format
	if format == nil {
		field, format = "output_format", q.OutputFormat
	}
	switch {
	case format == nil:
		return nil, nil
	case cmp.Or(format.Type, "json_schema") != "json_schema":
		return nil, wire.Invalid("%s.type must be json_schema, not %q", field, format.Type)
	case format.Schema.Kind() != '{':
		return nil, wire.Invalid("%s.schema must be an object", field)
	default:
		return format.Schema, nil
	}
}

func decode(b *infer.Backend, r *http.Request) (*request, chat.Conversation, error) {
	q := &request{Params: b.NewParams()}
	if err := wire.Decode(r, q); err != nil {
		return nil, chat.Conversation{}, err
	}
	q.Stop = append(q.Stop, q.StopSequences...)
	if q.Thinking.BudgetTokens != nil {
		q.ReasoningBudget = *q.Thinking.BudgetTokens
	}
	if err := b.Resolve(&q.Params); err != nil {
		return nil, chat.Conversation{}, err
	}
	c, err := q.conversation()
	return q, c, err
}

func (q *request) conversation() (c chat.Conversation, err error) {
	if q.Thread.Type == "continue" {
		return c, wire.Invalid("thread cannot be continued: send the whole conversation")
	}
	c = chat.Conversation{OneCall: q.ToolChoice.DisableParallelToolUse, Effort: q.OutputConfig.Effort}
	if c.Thinking, err = q.Thinking.wanted(); err != nil {
		return c, err
	}
	if c.Schema, err = q.schema(); err != nil {
		return c, err
	}
	if c.ToolMode, c.AllowedTools, err = q.ToolChoice.resolve(); err != nil {
		return c, err
	}
	tools, err := newToolbox(q.Tools)
	if err != nil {
		return c, err
	}
	h := history{tools: tools}
	if err := h.addSystem(q.System); err != nil {
		return c, wire.Invalid("system%v", err)
	}
	for i, m := range q.Messages {
		if err := h.add(m); err != nil {
			return c, wire.Invalid("messages[%d].%v", i, err)
		}
		c.Effort = cmp.Or(m.OutputConfig.Effort, c.Effort)
	}
	if len(q.Messages) == 0 {
		return c, wire.Invalid("messages must have at least one message")
	}
	c.Messages, c.Tools = h.messages, tools.Callable(c.AllowedTools)
	return c, nil
}
