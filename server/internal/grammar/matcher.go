package grammar

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxAllPatternBytes = 256 << 10
	// Go writes a counted repetition out, so these bound its programs: one pattern's, and all those of a schema.
	maxInstructions    = 1 << 14
	maxAllInstructions = 1 << 19
)

// patternSet compiles the patterns of one Validator.
type patternSet struct {
	validator           *Validator
	matchers            map[string]*matcher
	bytes, instructions int
	// err is about the first pattern that was refused.
	err error
}

// matcher uses Go's engine, which takes linear time and reads a pattern as the grammar does.
// For lookaround and backreferences, it has one that backtracks until the validator's deadline.
type matcher struct {
	validator    *Validator
	pattern      string
	linear       *regexp.Regexp
	backtracking *regexp2.Regexp
}

func (s *patternSet) compile(pattern string) (jsonschema.Regexp, error) {
	if known := s.matchers[pattern]; known != nil {
		return known, nil
	}
	m := &matcher{validator: s.validator, pattern: pattern}
	var err error
	if s.bytes += len(pattern); s.bytes > maxAllPatternBytes {
		err = fmt.Errorf("all patterns together may have %d KiB", maxAllPatternBytes>>10)
	} else if inGo := inGoSyntax(pattern); s.affords(inGo) {
		m.linear, err = regexp.Compile(inGo)
	} else {
		m.backtracking, err = regexp2.Compile(pattern, regexp2.RE2)
	}
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("pattern %.80q: %.200s", pattern, err.Error()))
		return nil, s.err
	}
	s.matchers[pattern] = m
	return m, nil
}

// affords reports whether Go can compile a pattern within the bounds, and then counts it.
func (s *patternSet) affords(pattern string) bool {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return false
	}
	size := programSize(parsed)
	if size > min(maxInstructions, maxAllInstructions-s.instructions) {
		return false
	}
	s.instructions += size
	return true
}

func programSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += programSize(sub)
	}
	if re.Op == syntax.OpRepeat {
		size *= max(1, re.Min, re.Max)
	}
	return size
}

func (m *matcher) String() string { return m.pattern }

func (m *matcher) MatchString(text string) bool {
	if m.validator.spend(1) != nil {
		return false
	}
	if m.linear != nil {
		return m.linear.MatchString(text)
	}
	m.backtracking.MatchTimeout = max(time.Until(m.validator.deadline), time.Millisecond)
	found, err := m.backtracking.MatchString(text)
	if err != nil {
		m.validator.aborted = fmt.Errorf("pattern %.80q takes too much work to check", m.pattern)
	}
	return found
}
