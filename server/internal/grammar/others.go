package grammar

import "slices"

// maxListedNameBytes bounds the names that other members are kept from taking, at one rule a character.
const maxListedNameBytes = 16 << 10

// others describes members that an object does not list.
type others struct {
	// names is nil if it does not limit.
	names automaton
	value *shape
}

func hasPatterns(n *node) bool {
	patterns := n.keyword("patternProperties")
	return patterns != nil && len(patterns.names) > 0
}

// otherSchema returns the schema for members that n does not list, or nil if there is none or it depends on their names.
func otherSchema(n *node) *node {
	if hasPatterns(n) {
		return nil
	}
	return n.keyword("additionalProperties")
}

// readOthers returns the kinds of member that may follow the listed ones. No name is of two kinds.
func (r *reader) readOthers(c clause, anyListed bool) []others {
	var schemas, patterned clause
	for _, n := range c {
		if other := otherSchema(n); other != nil {
			schemas = append(schemas, other)
		} else if hasPatterns(n) {
			patterned = append(patterned, n)
		}
	}
	if len(patterned) == 1 && !r.forTool {
		if kinds := r.readPatternProperties(patterned[0], schemas); kinds != nil {
			return kinds
		}
	}
	if anyListed && len(schemas) == 0 && len(patterned) == 0 {
		return nil
	}
	return []others{{value: r.shape(schemas)}}
}

// readPatternProperties leaves out names that match several patterns. It returns nil if the patterns are too costly.
func (r *reader) readPatternProperties(n *node, schemas clause) []others {
	const maxPatterns = 8
	patterns := n.keyword("patternProperties")
	if len(patterns.names) > maxPatterns {
		return nil
	}
	var values clause
	var matching []automaton
	for _, pattern := range patterns.names {
		a, ok := r.automatonOf(func(work *int) (automaton, bool) { return compilePattern(pattern, work) })
		if !ok {
			return nil
		}
		matching, values = append(matching, a), append(values, patterns.members[pattern])
	}
	if additional := n.keyword("additionalProperties"); additional != nil {
		values = append(values, additional)
	}
	var kinds []others
	for i, value := range values {
		names := ofLength(counts{0, unbounded})
		for j, a := range matching {
			if j != i {
				a = a.complement()
			}
			var ok bool
			if names, ok = r.automatonOf(func(work *int) (automaton, bool) { return names.intersect(a, work) }); !ok {
				return nil
			}
		}
		kinds = append(kinds, others{names, r.shape(schemas.and(clause{value}))})
	}
	return kinds
}

// writeOthers returns a rule for one member that is not listed, or "" if there can be none.
func (r *reader) writeOthers(o *objectForm, listed []string) string {
	var alternatives []string
	for _, kind := range o.others {
		if !kind.value.possible {
			continue
		}
		if name := r.otherName(kind.names, o.names, listed); name != "" {
			alternatives = append(alternatives, r.member(name, r.write(kind.value)))
		}
	}
	if len(alternatives) == 0 {
		return ""
	}
	return r.Rule("other", either(alternatives...))
}

// otherName returns a rule for a name that is not listed, or "" if there is none. A listed one would get around its schema.
// Of the limits from patternProperties and from propertyNames, either of which may be nil, it follows the first.
func (r *reader) otherName(matching automaton, allowed *shape, listed []string) string {
	if matching == nil && allowed != nil && !allowed.free {
		forms := allowed.possibleForms()
		if len(listed) == 0 || !slices.ContainsFunc(forms, func(f *form) bool { return f.constant == nil }) {
			forms = slices.DeleteFunc(forms, func(f *form) bool { return f.constant != nil && slices.Contains(listed, f.constant.text) })
			if len(forms) == 0 {
				return ""
			}
			return r.named("name", r.writeForms(forms))
		}
	}
	bytes := 0
	for _, name := range listed {
		bytes += len(name)
	}
	if len(listed) > 0 && !r.saving() && bytes <= maxListedNameBytes {
		if matching == nil {
			matching = noneOf(listed)
		} else if both, ok := r.automatonOf(func(work *int) (automaton, bool) { return matching.intersect(noneOf(listed), work) }); ok {
			matching = both
		}
	}
	if matching == nil {
		return r.anyString()
	}
	return r.stringIn(matching)
}
