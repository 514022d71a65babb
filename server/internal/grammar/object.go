package grammar

import (
	"fmt"
	"slices"
)

// maxProperties bounds an object, since the engine follows every name that may come next.
const maxProperties = 512

type objectForm struct {
	properties []property
	others     []others
	// names is the shape of the others' names, or nil if any will do.
	names *shape
	count counts
	rule  string
}

type property struct {
	name     string
	required bool
	schemas  clause
	shape    *shape
}

// propertyNames returns the listed names, and then those that are only required.
func propertyNames(c clause) (names []string, required map[string]bool, anyListed bool) {
	for _, properties := range c.all("properties") {
		names = append(names, properties.names...)
	}
	anyListed, required = len(names) > 0, map[string]bool{}
	for _, list := range c.all("required") {
		for _, name := range list.items {
			if name.kind() == '"' {
				names, required[name.text] = append(names, name.text), true
			}
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(names, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	}), required, anyListed
}

func (r *reader) readObject(c clause) objectForm {
	names, required, anyListed := propertyNames(c)
	if len(names) > maxProperties {
		r.fail(fmt.Errorf("an object has more than %d properties", maxProperties))
	}
	if !r.spend(len(names)*len(c)) || len(names) > maxProperties {
		return objectForm{others: []others{{value: r.shape(nil)}}, count: counts{0, unbounded}}
	}
	o := objectForm{count: counts{0, unbounded}}
	for _, name := range names {
		p := property{name: name, required: required[name]}
		for _, n := range c {
			if listed := n.keyword("properties").member(name); listed != nil {
				p.schemas = append(p.schemas, listed)
			} else if other := otherSchema(n); other != nil {
				p.schemas = append(p.schemas, other)
			}
		}
		if r.forTool && p.required {
			p.schemas = slices.DeleteFunc(p.schemas, isFalse)
		}
		p.shape = r.shape(p.schemas)
		o.properties = append(o.properties, p)
	}
	o.others = r.readOthers(c, anyListed)
	if r.forTool {
		return o
	}
	if schemas := c.all("propertyNames"); len(schemas) > 0 {
		o.names = r.shape(append(schemas, stringSchema))
	}
	o.count = c.counts("minProperties", "maxProperties")
	r.checkLeast("minProperties", o.count, maxProperties)
	return o
}

func (o *objectForm) possible() bool {
	return o.count.least <= o.count.most && !slices.ContainsFunc(o.properties, func(p property) bool { return p.required && !p.shape.possible })
}

func (o *objectForm) isOpen() bool {
	return slices.ContainsFunc(o.others, func(kind others) bool { return kind.value.possible })
}

func (r *reader) writeObject(o *objectForm) string {
	if o.rule != "" {
		return o.rule
	}
	var members []Member
	var names []string
	for _, p := range o.properties {
		names = append(names, p.name)
		if p.shape.possible {
			members = append(members, Member{Rule: r.Rule("p", r.member(Literal(quoted(p.name)), r.write(p.shape))), Required: p.required})
		}
	}
	if other := r.writeOthers(o, names); other != "" {
		members = append(members, Member{Rule: other, Repeats: true})
	}
	content := ""
	switch {
	case len(members) == 0 || o.count.most == 0 && !anyRequired(members):
	case r.forTool:
		content = r.someInAnyOrder(members, r.comma())
	case members[0].Repeats:
		count := o.count.within(maxProperties)
		if count.most != unbounded {
			count.most--
		}
		content = sequence(members[0].Rule, r.repeat(sequence(r.comma(), members[0].Rule), max(0, count.least-1), count.most))
	default:
		content = r.someInOrder(members)
	}
	o.rule = r.Rule("object", r.enclosed("{}", content, !anyRequired(members) && o.count.least == 0))
	return o.rule
}

// someInOrder returns a rule for one or more of the members, in their order and with every required one.
func (r *reader) someInOrder(members []Member) string {
	// The engine limits how many rules may begin with one another, so each lists several ways to begin.
	const beginningsPerRule = 8
	var beginnings []string
	rule, mayEnd := "", true
	for _, member := range slices.Backward(members) {
		body := member.Rule
		if member.Repeats {
			body = r.commaList(member.Rule)
		}
		if rule != "" && mayEnd {
			body = sequence(body, "("+r.comma(), rule+")?")
		} else if rule != "" {
			body = sequence(body, r.comma(), rule)
		}
		if member.Required {
			beginnings, mayEnd = nil, false
		} else if len(beginnings) > beginningsPerRule {
			beginnings = []string{rule}
		}
		beginnings = append(beginnings, r.named("members", body))
		rule = r.named("members", either(beginnings...))
	}
	return rule
}
