package responses

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/wire"
)

// describeCall returns an item's own members, given the arguments that the model wrote.
func (b *builtIn) describeCall(arguments string) wire.Object {
	described := wire.Object{}
	written := membersOf(gjson.Parse(arguments))
	// The API requires members that the model has no reason to write.
	switch {
	case b == localShell:
		written = append(written, member{"type", gjson.Parse(`"exec"`)})
	case b == applyPatch && !gjson.Get(arguments, "diff").Exists() && gjson.Get(arguments, "type").Str != "delete_file":
		written = append(written, member{"diff", gjson.Parse(`""`)})
	}
	if b.holder != "" {
		described[b.holder] = jsontext.Value(writeObject(written, func(value gjson.Result) string { return value.Raw }))
	} else {
		for _, m := range written {
			described[m.name] = jsontext.Value(m.value.Raw)
		}
	}
	maps.Copy(described, b.constants)
	return described
}

// arguments undoes describeCall. SDKs send an item back in an order of their own and with nulls added.
// So that every client's copy renders alike, it is put in the schema's order, which is the one that models write.
func (b *builtIn) arguments(it item) string {
	if b == toolSearch {
		return string(it.Arguments) // the schema is the client's
	}
	holder := gjson.ParseBytes(it.Others)
	if b.holder != "" {
		holder = holder.Get(b.holder)
	}
	// deepest reaches the points of a computer's drag.
	const deepest = 4
	return b.sortedObject(slices.DeleteFunc(membersOf(holder), func(m member) bool { return b.place(m.name) < 0 }), deepest)
}

// place is where the schema first has a member of that name, at any depth, or -1.
func (b *builtIn) place(name string) int { return bytes.Index(b.parameters, []byte(`"`+name+`":{`)) }

func (b *builtIn) sortedObject(members []member, depth int) string {
	members = slices.DeleteFunc(members, func(m member) bool { return m.value.Type == gjson.Null })
	slices.SortStableFunc(members, func(x, y member) int {
		return cmp.Or(cmp.Compare(b.place(x.name), b.place(y.name)), cmp.Compare(x.name, y.name))
	})
	return writeObject(members, func(value gjson.Result) string { return b.sortedValue(value, depth) })
}

func (b *builtIn) sortedValue(value gjson.Result, depth int) string {
	switch {
	case depth > 0 && value.IsObject():
		return b.sortedObject(membersOf(value), depth-1)
	case depth > 0 && value.IsArray():
		var items []string
		for _, item := range value.Array() {
			items = append(items, b.sortedValue(item, depth-1))
		}
		return "[" + strings.Join(items, ",") + "]"
	default:
		return value.Raw
	}
}

type member struct {
	name  string
	value gjson.Result
}

func membersOf(object gjson.Result) (members []member) {
	if object.IsObject() {
		object.ForEach(func(name, value gjson.Result) bool {
			members = append(members, member{name.Str, value})
			return true
		})
	}
	return members
}

func writeObject(members []member, write func(gjson.Result) string) string {
	texts := make([]string, len(members))
	for i, m := range members {
		name, _ := jsontext.AppendQuote(nil, m.name) // invalid UTF-8 is replaced
		texts[i] = string(name) + ":" + write(m.value)
	}
	return "{" + strings.Join(texts, ",") + "}"
}
