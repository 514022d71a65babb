package grammar

import (
	"encoding/binary"
	"regexp"
	"regexp/syntax"
	"slices"
	"unicode"
)

const maxPatternBytes = 2048

// unicodeEscape finds JavaScript's \uXXXX, and steps over every other escape.
var unicodeEscape = regexp.MustCompile(`\\(u[0-9a-fA-F]{4}|.)`)

func inGoSyntax(pattern string) string {
	return unicodeEscape.ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) == len(`\uXXXX`) {
			return `\x{` + escape[2:] + `}`
		}
		return escape
	})
}

// compileGoPattern accepts the texts in which pattern is found. It fails for a pattern that is
// too large, that Go cannot parse, or that looks at word or line boundaries.
// A rule in the pattern's own shape would not do: on (a+)* the engine takes exponential time.
func compileGoPattern(pattern string, work *int) (automaton, bool) {
	if len(pattern) > maxPatternBytes || *work < 0 {
		return nil, false
	}
	parsed, err := syntax.Parse(inGoSyntax(pattern), syntax.Perl)
	if err != nil {
		return nil, false
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, false
	}
	s := subsets{program: program, work: work, numbers: map[string]int{}}
	spans, ok := s.alphabet()
	if !ok {
		return nil, false
	}
	return s.build(spans)
}

// subsets makes a program deterministic: each state is a set of its instructions.
type subsets struct {
	program *syntax.Prog
	work    *int
	sets    []subset
	numbers map[string]int
}

type subset struct {
	// readers are the instructions that wait for a character.
	readers []uint32
	// found holds once the pattern has matched, whatever follows; foundAtEnd if the text ends here.
	found, foundAtEnd bool
}

// alphabet returns spans within which the program tells no characters apart.
func (s *subsets) alphabet() ([]span, bool) {
	var starts []rune
	for _, inst := range s.program.Inst {
		*s.work -= 1 + len(inst.Rune)
		switch {
		case *s.work < 0, inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0:
			return nil, false
		case len(inst.Rune) == 1:
			char := inst.Rune[0]
			starts = append(starts, char, char+1)
			for other := unicode.SimpleFold(char); other != char; other = unicode.SimpleFold(other) {
				starts = append(starts, other, other+1)
			}
		default:
			for pair := range slices.Chunk(inst.Rune, 2) {
				starts = append(starts, pair[0], pair[1]+1)
			}
		}
	}
	return partition(starts), true
}

func (s *subsets) build(spans []span) (automaton, bool) {
	var a automaton
	s.number(nil, syntax.EmptyBeginText)
	for i := 0; i < len(s.sets); i++ {
		set := s.sets[i]
		if set.found {
			a = append(a, state{accepts: true, edges: []edge{{anyChar, i}}})
			continue
		}
		next := state{accepts: set.foundAtEnd}
		// Most spans move the same instructions on, as with the hundreds in \p{L}.
		targets := map[string]int{}
		for _, chars := range spans {
			if *s.work -= 1 + len(set.readers); len(s.sets) > maxStates || *s.work < 0 {
				return nil, false
			}
			var moved []uint32
			for _, reader := range set.readers {
				if inst := &s.program.Inst[reader]; inst.MatchRune(chars.first) {
					moved = append(moved, inst.Out)
				}
			}
			key := keyOf(moved)
			if _, known := targets[key]; !known {
				targets[key] = s.number(moved, 0)
			}
			next.add(chars, targets[key])
		}
		a = append(a, next)
	}
	return a, true
}

// number returns the state that holds the instructions. A match may also begin anywhere.
func (s *subsets) number(instructions []uint32, place syntax.EmptyOp) int {
	instructions = append(instructions, uint32(s.program.Start))
	var set subset
	set.readers, set.found = s.follow(instructions, place)
	_, set.foundAtEnd = s.follow(instructions, place|syntax.EmptyEndText)
	key := keyOf(set.readers)
	if set.found {
		key = "found"
	} else if set.foundAtEnd {
		key += "$$"
	}
	if _, known := s.numbers[key]; !known {
		s.numbers[key], s.sets = len(s.sets), append(s.sets, set)
	}
	return s.numbers[key]
}

// follow runs the instructions as far as they go without a character.
func (s *subsets) follow(instructions []uint32, place syntax.EmptyOp) (readers []uint32, found bool) {
	seen := map[uint32]bool{}
	for pending := slices.Clone(instructions); len(pending) > 0; pending = pending[1:] {
		at := pending[0]
		if *s.work -= 4; seen[at] {
			continue
		}
		seen[at] = true
		switch inst := &s.program.Inst[at]; inst.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^place == 0 {
				pending = append(pending, inst.Out)
			}
		case syntax.InstMatch:
			found = true
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			readers = append(readers, at)
		}
	}
	slices.Sort(readers)
	return readers, found
}

func keyOf(numbers []uint32) string {
	key := make([]byte, 0, 4*len(numbers))
	for _, number := range numbers {
		key = binary.LittleEndian.AppendUint32(key, number)
	}
	return string(key)
}
