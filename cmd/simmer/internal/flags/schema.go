package flags

import (
	"errors"
	"slices"

	"github.com/tidwall/gjson"
)

func setSchema(c *Config, value string) error {
	if err := checkJSON(value); err != nil {
		return err
	}
	schema, err := unwrapSchema(gjson.Parse(value))
	if err != nil {
		return err
	}
	err = setGrammar(c, "")
	c.Serving.JSONSchema = schema
	return err
}

var (
	// wrappedMembers are where the APIs' response formats and tools keep a schema, or a further wrapper.
	wrappedMembers = []string{"response_format", "format", "function", "json_schema", "schema", "parameters", "input_schema"}
	wrapperTypes   = []string{"json_schema", "json_object", "function"}
	// constraints are the keywords of which a schema that limits a reply has at least one at its top.
	constraints = []string{"type", "properties", "required", "items", "prefixItems", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "pattern"}
)

// unwrapSchema takes a schema out of a request's wrapper. Read as a schema itself, a wrapper would allow any reply.
func unwrapSchema(value gjson.Result) (string, error) {
	if !value.IsObject() && !value.IsBool() {
		return "", errors.New("a schema must be a JSON object")
	}
	members := value.Map()
	hasWrapperType := slices.Contains(wrapperTypes, members["type"].Str)
	if !hasWrapperType && slices.ContainsFunc(constraints, func(keyword string) bool { return members[keyword].Exists() }) {
		return value.Raw, nil
	}
	for _, name := range wrappedMembers {
		// A format that is a string is JSON Schema's own keyword.
		if inner := members[name]; inner.Exists() && (name != "format" || inner.IsObject()) {
			return unwrapSchema(inner)
		}
	}
	switch {
	case members["type"].Str == "json_object":
		return `{"type":"object"}`, nil
	case hasWrapperType || members["name"].Exists():
		return "", errors.New(`has a wrapper's name or type, but no schema: put that under "schema", or give it alone`)
	}
	return value.Raw, nil
}
