package output

import (
	"cmp"
	"encoding/json/jsontext"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"simmer/server/internal/jsonvalue"
	"simmer/server/internal/syntax"
)

var typeNames = map[string]syntax.Types{
	"string": syntax.String, "integer": syntax.Integer, "number": syntax.Integer | syntax.Fraction,
	"boolean": syntax.Boolean, "null": syntax.Null, "array": syntax.Array, "object": syntax.Members,
}

func typeOf(value gjson.Result) syntax.Types {
	switch {
	case value.IsObject():
		return syntax.Members
	case value.IsArray():
		return syntax.Array
	case value.IsBool():
		return syntax.Boolean
	case value.Type == gjson.String:
		return syntax.String
	case value.Type == gjson.Null:
		return syntax.Null
	case strings.ContainsAny(value.Raw, ".eE"):
		return syntax.Fraction
	}
	return syntax.Integer
}

func choicesOf(schema gjson.Result) []gjson.Result {
	if constant := schema.Get("const"); constant.Exists() {
		return []gjson.Result{constant}
	}
	return schema.Get("enum").Array()
}

// toolSchema is the schema of a tool's arguments.
type toolSchema struct {
	root gjson.Result
	// referenced remembers the types behind references, which may form cycles.
	referenced map[string]syntax.Types
	// keys returns the names of properties at any depth.
	keys func() []string
}

func newToolSchema(schema jsontext.Value) toolSchema {
	root := gjson.ParseBytes(schema)
	return toolSchema{root, map[string]syntax.Types{}, sync.OnceValue(func() []string { return appendKeys(nil, root) })}
}

// maxSchemaParts bounds the search through references and alternatives.
const maxSchemaParts = 64

// parts is a schema and those that it refers to or combines by the given keywords.
func (s toolSchema) parts(schema gjson.Result, keywords ...string) []gjson.Result {
	parts := []gjson.Result{schema}
	for i := 0; i < min(len(parts), maxSchemaParts); i++ {
		if reference := parts[i].Get("$ref"); reference.Exists() {
			parts = append(parts, s.resolve(reference.Str))
		}
		for _, keyword := range keywords {
			parts = append(parts, parts[i].Get(keyword).Array()...)
		}
	}
	return parts
}

func (s toolSchema) resolve(reference string) gjson.Result {
	pointer, local := jsonvalue.LocalPointer(reference)
	if !local {
		return gjson.Result{}
	}
	target := s.root
	for token := range pointer.Tokens() {
		target = target.Get(gjson.Escape(token))
	}
	return target
}

func appendKeys(keys []string, schema gjson.Result) []string {
	for key, value := range schema.ForEach {
		if key.Str == "properties" {
			for name := range value.ForEach {
				keys = append(keys, name.Str)
			}
		}
		if value.Type == gjson.JSON {
			keys = appendKeys(keys, value)
		}
	}
	return keys
}

// valueSchema has the schemas that a value somewhere in a tool's arguments may follow. With none it may be anything.
type valueSchema struct {
	tool    toolSchema
	options []gjson.Result
}

func (s toolSchema) arguments() valueSchema { return valueSchema{s, []gjson.Result{s.root}} }

// inside collects what the options, and all that they combine, have at a path.
func (v valueSchema) inside(path string) valueSchema {
	found := valueSchema{tool: v.tool}
	for _, option := range v.options {
		for _, part := range v.tool.parts(option, "allOf", "anyOf", "oneOf") {
			if schema := part.Get(path); schema.IsObject() && len(found.options) < maxSchemaParts {
				found.options = append(found.options, schema)
			}
		}
	}
	return found
}

func (v valueSchema) item() valueSchema { return v.inside("items") }

func (v valueSchema) member(name string) valueSchema {
	if named := v.inside("properties." + gjson.Escape(name)); len(named.options) > 0 {
		return named
	}
	return v.inside("additionalProperties")
}

func (v valueSchema) keys() (keys []string) {
	for _, properties := range v.inside("properties").options {
		for name := range properties.ForEach {
			keys = append(keys, name.Str)
		}
	}
	return keys
}

func (v valueSchema) types() (types syntax.Types) {
	for _, option := range v.options {
		types |= v.tool.types(option)
	}
	return cmp.Or(types, syntax.AnyType)
}

func (s toolSchema) required(schema gjson.Result) []gjson.Result {
	var names []gjson.Result
	for _, part := range s.parts(schema, "allOf") {
		names = append(names, part.Get("required").Array()...)
	}
	return names
}

func (s toolSchema) types(schema gjson.Result) syntax.Types {
	types := syntax.AnyType
	narrow := func(options []gjson.Result, typesOf func(gjson.Result) syntax.Types) {
		var union syntax.Types
		for _, option := range options {
			union |= typesOf(option)
		}
		types = cmp.Or(types&union, types)
	}
	narrow(schema.Get("type").Array(), func(name gjson.Result) syntax.Types { return typeNames[strings.ToLower(name.Str)] })
	narrow(choicesOf(schema), typeOf)
	narrow(schema.Get("anyOf").Array(), s.types)
	narrow(schema.Get("oneOf").Array(), s.types)
	for _, part := range schema.Get("allOf").Array() {
		narrow([]gjson.Result{part}, s.types)
	}
	narrow(schema.Get("$ref").Array(), s.typesBehind)
	if schema.Get("nullable").Bool() {
		types |= syntax.Null
	}
	return types
}

func (s toolSchema) typesBehind(reference gjson.Result) syntax.Types {
	if _, seen := s.referenced[reference.Str]; !seen {
		s.referenced[reference.Str] = syntax.AnyType
		s.referenced[reference.Str] = s.types(s.resolve(reference.Str))
	}
	return s.referenced[reference.Str]
}
