package grammar

import "slices"

// shape is the set of values that may stand in one place. Shapes refer to each other, also in cycles.
type shape struct {
	// A shape that is free holds every value; any other, those of its forms.
	free  bool
	forms []*form
	// possible is set by settle, if a finite value has the shape.
	possible bool
	rule     string
	writing  bool
}

// form is one alternative of a shape. One of its fields after types is set.
type form struct {
	types    types
	scalar   string
	constant *node
	array    *arrayForm
	object   *objectForm
}

// shape returns the values that satisfy all the schemas.
func (r *reader) shape(schemas clause) *shape {
	key := schemas.key()
	if known := r.shapes[key]; known != nil {
		return known
	}
	s := &shape{}
	r.shapes[key] = s
	r.depth++
	union := anything
	for _, n := range schemas {
		union = r.both(union, r.expand(n))
	}
	for _, c := range union {
		if len(c) == 0 || !r.spend(16) {
			s.free = true
			break
		}
		s.forms = append(s.forms, r.formsOf(c)...)
		r.spend(len(s.forms))
	}
	r.depth--
	if s.breadth() > maxBreadth {
		r.fail(errTooComplex)
		s.free = true
	}
	// A tool must stay callable, even if its schema contradicts itself. Only false forbids.
	if r.forTool && len(s.forms) == 0 && !slices.ContainsFunc(schemas, isFalse) {
		s.free = true
	}
	r.finished = append(r.finished, s)
	return s
}

// maxBreadth keeps a union of objects well within the readings that a sampler follows at once.
const maxBreadth = 1024

// breadth counts the names that may begin an object of the shape.
func (s *shape) breadth() (names int) {
	for _, f := range s.forms {
		if f.object != nil {
			names += 1 + len(f.object.properties)
		}
	}
	return names
}

// maxToolConstants is the longest enum that is enforced for a tool.
const maxToolConstants = 2048

func (r *reader) formsOf(c clause) []*form {
	key := c.key()
	if known, ok := r.forms[key]; ok {
		return known
	}
	for _, n := range c {
		if !r.spend(len(n.names) + len(n.keyword("enum").list())) {
			return nil
		}
	}
	allowed, implied := c.types()
	var forms []*form
	if values, listed := c.constants(allowed); listed && (!r.forTool || len(values) <= maxToolConstants) {
		for _, value := range values {
			forms = append(forms, &form{types: typeOf(value), constant: value})
		}
		r.forms[key] = forms
		return forms
	}
	if allowed == allTypes && implied != 0 {
		allowed = implied
	}
	forms = r.scalarForms(c, allowed)
	array, object := &arrayForm{}, &objectForm{}
	if allowed&arrayType != 0 {
		forms = append(forms, &form{types: arrayType, array: array})
	}
	if allowed&objectType != 0 {
		forms = append(forms, &form{types: objectType, object: object})
	}
	// Known before their parts are read, which may lead back here.
	r.forms[key] = forms
	if allowed&arrayType != 0 {
		*array = r.readArray(c)
	}
	if allowed&objectType != 0 {
		*object = r.readObject(c)
	}
	return forms
}

func (r *reader) scalarForms(c clause, allowed types) []*form {
	var forms []*form
	add := func(t types, rule string) { forms = append(forms, &form{types: t, scalar: rule}) }
	if allowed&nullType != 0 {
		add(nullType, `"null"`)
	}
	if allowed&booleanType != 0 {
		add(booleanType, r.Rule("boolean", `"true" | "false"`))
	}
	if numbers := allowed & (integerType | fractionType); numbers != 0 {
		if rule := r.numberRule(c, numbers == integerType); rule != "" {
			add(numbers, rule)
		}
	}
	if allowed&stringType != 0 {
		if rule := r.stringRule(c); rule != "" {
			add(stringType, rule)
		}
	}
	return forms
}

// numberRule returns "" if no number satisfies c.
func (r *reader) numberRule(c clause, integers bool) string {
	// Exact arithmetic takes far longer than other steps.
	const stepsPerSchema = 16
	if !r.spend(stepsPerSchema*len(c)) || r.saving() && !integers {
		return r.number(numberSet{integers: integers})
	}
	set := c.numbers(integers)
	if r.saving() {
		set.step = nil
	}
	return r.number(set)
}

// stringRule returns "" if no string satisfies c.
func (r *reader) stringRule(c clause) string {
	length := c.counts("minLength", "maxLength")
	if length.least > length.most {
		return ""
	}
	r.checkLeast("minLength", length, maxLength)
	length = length.within(maxLength)
	var formats []string
	for _, name := range c.texts("format") {
		if pattern, known := formatPatterns[name]; known {
			formats = append(formats, pattern)
		}
	}
	// A pattern overrides a format, since generators pair "time" with a pattern that has no zone.
	for _, patterns := range [][]string{c.texts("pattern"), formats} {
		if len(patterns) > 0 && !r.saving() {
			if rule, ok := r.stringMatching(patterns, length); ok {
				return rule
			}
		}
	}
	return r.stringOfLength(length)
}

// saving reports whether to leave out costly rules, so that the tools still to come have room.
func (r *reader) saving() bool { return r.forTool && r.bytes > crowdedBytes }

// settle finds the shapes that are possible. The others are empty, or demand endless nesting.
func (r *reader) settle() {
	for changed := true; changed && r.spend(len(r.finished)); {
		changed = false
		for _, s := range r.finished {
			if !s.possible && (s.free || slices.ContainsFunc(s.forms, (*form).possible)) {
				s.possible, changed = true, true
			}
		}
	}
	// For a tool the innermost of those are loosened, which saves the ones around them.
	for _, s := range r.finished {
		if r.forTool && !s.possible && len(s.forms) > 0 {
			s.free, s.possible = !slices.ContainsFunc(s.forms, (*form).possible), true
		}
	}
}

func (f *form) possible() bool {
	return (f.array == nil || f.array.possible()) && (f.object == nil || f.object.possible())
}

// possibleForms returns none for a free shape.
func (s *shape) possibleForms() []*form {
	if s.free {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.forms), func(f *form) bool { return !f.possible() })
}

// write returns the rule for a possible shape.
func (r *reader) write(s *shape) string {
	switch {
	case s.free || r.bytes > fullBytes:
		return r.anyValue()
	case s.writing && s.rule == "":
		s.rule = r.Declare("recursive")
	case s.rule == "":
		s.writing = true
		body := r.writeForms(s.possibleForms())
		if s.rule == "" {
			s.rule = r.named("value", body)
		} else {
			r.Define(s.rule, body)
		}
	}
	return s.rule
}

func (r *reader) writeForms(forms []*form) string {
	var alternatives, scalars []string
	for _, f := range forms {
		switch {
		case f.array != nil:
			alternatives = append(alternatives, r.writeArray(f.array))
		case f.object != nil:
			alternatives = append(alternatives, r.writeObject(f.object))
		case f.constant == nil:
			alternatives = append(alternatives, f.scalar)
		case f.types&(arrayType|objectType) != 0:
			alternatives = append(alternatives, r.Rule("constant", r.constant(f.constant)))
		default:
			scalars = append(scalars, scalarJSON(f.constant))
		}
	}
	if len(scalars) > 0 {
		alternatives = append(alternatives, r.OneOf(scalars...))
	}
	slices.Sort(alternatives)
	return either(slices.Compact(alternatives)...)
}
