package flags

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

// decodeFile reads a file as editors save it: in UTF-8, or in UTF-16 with a byte order mark.
func decodeFile(name string) (string, error) {
	data, err := os.ReadFile(ExpandHome(name))
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return "", err
	}
	for i, line := range splitLines(string(data)) {
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return "", fmt.Errorf("line %d: is not UTF-8 text: save the file as UTF-8", i+1)
		}
	}
	return string(data), nil
}

// ReadText is decodeFile for a file that must not be empty.
func ReadText(name string) (string, error) {
	content, err := decodeFile(name)
	if err == nil && strings.TrimSpace(content) == "" {
		err = errors.New("the file is empty")
	}
	return content, err
}

// fromFile gives set the text of the file that the flag names.
func fromFile(set setter) setter {
	return func(c *Config, value string) error {
		content, err := ReadText(value)
		if err != nil {
			return err
		}
		return set(c, content)
	}
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

func splitLines(text string) []string { return lineEnd.Split(text, -1) }

// closingQuotes has the curly ones too, which word processors put in.
var closingQuotes = map[rune]string{'"': `"`, '\'': "'", '`': "`", '“': "”", '‘': "’"}

// cutOpeningQuote returns the text after a first quote, and the quote that would close it, or "" if there is none.
func cutOpeningQuote(text string) (rest, closing string) {
	first, size := utf8.DecodeRuneInString(text)
	if closing = closingQuotes[first]; closing == "" {
		return text, ""
	}
	return text[size:], closing
}

// checkJSON names the line of the first fault.
func checkJSON(text string) error {
	err := json.Unmarshal([]byte(text), new(jsontext.Value))
	if fault, isSyntax := errors.AsType[*jsontext.SyntacticError](err); isSyntax {
		line := 1 + strings.Count(text[:fault.ByteOffset], "\n")
		return fmt.Errorf("line %d: must be valid JSON: %w", line, fault.Err)
	}
	return err
}

// ReadInput reads a file, or standard input for -, and returns what to call it.
func ReadInput(path string, stdin io.Reader) (name string, data []byte, err error) {
	if path == "-" {
		data, err = io.ReadAll(stdin)
		return "standard input", data, err
	}
	data, err = os.ReadFile(ExpandHome(path))
	return path, data, err
}

func HasExtension(name string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}
