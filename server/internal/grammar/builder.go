// Package grammar writes GBNF grammars for JSON Schemas and tool calls, and validates what a grammar cannot enforce.
//
// The engine keeps one stack for each way to read the text so far, and pays for each on every token.
// So the rules here read a text in one way where they can, and recurse only in their last position.
package grammar

import (
	"fmt"
	"strconv"
	"strings"
)

// A grammar is parsed for every request, so it gives up precision as it grows.
const (
	roomyBytes   = 128 << 10
	crowdedBytes = 512 << 10
	fullBytes    = 3 << 20
)

// nothing is the expression for the empty text.
const nothing = `""`

// Builder collects the rules of one grammar. One goroutine uses it at a time.
type Builder struct {
	rules []rule
	// byName indexes rules; byBody gives equal bodies one name.
	byName map[string]int
	byBody map[string]string
	bytes  int
	// anyValueRule, untilRules and automatonRules hold rules that are costly to write again, or recursive, which byBody cannot share.
	anyValueRule   string
	untilRules     map[string]string
	automatonRules map[string]string
	// patternWork and decimalPlaces are what patterns and multiples have cost so far.
	patternWork, decimalPlaces int
}

type rule struct{ name, body string }

// New returns a builder with no rules.
func New() *Builder {
	return &Builder{byName: map[string]int{}, byBody: map[string]string{}, untilRules: map[string]string{}, automatonRules: map[string]string{}}
}

// Literal returns the expression that matches text and nothing else.
func Literal(text string) string {
	quoted := []byte{'"'}
	for _, char := range text {
		switch {
		case char == '"' || char == '\\':
			quoted = append(quoted, '\\', byte(char))
		case char < ' ':
			quoted = fmt.Appendf(quoted, `\x%02X`, char)
		default:
			quoted = append(quoted, string(char)...)
		}
	}
	return string(quoted) + `"`
}

// Rule adds a rule, and returns its name: a valid and unused one like name, or that of a rule with the same body.
func (b *Builder) Rule(name, body string) string {
	if known, ok := b.byBody[body]; ok {
		return known
	}
	name = b.Declare(name)
	b.Define(name, body)
	b.byBody[body] = name
	return name
}

// Declare returns the name of a rule that Define completes later, so that rules can refer to themselves.
func (b *Builder) Declare(name string) string {
	const longest = 32
	name = strings.Map(func(char rune) rune {
		if isNameChar(char) {
			return char
		}
		return '-'
	}, name[:min(len(name), longest)])
	// No two rules share the number, and none is called root.
	name += "-" + strconv.Itoa(len(b.rules))
	b.byName[name] = len(b.rules)
	b.rules = append(b.rules, rule{name, nothing})
	return name
}

// Define sets the body of a rule from Declare.
func (b *Builder) Define(name, body string) {
	b.rules[b.byName[name]].body = closed(body)
	b.bytes += len(name) + len(" ::= \n") + len(body)
}

// GBNF returns the grammar that starts with the expression root.
func (b *Builder) GBNF(root string) string {
	var text strings.Builder
	text.Grow(b.bytes + len(root))
	fmt.Fprintf(&text, "root ::= %s\n", closed(root))
	for _, rule := range b.rules {
		fmt.Fprintf(&text, "%s ::= %s\n", rule.name, rule.body)
	}
	return text.String()
}

// closed spells out an empty last alternative, for which the engine would read on into the next line.
func closed(body string) string {
	body = strings.TrimSpace(body)
	if body == "" || strings.HasSuffix(body, "|") {
		return body + nothing
	}
	return body
}

// fits runs add, and takes its rules back if they made the grammar too large.
func (b *Builder) fits(add func()) bool {
	b.anyValue()
	count, bytes := len(b.rules), b.bytes
	add()
	if b.bytes <= max(bytes, fullBytes) {
		return true
	}
	for _, rule := range b.rules[count:] {
		delete(b.byName, rule.name)
	}
	for body, name := range b.byBody {
		if _, kept := b.byName[name]; !kept {
			delete(b.byBody, body)
		}
	}
	clear(b.automatonRules)
	b.rules, b.bytes = b.rules[:count], bytes
	return false
}

// named returns a rule for an expression, which may be the name of one already.
func (b *Builder) named(name, expression string) string {
	if _, ok := b.byName[expression]; ok {
		return expression
	}
	return b.Rule(name, expression)
}

func isNameChar(char rune) bool {
	return char == '-' || '0' <= char && char <= '9' || 'a' <= char && char <= 'z' || 'A' <= char && char <= 'Z'
}

func sequence(parts ...string) string { return strings.Join(parts, " ") }

func either(alternatives ...string) string { return strings.Join(alternatives, " | ") }
