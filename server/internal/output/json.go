package output

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// lenient admits all that JSON's syntax does, since a grammar cannot rule out a repeated key or half a surrogate pair.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func isJSON(text string) bool { return jsontext.Value(text).IsValid(lenient) }

func isObject(text string) bool { return isJSON(text) && gjson.Parse(text).IsObject() }

// canonical leaves a text that is not JSON as it is.
func canonical(text string) string {
	value := jsontext.Value(text)
	_ = value.Canonicalize(lenient)
	return string(value)
}

func quote(text string) string {
	// The only error is invalid UTF-8, which is replaced.
	quoted, _ := jsontext.AppendQuote(nil, text)
	return string(quoted)
}

// escapes has the spelling of each byte that a JSON string cannot hold as it is.
var escapes = func() (escapes [256]string) {
	for c := range rune(utf8.RuneSelf) {
		if quoted := quote(string(c)); len(quoted) > len(`"c"`) {
			escapes[c] = quoted[1 : len(quoted)-1]
		}
	}
	return escapes
}()

// emitEscaped turns a fragment of text into fragments of a JSON string.
func emitEscaped(emit func(string), text string) {
	text, plain := strings.ToValidUTF8(text, "\uFFFD"), 0
	for i := range len(text) {
		if escape := escapes[text[i]]; escape != "" {
			emit(text[plain:i])
			emit(escape)
			plain = i + 1
		}
	}
	emit(text[plain:])
}

// jsonScanner finds the end of a JSON value, or a byte that cannot be part of one.
type jsonScanner struct {
	depth             int
	inString, escaped bool
}

// scan returns how much of text belongs to the value.
func (s *jsonScanner) scan(text string) (int, status) {
	for i := range len(text) {
		switch c := text[i]; {
		case s.inString && c < ' ':
			return i, failed
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = c == '\\', c != '"'
			if !s.inString && s.depth == 0 {
				return i + 1, done
			}
		case c == '"':
			s.inString = true
		case c == '{' || c == '[':
			s.depth++
		case s.depth == 0 && strings.IndexByte(",}]"+whiteSpace, c) >= 0:
			return i, done
		case c == '}' || c == ']':
			if s.depth--; s.depth == 0 {
				return i + 1, done
			}
		case strings.IndexByte(",:+-.0123456789Eaeflnrstu"+whiteSpace, c) < 0:
			return i, failed
		}
	}
	return len(text), waiting
}

// jsonValue streams a value as it is written, and fails at the latest at its end if it is not valid.
func (in *input) jsonValue(sink func(string)) step {
	return sequence(in.skipSpace, later(func() step {
		var scanner jsonScanner
		start := in.at
		return func() status {
			length, result := scanner.scan(in.rest())
			sink(in.rest()[:length])
			in.at += length
			if result == done && !isJSON(in.text[start:in.at]) {
				return failed
			}
			return result
		}
	}))
}

func (in *input) jsonObject(sink func(string)) step {
	return in.choose(before("{", in.jsonValue(sink)))
}

func (in *input) jsonString(accept func(string) bool) step {
	var raw strings.Builder
	return in.choose(before(`"`,
		in.jsonValue(func(text string) { raw.WriteString(text) }),
		check(func() bool { return accept(gjson.Parse(raw.String()).Str) })))
}

// jsonArguments reads the arguments of the open call.
func (p *Parser) jsonArguments() step {
	return sequence(p.jsonObject(p.emitArguments), do(func() { p.call.closing = "" }), p.endArguments)
}
