package grammar

import (
	"encoding/json/jsontext"
	"fmt"
	"unicode"
)

const (
	// maxLength is the largest minLength or maxLength that is enforced.
	maxLength = 4096
	// The steps that one string's patterns, and all those of a grammar, may take to compile.
	maxPatternWork    = 2 << 20
	maxAllPatternWork = 16 << 20
)

const (
	leapYear    = `(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`
	datePattern = `(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29)`
	hourMinute  = `([01]\d|2[0-3]):[0-5]\d`
	timePattern = hourMinute + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + hourMinute + `)`
)

var formatPatterns = map[string]string{
	"date":      `^` + datePattern + `$`,
	"time":      `^` + timePattern + `$`,
	"date-time": `^` + datePattern + `T` + timePattern + `$`,
	"uuid":      `^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`,
}

const quote = `"\""`

// stringOfLength returns a rule for a JSON string of any characters.
func (b *Builder) stringOfLength(length counts) string {
	// A surrogate comes only in a pair, which counts as one character.
	hex := b.Rule("hex", `[0-9a-fA-F]`)
	code := b.Rule("code", either(
		sequence(`[0-9a-cA-CefEF]`, hex, hex, hex),
		sequence(`[dD] [0-7]`, hex, hex),
		sequence(`[dD] [89abAB]`, hex, hex, `"\\u" [dD] [c-fC-F]`, hex, hex)))
	char := b.Rule("char", `[^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" `+code+`)`)
	return b.Rule("string", sequence(quote, b.repeat(char, length.least, length.most), quote))
}

// stringMatching returns a rule for a JSON string in which all the patterns are found, or "" if there is none.
// It enforces as many as it can afford, and then the length; ok reports whether it enforces any.
func (b *Builder) stringMatching(patterns []string, length counts) (rule string, ok bool) {
	key := fmt.Sprintf("%q %v", patterns, length)
	if rule, known := b.automatonRules[key]; known {
		return rule, true
	}
	all, ok := b.automatonOf(func(work *int) (all automaton, ok bool) {
		narrow := func(a automaton) {
			if all == nil {
				all = a
			} else if both, ok := all.intersect(a, work); ok {
				all = both
			}
		}
		for _, pattern := range patterns {
			if a, ok := compilePattern(pattern, work); ok {
				narrow(a)
			}
		}
		if all == nil {
			return nil, false
		}
		narrow(ofLength(length))
		return all, true
	})
	if !ok {
		return "", false
	}
	b.automatonRules[key] = b.stringIn(all)
	return b.automatonRules[key], true
}

// automatonOf runs build with the work that one automaton may take.
func (b *Builder) automatonOf(build func(work *int) (automaton, bool)) (automaton, bool) {
	granted := min(maxPatternWork, maxAllPatternWork-b.patternWork)
	work := granted
	defer func() { b.patternWork += granted - work }()
	return build(&work)
}

// stringIn returns a rule for a JSON string whose text a accepts, or "" if there is none.
func (b *Builder) stringIn(a automaton) string {
	text := b.automaton("s", a, b.escaped)
	if text == "" {
		return ""
	}
	return b.Rule("string", sequence(quote, text, quote))
}

var (
	plainChars   = charset{{' ', '"' - 1}, {'"' + 1, '\\' - 1}, {'\\' + 1, unicode.MaxRune}}
	escapedChars = charset{{0, ' ' - 1}, {'"', '"'}, {'\\', '\\'}}
)

// escaped returns a rule for one of the characters inside a JSON string, in its shortest spelling.
func (b *Builder) escaped(chars charset) string {
	var alternatives, escapes []string
	if plain := chars.intersect(plainChars); len(plain) > 0 {
		alternatives = append(alternatives, plain.class())
	}
	for _, s := range chars.intersect(escapedChars) {
		for char := s.first; char <= s.last; char++ {
			quoted := quoted(string(char))
			escapes = append(escapes, quoted[1:len(quoted)-1])
		}
	}
	if len(escapes) > 0 {
		alternatives = append(alternatives, b.OneOf(escapes...))
	}
	return b.named("c", either(alternatives...))
}

// quoted returns text as a JSON string.
func quoted(text string) string {
	// The only error is for invalid UTF-8, which is replaced.
	json, _ := jsontext.AppendQuote(nil, text)
	return string(json)
}
