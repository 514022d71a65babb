package doctor

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Request is a request body from a file.
type Request struct {
	place, route, body string
	// problem, if set, is why it cannot be analysed.
	problem string
}

// Parts returns where the file has the request, and its route and body, or else why it has none.
func (r Request) Parts() (place, route, body, problem string) {
	return r.place, r.route, r.body, printable(r.problem)
}

// record is a value in a file, or the problem with what should have been one.
type record struct {
	offset        int
	text, problem string
}

// ReadRequests finds the request bodies in a JSON or JSON Lines file.
func ReadRequests(data []byte) ([]Request, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	if err != nil {
		return nil, fmt.Errorf("line %d is not UTF-8: save the file as UTF-8", 1+bytes.Count(data, []byte("\n")))
	}
	text := string(data)
	records, err := split(text)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, errors.New("there are no requests in it")
	}
	requests := make([]Request, len(records))
	for i, place := range places(text, records) {
		r := &requests[i]
		if r.place, r.problem = place, records[i].problem; r.problem == "" {
			r.route, r.body, r.problem = unwrap(gjson.Parse(records[i].text))
		}
	}
	return requests, nil
}

var (
	arrayStart = regexp.MustCompile(`^\[\s*\{`)
	// nextStart finds a line that begins a body or an array of them. Those inside another are indented.
	nextStart = regexp.MustCompile(`\n(\[\s*)?\{`)
)

// split cuts text into its top-level values, and lists into their items.
func split(text string) ([]record, error) {
	var records []record
	for at := 0; ; {
		// Files that were joined have a byte-order mark each.
		if at = len(text) - len(strings.TrimLeft(text[at:], " \t\r\n,\ufeff")); at == len(text) {
			return records, nil
		}
		// The server takes both of these from clients.
		decoder := jsontext.NewDecoder(strings.NewReader(text[at:]), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		value, err := decoder.ReadValue()
		if err == nil && (text[at] == '{' || text[at] == '[' || text[at] == '"') {
			records = append(records, items(text[at:at+len(value)], at)...)
			at += len(value)
			continue
		}
		if arrayStart.MatchString(text[at:]) {
			broken := describeBreak(text, at, len(text), err)
			return nil, fmt.Errorf("%s: %s", places(text, []record{broken})[0], printable(broken.problem))
		}
		// A line that was cut short costs only itself.
		next := len(text)
		if found := nextStart.FindStringIndex(text[at:]); found != nil {
			next = at + found[0] + 1
		}
		broken := describeBreak(text, at, next, err)
		if lines := 1 + strings.Count(strings.TrimSpace(text[at:next]), "\n"); lines > 1 {
			broken.problem += fmt.Sprintf(" (%d lines skipped)", lines)
		}
		records, at = append(records, broken), next
	}
}

// items returns the members of an array or of a batch's "requests", or else the value itself.
func items(value string, offset int) []record {
	list := gjson.Parse(value)
	if list.IsObject() {
		list = list.Get("requests")
	}
	if !list.IsArray() {
		return []record{{offset: offset, text: value}}
	}
	var records []record
	list.ForEach(func(_, item gjson.Result) bool {
		records = append(records, record{offset: offset + item.Index, text: item.Raw})
		return true
	})
	return records
}

// describeBreak says what is wrong with text[from:to], and where.
func describeBreak(text string, from, to int, err error) record {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || text[from] != '{' && !arrayStart.MatchString(text[from:]) {
		return record{offset: from, problem: "not a JSON object"}
	}
	at := from + int(syntax.ByteOffset)
	if errors.Is(err, io.ErrUnexpectedEOF) || at >= from+len(strings.TrimSpace(text[from:to])) {
		return record{offset: from, problem: "the JSON that starts here is cut short"}
	}
	column := 1 + len([]rune(text[strings.LastIndexByte(text[:at], '\n')+1:at]))
	return record{offset: at, problem: fmt.Sprintf("not valid JSON at column %d: %v", column, syntax.Err)}
}

// places names each record by its line, and by its position too if it shares the line.
func places(text string, records []record) []string {
	lines, sharers := make([]int, len(records)), map[int]int{}
	line, counted := 1, 0
	for i, r := range records {
		line, counted = line+strings.Count(text[counted:r.offset], "\n"), r.offset
		lines[i] = line
		sharers[line]++
	}
	names, seen := make([]string, len(records)), map[int]int{}
	for i, line := range lines {
		names[i] = fmt.Sprintf("line %d", line)
		if seen[line]++; sharers[line] > 1 {
			names[i] += fmt.Sprintf(" (item %d)", seen[line])
		}
	}
	return names
}
