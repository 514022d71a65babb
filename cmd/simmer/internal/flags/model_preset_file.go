package flags

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// The INI library keeps neither line numbers nor the order of repeated keys, and its errors quote the line, which may
// hold a token. So presets are parsed here.

var (
	sectionLine = regexp.MustCompile(`^\[\s*(\S.*?)\s*\]\s*([;#].*)?$`)
	keyLine     = regexp.MustCompile(`^"?([\w.-]+)"?[\s\p{Zs}]*=(.*)`)
	// valueComment spares a mark that begins a value, as in the stop string "### User:".
	valueComment = regexp.MustCompile(`^[;#]\s.*|[\s\p{Zs}][;#].*`)
	quotedArray  = regexp.MustCompile(`^\[\s*["'].*\]$`)
	quoteEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

// readPresets returns the keys of each section.
func readPresets(file string) (presets map[string]preset, err error) {
	content, err := decodeFile(file)
	if err == nil {
		presets, err = parsePresets(content)
	}
	if err != nil {
		return nil, fmt.Errorf("--models-preset: %w", err)
	}
	return presets, nil
}

func parsePresets(content string) (map[string]preset, error) {
	presets, section := map[string]preset{}, ""
	lines := splitLines(content)
	for i := 0; i < len(lines); i++ {
		// Where files were joined, a byte order mark begins the next one.
		line := strings.TrimSpace(strings.TrimPrefix(lines[i], byteOrderMark))
		header, key := sectionLine.FindStringSubmatch(line), keyLine.FindStringSubmatch(line)
		switch {
		case line == "" || line[0] == ';' || line[0] == '#' || key != nil && strings.EqualFold(key[1], "version"):
		case strings.Contains(line, byteOrderMark):
			return nil, fmt.Errorf("line %d: has a byte order mark: where two files were joined, add a line break", i+1)
		case header != nil:
			section = strings.Trim(header[1], `"'`)
			presets[section] = append(preset{}, presets[section]...)
		case key == nil:
			return nil, fmt.Errorf("line %d: must be [section], key = value, or a comment that begins with ; or #", i+1)
		case section == "" || section == "DEFAULT":
			return nil, fmt.Errorf("line %d: %s stands before the first model's section: keys for all models go under [*]", i+1, key[1])
		default:
			value, linesTaken, err := readPresetValue(strings.TrimSpace(key[2]), lines[i+1:])
			if err != nil {
				return nil, fmt.Errorf("line %d: the value of %s %w", i+1, key[1], err)
			}
			presets[section] = append(presets[section], presetKey{key[1], value})
			i += linesTaken
		}
	}
	return presets, nil
}

// readPresetValue removes a comment, and the quotes around a whole value. Only """ and ` may go on into the next lines.
func readPresetValue(text string, next []string) (value string, linesTaken int, err error) {
	bare := strings.TrimSpace(valueComment.ReplaceAllString(text, ""))
	inside, closing := cutOpeningQuote(text)
	if rest, isTriple := strings.CutPrefix(text, `"""`); isTriple {
		inside, closing = rest, `"""`
	}
	switch {
	case quotedArray.MatchString(bare):
		return "", 0, errors.New("is in brackets: write a list as a, b")
	case closing == "" || len(text) == 1: // a lone quote means itself
		return bare, 0, nil
	}
	for (closing == `"""` || closing == "`") && !strings.Contains(inside, closing) && linesTaken < len(next) {
		inside += "\n" + next[linesTaken]
		linesTaken++
	}
	value, after, isClosed := cutAtClosingQuote(inside, closing)
	switch after = strings.TrimLeftFunc(after, unicode.IsSpace); {
	case !isClosed:
		return "", 0, errors.New("has no closing quote")
	case after == "" || after[0] == ';' || after[0] == '#':
		return value, linesTaken, nil
	case after[0] == ',' && closing == `"`:
		return bare, 0, nil // a list, whose items have quotes of their own
	}
	return "", 0, errors.New("goes on after its closing quote: put all of it in quotes of another kind")
}

var doubleQuotedRest = regexp.MustCompile(`^((?:[^"\\]|\\.)*)"(.*)`)

// cutAtClosingQuote reads \" and \\ within double quotes as a shell does, and leaves other backslashes to the flag.
func cutAtClosingQuote(inside, closing string) (value, after string, isClosed bool) {
	if closing != `"` {
		return strings.Cut(inside, closing)
	}
	parts := doubleQuotedRest.FindStringSubmatch(inside)
	if parts == nil {
		return "", "", false
	}
	return quoteEscapes.Replace(parts[1]), parts[2], true
}
