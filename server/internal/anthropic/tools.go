package anthropic

import (
	"encoding/json/jsontext"
	"strings"

	"simmer/server/internal/chat"
	"simmer/server/internal/output"
	"simmer/server/internal/wire"
)

type tool struct {
	Type          string           `json:"type"`
	Name          string           `json:"name"`
	Description   string           `json:"description"`
	InputSchema   jsontext.Value   `json:"input_schema"`
	DeferLoading  bool             `json:"defer_loading"`
	InputExamples []jsontext.Value `json:"input_examples"`
}

// description includes the examples, for which templates have no field.
func (t tool) description() string {
	lines := []string{t.Description}
	for _, example := range t.InputExamples {
		_ = example.Canonicalize(jsontext.ReorderRawObjects(false), jsontext.CanonicalizeRawInts(false)) // an odd one stays as it was sent
		lines = append(lines, "Example input: "+string(example))
	}
	return joinNonEmpty(lines...)
}

// newToolbox leaves out hosted tools, which only their makers' servers can run or describe.
func newToolbox(tools []tool) (*chat.Toolbox, error) {
	var functions []chat.Function
	hostedSearch := false
	for i, t := range tools {
		switch {
		case t.Type != "" && t.Type != "custom":
			hostedSearch = hostedSearch || strings.HasPrefix(t.Type, "tool_search_tool")
			continue
		case strings.TrimSpace(t.Name) == "":
			return nil, wire.Invalid("tools[%d].name is required", i)
		case wire.Given(t.InputSchema) && t.InputSchema.Kind() != '{':
			return nil, wire.Invalid("tools[%d].input_schema must be an object", i)
		}
		f := chat.Function{Tool: output.Tool{Name: t.Name, Description: t.description(), Parameters: t.InputSchema}, Deferred: t.DeferLoading}
		functions = append(functions, f)
	}
	return chat.NewToolbox(functions, hostedSearch), nil
}

type toolChoice struct {
	Type                   string `json:"type"`
	Name                   string `json:"name"`
	DisableParallelToolUse bool   `json:"disable_parallel_tool_use"`
}

func (c toolChoice) resolve() (mode chat.ToolMode, allowed []string, err error) {
	switch c.Type {
	case "", "auto":
		return chat.ToolsAuto, nil, nil
	case "none":
		return chat.ToolsNone, nil, nil
	case "any":
		return chat.ToolsRequired, nil, nil
	case "tool":
		if c.Name == "" {
			return mode, nil, wire.Invalid("tool_choice.name is required")
		}
		return chat.ToolsRequired, []string{c.Name}, nil
	default:
		return mode, nil, wire.Invalid("tool_choice.type must be auto, any, tool or none, not %q", c.Type)
	}
}
