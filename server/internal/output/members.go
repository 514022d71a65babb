package output

import "simmer/server/internal/grammar"

// A valueRule gives the rule for a value, which may repeat the rule for its key.
type valueRule func(key string) string

func fixed(rule string) valueRule { return func(string) string { return rule } }

// A field is a key that a schema names, and its value.
type field struct {
	name     string
	required bool
	value    valueRule
}

// memberSyntax writes the members of an object in a syntax other than JSON.
type memberSyntax struct {
	// member puts the rules for a key and a value together.
	member    func(key string, value valueRule) string
	separator string
	// notInKey is the inside of a class of the characters that would end a key.
	notInKey string
}

// members matches the fields in any order, and others if the object is open.
func (r *rules) members(fields []field, open bool, otherValue valueRule, syntax memberSyntax) string {
	var members []grammar.Member
	var names []string
	for _, f := range fields {
		members = append(members, grammar.Member{Rule: syntax.member(grammar.Literal(f.name), f.value), Required: f.required})
		names = append(names, f.name)
	}
	if open {
		// A named key must not come back here, with a value of any type.
		notInKey := `\x00-\x1F"'\\<>{}` + syntax.notInKey
		rest := r.Rule("key-rest", "[^"+notInKey+"]{0,63}")
		key := r.notStartingWith(append(names, " ", ",", ")"), notInKey, rest)
		members = append(members, grammar.Member{Rule: syntax.member(key, otherValue), Repeats: true})
	}
	return r.AnyOrder(members, syntax.separator)
}
