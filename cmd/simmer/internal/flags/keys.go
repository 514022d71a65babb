package flags

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A line of a key file that can be read in two ways is refused, since a wrong guess would turn a heading, a name or
// a part of a password into a key. No message holds any of the line.

// addKeys refuses a variable's name, which arrives as typed from single quotes, a container's arguments or its env file.
func addKeys(c *Config, value string) error {
	if slices.ContainsFunc(splitList(value), variableReference.MatchString) {
		return errUnexpanded
	}
	c.Keys.given = append(c.Keys.given, splitList(value)...)
	return list(func(c *Config) *[]string { return &c.Server.APIKeys })(c, value)
}

func readKeyLines(content string) (all []string, err error) {
	for i, line := range splitLines(content) {
		// Where files were joined, a byte order mark begins the next one, even in the middle of a line.
		for part := range strings.SplitSeq(line, byteOrderMark) {
			part = strings.TrimSpace(part)
			keys, err := readKeyLine(part)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", i+1, err)
			}
			all = append(all, keys...)
		}
	}
	if len(all) == 0 {
		return nil, errWouldBeOpen
	}
	return all, nil
}

var (
	keyComment = regexp.MustCompile(`(^|[\s\p{Zs}])(#|(;+|//+)(\s|$)).*|[\s\p{Zs}](;|//).*`)
	// keyDecoration is a section's name, or a line without a letter or digit, such as a rule.
	keyDecoration = regexp.MustCompile(`^(\[[\pL\pN_ .-]*\]|[^\pL\pN"']*)$`)
	// keyAssignment is a line of a .env file that is about keys.
	keyAssignment = regexp.MustCompile(`^(?:export\s+)?((?:[A-Z0-9]+_)*(?:API)?KEYS?(?:_[A-Z0-9]+|\d+)*|(?i:api[_-]?keys?))\s*=\s*(.*)`)
	// otherAssignment does not match base64, which has = only at its end.
	otherAssignment = regexp.MustCompile(`^(export\s+)?[\pL_]+\d*([_.-]\pL*\d*)*\s*(=\s*[^=]|:\s)`)
	emptyAssignment = regexp.MustCompile(`^[A-Z][A-Z_]*\d?\s*=$`)
	// variableReference is what a shell would have replaced. As a key, anyone could guess it.
	variableReference = regexp.MustCompile(`^\$([A-Z][A-Z_]+\d?|\{\w+(:?-.*)?\}|\(\w+ .*\)|\([A-Z][A-Z_\d]+\))$`)
	// generatedPassword has symbols that show its commas and quotes to be a part of it.
	generatedPassword = regexp.MustCompile(`^\S*[!#$%&*?@^|\\()<>]\S*$`)

	errNoKey      = errors.New("has a name or quotes, but no key")
	errUnexpanded = errors.New("names a variable or a command, which is not expanded: write the key itself")
)

// unclearKeys are the forms of a line that are unlikely to be meant as one key.
var unclearKeys = []struct {
	form  *regexp.Regexp
	cause string
}{
	{regexp.MustCompile("^```|:$|(?i)\\skeys$|^keys\\s"), "looks like a heading: begin it with #"},
	{regexp.MustCompile("^[\"'`“‘]|[\"'`”’][\\]},]*$"), "has a quote that does not enclose a key: put only the key in quotes"},
	{regexp.MustCompile(`,`), "has a comma: put each key on a line of its own"},
	{regexp.MustCompile(`;`), "has a semicolon: put each key on a line of its own, and a space before a comment"},
	{regexp.MustCompile(`\t|(^|\s)[^\pL\pN\s]+\s|^\d+[.)]\s|\s[(\[]|^(?i:bearer)\s`), "has more than a key: leave the rest out, or put it after a #"},
	{regexp.MustCompile(` `), "has several words: put a # before a heading or a name"},
}

func readKeyLine(line string) ([]string, error) {
	assignment := keyAssignment.FindStringSubmatch(line)
	if assignment == nil {
		return readKeys(line)
	}
	name, value := assignment[1], assignment[2]
	keys, isQuoted := readQuotedKeys(value)
	if !isQuoted {
		keys = []string{withoutKeyComment(value)}
	}
	switch {
	case slices.Contains(keys, "") || keys[0] == "=":
		return nil, errNoKey
	case slices.ContainsFunc(keys, variableReference.MatchString):
		return nil, errUnexpanded
	case name == "LLAMA_API_KEY" && len(keys) == 1 && (isQuoted || !strings.ContainsAny(keys[0], "\"' \t")):
		return splitList(keys[0]), nil // as in the variable
	case isQuoted:
		return keys, checkVisible(keys...)
	}
	return keys, checkBareKey(keys[0])
}

func readKeys(line string) ([]string, error) {
	if keys, isQuoted := readQuotedKeys(line); isQuoted {
		if slices.Contains(keys, "") {
			return nil, errNoKey
		}
		return keys, checkVisible(keys...)
	}
	switch key := withoutKeyComment(line); {
	case keyDecoration.MatchString(key):
		return nil, nil
	case emptyAssignment.MatchString(key) && !isBase64(key):
		return nil, errNoKey
	case variableReference.MatchString(key):
		return nil, errUnexpanded
	case otherAssignment.MatchString(key):
		return nil, unclearKey("looks like NAME=key: leave the name out, or put it after a #")
	default:
		return []string{key}, checkBareKey(key)
	}
}

func withoutKeyComment(line string) string {
	return strings.TrimSpace(keyComment.ReplaceAllString(line, ""))
}

var afterQuotedKeys = regexp.MustCompile(`^\]?\s*(#|;\s|;$|//|$)`)

// readQuotedKeys reads one key in quotes, or a list of such, which may be a JSON array.
func readQuotedKeys(line string) (keys []string, isQuoted bool) {
	rest := strings.TrimPrefix(line, "[")
	for {
		inside, closing := cutOpeningQuote(strings.TrimSpace(rest))
		key, after, isClosed := strings.Cut(inside, closing)
		if closing == "" || !isClosed {
			return nil, false
		}
		keys = append(keys, strings.TrimSpace(key))
		var hasComma bool
		rest, hasComma = strings.CutPrefix(strings.TrimSpace(after), ",")
		if afterQuotedKeys.MatchString(strings.TrimSpace(rest)) || withoutKeyComment(after) == "" {
			return keys, true
		}
		if !hasComma {
			return nil, false
		}
	}
}

func checkBareKey(key string) error {
	// One in 4,096 keys in base64 begins with //.
	if strings.HasPrefix(key, ";") || strings.HasPrefix(key, "//") && (len(key) < 20 || !isBase64(key)) {
		return unclearKey("may be a comment or a key: put a space after a comment's mark")
	}
	for _, unclear := range unclearKeys {
		if unclear.form.MatchString(key) && !generatedPassword.MatchString(key) {
			return unclearKey(unclear.cause)
		}
	}
	return checkVisible(key)
}

func unclearKey(cause string) error {
	return errors.New(cause + "; if all of it is one key, put it in quotes")
}

func checkVisible(keys ...string) error {
	if strings.ContainsFunc(strings.Join(keys, ""), func(r rune) bool { return !unicode.IsPrint(r) }) {
		return errors.New("has an invisible character: type the key again")
	}
	return nil
}

// isBase64 is false of a short word such as BOB=, which would decode by chance.
func isBase64(key string) bool {
	_, err := base64.StdEncoding.DecodeString(key)
	return err == nil && len(key) >= 8
}
