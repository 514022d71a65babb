package grammar

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxSubschemas bounds the time to compile a validator, which grows with the square of their number.
	maxSubschemas = 10_000
	// maxPathBytes bounds the paths of all subschemas together, which a validator spells out.
	maxPathBytes = 8 << 20
)

// standardizer rewrites a schema as draft 2020-12, with the meaning that the grammar gives it.
// It keeps only what limits a value, so no annotation can be at fault and no reference leads outside.
type standardizer struct {
	root *node
	// targets are the schemas that references point to. Each becomes a definition named by its index.
	targets []*node
	indexes map[*node]int
	// meter returns a format that charges for that many steps.
	meter func(steps int) string

	subschemas, pathBytes, depth int
	err                          error
}

type object = map[string]any

func standardize(root *node, meter func(steps int) string) (object, error) {
	s := &standardizer{root: root, indexes: map[*node]int{}, meter: meter}
	definitions := object{}
	document := object{"$ref": s.reference(root), "$defs": definitions}
	for i := 0; i < len(s.targets) && s.err == nil; i++ {
		definitions[strconv.Itoa(i)] = s.schema(s.targets[i], 0)
	}
	return document, s.err
}

func (s *standardizer) fail(err error) { s.err = cmp.Or(s.err, err) }

func (s *standardizer) reference(target *node) string {
	if _, known := s.indexes[target]; !known {
		s.indexes[target], s.targets = len(s.targets), append(s.targets, target)
	}
	return "#/$defs/" + strconv.Itoa(s.indexes[target])
}

// schema rewrites a subschema whose path has pathBytes.
func (s *standardizer) schema(n *node, pathBytes int) any {
	s.subschemas++
	s.pathBytes += pathBytes
	s.depth++
	defer func() { s.depth-- }()
	if s.subschemas > maxSubschemas || s.pathBytes > maxPathBytes || s.depth > maxDepth {
		s.fail(errTooComplex)
	}
	if s.fail(checkKeywords(n)); s.err != nil || n.kind() != '{' {
		return n.kind() == 't'
	}
	before, rewritten := s.subschemas, object{}
	for _, name := range n.names {
		if value := n.keyword(name); value != nil {
			s.keyword(rewritten, name, value, pathBytes+len(name))
		}
	}
	s.addBounds(rewritten, n)
	if n.keyword("items").kind() == '[' {
		rename(rewritten, "items", "prefixItems")
		rename(rewritten, "additionalItems", "items")
	}
	// As in the grammar, a pattern overrides a format. The schema's own format is taken by the meter.
	if format := n.keyword("format"); format != nil && formatPatterns[format.text] != "" && n.keyword("pattern") == nil {
		parts, _ := rewritten["allOf"].([]any)
		rewritten["allOf"] = append(parts, object{"format": format.text})
	}
	if s.subschemas > before || rewritten["$ref"] != nil {
		rewritten["format"] = s.meter(1 + len(n.keyword("allOf").list()) + len(n.keyword("anyOf").list()) + len(n.keyword("oneOf").list()))
	}
	if n.keyword("nullable").kind() == 't' {
		return object{"if": object{"type": "null"}, "else": rewritten}
	}
	return rewritten
}

func rename(schema object, from, to string) {
	if value, given := schema[from]; given {
		schema[to] = value
		delete(schema, from)
	}
}

func (s *standardizer) keyword(into object, name string, value *node, pathBytes int) {
	switch name {
	case "nullable", "format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		// These depend on the keywords beside them.
	case "$dynamicRef", "$recursiveRef":
		s.fail(fmt.Errorf("%s is not supported: use $ref", name))
	case "$ref":
		if target := s.root.find(value.text); target != nil {
			into[name] = s.reference(target)
		} else {
			s.fail(danglingReference(value.text))
		}
	case "type":
		addList(into, name, distinct(typeList(value)))
	case "required":
		into[name] = distinct(textsOf(value.items))
	case "multipleOf":
		if step := exactNumber(value); step != nil && step.Sign() <= 0 {
			s.fail(fmt.Errorf("multipleOf must be above 0, not %.40s", value.raw))
		}
		into[name] = s.literal(name, value)
	case "const", "enum", "pattern", "uniqueItems":
		into[name] = s.literal(name, value)
	case "minItems", "minLength", "minProperties", "minContains", "maxItems", "maxLength", "maxProperties", "maxContains":
		// Out of range, the number comes back as an infinity.
		count, _ := strconv.ParseFloat(string(value.raw), 64)
		if strings.HasPrefix(name, "min") {
			into[name] = int(math.Ceil(max(0, min(count, math.MaxInt32))))
		} else if count >= 0 {
			into[name] = int(min(count, math.MaxInt32))
		}
	case "properties", "patternProperties", "dependentSchemas", "dependentRequired", "dependencies":
		members := object{}
		for _, key := range value.names {
			if member := value.members[key]; member.kind() == '[' && strings.HasPrefix(name, "dependen") {
				members[key] = distinct(textsOf(member.items))
			} else if name == "dependentRequired" {
				s.fail(fmt.Errorf("%q must list names, not %.40s", name, member.raw))
			} else {
				members[key] = s.schema(member, pathBytes+len(key))
			}
		}
		into[name] = members
	default:
		if value.kind() != '[' {
			into[name] = s.schema(value, pathBytes)
			return
		}
		var schemas []any
		for _, item := range value.items {
			schemas = append(schemas, s.schema(item, pathBytes))
		}
		addList(into, name, schemas)
	}
}

// addList spells an empty list, which the standard forbids, by what it means.
func addList(into object, name string, list []any) {
	switch {
	case len(list) > 0:
		into[name] = list
	case name == "type" || name == "anyOf" || name == "oneOf":
		into["anyOf"] = []any{false}
	}
}

func (s *standardizer) addBounds(into object, n *node) {
	for _, b := range boundsOf(n) {
		name := map[[2]bool]string{
			{true, false}: "minimum", {true, true}: "exclusiveMinimum", {false, false}: "maximum", {false, true}: "exclusiveMaximum",
		}[[2]bool{b.isLower, b.excluded}]
		into[name] = s.literal(name, b.value)
	}
}

// literal returns a keyword's value as the validator reads JSON.
func (s *standardizer) literal(keyword string, n *node) any {
	switch n.kind() {
	case '0':
		if exactNumber(n) == nil {
			s.fail(fmt.Errorf("the number %.40s in %s has too many digits", n.raw, keyword))
		}
		return json.Number(n.raw)
	case '"':
		return n.text
	case '[':
		items := make([]any, len(n.items))
		for i, item := range n.items {
			items[i] = s.literal(keyword, item)
		}
		return items
	case '{':
		members := object{}
		for name, member := range n.members {
			members[name] = s.literal(keyword, member)
		}
		return members
	case 'n':
		return nil
	}
	return n.kind() == 't'
}

func distinct(names []string) []any {
	slices.Sort(names)
	list := []any{}
	for _, name := range slices.Compact(names) {
		list = append(list, name)
	}
	return list
}
