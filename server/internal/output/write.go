package output

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/syntax"
)

// Instructions lists the tools and shows how to call one, for a template that does not.
func (f *Format) Instructions(tools []Tool) string {
	if len(tools) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString("# Tools\n\nYou can call these tools. Each is given with the JSON Schema of its arguments.\n\n")
	for _, tool := range tools {
		schema := tool.Parameters.Clone()
		if schema.Compact(lenient) != nil {
			schema = jsontext.Value("{}")
		}
		fmt.Fprintf(&text, "{\"name\": %s, \"description\": %s, \"parameters\": %s}\n", quote(tool.Name), quote(tool.Description), schema)
	}
	text.WriteString("\nTo call a tool, write exactly this form, then end your turn and wait for the result:\n\n")
	text.WriteString(f.WriteCalls([]Call{{"tool_name", `{"argument_name": "value"}`}}))
	text.WriteString("\n\nIf you need no tool, answer as usual.")
	return text.String()
}

// WriteCalls writes calls as the model does, for a template that does not. Broken arguments are written as none.
func (f *Format) WriteCalls(calls []Call) string {
	if len(calls) == 0 {
		return ""
	}
	c := f.reply.Calls
	var text strings.Builder
	lead := c.Openers[0].Text
	for i, call := range calls {
		if !isObject(call.Arguments) {
			call.Arguments = "{}"
		}
		fill := strings.NewReplacer(syntax.Name, call.Name, syntax.ID, strconv.Itoa(i))
		text.WriteString(lead + fill.Replace(c.Head) + writeBody(c, call) + fill.Replace(c.Tail))
		lead = c.Next
	}
	return text.String() + c.Ending
}

func writeBody(c syntax.Calls, call Call) string {
	switch {
	case c.Object != nil:
		return fmt.Sprintf(`{%s: %s, %s: %s}`, quote(c.Object.NameKey), quote(call.Name), quote(c.Object.ArgumentsKey), call.Arguments)
	case c.Tagged != nil:
		return writeTagged(c.Tagged, gjson.Parse(call.Arguments))
	}
	return call.Arguments
}

func writeTagged(t *syntax.Tagged, container gjson.Result) string {
	return joinMembers(container, t.Separator, func(key string, value gjson.Result) string {
		form := t.Forms[slices.IndexFunc(t.Forms, func(f syntax.Form) bool { return f.Types.Has(typeOf(value)) })]
		text := value.String()
		switch {
		case t.Quote != "":
			text = writeLiteral(t.Quote, value)
		case value.Type == gjson.JSON && t.Item != "":
			text = writeTagged(t, value)
		case value.Type != gjson.String:
			text = value.Raw
		}
		if container.IsArray() {
			key = t.Item
		}
		return t.KeyOpen + key + form.Open + text + strings.ReplaceAll(form.Close, syntax.Key, key)
	})
}

// writeLiteral writes as Python does, or with a mark for quotes and bare keys.
func writeLiteral(mark string, value gjson.Result) string {
	writeText, writeKey, comma := quote, func(key string) string { return quote(key) + ": " }, ", "
	if !isEscaped(mark) {
		writeText, writeKey, comma = func(text string) string { return mark + text + mark }, func(key string) string { return key + ":" }, ","
	}
	switch typeOf(value) {
	case syntax.String:
		return writeText(value.Str)
	case syntax.Array:
		return "[" + joinMembers(value, comma, func(_ string, item gjson.Result) string { return writeLiteral(mark, item) }) + "]"
	case syntax.Members:
		return "{" + joinMembers(value, comma, func(key string, member gjson.Result) string { return writeKey(key) + writeLiteral(mark, member) }) + "}"
	}
	for word, meaning := range pythonWords {
		if meaning == value.Raw && isEscaped(mark) {
			return word
		}
	}
	return value.Raw
}

// joinMembers writes each member of an object or item of an array, with a separator between them.
func joinMembers(container gjson.Result, separator string, write func(key string, value gjson.Result) string) string {
	var texts []string
	for key, value := range container.ForEach {
		texts = append(texts, write(key.Str, value))
	}
	return strings.Join(texts, separator)
}
