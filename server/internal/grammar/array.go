package grammar

import (
	"math/bits"
	"slices"
)

const (
	// maxItems is the largest minItems or maxItems that is enforced.
	maxItems = 256
	// maxUniqueChoices is the longest enum whose values are kept from repeating, at a rule for each subset.
	maxUniqueChoices = 8
)

type arrayForm struct {
	// prefix holds the shapes of the first items, and rest that of all others.
	prefix []*shape
	rest   *shape
	count  counts
	unique bool
}

// itemSchemas returns those for the first items of an array and for the rest, in the spelling of any draft.
func itemSchemas(n *node) (prefix []*node, rest *node) {
	items := n.keyword("items")
	if items.kind() == '[' {
		return items.items, n.keyword("additionalItems")
	}
	return n.keyword("prefixItems").list(), items
}

func (r *reader) readArray(c clause) arrayForm {
	a := arrayForm{count: c.counts("minItems", "maxItems")}
	a.unique = !r.forTool && slices.ContainsFunc(c.all("uniqueItems"), func(flag *node) bool { return flag.kind() == 't' })
	for i := 0; a.rest == nil; i++ {
		var schemas clause
		inPrefix := false
		for _, n := range c {
			if prefix, rest := itemSchemas(n); i < len(prefix) {
				schemas, inPrefix = append(schemas, prefix[i]), true
			} else if rest != nil {
				schemas = append(schemas, rest)
			}
		}
		switch {
		case !r.spend(len(c)):
			a.rest = r.shape(nil)
		case inPrefix:
			a.prefix = append(a.prefix, r.shape(schemas))
		default:
			a.rest = r.shape(schemas)
		}
	}
	r.checkLeast("minItems", a.count, max(maxItems, len(a.prefix)))
	return a
}

func (a *arrayForm) item(i int) *shape {
	if i < len(a.prefix) {
		return a.prefix[i]
	}
	return a.rest
}

// longest is the most items that the array can have.
func (a *arrayForm) longest() int {
	for i := range len(a.prefix) + 1 {
		if !a.item(i).possible {
			return min(i, a.count.most)
		}
	}
	return a.count.most
}

func (a *arrayForm) possible() bool { return a.count.least <= a.longest() }

func (r *reader) writeArray(a *arrayForm) string {
	longest := a.longest()
	if longest == 0 {
		return r.Rule("array", r.enclosed("[]", "", true))
	}
	if choices := r.uniqueChoices(a); len(choices) > 0 {
		return r.Rule("array", r.enclosed("[]", r.eachOnce(choices, counts{a.count.least, min(longest, len(choices))}), a.count.least == 0))
	}
	// The first item has no comma, so it is written out even if there is no prefix.
	written := min(max(len(a.prefix), 1), longest)
	tail := nothing
	if longest > written {
		count := counts{a.count.least, longest}.within(max(maxItems, written))
		if count.most != unbounded && !r.saving() {
			count.most -= written
		} else {
			count.most = unbounded
		}
		tail = r.repeat(sequence(r.comma(), r.write(a.rest)), max(0, count.least-written), count.most)
	}
	for i := written - 1; i > 0; i-- {
		tail = sequence(r.comma(), r.write(a.item(i)), tail)
		if i >= a.count.least {
			tail = either(tail, nothing)
		}
		tail = r.Rule("items", tail)
	}
	return r.Rule("array", r.enclosed("[]", sequence(r.write(a.item(0)), tail), a.count.least == 0))
}

// uniqueChoices returns a rule for each value that an item may be, if they must not repeat and are few.
func (r *reader) uniqueChoices(a *arrayForm) []string {
	forms := a.rest.possibleForms()
	if !a.unique || len(a.prefix) > 0 || len(forms) > maxUniqueChoices {
		return nil
	}
	var choices []string
	seen := map[string]bool{}
	for _, f := range forms {
		if f.constant == nil {
			return nil
		}
		if value := f.constant.canonical(); !seen[value] {
			seen[value], choices = true, append(choices, r.Rule("constant", r.constant(f.constant)))
		}
	}
	if len(choices) < a.count.least {
		return nil
	}
	return choices
}

// eachOnce returns a rule for a list of one or more of the choices, in any order and with none twice.
func (r *reader) eachOnce(choices []string, count counts) string {
	// The rule at an index is for the rest of a list that has the choices of the index's bits.
	rules := make([]string, 1<<len(choices))
	for used := len(rules) - 1; used >= 0; used-- {
		length := bits.OnesCount(uint(used)) + 1
		if length > count.most {
			continue
		}
		var alternatives []string
		for i, choice := range choices {
			switch rest := rules[used|1<<i]; {
			case used&(1<<i) != 0:
			case length == count.most:
				alternatives = append(alternatives, choice)
			case length < count.least:
				alternatives = append(alternatives, sequence(choice, r.comma(), rest))
			default:
				alternatives = append(alternatives, sequence(choice, "("+r.comma(), rest+")?"))
			}
		}
		rules[used] = r.Rule("unique", either(alternatives...))
	}
	return rules[0]
}
