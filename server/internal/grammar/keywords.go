package grammar

import (
	"fmt"
	"strings"
)

// types is a set of JSON Schema's types. A number is an integer or a fraction.
type types uint8

const (
	nullType types = 1 << iota
	booleanType
	integerType
	fractionType
	stringType
	arrayType
	objectType
	allTypes = objectType<<1 - 1
)

var typeNames = map[string]types{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": integerType | fractionType,
	"string": stringType, "array": arrayType, "object": objectType,
}

// The kinds of value that a keyword takes, as jsontext.Kind spells them.
const (
	schemaKinds = "{tf"
	anyKind     = `{["0tfn`
)

// keywords lists those that limit a value. All others are annotations.
var keywords = map[string]struct {
	kinds string
	// implies is the type that a schema with this keyword and no "type" is taken to mean.
	implies types
	// combines marks a keyword that only brings in other schemas.
	combines bool
}{
	"$ref":                 {kinds: `"`, combines: true},
	"allOf":                {kinds: "[", combines: true},
	"anyOf":                {kinds: "[", combines: true},
	"oneOf":                {kinds: "[", combines: true},
	"nullable":             {kinds: "tf", combines: true},
	"type":                 {kinds: `"[`},
	"enum":                 {kinds: "["},
	"const":                {kinds: anyKind},
	"properties":           {kinds: "{", implies: objectType},
	"required":             {kinds: "[", implies: objectType},
	"additionalProperties": {kinds: schemaKinds, implies: objectType},
	"items":                {kinds: schemaKinds + "[", implies: arrayType},
	"prefixItems":          {kinds: "[", implies: arrayType},
	"additionalItems":      {kinds: schemaKinds, implies: arrayType},
	"minItems":             {kinds: "0", implies: arrayType},
	"maxItems":             {kinds: "0", implies: arrayType},
	"minLength":            {kinds: "0", implies: stringType},
	"maxLength":            {kinds: "0", implies: stringType},
	"pattern":              {kinds: `"`, implies: stringType},
	"format":               {kinds: `"`},
	"minimum":              {kinds: "0"},
	"maximum":              {kinds: "0"},
	"exclusiveMinimum":     {kinds: "0tf"},
	"exclusiveMaximum":     {kinds: "0tf"},
	"multipleOf":           {kinds: "0"},
	"uniqueItems":          {kinds: "tf"},
	"patternProperties":    {kinds: "{"},
	"propertyNames":        {kinds: schemaKinds},
	"minProperties":        {kinds: "0"},
	"maxProperties":        {kinds: "0"},
	"not":                  {kinds: schemaKinds},

	// Only a Validator knows these.
	"if":                    {kinds: schemaKinds},
	"then":                  {kinds: schemaKinds},
	"else":                  {kinds: schemaKinds},
	"contains":              {kinds: schemaKinds},
	"minContains":           {kinds: "0"},
	"maxContains":           {kinds: "0"},
	"dependencies":          {kinds: "{"},
	"dependentRequired":     {kinds: "{"},
	"dependentSchemas":      {kinds: "{"},
	"unevaluatedItems":      {kinds: schemaKinds},
	"unevaluatedProperties": {kinds: schemaKinds},
	"$dynamicRef":           {kinds: `"`},
	"$recursiveRef":         {kinds: `"`},
}

// checkKeywords reports the first thing that keeps n from being a schema. Null stands for an absent keyword.
func checkKeywords(n *node) error {
	if strings.IndexByte(schemaKinds, byte(n.kind())) < 0 {
		return fmt.Errorf("a schema must be an object or a boolean, not %.40s", n.raw)
	}
	for _, name := range n.names {
		if _, known := keywords[name]; known && n.keyword(name) == nil && n.members[name].kind() != 'n' {
			return fmt.Errorf("%q cannot be %.40s", name, n.members[name].raw)
		}
	}
	if _, known := namedTypes(n); !known {
		return fmt.Errorf("unknown type %.40s", n.members["type"].raw)
	}
	for _, name := range n.keyword("required").list() {
		if name.kind() != '"' {
			return fmt.Errorf(`"required" must list names, not %.40s`, name.raw)
		}
	}
	return nil
}

// constrains reports whether n says anything about a value by itself.
func constrains(n *node) bool {
	for _, name := range n.names {
		if n.keyword(name) != nil && !keywords[name].combines {
			return true
		}
	}
	return false
}

// namedTypes returns what the "type" of n allows, which is all if it is absent or not known.
func namedTypes(n *node) (named types, known bool) {
	value := n.keyword("type")
	if value == nil {
		return allTypes, true
	}
	for _, name := range typeList(value) {
		t, known := typeNames[name]
		if !known {
			return allTypes, false
		}
		named |= t
	}
	return named, true
}

// typeList returns the one name or several that a "type" has, in lower case.
func typeList(value *node) []string {
	names := textsOf(value.items)
	if value.kind() == '"' {
		names = []string{value.text}
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	return names
}

// allowsNothing reports whether n is false, or the {"not": {}} that Zod writes for it.
func allowsNothing(n *node) bool {
	not := n.keyword("not")
	return isFalse(n) || not.kind() == 't' || not.kind() == '{' && len(not.names) == 0
}

func typeOf(value *node) types {
	switch value.kind() {
	case 'n':
		return nullType
	case 't', 'f':
		return booleanType
	case '"':
		return stringType
	case '[':
		return arrayType
	case '{':
		return objectType
	}
	if floor, ceiling, _ := wholeNumbers(string(value.raw)); floor == ceiling {
		return integerType
	}
	return fractionType
}
