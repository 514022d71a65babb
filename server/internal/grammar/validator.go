package grammar

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Unions that refer to each other can take a validator exponential time and memory, so one value gets only this much.
const (
	maxValidationSteps = 1 << 20
	maxValidationTime  = 5 * time.Second
)

var errTooCostly = errors.New("the schema takes too much work to check")

// Validator checks finished values against all of a schema. It is safe for concurrent use.
type Validator struct {
	schema *jsonschema.Schema

	// mu guards the rest, which is of the value being checked. Once aborted is set, the library's verdict means nothing.
	mu       sync.Mutex
	steps    int
	deadline time.Time
	aborted  error
}

// NewValidator reads a schema as Value does. It loads nothing from files or the network.
func NewValidator(schema jsontext.Value) (*Validator, error) {
	root, err := parseNode(schema)
	if err != nil {
		return nil, err
	}
	v, compiler := &Validator{}, jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.AssertFormat()
	patterns := &patternSet{validator: v, matchers: map[string]*matcher{}}
	compiler.UseRegexpEngine(patterns.compile)
	// A format is the library's only call to us before it descends into subschemas.
	document, err := standardize(root, func(steps int) string {
		name := "steps-" + strconv.Itoa(steps)
		compiler.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(value any) error { return v.spend(steps + breadthOf(value)) }})
		return name
	})
	if err != nil {
		return nil, err
	}
	const address = "urn:schema"
	if err := compiler.AddResource(address, document); err != nil {
		return nil, err
	}
	v.schema, err = compiler.Compile(address)
	return v, cmp.Or(patterns.err, err)
}

// Validate returns nil if text is one JSON value that satisfies the schema. Otherwise it names the keyword and the place.
func (v *Validator) Validate(text string) error {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return errors.New("it is not a whole JSON value")
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.steps = 0
	v.deadline = time.Now().Add(maxValidationTime)
	v.aborted = nil
	err = v.schema.Validate(value)
	if fault, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		cause, _ := likeliestCause(fault)
		err = describe(cause)
	}
	return cmp.Or(v.aborted, err)
}

func (v *Validator) spend(steps int) error {
	if v.steps += steps; v.aborted == nil && (v.steps > maxValidationSteps || time.Now().After(v.deadline)) {
		v.aborted = errTooCostly
	}
	return v.aborted
}

func breadthOf(value any) int {
	switch value := value.(type) {
	case []any:
		return len(value)
	case object:
		return len(value)
	}
	return 0
}

// likeliestCause picks one fault. Among a union's alternatives, it prefers one that the value was written for:
// the grammar enforces types, constants and members, so a fault in those means another alternative.
func likeliestCause(fault *jsonschema.ValidationError) (cause *jsonschema.ValidationError, otherAlternative bool) {
	isUnion := false
	switch fault.ErrorKind.(type) {
	case *kind.Type, *kind.Const, *kind.Enum, *kind.Required, *kind.AdditionalProperties, *kind.FalseSchema:
		return fault, true
	case *kind.AnyOf, *kind.OneOf:
		isUnion = true
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
	default:
		return fault, false
	}
	cause = fault
	for i, inner := range fault.Causes {
		found, other := likeliestCause(inner)
		if isUnion && !other {
			return found, false
		}
		if otherAlternative = otherAlternative || other; i == 0 && !isUnion {
			cause = found
		}
	}
	return cause, otherAlternative
}

func describe(fault *jsonschema.ValidationError) error {
	keyword := "the schema"
	switch fault.ErrorKind.(type) {
	case *kind.Not:
		keyword = "not"
	case *kind.Dependency:
		keyword = "dependencies"
	case *kind.FalseSchema:
		// Such as unevaluatedProperties.
		if last := path.Base(fault.SchemaURL); keywords[last].kinds != "" {
			keyword = last
		}
	default:
		if steps := fault.ErrorKind.KeywordPath(); len(steps) > 0 {
			keyword = steps[0]
		}
	}
	var place jsontext.Pointer
	for _, step := range fault.InstanceLocation {
		place = place.AppendToken(step)
	}
	detail := strings.TrimPrefix(fault.ErrorKind.LocalizedString(message.NewPrinter(language.English)), keyword+": ")
	if place == "" {
		return fmt.Errorf("the value breaks %s: %.300s", keyword, detail)
	}
	return fmt.Errorf("the value at %.200s breaks %s: %.300s", place, keyword, detail)
}
