package output

import (
	"slices"
	"strings"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// callObject reads a call that is one JSON object, with its name and arguments in either order.
type callObject struct {
	*Parser
	*syntax.Object
	// mayBeAnswer says that the object is a call only with a listed name, arguments and no odd key.
	mayBeAnswer bool

	toolName     string
	hasArguments bool
	// early holds arguments that came before the name.
	early strings.Builder
}

// object leaves the call open, and complete.
func (c *callObject) object() step {
	return sequence(c.expect("{"), c.list("}", c.member), check(func() bool { return c.call != nil }), c.endArguments)
}

func (c *callObject) member() step {
	var value step
	return sequence(
		c.jsonString(func(key string) bool { value = c.valueOf(key); return true }),
		c.expect(":"),
		func() status { return value() })
}

func (c *callObject) valueOf(key string) step {
	switch key {
	case c.NameKey, "name", "function":
		return c.jsonString(c.takeName)
	case c.ArgumentsKey, "arguments", "parameters":
		return c.choose(before("{", later(c.arguments)))
	}
	if c.mayBeAnswer && c.call == nil && key != "type" && !slices.Contains(c.Keys, key) {
		return fail
	}
	return c.jsonValue(func(string) {})
}

func (c *callObject) takeName(name string) bool {
	if c.toolName != "" || name == "" || c.mayBeAnswer && c.toolIndex(name) < 0 {
		return false
	}
	c.toolName = name
	if !c.hasArguments {
		return c.mayBeAnswer || c.startCall(name)
	}
	if !c.startCall(name) {
		return false
	}
	c.emitArguments(c.early.String())
	c.call.closing, c.call.complete = "", true
	return true
}

func (c *callObject) arguments() step {
	if c.hasArguments {
		return fail
	}
	c.hasArguments = true
	if c.toolName == "" {
		return c.jsonObject(func(text string) { c.early.WriteString(text) })
	}
	if c.mayBeAnswer {
		c.startCall(c.toolName)
	}
	return c.jsonArguments()
}

// member matches a key of a JSON object and its value.
func (r *rules) member(key, value string) string {
	return all(grammar.Literal(quote(key)+":"), r.gap, value)
}

// comma and braces are JSON's punctuation, with the white space that may go with it.
func (r *rules) comma() string                { return all(`","`, r.gap) }
func (r *rules) braces(body ...string) string { return all(`"{"`, r.gap, all(body...), r.gap, `"}"`) }

// callObject matches a call to any tool, with its members in the template's order or with the name first.
// Models also say that it is a function, and mix up the two usual keys for the arguments.
func (r *rules) callObject(o *syntax.Object) string {
	argumentsKey := r.OneOf(quote(o.ArgumentsKey)+":", `"arguments":`, `"parameters":`)
	nameAt, argumentsAt := slices.Index(o.Keys, o.NameKey), slices.Index(o.Keys, o.ArgumentsKey)
	other := func(key string) string { return r.member(key, `"\"" [a-zA-Z0-9_-]{1,40} "\""`) }
	var earlier, between, later []string
	if !slices.Contains(o.Keys, "type") {
		earlier = []string{maybe(r.member("type", grammar.Literal(`"function"`)), r.comma())}
	}
	for i, key := range o.Keys {
		switch {
		case i < min(nameAt, argumentsAt):
			earlier = append(earlier, maybe(other(key), r.comma()))
		case i > max(nameAt, argumentsAt):
			later = append(later, maybe(r.comma(), other(key)))
		case i != nameAt && i != argumentsAt:
			between = append(between, maybe(other(key), r.comma()))
		}
	}
	name := func(tool Tool) string { return grammar.Literal(quote(tool.Name)) }
	arguments := func(tool Tool) string { return all(argumentsKey, r.gap, r.Arguments(tool.Parameters)) }
	comma := all(r.comma(), all(between...))
	both := r.member(o.NameKey, r.anyTool(func(tool Tool) string { return all(name(tool), comma, arguments(tool)) }))
	if argumentsAt < nameAt {
		both = either(both, r.anyTool(func(tool Tool) string { return all(arguments(tool), comma, r.member(o.NameKey, name(tool))) }))
	}
	return r.braces(all(earlier...), both, all(later...))
}
