package responses

import (
	"bytes"
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/astext"
	"simmer/server/internal/fault"
	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/output"
)

// tool has the fields of every type of tool, and of a tool_choice's reference to one.
type tool struct {
	Type        string         `json:"type,omitzero"`
	Name        string         `json:"name,omitzero"`
	Namespace   string         `json:"namespace,omitzero"`
	Description string         `json:"description,omitzero"`
	Parameters  jsontext.Value `json:"parameters,omitzero"`
	Format      customFormat   `json:"format,omitzero"`
	Tools       []tool         `json:"tools,omitzero"`
	Others      jsontext.Value `json:",embed"`
}

// member reads from Others, which lets the response repeat the tool as it was sent.
func (t tool) member(path string) gjson.Result { return gjson.GetBytes(t.Others, path) }

// isCallable is true for the tools that the client names and describes.
func (t tool) isCallable() bool { return t.Type == "function" || t.Type == "" || t.Type == "custom" }

func (t tool) hasName() bool { return t.isCallable() || t.Type == "namespace" }

func checkTools(tools []tool, nested bool) error {
	for i, t := range tools {
		if err := checkTool(t, nested); err != nil {
			return fault.Invalid("tools[%d].%v", i, err)
		}
	}
	return nil
}

func checkTool(t tool, nested bool) error {
	switch {
	case !t.hasName() && !t.runsOnServer() && builtInsOf(t) == nil:
		return astext.CheckHosted(t.Type)
	case nested && !t.isCallable():
		return fault.Invalid("type must not be %s inside a namespace", t.Type)
	case t.hasName() && strings.TrimSpace(t.Name) == "":
		return fault.Invalid("name is required")
	case jsonvalue.Given(t.Parameters) && t.Parameters.Kind() != '{':
		return fault.Invalid("parameters must be an object")
	case t.Type == "namespace":
		return checkTools(t.Tools, true)
	}
	return nil
}

// function returns a tool as the model sees it, apart from its name.
func (t tool) function(b *builtIn) output.Tool {
	f := output.Tool{Description: t.Description, Parameters: t.Parameters}
	switch {
	case t.Type == "custom":
		f.Description, f.Parameters = paragraphs(t.Description, t.Format.describe()), customParameters
	case b != nil:
		if f.Description == "" {
			f.Description = b.description
		}
		if b.details != nil {
			f.Description = paragraphs(f.Description, b.details(t))
		}
		if b != toolSearch || !jsonvalue.Given(f.Parameters) {
			f.Parameters = b.parameters
		}
	case t.member("output_schema").IsObject():
		f.Description = paragraphs(t.Description, "The result has this schema: "+astext.JSON(jsontext.Value(t.member("output_schema").Raw)))
	}
	return f
}

// sameAs reports whether the model would learn nothing from the other definition. Spacing and the order of keys do not count.
func (t tool) sameAs(other tool, b *builtIn) bool {
	canonical := func(schema jsontext.Value) jsontext.Value {
		schema = schema.Clone()
		_ = schema.Canonicalize() // an odd one stays as it was sent
		return schema
	}
	f, g := t.function(b), other.function(b)
	return f.Description == g.Description && bytes.Equal(canonical(f.Parameters), canonical(g.Parameters))
}

// toolID is what a client calls a tool.
type toolID struct {
	namespace, name string
	// builtIn is nil for a tool that the client names, which may have the name of a built-in one.
	builtIn *builtIn
}

// defaultNamespace is where OpenAI puts the tools that have none.
const defaultNamespace = "functions"

var unusualInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// plainName is the name that the model sees, unless another tool has it.
func (id toolID) plainName() string {
	if id.namespace == "" || id.namespace == defaultNamespace {
		return id.name
	}
	return unusualInName.ReplaceAllString(strings.TrimRight(id.namespace, "_")+"__"+strings.TrimLeft(id.name, "_"), "_")
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n\n")
}
