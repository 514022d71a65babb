package chat

// Some templates write a tool's parameters in a notation of their own, and pass over the keywords that they do not know.
// For those, a parameter that is given indirectly is written out. If the template would still hide a part of it, its
// schema is added to its description. Parameters that are given directly, and the grammar, are left as they are.

import (
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ardanlabs/jinja"
)

// schemaParts is a set of the things in a schema that a template may hide.
type schemaParts uint16

const (
	partRef schemaParts = 1 << iota
	partAllOf
	partAnyOf
	partOneOf
	// These two are choices, and fields or items, beside a list of types.
	partTypeListChoices
	partTypeListFields
	partStringChoices
	partOtherChoices
	partConst
	partFields
	partItemFields
	partValueFields
	// partIndirectRoot is a whole schema that has no properties but those it is composed of.
	partIndirectRoot

	composedParts = partRef | partAllOf | partAnyOf | partOneOf
	typeListParts = partTypeListChoices | partTypeListFields
	indirectParts = composedParts | typeListParts
)

var compositions = map[string]schemaParts{"$ref": partRef, "allOf": partAllOf, "anyOf": partAnyOf, "oneOf": partOneOf}

// Each probe has MARK where only a template that shows its part prints it.
const (
	probeChoice = `{"type":"string","enum":["MARK"]}`
	// probeFields is long, since some templates show only short items.
	probeFields = `{"type":"object","properties":{"a_field_with_a_name_that_is_as_long_as_several_others_MARK":{"type":"string"}}}`
)

var partProbes = map[schemaParts]string{
	partRef:             probeParameter(`{"$ref":"#/$defs/D"}`, `,"$defs":{"D":`+probeChoice+`}`),
	partAllOf:           probeParameter(`{"allOf":[`+probeChoice+`]}`, ""),
	partAnyOf:           probeParameter(`{"anyOf":[`+probeChoice+`,{"type":"null"}]}`, ""),
	partOneOf:           probeParameter(`{"oneOf":[`+probeChoice+`,{"type":"null"}]}`, ""),
	partTypeListChoices: probeParameter(`{"type":["string","null"],"enum":["MARK"]}`, ""),
	partTypeListFields:  probeParameter(`{"type":["object","null"],"properties":{"field_MARK":{"type":"string"}}}`, ""),
	partStringChoices:   probeParameter(probeChoice, ""),
	partOtherChoices:    probeParameter(`{"type":"integer","enum":[MARK]}`, ""),
	partConst:           probeParameter(`{"type":"string","const":"MARK"}`, ""),
	partFields:          probeParameter(probeFields, ""),
	partItemFields:      probeParameter(`{"type":"array","items":`+probeFields+`}`, ""),
	partValueFields:     probeParameter(`{"type":"object","properties":{},"additionalProperties":`+probeFields+`}`, ""),
	partIndirectRoot:    `{"type":"object","properties":{},"$ref":"#/$defs/D","$defs":{"D":` + probeFields + `}}`,
}

func probeParameter(schema, beside string) string {
	return `{"type":"object","properties":{"key":` + schema + `},"required":["key"]` + beside + `}`
}

// findHiddenParts takes one rendering, unless a part makes the template fail.
func (p *prober) findHiddenParts(parts ...schemaParts) (hidden schemaParts) {
	mark := func(part schemaParts) string { return strconv.Itoa(730_000 + int(part)) }
	tools := make([]Function, len(parts))
	for i, part := range parts {
		tools[i] = probeTool
		tools[i].Name += strconv.Itoa(i)
		tools[i].Parameters = jsontext.Value(strings.ReplaceAll(partProbes[part], "MARK", mark(part)))
	}
	text := p.try(tools, probeUser)
	if half := len(parts) / 2; text == "" && half > 0 {
		return p.findHiddenParts(parts[:half]...) | p.findHiddenParts(parts[half:]...)
	}
	for _, part := range parts {
		if !strings.Contains(text, mark(part)) {
			hidden |= part
		}
	}
	return hidden
}

// ownParts returns the parts of a schema, without those of its subschemas.
func ownParts(schema jinja.Value) (parts schemaParts) {
	has := func(name string) bool { return !keyword(schema, name).IsUndefined() }
	hasFields := func(schema jinja.Value) bool { return keyword(schema, "properties").IsTruthy() }
	add := func(part schemaParts, present bool) {
		if present {
			parts |= part
		}
	}
	for name, part := range compositions {
		add(part, has(name))
	}
	add(partTypeListChoices, keyword(schema, "type").IsList() && has("enum"))
	add(partTypeListFields, keyword(schema, "type").IsList() && (has("properties") || has("items")))
	add(partStringChoices, has("enum") && isType(schema, "string"))
	add(partOtherChoices, has("enum") && !isType(schema, "string"))
	add(partConst, has("const"))
	add(partFields, hasFields(schema))
	add(partItemFields, hasFields(keyword(schema, "items")))
	add(partValueFields, hasFields(keyword(schema, "additionalProperties")))
	return parts
}

// hasParts reports whether a schema or any below it has one of some parts.
func hasParts(schema jinja.Value, parts schemaParts) bool {
	if parts == 0 || !schema.IsDict() {
		return false
	}
	return ownParts(schema)&parts != 0 || slices.ContainsFunc(schema.AsDict().Keys, func(name string) bool {
		return slices.ContainsFunc(subschemas(name, keyword(schema, name)), func(below jinja.Value) bool { return hasParts(below, parts) })
	})
}

// revealSchema returns a tool's description and parameters as a template that hides some parts is to get them.
// Definitions that are used again may add repeatBytes.
func revealSchema(description string, root jinja.Value, hidden schemaParts, repeatBytes int) (string, jinja.Value) {
	properties := keyword(root, "properties")
	if hidden&partIndirectRoot != 0 && !properties.IsTruthy() && ownParts(root)&composedParts != 0 {
		hidden |= composedParts
	}
	if !hasParts(root, hidden&indirectParts) {
		return description, root
	}
	written := writeOut(root, hidden, repeatBytes)
	addKeyword(written, "properties", jinja.NewDict(), false)
	if parameters := keyword(written, "properties"); parameters.IsDict() {
		for name, parameter := range parameters.AsDict().Data {
			given := keyword(properties, name)
			if (given.IsUndefined() || hasParts(given, hidden&indirectParts)) && hasParts(parameter, hidden) {
				parameter.AsDict().Set("description", jinja.NewString(withSchema(descriptionOf(parameter), without(parameter, "description"))))
			}
		}
	}
	if ownParts(written)&hidden&composedParts != 0 {
		description = withSchema(description, without(written, "properties"))
	}
	return description, written
}

// withSchema keeps to one line, since a description may be a comment.
func withSchema(description string, schema jinja.Value) string {
	listed, _ := libraryToJSON.RenderValues(variables{"value": schema})
	return strings.TrimSpace(fmt.Sprintf("%s (JSON Schema: %s)", description, listed))
}

// keyword returns an undefined value if the schema lacks it, or is no object.
func keyword(schema jinja.Value, name string) (value jinja.Value) {
	if schema.IsDict() {
		value, _ = schema.AsDict().Get(name)
	}
	return value
}

func isType(schema jinja.Value, name string) bool {
	return keyword(schema, "type").Equals(jinja.NewString(name))
}

func descriptionOf(schema jinja.Value) string {
	if description := keyword(schema, "description"); description.IsString() {
		return description.AsString()
	}
	return ""
}

func without(schema jinja.Value, name string) jinja.Value {
	rest := jinja.NewDict()
	for _, key := range schema.AsDict().Keys {
		if key != name {
			rest.AsDict().Set(key, keyword(schema, key))
		}
	}
	return rest
}

// namesSchemas reports whether a keyword's value is an object of schemas, whose keys are no keywords.
func namesSchemas(name string) bool {
	return name == "properties" || name == "patternProperties" || name == "dependentSchemas"
}

// holdsSchemas reports whether a keyword's value is a schema or a list of them.
func holdsSchemas(name string) bool {
	switch name {
	case "items", "prefixItems", "additionalProperties", "propertyNames", "contains", "allOf", "anyOf", "oneOf", "not", "if", "then", "else":
		return true
	}
	return false
}

// subschemas returns the schemas in a keyword's value, in any order.
func subschemas(name string, value jinja.Value) []jinja.Value {
	switch {
	case namesSchemas(name) && value.IsDict():
		return slices.Collect(maps.Values(value.AsDict().Data))
	case holdsSchemas(name) && value.IsList():
		return value.AsList().Items
	case holdsSchemas(name):
		return []jinja.Value{value}
	}
	return nil
}
