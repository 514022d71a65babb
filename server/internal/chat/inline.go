package chat

import (
	"slices"
	"strconv"

	"github.com/ardanlabs/jinja"

	"simmer/server/internal/jsonvalue"
)

// Definitions that use each other twice double at each level, so a short request could grow into a huge prompt.
const (
	// maxRepeatRatio bounds the further uses of definitions by the size of their schema, and maxRepeatBytes does for all tools.
	maxRepeatRatio = 8
	maxRepeatBytes = 1 << 20
	// maxInlineDepth keeps a chain of definitions within the recursion that a template is allowed.
	maxInlineDepth = 32
)

// inliner copies a schema with what it is composed of in place. Keys keep their order.
type inliner struct {
	root   jinja.Value
	hidden schemaParts
	// open are the definitions that are being written, and sizes has those that have been.
	open  map[*jinja.Dict]bool
	sizes map[*jinja.Dict]int
	// The first use of each definition has a budget of its own, so that repeats cannot crowd it out.
	firstBytes, repeatBytes int
}

// writeOut returns a schema without those of the hidden parts that can be said directly.
func writeOut(root jinja.Value, hidden schemaParts, repeatBytes int) jinja.Value {
	size := sizeOf(root)
	in := inliner{
		root: root, hidden: hidden, open: map[*jinja.Dict]bool{root.AsDict(): true}, sizes: map[*jinja.Dict]int{},
		firstBytes: 2 * size, repeatBytes: min(maxRepeatRatio*size, repeatBytes),
	}
	return in.write(root, 0)
}

func (in *inliner) write(schema jinja.Value, depth int) jinja.Value {
	if !schema.IsDict() {
		return schema
	}
	written, hidden := jinja.NewDict(), ownParts(schema)&in.hidden
	composed, nullable := false, false
	for _, name := range schema.AsDict().Keys {
		value := keyword(schema, name)
		var sources []jinja.Value
		switch part := compositions[name] & hidden; {
		case (name == "$defs" || name == "definitions") && in.hidden&partRef != 0:
			continue
		case part == partRef && value.IsString():
			sources = in.follow(value.AsString(), depth+1)
		case part == partAllOf && value.IsList():
			sources = in.writeAll(value.AsList().Items, depth+1)
		case part != 0 && value.IsList():
			if others := notNull(value); len(others) == 1 {
				sources, nullable = in.writeAll(others, depth+1), nullable || value.AsList().Len() > 1
			}
		case name == "type" && hidden&typeListParts != 0:
			if others := notNull(value); len(others) == 1 {
				value, nullable = others[0], nullable || value.AsList().Len() > 1
			}
		}
		if sources == nil {
			addKeyword(written, name, in.writeKeyword(name, value, depth+1), true)
		}
		for _, source := range sources {
			if composed = true; source.IsDict() {
				for _, name := range source.AsDict().Keys {
					addKeyword(written, name, keyword(source, name), false)
				}
			}
		}
	}
	if nullable {
		// This is OpenAPI's word, which such templates know.
		written.AsDict().Set("nullable", jinja.NewBool(true))
		if choices := keyword(written, "enum"); choices.IsList() {
			written.AsDict().Set("enum", jinja.NewList(slices.DeleteFunc(slices.Clone(choices.AsList().Items), jinja.Value.IsNone)))
		}
	}
	if composed && isType(written, "object") {
		// Without any, some templates take the object's other keywords for its fields.
		addKeyword(written, "properties", jinja.NewDict(), false)
	}
	return written
}

func (in *inliner) writeAll(schemas []jinja.Value, depth int) (written []jinja.Value) {
	for _, schema := range schemas {
		written = append(written, in.write(schema, depth))
	}
	return written
}

func (in *inliner) writeKeyword(name string, value jinja.Value, depth int) jinja.Value {
	switch {
	case namesSchemas(name) && value.IsDict():
		written := jinja.NewDict()
		for _, key := range value.AsDict().Keys {
			written.AsDict().Set(key, in.write(keyword(value, key), depth))
		}
		return written
	case holdsSchemas(name) && value.IsList():
		return jinja.NewList(in.writeAll(value.AsList().Items, depth))
	case holdsSchemas(name):
		return in.write(value, depth)
	case name == "required" && value.IsList():
		// addKeyword adds to it.
		return jinja.NewList(slices.Clone(value.AsList().Items))
	}
	return value
}

// follow returns the one schema that stands for a reference, or none if that points to no schema.
// A definition that recurs, or is past the bounds, is only named.
func (in *inliner) follow(reference string, depth int) []jinja.Value {
	target, name := lookUp(in.root, reference)
	if !target.IsDict() {
		return nil
	}
	definition, budget := target.AsDict(), &in.repeatBytes
	if _, used := in.sizes[definition]; !used && in.firstBytes > 0 {
		in.sizes[definition], budget = sizeOf(target), &in.firstBytes
	}
	size, measured := in.sizes[definition]
	if in.open[definition] || depth > maxInlineDepth || !measured || size > *budget {
		named := dict(text("description", "Has the shape of "+name+"."))
		if kind := keyword(target, "type"); kind.IsString() && len(kind.AsString()) <= len("boolean") {
			named.AsDict().Set("type", kind)
		}
		return []jinja.Value{named}
	}
	*budget -= size
	in.open[definition] = true
	defer delete(in.open, definition)
	return []jinja.Value{in.write(target, depth)}
}

// lookUp returns what a reference such as #/$defs/Name points to, and words for it.
func lookUp(root jinja.Value, reference string) (target jinja.Value, name string) {
	pointer, local := jsonvalue.LocalPointer(reference)
	if !local {
		return target, ""
	}
	target, name = root, "the whole arguments"
	for name = range pointer.Tokens() {
		if i, err := strconv.Atoi(name); err == nil && target.IsList() && i >= 0 && i < target.AsList().Len() {
			target = target.AsList().Items[i]
		} else {
			target = keyword(target, name)
		}
	}
	return target, name
}

// addKeyword joins fields and required names with those that a schema has. Of other keywords, its own win over those it inherits.
func addKeyword(schema jinja.Value, name string, value jinja.Value, own bool) {
	switch present := keyword(schema, name); {
	case name == "properties" && present.IsDict() && value.IsDict():
		for _, key := range value.AsDict().Keys {
			field, earlier := keyword(value, key), keyword(present, key)
			if !field.IsDict() || !earlier.IsDict() {
				present.AsDict().Set(key, field)
				continue
			}
			for _, name := range field.AsDict().Keys {
				addKeyword(earlier, name, keyword(field, name), own)
			}
		}
	case name == "required" && present.IsList() && value.IsList():
		present.AsList().Items = append(present.AsList().Items, value.AsList().Items...)
	case own || present.IsUndefined():
		schema.AsDict().Set(name, value)
	}
}

// notNull returns those of a list's schemas, or names of types, that do not stand for null.
func notNull(list jinja.Value) []jinja.Value {
	return slices.DeleteFunc(slices.Clone(list.AsList().Items), func(item jinja.Value) bool {
		return isType(item, "null") || item.Equals(jinja.NewString("null"))
	})
}

// sizeOf is about the bytes of a value's JSON.
func sizeOf(value jinja.Value) int {
	size := 4
	switch {
	case value.IsString():
		size += len(value.AsString())
	case value.IsList():
		for _, item := range value.AsList().Items {
			size += sizeOf(item)
		}
	case value.IsDict():
		for key, item := range value.AsDict().Data {
			size += len(key) + sizeOf(item)
		}
	}
	return size
}
