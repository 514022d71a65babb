package connect

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// quoted returns a string that JSON and TOML read alike.
// It escapes opening braces too, as OpenCode expands {env:NAME} and {file:PATH} before it parses its file.
func quoted(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			escaped.WriteString(`\` + string(r))
		case r == '{' || unicode.IsControl(r):
			fmt.Fprintf(&escaped, `\u%04x`, r)
		default:
			escaped.WriteRune(r)
		}
	}
	return `"` + escaped.String() + `"`
}

var plainShellWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// shellWord returns text as one word of a POSIX shell.
func shellWord(text string) string {
	if plainShellWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

var commandOrVariable = regexp.MustCompile(`^!|^[A-Z_][A-Z0-9_]*$`)

// piLiteral protects a key that Pi would run as a command, or look up as a variable, with a command that prints it.
func piLiteral(key string) string {
	if commandOrVariable.MatchString(key) {
		return "!printf %s " + shellWord(key)
	}
	return key
}
