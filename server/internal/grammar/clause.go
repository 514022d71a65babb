package grammar

import (
	"math"
	"slices"
)

// clause holds schemas that a value must satisfy together, in the order that they were written.
type clause []*node

// and returns a new clause with the schemas of both.
func (c clause) and(other clause) clause {
	both := slices.Clone(c)
	for _, n := range other {
		if !slices.Contains(c, n) {
			both = append(both, n)
		}
	}
	return both
}

func (c clause) key() string {
	ids := make([]uint32, len(c))
	for i, n := range c {
		ids[i] = n.id
	}
	return keyOf(ids)
}

// all returns the values that the schemas give for a keyword.
func (c clause) all(keyword string) []*node {
	var values []*node
	for _, n := range c {
		if value := n.keyword(keyword); value != nil {
			values = append(values, value)
		}
	}
	return values
}

func (c clause) texts(keyword string) []string { return textsOf(c.all(keyword)) }

// types returns those that every schema allows, and those that the keywords speak of.
func (c clause) types() (allowed, implied types) {
	allowed = allTypes
	for _, n := range c {
		named, _ := namedTypes(n)
		allowed &= named
		for _, name := range n.names {
			if n.keyword(name) != nil {
				implied |= keywords[name].implies
			}
		}
	}
	return allowed, implied
}

// constants returns the values of the allowed types that are in every enum and const, if there is one.
func (c clause) constants(allowed types) (values []*node, listed bool) {
	var lists [][]*node
	for _, value := range c.all("const") {
		lists = append(lists, []*node{value})
	}
	for _, enum := range c.all("enum") {
		lists = append(lists, enum.items)
	}
	if len(lists) == 0 {
		return nil, false
	}
	values = slices.DeleteFunc(slices.Clone(lists[0]), func(value *node) bool { return typeOf(value)&allowed == 0 })
	for _, list := range lists[1:] {
		inList := map[string]bool{}
		for _, value := range list {
			inList[value.canonical()] = true
		}
		values = slices.DeleteFunc(values, func(value *node) bool { return !inList[value.canonical()] })
	}
	return values, true
}

func (c clause) counts(leastKeyword, mostKeyword string) counts {
	bounds := counts{0, unbounded}
	for _, value := range c.all(leastKeyword) {
		if _, ceiling, ok := wholeNumbers(string(value.raw)); ok {
			bounds.least = max(bounds.least, int(min(ceiling, math.MaxInt32)))
		}
	}
	for _, value := range c.all(mostKeyword) {
		if floor, _, ok := wholeNumbers(string(value.raw)); ok && floor >= 0 {
			bounds.most = min(bounds.most, int(min(floor, math.MaxInt32)))
		}
	}
	return bounds
}
