package grammar

import "strings"

// compilePattern accepts the texts in which pattern is found. Beyond Go's syntax, it takes lookaheads
// right after a leading ^, as in Zod's pattern for an email address and Pydantic's for a decimal.
func compilePattern(pattern string, work *int) (automaton, bool) {
	negative := strings.HasPrefix(pattern, "^(?!")
	if !negative && !strings.HasPrefix(pattern, "^(?=") || len(pattern) > maxPatternBytes {
		return compileGoPattern(pattern, work)
	}
	inside := pattern[len("^(?!"):]
	end := indexOutsideGroups(inside, ')')
	if end < 0 {
		return nil, false
	}
	rest := inside[end+1:]
	// Under a quantifier, or in only one alternative, the lookahead would not hold for every match.
	if strings.IndexAny(rest, "*+?{") == 0 || indexOutsideGroups(rest, '|') >= 0 {
		return nil, false
	}
	ahead, ok := compileGoPattern("^(?:"+inside[:end]+")", work)
	if !ok {
		return nil, false
	}
	if negative {
		ahead = ahead.complement()
	}
	if a, ok := compilePattern("^"+rest, work); ok {
		return a.intersect(ahead, work)
	}
	return nil, false
}

// indexOutsideGroups finds an operator that is not escaped, and in no group or class. It returns -1 if there is none.
func indexOutsideGroups(pattern string, operator byte) int {
	depth, inClass := 0, false
	for i := 0; i < len(pattern); i++ {
		switch char := pattern[i]; {
		case char == '\\':
			i++
		case inClass || char == '[':
			inClass = char != ']'
		case char == operator && depth == 0:
			return i
		case char == '(':
			depth++
		case char == ')':
			depth--
		}
	}
	return -1
}
