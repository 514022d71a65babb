package responses

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
)

// toolChoice is a mode, one tool, or a mode with a list of tools.
type toolChoice struct {
	Mode string `json:"mode,omitzero"`
	tool
}

// toolChoiceObject has no methods for JSON.
type toolChoiceObject toolChoice

func (c *toolChoice) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	switch d.PeekKind() {
	case '"', 'n':
		return json.UnmarshalDecode(d, &c.Mode)
	case '{':
		*c = toolChoice{}
		return json.UnmarshalDecode(d, (*toolChoiceObject)(c))
	default:
		return jsonvalue.Mismatch(d, "a string or an object")
	}
}

func (c toolChoice) MarshalJSONTo(e *jsontext.Encoder) error {
	if c.Type == "" && c.Name == "" {
		return json.MarshalEncode(e, c.Mode)
	}
	return json.MarshalEncode(e, toolChoiceObject(c))
}

var toolModes = map[string]chat.ToolMode{"": chat.ToolsAuto, "auto": chat.ToolsAuto, "none": chat.ToolsNone, "required": chat.ToolsRequired}

func (c toolChoice) resolve(tools *toolbox) (mode chat.ToolMode, allowed []string, err error) {
	mode, known := toolModes[c.Mode]
	references := c.Tools
	switch {
	case !known:
		return mode, nil, fault.Invalid("tool_choice must be auto, none, required, a tool or allowed_tools, not %q", c.Mode)
	case c.Type == "" && c.Name == "":
		references = nil
	case c.Type != "allowed_tools":
		mode, references = chat.ToolsRequired, []tool{c.tool}
	}
	for _, reference := range references {
		names, err := tools.matching(reference)
		if err != nil {
			return mode, nil, err
		}
		if len(names) == 0 && reference.hasName() {
			return mode, nil, fault.Invalid("tool_choice names %q, which is not among the tools", reference.Name)
		}
		allowed = append(allowed, names...)
	}
	tools.list(allowed)
	anyLeft := len(allowed) > 0 || c.Type == "" && c.Name == ""
	if anyLeft {
		allowed, anyLeft = tools.withoutRemoved(allowed)
	}
	switch {
	case anyLeft:
		return mode, allowed, nil
	case mode == chat.ToolsRequired && len(references) > 0 && astext.CheckHosted(references[0].Type) == nil:
		return mode, nil, astext.ForcedHosted(references[0].Type)
	case mode == chat.ToolsRequired:
		return mode, nil, fault.Invalid("tool_choice requires a call, but allows no tool that this server can call")
	default:
		return chat.ToolsNone, nil, nil
	}
}

// maxVisits bounds the work and the text that a request's references can ask for, since each may mean every tool.
const maxVisits = 1 << 20

func (b *toolbox) visitAll() error {
	if b.visits += len(b.entries); b.visits > maxVisits {
		return fault.Invalid("tools are referred to too often: list fewer, or change them less")
	}
	return nil
}

// matching returns the functions that a reference means. A bare name may mean one inside a namespace.
func (b *toolbox) matching(reference tool) (flatNames []string, err error) {
	if e := b.byID[toolID{namespace: reference.Namespace, name: reference.Name}]; e != nil && reference.isCallable() {
		return []string{e.Name}, nil
	}
	for _, e := range b.entries {
		if b.byID[e.id] == e && reference.means(e.id) {
			flatNames = append(flatNames, e.Name)
		}
	}
	return flatNames, b.visitAll()
}

func (t tool) means(id toolID) bool {
	switch {
	case id.builtIn != nil:
		// A choice has three spellings for the two computer tools.
		return t.Type == id.builtIn.toolType || strings.HasPrefix(t.Type, "computer") && id.builtIn.callType == computer.callType
	case t.Type == "namespace":
		return id.namespace == t.Name
	default:
		return t.isCallable() && t.Namespace == "" && id.name == t.Name
	}
}
