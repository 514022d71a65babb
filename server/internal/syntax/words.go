package syntax

import (
	"regexp"
	"slices"
	"strings"
)

// Gap is the word for a little white space, or none.
const Gap = " "

const (
	whiteSpace = " \t\r\n"
	tagPattern = `<[^<>\s` + holes + `]+>|\[/?[A-Z_]+\]`
)

var (
	startsWithTag = regexp.MustCompile(`^\s*(?:` + tagPattern + `)`)
	word          = regexp.MustCompile(tagPattern + `|[\[\]{}(),` + holes + `]|<?[^\s<\[\]{}(),` + holes + `]+|<`)
	// A unit is what a comparison does not cut.
	unit = regexp.MustCompile(`(?s)` + tagPattern + `|(?:</?)?[\pL\pN_]+|.`)
	// markStart ends one byte into a mark: a line, or a tag that follows a tag or a space.
	markStart = regexp.MustCompile(`\n\s*\S|[> ]<`)
)

// Words cuts a pattern into literal words and holes. Models vary in white space, so there is a Gap between any two,
// except before a hole that the pattern has no space before.
func Words(pattern string) []string {
	var words []string
	end := 0
	for _, at := range word.FindAllStringIndex(pattern, -1) {
		next := pattern[at[0]:at[1]]
		if len(words) > 0 && (at[0] > end || !strings.Contains(holes, next)) {
			words = append(words, Gap)
		}
		words, end = append(words, next), at[1]
	}
	return words
}

// Distinctive reports whether a text is too unlike prose and code to be written by chance.
func Distinctive(text string) bool {
	text = strings.Join(strings.Fields(text), "")
	return len(strings.Trim(text, `[]{}(),:;"`)) >= 3 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz=") != ""
}

func trim(text string) string { return strings.Trim(text, whiteSpace) }

func sharedPrefix(a, b string) string { return strings.Join(shared(units(a), units(b)), "") }

func sharedSuffix(a, b string) string {
	x, y := units(a), units(b)
	slices.Reverse(x)
	slices.Reverse(y)
	return a[len(a)-len(strings.Join(shared(x, y), "")):]
}

func units(text string) []string { return unit.FindAllString(text, -1) }

func shared(a, b []string) []string {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// marks cuts a text into its lines, and those between their tags. A mark keeps the white space after it.
func marks(text string) []string {
	var cut []string
	for {
		at := markStart.FindStringIndex(text[len(text)-len(strings.TrimLeft(text, whiteSpace)):])
		if at == nil {
			return append(cut, text)
		}
		matched := text[:len(text)-len(strings.TrimLeft(text, whiteSpace))+at[1]]
		start := len(strings.ToValidUTF8(matched[:len(matched)-1], ""))
		cut, text = append(cut, text[:start]), text[start:]
	}
}

func firstMark(text string) string { return marks(text)[0] }

func lastMark(text string) string {
	all := marks(text)
	return all[len(all)-1]
}
