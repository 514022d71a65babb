package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"net/http"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/generate"
	"simmer/server/internal/wire"
)

type request struct {
	generate.Params
	System        content    `json:"system"`
	Messages      []message  `json:"messages"`
	Tools         []tool     `json:"tools"`
	ToolChoice    toolChoice `json:"tool_choice"`
	StopSequences []string   `json:"stop_sequences"`
	Thinking      thinking   `json:"thinking"`
	OutputConfig  struct {
		Effort string        `json:"effort"`
		Format *outputFormat `json:"format"`
		// TaskBudget's remaining is not read: a count that changes would break the prefix.
		TaskBudget struct {
			Total int `json:"total"`
		} `json:"task_budget"`
	} `json:"output_config"`
	// OutputFormat is the earlier spelling of output_config.format.
	OutputFormat *outputFormat `json:"output_format"`

	// Refused where they need what only Anthropic's servers keep or make.
	Thread struct {
		Type string `json:"type"`
	} `json:"thread"`
	Compaction jsontext.Value   `json:"compaction"`
	MCPServers []jsontext.Value `json:"mcp_servers"`
	Resumption struct {
		Token string `json:"token"`
	} `json:"resumption"`

	// toolsets is set with the conversation, and translates the reply's calls.
	toolsets members
}

type thinking struct {
	Type         string `json:"type"`
	BudgetTokens *int   `json:"budget_tokens"`
}

// wanted is nil if the server decides.
func (t thinking) wanted() (*bool, error) {
	if t.BudgetTokens != nil && *t.BudgetTokens < 0 {
		return nil, fault.Invalid("thinking.budget_tokens must not be negative")
	}
	switch t.Type {
	case "enabled":
		return new(true), nil
	case "disabled":
		return new(false), nil
	case "", "adaptive", "between_tools":
		return nil, nil
	default:
		return nil, fault.Invalid("thinking.type must be enabled, adaptive or disabled, not %q", t.Type)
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
		return nil, fault.Invalid("%s.type must be json_schema, not %q", field, format.Type)
	case format.Schema.Kind() != '{':
		return nil, fault.Invalid("%s.schema must be an object", field)
	default:
		return format.Schema, nil
	}
}

func decode(chatter *generate.Chatter, r *http.Request) (*request, chat.Conversation, error) {
	q := &request{Params: chatter.NewParams()}
	if err := wire.Decode(r, q); err != nil {
		return nil, chat.Conversation{}, err
	}
	q.Stop = append(q.Stop, q.StopSequences...)
	if q.Thinking.BudgetTokens != nil {
		q.ReasoningBudget = *q.Thinking.BudgetTokens
	}
	if err := chatter.Resolve(&q.Params); err != nil {
		return nil, chat.Conversation{}, err
	}
	c, err := q.conversation()
	return q, c, err
}

func (q *request) conversation() (c chat.Conversation, err error) {
	if q.Thread.Type == "continue" {
		return c, fault.Invalid("thread cannot be continued: send the whole conversation")
	}
	if len(q.MCPServers) > 0 {
		return c, fault.Invalid("mcp_servers is not supported: connect to them from the client, and list their tools as functions")
	}
	if q.Resumption.Token != "" {
		return c, fault.Invalid("resumption.token is not supported: end the messages with the reply so far")
	}
	c = chat.Conversation{OneCall: q.ToolChoice.DisableParallelToolUse, Effort: q.OutputConfig.Effort}
	if c.Thinking, err = q.Thinking.wanted(); err != nil {
		return c, err
	}
	if c.Schema, err = q.schema(); err != nil {
		return c, err
	}
	var tools *chat.Toolbox
	if tools, q.toolsets, err = newToolbox(q.Tools); err != nil {
		return c, err
	}
	if c.ToolMode, c.AllowedTools, err = q.ToolChoice.resolve(q.Tools, q.toolsets); err != nil {
		return c, err
	}
	q.StrictTools = map[string]bool{}
	for _, t := range q.Tools {
		q.StrictTools[t.Name] = t.Strict
	}
	h := history{tools: tools, toolsets: q.toolsets, announced: map[string]bool{}}
	if err := h.addSystem(q.System); err != nil {
		return c, fault.Invalid("system%v", err)
	}
	first := lastCompacted(q.Messages)
	for i, m := range q.Messages {
		if c.Effort = cmp.Or(m.OutputConfig.Effort, c.Effort); i < first {
			continue
		}
		if err := h.add(m); err != nil {
			return c, fault.Invalid("messages[%d].%v", i, err)
		}
	}
	if len(q.Messages) == 0 {
		return c, fault.Invalid("messages must have at least one message")
	}
	c.Messages, c.Tools = astext.Settings{TaskBudget: q.OutputConfig.TaskBudget.Total}.AddTo(h.messages), tools.Callable(c.AllowedTools)
	return c, nil
}
