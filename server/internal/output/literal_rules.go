package output

import (
	"cmp"
	"encoding/json/jsontext"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// literalSyntax is the part of a dialect's grammar that does not depend on a schema.
type literalSyntax struct {
	// text matches a string. argumentText is set if one that is a whole argument may be written more freely.
	text, argumentText string
	// exactText matches one given string.
	exactText func(text string) string
	python    bool
	array     func(item string) string
	object    func(members string) string
	memberSyntax
}

// bracketed is the syntax of JSON's arrays and objects. key turns the rule for a key's letters into that for the key.
func (r *rules) bracketed(key func(letters string) string, notInKey string) literalSyntax {
	member := func(letters string, value valueRule) string { return all(key(letters), `":"`, r.gap, value(letters)) }
	return literalSyntax{
		array:        func(item string) string { return all(`"["`, maybe(r.gap, item, many(r.comma(), item)), r.gap, `"]"`) },
		object:       func(members string) string { return r.braces(members) },
		memberSyntax: memberSyntax{member, r.comma(), notInKey},
	}
}

// markedSyntax has bare keys, and a mark in place of quotes, so that strings need no escapes.
func (r *rules) markedSyntax(mark string) literalSyntax {
	s := r.bracketed(func(letters string) string { return letters }, ":")
	s.text = r.Rule("text", all(grammar.Literal(mark), r.Until(mark), grammar.Literal(mark)))
	s.exactText = func(text string) string { return grammar.Literal(mark + text + mark) }
	return s
}

func (r *rules) pythonSyntax() literalSyntax {
	const (
		double = `"\"" ([^"\\] | "\\" .)* "\""`
		single = `"'" ([^'\\] | "\\" .)* "'"`
		// As the parser reads an argument: a single quote ends it only before a comma or a parenthesis.
		unescaped = `"'" ([^'\\] | "'"* "\\" . | "'"+ [^',)\\])* "'"+`
	)
	s := r.bracketed(func(letters string) string { return either(all(`"\""`, letters, `"\""`), all(`"'"`, letters, `"'"`)) }, "")
	s.text, s.argumentText, s.python = r.Rule("text", either(double, single)), r.Rule("argument-text", either(double, unescaped)), true
	s.exactText = func(text string) string {
		escaped := strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(text)
		return either(grammar.Literal(quote(text)), grammar.Literal("'"+escaped+"'"))
	}
	return s
}

// literalRules builds the rules for values in a dialect. It enforces types, choices, items, and required and unknown keys.
type literalRules struct {
	*rules
	literalSyntax
	anyValue string
	schema   toolSchema
	// built holds a tool's rules by their schema. One that is met again inside itself allows any value there.
	built map[string]string
}

func (r *rules) literals(s literalSyntax) *literalRules {
	l := &literalRules{rules: r, literalSyntax: s, anyValue: r.Declare("any-literal")}
	r.Define(l.anyValue, either(l.scalars(syntax.AnyType, gjson.Result{}), l.array(l.anyValue), l.objectOf(nil, true, l.anyValue)))
	return l
}

// use starts on a tool.
func (l *literalRules) use(schema toolSchema) {
	l.schema, l.built = schema, map[string]string{"": l.anyValue}
}

// argument takes the rule for a value that may be any string. It adds none that the rule has, since the engine would follow both.
func (l *literalRules) argument(value string, onlyString bool) string {
	if onlyString {
		return cmp.Or(l.argumentText, l.text)
	}
	return either(l.argumentText, value)
}

func (l *literalRules) value(schema gjson.Result) string {
	if _, seen := l.built[schema.Raw]; !seen {
		l.built[schema.Raw] = l.anyValue
		l.built[schema.Raw] = l.Rule("literal", l.build(schema))
	}
	return l.built[schema.Raw]
}

func (l *literalRules) build(schema gjson.Result) string {
	var alternatives []string
	if choices := choicesOf(schema); len(choices) > 0 {
		for _, choice := range choices {
			alternatives = append(alternatives, l.exact(choice))
		}
		return either(alternatives...)
	}
	if reference := schema.Get("$ref"); reference.Exists() {
		return l.value(l.schema.resolve(reference.Str))
	}
	if options := append(schema.Get("anyOf").Array(), schema.Get("oneOf").Array()...); len(options) > 0 && !schema.Get("type").Exists() {
		for _, option := range options {
			alternatives = append(alternatives, l.value(option))
		}
		return either(alternatives...)
	}
	types := l.schema.types(schema)
	alternatives = append(alternatives, l.scalars(types, schema))
	if types.Has(syntax.Array) {
		item := l.anyValue
		if items := schema.Get("items"); items.IsObject() && !schema.Get("prefixItems").Exists() {
			item = l.value(items)
		}
		alternatives = append(alternatives, l.array(item))
	}
	if types.Has(syntax.Members) {
		alternatives = append(alternatives, l.objectUnder(schema))
	}
	return either(alternatives...)
}

func (l *literalRules) exact(value gjson.Result) string {
	switch types := typeOf(value); types {
	case syntax.String:
		return l.exactText(value.Str)
	case syntax.Array, syntax.Members:
		return l.anyValue
	case syntax.Boolean, syntax.Null:
		return l.scalars(types, value)
	}
	return grammar.Literal(value.Raw)
}

// scalars is "" if the types have none.
func (l *literalRules) scalars(types syntax.Types, schema gjson.Result) string {
	var alternatives []string
	if l.python {
		alternatives = append(alternatives, pythonWordsRule(types))
	}
	if types.Has(syntax.String) {
		alternatives = append(alternatives, l.text)
	}
	if types.Has(syntax.Integer | syntax.Fraction) {
		alternatives = append(alternatives, l.number(types, schema))
	}
	if types.Has(syntax.Boolean) {
		alternatives = append(alternatives, `"true"`, `"false"`)
	}
	if types.Has(syntax.Null) {
		alternatives = append(alternatives, `"null"`)
	}
	return either(alternatives...)
}

// number is as in JSON, which also enforces its bounds.
func (l *literalRules) number(types syntax.Types, schema gjson.Result) string {
	if name := schema.Get("type").Str; name == "integer" || name == "number" {
		if rule, err := l.Value(jsontext.Value(schema.Raw)); err == nil {
			return rule
		}
	}
	plain := `{"type":"integer"}`
	if types.Has(syntax.Fraction) {
		plain = `{"type":"number"}`
	}
	rule, _ := l.Value(jsontext.Value(plain))
	return rule
}

func (l *literalRules) objectUnder(schema gjson.Result) string {
	required := map[string]bool{}
	for _, name := range l.schema.required(schema) {
		required[name.Str] = true
	}
	var fields []field
	for _, part := range l.schema.parts(schema, "allOf") {
		for name, property := range part.Get("properties").ForEach {
			fields = append(fields, field{name.Str, required[name.Str], fixed(l.value(property))})
		}
	}
	additional := schema.Get("additionalProperties")
	if additional.IsObject() {
		return l.objectOf(fields, true, l.value(additional))
	}
	return l.objectOf(fields, additional.Bool() || len(fields) == 0 && !additional.Exists(), l.anyValue)
}

func (l *literalRules) objectOf(fields []field, open bool, otherValue string) string {
	return l.object(l.members(fields, open, fixed(otherValue), l.memberSyntax))
}
