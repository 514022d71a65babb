package anthropic

import (
	"cmp"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"simmer/server/internal/astext"
	"simmer/server/internal/chat"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/output"
	schema "simmer/server/internal/toolschema"
)

type tool struct {
	Type          string           `json:"type"`
	Name          string           `json:"name"`
	Description   string           `json:"description"`
	InputSchema   jsontext.Value   `json:"input_schema"`
	DeferLoading  bool             `json:"defer_loading"`
	Strict        bool             `json:"strict"`
	InputExamples []jsontext.Value `json:"input_examples"`

	// The settings of typed tools.
	MaxCharacters  int  `json:"max_characters"`
	MaxWaitSeconds int  `json:"max_wait_seconds"`
	DisplayWidth   int  `json:"display_width_px"`
	DisplayHeight  int  `json:"display_height_px"`
	DisplayNumber  *int `json:"display_number"`
	EnableZoom     bool `json:"enable_zoom"`
	// Configs are a toolset's, by member.
	Configs map[string]memberConfig `json:"configs"`
}

type memberConfig struct {
	Enabled      *bool `json:"enabled"`
	DeferLoading bool  `json:"defer_loading"`
}

// description includes the examples, for which templates have no field.
func (t tool) description() string {
	lines := []string{t.Description}
	for _, example := range t.InputExamples {
		_ = example.Canonicalize(jsontext.ReorderRawObjects(false), jsontext.CanonicalizeRawInts(false)) // an odd one stays as it was sent
		lines = append(lines, "Example input: "+string(example))
	}
	return astext.Join(lines...)
}

// toolID is what a client calls a tool. Most are in no toolset.
type toolID struct{ toolset, name string }

// flatName is the name that the model sees.
func (id toolID) flatName() string {
	if id.toolset == "" {
		return id.name
	}
	return id.toolset + "__" + id.name
}

// members has the flat names of each toolset's enabled members.
type members map[string][]string

// of returns the functions that a name means: a toolset's members, or else just that tool.
func (m members) of(name string) []string {
	if flatNames := m[name]; flatNames != nil {
		return flatNames
	}
	return []string{name}
}

// origin returns the client's name for one of the model's functions.
func (m members) origin(flatName string) toolID {
	if toolset, name, _ := strings.Cut(flatName, "__"); slices.Contains(m[toolset], flatName) {
		return toolID{toolset, name}
	}
	return toolID{name: flatName}
}

// newToolbox leaves out hosted tools, which only their makers' servers can run or describe.
func newToolbox(tools []tool) (*chat.Toolbox, members, error) {
	var functions []chat.Function
	sets, hostedSearch := members{}, false
	for i, t := range tools {
		added, err := t.functions(sets)
		if err != nil {
			return nil, nil, fault.Invalid("tools[%d].%v", i, err)
		}
		functions, hostedSearch = append(functions, added...), hostedSearch || strings.HasPrefix(t.Type, "tool_search_tool")
	}
	for i, t := range tools {
		if sets[t.Name] != nil || sets.origin(t.Name).toolset != "" {
			return nil, nil, fault.Invalid("tools[%d].name %q is taken by a toolset", i, t.Name)
		}
	}
	return chat.NewToolbox(functions, hostedSearch), sets, nil
}

// functions returns what the model sees of a tool. If that is a toolset, it adds it to sets.
func (t tool) functions(sets members) ([]chat.Function, error) {
	switch family, _ := t.family(); {
	case toolsets[family] != nil:
		return t.enabledMembers(family, sets)
	case typedTools[family] != nil:
		defined := typedTools[family](t)
		t.Name, t.Description, t.InputSchema = cmp.Or(t.Name, defined.Name), defined.Description, defined.Parameters
	case t.Type != "" && t.Type != "custom":
		return nil, astext.CheckHosted(t.Type)
	case strings.TrimSpace(t.Name) == "":
		return nil, fault.Invalid("name is required")
	case jsonvalue.Given(t.InputSchema) && t.InputSchema.Kind() != '{':
		return nil, fault.Invalid("input_schema must be an object")
	}
	return []chat.Function{{Tool: output.Tool{Name: t.Name, Description: t.description(), Parameters: t.InputSchema}, Deferred: t.DeferLoading}}, nil
}

func (t tool) enabledMembers(family string, sets members) (functions []chat.Function, err error) {
	toolset := strings.TrimSuffix(family, "_toolset")
	if sets[toolset] != nil {
		return nil, fault.Invalid("type %q is listed twice", t.Type)
	}
	for _, m := range toolsets[family] {
		if config := t.Configs[m.name]; m.enabled(config) {
			f := output.Tool{Name: toolID{toolset, m.name}.flatName(), Description: m.description, Parameters: schema.Object(m.parameters...)}
			functions, sets[toolset] = append(functions, chat.Function{Tool: f, Deferred: config.DeferLoading}), append(sets[toolset], f.Name)
		}
	}
	return functions, nil
}

type toolChoice struct {
	Type                   string `json:"type"`
	Name                   string `json:"name"`
	DisableParallelToolUse bool   `json:"disable_parallel_tool_use"`
}

func (c toolChoice) resolve(tools []tool, sets members) (mode chat.ToolMode, allowed []string, err error) {
	switch c.Type {
	case "", "auto":
		return chat.ToolsAuto, nil, nil
	case "none":
		return chat.ToolsNone, nil, nil
	case "any":
		return chat.ToolsRequired, nil, nil
	case "tool":
		if c.Name == "" {
			return mode, nil, fault.Invalid("tool_choice.name is required")
		}
		hosted := func(t tool) bool { return t.Name == c.Name && astext.CheckHosted(t.Type) == nil }
		if slices.ContainsFunc(tools, hosted) {
			return mode, nil, astext.ForcedHosted(c.Name)
		}
		return chat.ToolsRequired, sets.of(c.Name), nil
	default:
		return mode, nil, fault.Invalid("tool_choice.type must be auto, any, tool or none, not %q", c.Type)
	}
}
