package grammar

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"strconv"
	"strings"

	"simmer/server/internal/jsonvalue"
)

// node is a JSON value whose objects keep their order. Its methods take nil for a value that is absent.
type node struct {
	id  uint32
	raw jsontext.Value
	// text is the value of a string.
	text    string
	items   []*node
	names   []string
	members map[string]*node
}

var tolerant = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func parseNode(value jsontext.Value) (*node, error) {
	if !value.IsValid(tolerant...) {
		return nil, errors.New("the schema is not valid JSON")
	}
	return readNode(jsontext.NewDecoder(bytes.NewReader(value), tolerant...), value), nil
}

// readNode reads the next value of source, which is valid. Its offset there is its id.
func readNode(d *jsontext.Decoder, source []byte) *node {
	start := len(source) - len(bytes.TrimLeft(source[d.InputOffset():], " \t\r\n,:"))
	n := &node{id: uint32(start)}
	switch token, _ := d.ReadToken(); token.Kind() {
	case '"':
		n.text = token.String()
	case '[':
		for d.PeekKind() != ']' {
			n.items = append(n.items, readNode(d, source))
		}
		_, _ = d.ReadToken()
	case '{':
		n.members = map[string]*node{}
		for d.PeekKind() != '}' {
			name := readNode(d, source).text
			if n.members[name] == nil {
				n.names = append(n.names, name)
			}
			n.members[name] = readNode(d, source)
		}
		_, _ = d.ReadToken()
	}
	n.raw = source[start:d.InputOffset():d.InputOffset()]
	return n
}

func (n *node) kind() jsontext.Kind {
	if n == nil {
		return 0
	}
	return n.raw.Kind()
}

func isFalse(n *node) bool { return n.kind() == 'f' }

func (n *node) member(name string) *node {
	if n == nil {
		return nil
	}
	return n.members[name]
}

// keyword returns a member of a schema, if its value is of a kind that the keyword takes.
func (n *node) keyword(name string) *node {
	if value := n.member(name); value != nil && strings.IndexByte(keywords[name].kinds, byte(value.kind())) >= 0 {
		return value
	}
	return nil
}

func (n *node) list() []*node {
	if n == nil {
		return nil
	}
	return n.items
}

func textsOf(values []*node) []string {
	var texts []string
	for _, value := range values {
		texts = append(texts, value.text)
	}
	return texts
}

// find returns the value that a reference such as #/$defs/name points to, or nil.
func (n *node) find(reference string) *node {
	pointer, local := jsonvalue.LocalPointer(reference)
	if !local {
		return nil
	}
	for step := range pointer.Tokens() {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.list()) {
			n = n.items[i]
		} else {
			n = n.member(step)
		}
	}
	return n
}

// canonical returns a text that equal values share.
func (n *node) canonical() string {
	value := n.raw.Clone()
	// A value that cannot be rewritten stays as it is.
	_ = value.Canonicalize(jsontext.CanonicalizeRawInts(false))
	return string(value)
}
