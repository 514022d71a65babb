package output

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"simmer/server/internal/syntax"
)

// A dialect writes values as JSON does, but for strings, keys and the words for true, false and null.
type dialect struct {
	quotes []string
	// escapes says that a backslash in a string is special.
	escapes    bool
	scalarEnds []string
}

var (
	// python includes JSON.
	python      = dialect{quotes: []string{`"`, "'"}, escapes: true, scalarEnds: []string{",", "]", "}", ")", "<", "\n"}}
	pythonWords = map[string]string{"True": "true", "False": "false", "None": "null"}
)

const maxNesting = 64

// converter streams a value in a dialect as compact JSON.
type converter struct {
	*input
	dialect
	emit func(string)
	// keys are those that the schema names.
	keys []string
}

// pythonToJSON converts a whole text.
func pythonToJSON(text string) (string, bool) {
	var converted strings.Builder
	c := converter{input: &input{text: text + "\n"}, dialect: python, emit: func(fragment string) { converted.WriteString(fragment) }}
	ok := c.value(0)() == done && strings.Trim(c.rest(), whiteSpace) == ""
	return converted.String(), ok
}

func scalarToJSON(word string) (string, bool) {
	if converted, ok := pythonWords[word]; ok {
		return converted, true
	}
	return word, isJSON(word)
}

func (c converter) put(text string) step { return do(func() { c.emit(text) }) }

func (c converter) value(depth int) step {
	if depth > maxNesting {
		return fail
	}
	element := func() step { return c.value(depth + 1) }
	member := func() step { return sequence(c.key(), c.expect(":"), c.put(":"), element()) }
	return c.choose(append(c.onQuote(c.jsonQuoted),
		on("[", c.put("["), c.items("]", element)),
		on("{", c.put("{"), c.items("}", member)),
		otherwise(c.label(c.scalar, c.scalarEnds...)))...)
}

func (c converter) scalar(word string) bool {
	converted, ok := scalarToJSON(word)
	if ok {
		c.emit(converted)
	}
	return ok
}

func (c converter) key() step {
	bare := func(key string) bool { c.emit(quote(key)); return key != "" }
	return c.choose(append(c.onQuote(c.jsonQuoted), otherwise(c.name(c.keys, bare, ":", "}")))...)
}

func (c converter) items(closing string, item func() step) step {
	separator := ""
	return sequence(c.list(closing, func() step {
		c.emit(separator)
		separator = ","
		return item()
	}), c.put(closing))
}

func (c converter) onQuote(read func(mark string) step) []branch {
	var branches []branch
	for _, mark := range c.quotes {
		branches = append(branches, on(mark, later(func() step { return read(mark) })))
	}
	return branches
}

func (c converter) jsonQuoted(mark string) step {
	return sequence(c.put(`"`), c.quoted(func(text string) { emitEscaped(c.emit, text) }, mark, mark), c.put(`"`))
}

// quoted streams the meaning of a string, and reads its closing mark. Each of the ends begins with that mark.
func (c converter) quoted(sink func(string), mark string, ends ...string) step {
	if c.escapes {
		ends = append(ends, `\`)
	}
	escape := func() status { return c.escape(sink) }
	return repeat(func() step {
		return sequence(c.until(sink, ends...), c.chooseHere(on(mark, leave), on(`\`, escape)))
	})
}

var (
	shortEscapes = map[byte]string{'n': "\n", 't': "\t", 'r': "\r", 'b': "\b", 'f': "\f", '\\': `\`, '/': "/", '"': `"`, '\'': "'"}
	hexDigits    = map[byte]int{'x': 2, 'u': 4, 'U': 8}
)

// escape reads what follows a backslash. As in Python, one that escapes nothing stands for itself.
func (c converter) escape(sink func(string)) status {
	rest := c.rest()
	if rest == "" {
		return waiting
	}
	meaning, length := `\`, 0
	if short, ok := shortEscapes[rest[0]]; ok {
		meaning, length = short, 1
	} else if digits := hexDigits[rest[0]]; digits > 0 {
		code, result := hexAfter(rest, rest[:1], digits)
		if result == done {
			meaning, length = string(code), 1+digits
		}
		if result == done && utf16.IsSurrogate(code) {
			var low rune
			low, result = hexAfter(rest[length:], `\u`, 4)
			if pair := utf16.DecodeRune(code, low); pair != unicode.ReplacementChar {
				meaning, length = string(pair), length+len(`\u0000`)
			}
		}
		if result == waiting {
			return waiting
		}
	}
	sink(meaning)
	c.at += length
	return done
}

// hexAfter reads a prefix and a number of hexadecimal digits at the start of text.
func hexAfter(text, prefix string, digits int) (rune, status) {
	if strings.HasPrefix(prefix, text) {
		return 0, waiting
	}
	text, found := strings.CutPrefix(text, prefix)
	code, err := strconv.ParseUint(text[:min(digits, len(text))], 16, 32)
	switch {
	case !found || err != nil:
		return 0, failed
	case len(text) < digits:
		return 0, waiting
	}
	return rune(code), done
}

// argument is value, but the parameter's types overrule how a scalar is written. One of following comes after it.
func (c converter) argument(types syntax.Types, following []string) step {
	quoted := func(mark string) step {
		if types.Has(syntax.String) {
			types = syntax.String
		}
		ends := []string{mark}
		if mark == "'" {
			// Templates put single quotes around an argument without escaping the ones in it.
			ends = nil
			for _, next := range following {
				ends = append(ends, mark+next)
			}
		}
		value := &textValue{types: types, emit: c.emit}
		return sequence(c.quoted(value.write, mark, ends...), value.end)
	}
	bare := func(word string) bool {
		if converted, _ := scalarToJSON(word); types == syntax.String && word != "" && converted != "null" {
			word = quote(word)
		}
		return c.scalar(word)
	}
	return c.choose(append(c.onQuote(quoted),
		before("[", c.value(0)), before("{", c.value(0)), otherwise(c.label(bare, c.scalarEnds...)))...)
}
