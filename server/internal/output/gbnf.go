package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"simmer/server/internal/grammar"
	"simmer/server/internal/syntax"
)

func all(parts ...string) string   { return strings.Join(parts, " ") }
func maybe(parts ...string) string { return "(" + all(parts...) + ")?" }
func many(parts ...string) string  { return "(" + all(parts...) + ")*" }

// either leaves out empty alternatives, and is empty if all are.
func either(alternatives ...string) string {
	alternatives = slices.DeleteFunc(slices.Clone(alternatives), func(a string) bool { return a == "" })
	if len(alternatives) == 0 {
		return ""
	}
	return "(" + strings.Join(alternatives, " | ") + ")"
}

// notStartingWith matches text that is not empty and begins with none of the prefixes.
// The first character that rules them all out is not in the class banned, and rest follows it.
func (r *rules) notStartingWith(prefixes []string, banned, rest string) string {
	tails := map[rune][]string{}
	for _, prefix := range prefixes {
		first, size := utf8.DecodeRuneInString(prefix)
		tails[first] = append(tails[first], prefix[size:])
	}
	var alternatives []string
	taken := banned
	for _, first := range slices.Sorted(maps.Keys(tails)) {
		taken += fmt.Sprintf(`\U%08X`, first)
		if !slices.Contains(tails[first], "") {
			alternatives = append(alternatives, all(grammar.Literal(string(first)), maybe(r.notStartingWith(tails[first], banned, rest))))
		}
	}
	// A rule for each character, since parentheses may nest only so deep.
	return r.Rule("other", either(append(alternatives, all("[^"+taken+"]", rest))...))
}

// pythonWordsRule matches Python's spellings of true, false and null, as far as the types allow them.
func pythonWordsRule(types syntax.Types) string {
	var words []string
	if types.Has(syntax.Boolean) {
		words = append(words, `"True"`, `"False"`)
	}
	if types.Has(syntax.Null) {
		words = append(words, `"None"`)
	}
	return either(words...)
}
