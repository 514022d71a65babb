// Package toolschema writes the JSON Schemas of the tools that a protocol defines, which requests name without describing.
package toolschema

import (
	"encoding/json/jsontext"
	"strings"
)

// Member is a member of an object. It is required, unless it is made Optional.
type Member struct {
	name, description string
	// keywords are the members of its schema, without the braces.
	keywords string
	optional bool
}

// Optional returns a member that may be left out.
func (m Member) Optional() Member {
	m.optional = true
	return m
}

// Of returns a member with any schema.
func Of(name, description string, schema jsontext.Value) Member {
	return Member{name: name, description: description, keywords: string(schema[1 : len(schema)-1])}
}

// String returns a member that is text.
func String(name, description string) Member {
	return Of(name, description, jsontext.Value(`{"type":"string"}`))
}

// Integer returns a member that is a whole number.
func Integer(name, description string) Member {
	return Of(name, description, jsontext.Value(`{"type":"integer"}`))
}

// Number returns a member that is any number.
func Number(name, description string) Member {
	return Of(name, description, jsontext.Value(`{"type":"number"}`))
}

// Strings returns a member that is a list of at least one string.
func Strings(name, description string) Member {
	return Of(name, description, ListOf(jsontext.Value(`{"type":"string"}`)))
}

// Enum returns a member that is one of some words.
func Enum(name, description string, words ...string) Member {
	return Of(name, description, jsontext.Value(`{"type":"string","enum":[`+quote(words...)+`]}`))
}

// ListOf returns the schema of a list of at least one item.
func ListOf(item jsontext.Value) jsontext.Value {
	return jsontext.Value(`{"type":"array","items":` + string(item) + `,"minItems":1}`)
}

// AnyOf returns the schema of a value that fits one of several.
func AnyOf(schemas ...jsontext.Value) jsontext.Value {
	texts := make([]string, len(schemas))
	for i, schema := range schemas {
		texts[i] = string(schema)
	}
	return jsontext.Value(`{"anyOf":[` + strings.Join(texts, ",") + `]}`)
}

// Object returns the schema of an object with these members, in this order, and no others.
func Object(members ...Member) jsontext.Value {
	var properties, required []string
	for _, m := range members {
		if m.description != "" {
			m.keywords += `,"description":` + quote(m.description)
		}
		properties = append(properties, quote(m.name)+":{"+m.keywords+"}")
		if !m.optional {
			required = append(required, m.name)
		}
	}
	return jsontext.Value(`{"type":"object","properties":{` + strings.Join(properties, ",") + `},"required":[` + quote(required...) + `],"additionalProperties":false}`)
}

func quote(texts ...string) string {
	var quoted []byte
	for i, text := range texts {
		if i > 0 {
			quoted = append(quoted, ',')
		}
		quoted, _ = jsontext.AppendQuote(quoted, text) // invalid UTF-8 is replaced
	}
	return string(quoted)
}
