package openai

import (
	"encoding/json/jsontext"
	"encoding/json/v2"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/output"
)

type tool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string         `json:"name"`
		Description string         `json:"description"`
		Parameters  jsontext.Value `json:"parameters"`
		Deferred    bool           `json:"defer_loading"`
		Strict      bool           `json:"strict"`
	} `json:"function"`
}

// functions leaves out hosted tools, which only their makers' servers can run.
func functions(tools []tool) ([]chat.Function, error) {
	var callable []chat.Function
	for i, t := range tools {
		switch t.Type {
		case "function", "":
			if t.Function.Name == "" {
				return nil, fault.Invalid("tools[%d].function.name is required", i)
			}
			f := t.Function
			callable = append(callable, chat.Function{Tool: output.Tool{Name: f.Name, Description: f.Description, Parameters: f.Parameters}, Deferred: f.Deferred})
		case "custom":
			return nil, fault.Invalid("tools[%d].type custom is supported only on /v1/responses", i)
		default:
			if err := astext.CheckHosted(t.Type); err != nil {
				return nil, fault.Invalid("tools[%d].%v", i, err)
			}
		}
	}
	return callable, nil
}

// toolChoice is a mode, one function, or a mode with a list of functions.
type toolChoice struct {
	mode string
	tool
	AllowedTools struct {
		Mode  string `json:"mode"`
		Tools []tool `json:"tools"`
	} `json:"allowed_tools"`
}

func (c *toolChoice) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	type object toolChoice
	switch d.PeekKind() {
	case '"', 'n':
		return json.UnmarshalDecode(d, &c.mode)
	case '{':
		return json.UnmarshalDecode(d, (*object)(c))
	default:
		return jsonvalue.Mismatch(d, "a string or an object")
	}
}

var toolModes = map[string]chat.ToolMode{
	"": chat.ToolsAuto, "auto": chat.ToolsAuto, "none": chat.ToolsNone, "required": chat.ToolsRequired, "any": chat.ToolsRequired,
}

func (c toolChoice) resolve() (mode chat.ToolMode, allowed []string, err error) {
	switch {
	case c.Type == "function" || c.Function.Name != "":
		return chat.ToolsRequired, []string{c.Function.Name}, nil
	case c.Type == "allowed_tools":
		c.mode = c.AllowedTools.Mode
		for _, t := range c.AllowedTools.Tools {
			if astext.CheckHosted(t.Type) != nil {
				allowed = append(allowed, t.Function.Name)
			}
		}
		if len(allowed) == 0 && len(c.AllowedTools.Tools) > 0 && c.mode == "required" {
			return mode, nil, astext.ForcedHosted(c.AllowedTools.Tools[0].Type)
		}
		if len(allowed) == 0 {
			c.mode = "none"
		}
	case astext.CheckHosted(c.Type) == nil:
		return mode, nil, astext.ForcedHosted(c.Type)
	case c.Type != "":
		c.mode = c.Type
	}
	mode, known := toolModes[c.mode]
	if !known {
		return mode, nil, fault.Invalid("tool_choice must be auto, none, required, a function or allowed_tools, not %q", c.mode)
	}
	return mode, allowed, nil
}
