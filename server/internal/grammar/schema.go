package grammar

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"slices"
)

// Value returns a rule for one JSON value under schema, with properties in the schema's order.
// What a grammar cannot enforce is left to a Validator.
// The rule has no white space before or after the value.
func (b *Builder) Value(schema jsontext.Value) (rule string, err error) {
	root, err := parseNode(schema)
	if err != nil {
		return "", err
	}
	r := b.newReader(root, false)
	fits := b.fits(func() {
		s := r.shape(clause{root})
		if r.settle(); !s.possible {
			r.fail(errors.New("no value satisfies the schema: it contradicts itself, or a $ref recurs without end"))
		}
		if r.err == nil {
			rule = r.write(s)
		}
	})
	if !fits {
		return "", errTooComplex
	}
	return rule, r.err
}

// Unwrap returns the schema inside OpenAI's {"name", "schema"}, which as a schema itself would allow any value.
// It returns all else as it is.
func Unwrap(schema jsontext.Value) jsontext.Value {
	if inner := membersOf(schema)["schema"]; inner.Kind() == '{' && !HasKeywords(schema) {
		return inner
	}
	return schema
}

// HasKeywords reports whether a JSON value is an object with a member that, in a schema, limits a value.
func HasKeywords(value jsontext.Value) bool {
	for name := range membersOf(value) {
		if _, known := keywords[name]; known {
			return true
		}
	}
	return false
}

// membersOf returns none for what is not an object.
func membersOf(value jsontext.Value) (members map[string]jsontext.Value) {
	_ = json.Unmarshal(value, &members, tolerant...)
	return members
}

// Arguments returns a rule for the JSON object of a tool's arguments, with members in any order.
// What cannot be understood or enforced allows any value.
func (b *Builder) Arguments(schema jsontext.Value) (rule string) {
	if !b.fits(func() {
		if r, forms := b.readTool(schema); len(forms) > 0 {
			rule = b.named("arguments", r.writeForms(forms))
		}
	}) || rule == "" {
		return b.anyObject()
	}
	return rule
}

// readTool returns the forms of a tool's arguments, or none if nothing is known of them.
func (b *Builder) readTool(schema jsontext.Value) (*reader, []*form) {
	root, err := parseNode(schema)
	if err != nil {
		return nil, nil
	}
	r := b.newReader(root, true)
	s := r.shape(clause{root, objectSchema})
	if r.settle(); r.steps > maxSteps {
		return nil, nil
	}
	return r, s.possibleForms()
}

// Parameter is one argument of a tool.
type Parameter struct {
	Name     string
	Required bool
	// JSON is the rule for the value as JSON, as loose as in Arguments.
	JSON string
	// Schema is the parameter's schema, or what its $ref points to. References further inside stay as they are.
	Schema jsontext.Value
	// OnlyString and MayBeString tell whether all or some of the allowed values are strings.
	OnlyString, MayBeString bool
	// Choices lists the values, if they are all strings from an enum or const.
	Choices []string
}

// Parameters returns a tool's arguments in the schema's order, for formats that write them one by one,
// and whether other names are allowed. A union of objects gives the parameters of them all.
func (b *Builder) Parameters(schema jsontext.Value) (parameters []Parameter, open bool) {
	if !b.fits(func() {
		r, forms := b.readTool(schema)
		var properties []property
		properties, open = mergeObjects(forms)
		for _, p := range properties {
			parameters = append(parameters, r.parameter(p))
		}
	}) {
		return nil, true
	}
	return parameters, open
}

// mergeObjects returns the properties that any of the forms allows. One is required if they all require it.
func mergeObjects(forms []*form) (merged []property, open bool) {
	places, requiredBy := map[string]int{}, map[string]int{}
	for _, f := range forms {
		if f.object == nil {
			return nil, true
		}
		open = open || f.object.isOpen()
		for _, p := range f.object.properties {
			if !p.shape.possible {
				continue
			}
			if p.required {
				requiredBy[p.name]++
			}
			if i, known := places[p.name]; !known {
				places[p.name], merged = len(merged), append(merged, p)
			} else if first := merged[i].shape; first != p.shape {
				merged[i].shape = &shape{free: first.free || p.shape.free, forms: slices.Concat(first.forms, p.shape.forms)}
			}
		}
	}
	if len(merged) > maxProperties {
		return nil, true
	}
	for i := range merged {
		merged[i].required = requiredBy[merged[i].name] == len(forms)
	}
	return merged, open || len(forms) == 0
}

func (r *reader) parameter(p property) Parameter {
	parameter := Parameter{Name: p.name, Required: p.required, JSON: r.write(p.shape), Schema: r.resolved(p.schemas)}
	var seen types
	if p.shape.free {
		seen = allTypes
	}
	onlyConstants, listed := true, map[string]bool{}
	for _, f := range p.shape.possibleForms() {
		seen |= f.types
		if f.constant == nil {
			onlyConstants = false
		} else if !listed[f.constant.text] {
			listed[f.constant.text] = true
			parameter.Choices = append(parameter.Choices, f.constant.text)
		}
	}
	parameter.OnlyString, parameter.MayBeString = seen == stringType, seen&stringType != 0
	if !parameter.OnlyString || !onlyConstants {
		parameter.Choices = nil
	}
	return parameter
}

// resolved returns the first of the schemas with its $ref followed, or the empty schema.
func (r *reader) resolved(schemas clause) jsontext.Value {
	if len(schemas) > 0 {
		for n, depth := schemas[0], 0; n != nil && depth < maxDepth; depth++ {
			reference := n.keyword("$ref")
			if reference == nil {
				return n.raw
			}
			n = r.root.find(reference.text)
		}
	}
	return jsontext.Value("{}")
}
