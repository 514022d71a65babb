package grammar

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

const (
	// maxSteps bounds the reading of one schema, since unions multiply under allOf.
	maxSteps = 1 << 20
	// maxClauses bounds the alternatives for one value: the engine may follow them all at once.
	maxClauses = 512
	// maxDepth bounds how far schemas nest, through references too.
	maxDepth = 512
)

var errTooComplex = errors.New("the schema is too large or too complex")

// reader turns one schema into shapes.
type reader struct {
	*Builder
	root *node
	// forTool loosens what cannot be understood, and lets members come in any order.
	forTool bool
	// err is the first fault in the schema. Reading goes on with the faulty part loosened.
	err          error
	steps, depth int
	expanding    map[*node]bool
	shapes       map[string]*shape
	forms        map[string][]*form
	// finished holds the shapes, each after those that it contains unless they recur.
	finished []*shape
}

func (b *Builder) newReader(root *node, forTool bool) *reader {
	return &reader{
		Builder: b, root: root, forTool: forTool,
		expanding: map[*node]bool{}, shapes: map[string]*shape{}, forms: map[string][]*form{},
	}
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

// spend reports whether the reading may go on for that many more steps.
func (r *reader) spend(steps int) bool {
	if r.steps += steps; r.steps > maxSteps || r.depth > maxDepth || r.bytes > fullBytes {
		r.fail(errTooComplex)
		return false
	}
	return true
}

// anything is the union that every value satisfies.
var anything = []clause{nil}

var (
	nullSchema   = typeSchema("null", math.MaxUint32)
	objectSchema = typeSchema("object", math.MaxUint32-1)
	stringSchema = typeSchema("string", math.MaxUint32-2)
)

func typeSchema(name string, id uint32) *node {
	n, _ := parseNode([]byte(`{"type":"` + name + `"}`))
	n.id = id
	return n
}

// expand rewrites a schema as a union of clauses, in which no keyword that combines schemas is left to follow.
func (r *reader) expand(n *node) []clause {
	r.depth++
	defer func() { r.depth-- }()
	if !r.spend(1 + len(n.names) + len(n.keyword("required").list()) + len(n.keyword("type").list())) {
		return anything
	}
	r.fail(checkKeywords(n))
	r.expanding[n] = true
	defer delete(r.expanding, n)
	union := anything
	if allowsNothing(n) {
		union = nil
	} else if constrains(n) {
		union = []clause{{n}}
	}
	if reference := n.keyword("$ref"); reference != nil {
		union = r.both(union, r.follow(reference.text))
	}
	for _, part := range n.keyword("allOf").list() {
		union = r.both(union, r.expand(part))
	}
	for _, branches := range []*node{n.keyword("anyOf"), n.keyword("oneOf")} {
		if branches != nil {
			union = r.both(union, r.expandAny(branches.items))
		}
	}
	if n.keyword("nullable").kind() == 't' {
		union = append(slices.Clip(union), clause{nullSchema})
	}
	return union
}

func (r *reader) expandAny(branches []*node) []clause {
	var union []clause
	for _, branch := range branches {
		union = append(union, r.expand(branch)...)
	}
	return union
}

func (r *reader) follow(reference string) []clause {
	target := r.root.find(reference)
	switch {
	case !r.spend(len(reference)):
	case target == nil:
		r.fail(danglingReference(reference))
	case r.expanding[target]:
		r.fail(fmt.Errorf("$ref %.80q leads back to itself", reference))
	default:
		return r.expand(target)
	}
	return anything
}

func danglingReference(reference string) error {
	return fmt.Errorf("$ref %.80q points to nothing in the schema", reference)
}

// both returns the union for values that are in each of two unions.
func (r *reader) both(left, right []clause) []clause {
	if len(left)*len(right) > maxClauses {
		r.fail(errTooComplex)
		return left
	}
	var union []clause
	for _, l := range left {
		for _, other := range right {
			if !r.spend(1 + (1+len(l))*len(other)) {
				return left
			}
			union = append(union, l.and(other))
		}
	}
	return union
}
