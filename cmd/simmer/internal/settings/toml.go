package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// TOML sets each value of settings, whose keys must be bare ones. Encoding a document anew would lose its comments and
// order, so the text is edited at the places that the parser reports.
func TOML(text, settings string) (string, error) {
	if err := checkTOML(text); err != nil {
		return "", fmt.Errorf("it is not valid TOML: %w", err)
	}
	for _, setting := range outline(settings) {
		if setting.kind == unstable.Table || setting.kind == unstable.InlineTable {
			continue
		}
		text = setTOML(text, setting, settings[setting.start:setting.end])
		if checkTOML(text) != nil {
			return "", fmt.Errorf("%s cannot be set, since the file uses a part of that name for something else", dotted(setting.path))
		}
	}
	return text, nil
}

func checkTOML(text string) error {
	err := toml.Unmarshal([]byte(text), new(map[string]any))
	if fault, hasPosition := errors.AsType[*toml.DecodeError](err); hasPosition {
		line, _ := fault.Position()
		return fmt.Errorf("line %d: %w", line, err)
	}
	return err
}

// An entry is a table's header, or a key with its value.
type entry struct {
	// kind is that of the header, or of the value.
	kind unstable.Kind
	path []string
	// table is the path of the header above, or of the header itself.
	table    []string
	isInline bool
	// start and end are the offsets of the value, or of the header's last key.
	start, end int
}

func (e entry) isHeader() bool { return e.kind == unstable.Table || e.kind == unstable.ArrayTable }

// outline lists the entries of valid TOML in their order, with those of inline tables.
func outline(text string) (entries []entry) {
	var parser unstable.Parser
	var table []string
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			entries = append(entries, keyValueEntries(text, node, table, table)...)
		} else {
			var end int
			table, end = keyOf(node)
			entries = append(entries, entry{kind: node.Kind, path: table, table: table, start: end, end: end})
		}
	}
	return entries
}

func keyValueEntries(text string, node *unstable.Node, table, parent []string) []entry {
	key, keyEnd := keyOf(node)
	own := entry{
		kind: node.Value().Kind, path: slices.Concat(parent, key), table: table, isInline: len(parent) > len(table),
		start: len(text) - len(strings.TrimLeft(text[keyEnd:], " \t=")), end: int(node.Raw.Offset + node.Raw.Length),
	}
	entries := []entry{own}
	for members := node.Value().Children(); own.kind == unstable.InlineTable && members.Next(); {
		entries = append(entries, keyValueEntries(text, members.Node(), table, own.path)...)
	}
	return entries
}

func keyOf(node *unstable.Node) (path []string, end int) {
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		path, end = append(path, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	return path, end
}

func setTOML(text string, setting entry, value string) string {
	entries := outline(text)
	assignment := func(parent []string) string { return dotted(setting.path[len(parent):]) + " = " + value }
	if old, found := lastEntry(entries, func(e entry) bool { return !e.isHeader() && slices.Equal(e.path, setting.path) }); found {
		return text[:old.start] + value + text[old.end:]
	}
	// An inline table is closed to keys from outside its braces.
	if inline, found := lastEntry(entries, func(e entry) bool { return e.kind == unstable.InlineTable && isWithin(setting.path, e.path) }); found {
		return addToInlineTable(text, entries, inline, assignment(inline.path))
	}
	if neighbour, found := neighbourOf(entries, setting); found {
		return insert(text, endOfLine(text, neighbour.end), "\n"+assignment(neighbour.table))
	}
	if len(setting.table) == 0 {
		return insert(text, endOfPreamble(text, entries), assignment(nil)+"\n\n")
	}
	return strings.TrimRight(text, "\n") + "\n\n[" + dotted(setting.table) + "]\n" + assignment(setting.table) + "\n"
}

func addToInlineTable(text string, entries []entry, inline entry, assignment string) string {
	at, separator := inline.start+len("{"), ""
	for _, member := range entries {
		if member.start > inline.start && member.end < inline.end {
			at, separator = max(at, member.end), ", "
		}
	}
	return insert(text, at, separator+assignment)
}

// neighbourOf returns the last line of the innermost table that can take the setting: one that has a header, or else
// one that dotted keys have made. Without one, the setting needs a new header.
func neighbourOf(entries []entry, setting entry) (entry, bool) {
	for depth := len(setting.path) - 1; depth >= len(setting.table); depth-- {
		parent := setting.path[:depth]
		if e, found := lastEntry(entries, func(e entry) bool { return !e.isInline && isWithin(e.path, parent) && isWithin(parent, e.table) }); found {
			return e, true
		}
	}
	return entry{}, false
}

// endOfPreamble is where the first key of a file that has none at its top goes: before the comments of its first table.
func endOfPreamble(text string, entries []entry) int {
	if len(entries) > 0 {
		text = text[:entries[0].start]
	}
	if blank := strings.LastIndex(text, "\n\n"); blank >= 0 {
		return blank + 2
	}
	return 0
}

func lastEntry(entries []entry, matches func(entry) bool) (entry, bool) {
	for _, e := range slices.Backward(entries) {
		if matches(e) {
			return e, true
		}
	}
	return entry{}, false
}

func isWithin(path, parent []string) bool {
	return len(path) >= len(parent) && slices.Equal(path[:len(parent)], parent)
}

func dotted(path []string) string { return strings.Join(path, ".") }

func insert(text string, at int, added string) string { return text[:at] + added + text[at:] }

func endOfLine(text string, from int) int {
	line, _, _ := strings.Cut(text[from:], "\n")
	return from + len(strings.TrimSuffix(line, "\r"))
}
