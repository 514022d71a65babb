package output

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

// taggedRules builds the rules for arguments that have marks around each key and value.
type taggedRules struct {
	*rules
	*syntax.Tagged
	// values is nil if arrays and objects are JSON.
	values *literalRules
}

// taggedArguments returns a function that gives the rule for a tool's arguments, in any order.
func (r *rules) taggedArguments(tagged *syntax.Tagged) func(Tool) string {
	t := taggedRules{rules: r, Tagged: tagged}
	plain := t.Forms[len(t.Forms)-1]
	members := memberSyntax{
		member:    func(key string, value valueRule) string { return all(t.pattern(t.KeyOpen, ""), key, value(key)) },
		separator: all(t.following(t.Separator, ""), t.gap),
	}
	for _, form := range t.Forms {
		members.notInKey += fmt.Sprintf(`\U%08X`, []rune(strings.TrimSpace(form.Open))[0])
	}
	switch {
	case t.Item != "":
		t.values = r.literals(t.nestedSyntax(plain, members))
	case t.Quote != "" && !isEscaped(t.Quote):
		t.values = r.literals(r.markedSyntax(t.Quote))
	case t.Quote != "" || t.Python:
		t.values = r.literals(r.pythonSyntax())
	}
	return func(tool Tool) string {
		schema := newToolSchema(tool.Parameters)
		if t.values != nil {
			t.values.use(schema)
		}
		parameters, open := r.Parameters(tool.Parameters)
		fields := make([]field, len(parameters))
		for i, p := range parameters {
			fields[i] = field{p.Name, p.Required, t.forms(p, schema.arguments().member(p.Name).types())}
		}
		anyValue, _ := r.Value([]byte("{}"))
		return r.members(fields, open, t.forms(grammar.Parameter{JSON: anyValue, MayBeString: true}, syntax.AnyType), members)
	}
}

// forms matches a parameter's value with its marks, in each form that its types have.
func (t taggedRules) forms(p grammar.Parameter, types syntax.Types) valueRule {
	return func(key string) string {
		var alternatives []string
		for _, form := range t.Forms {
			if types.Has(form.Types) {
				alternatives = append(alternatives, t.form(form, key, p, types))
			}
		}
		return either(alternatives...)
	}
}

func (t taggedRules) form(form syntax.Form, key string, p grammar.Parameter, types syntax.Types) string {
	opening, closing := t.pattern(form.Open, ""), closingRule(form, key)
	padding := grammar.Literal(trailingSpace(form.Open))
	isText := p.MayBeString && form.Types.Has(syntax.String)
	value := either(p.JSON, pythonWordsRule(types))
	if t.values != nil {
		value = t.values.value(gjson.ParseBytes(p.Schema))
	}
	switch {
	case t.Quote != "" && isText && len(p.Choices) == 0:
		return all(opening, padding, t.values.argument(value, p.OnlyString), t.following(form.Close, ""))
	case t.Quote != "":
		return all(opening, padding, value, t.following(form.Close, ""))
	case isText && len(p.Choices) > 0:
		value = t.OneOf(p.Choices...)
	case isText && (t.Item == "" || p.OnlyString):
		// The parser knows a string that a model has left open by what follows it.
		return all(opening, t.text(form), either(all(maybe(paddingRule(form)), closing), grammar.Literal(t.Separator)))
	}
	return all(opening, padding, value, paddingRule(form), closing)
}

func paddingRule(form syntax.Form) string {
	return grammar.Literal(strings.TrimSuffix(form.Close, strings.TrimSpace(form.Close)))
}

func closingRule(form syntax.Form, key string) string {
	start, end, repeatsKey := strings.Cut(strings.TrimSpace(form.Close), syntax.Key)
	if repeatsKey {
		return all(grammar.Literal(start), key, grammar.Literal(end))
	}
	return grammar.Literal(start)
}

// text matches a string that is written as it is.
func (t taggedRules) text(form syntax.Form) string {
	start, _, repeatsKey := strings.Cut(form.Close, syntax.Key)
	switch {
	case !repeatsKey:
		return t.Until(t.format.stringEnds(form)...)
	case syntax.Distinctive(start):
		return t.Until(start)
	}
	// A rule for each key would be too large, and "</" must stay possible.
	return t.Until()
}

// nestedSyntax writes arrays and objects as tags.
func (t taggedRules) nestedSyntax(form syntax.Form, members memberSyntax) literalSyntax {
	members.member = func(key string, value valueRule) string {
		return all(t.pattern(t.KeyOpen, ""), key, t.pattern(form.Open, ""), value(key), closingRule(form, key))
	}
	members.separator = ""
	return literalSyntax{
		text: t.text(form), exactText: grammar.Literal, memberSyntax: members,
		array:  func(item string) string { return many(members.member(grammar.Literal(t.Item), fixed(item))) },
		object: func(members string) string { return members },
	}
}
