// Package markdown turns a model's reply into elements that are safe to show: HTML in it stays text, an image becomes a link,
// and a link leads only to a web or mail address.
package markdown

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"simmer/server/internal/fault"
)

const (
	// MaxBytes is the longest text that is formatted. Some texts take time by the square of their length.
	MaxBytes = 64 << 10
	// A reference repeats its address at each use, so a short text can have a huge rendering.
	maxRenderedBytes = 32 * MaxBytes
	maxDepth         = 64
)

var errTooComplex = fault.Invalid("content nests too deeply or repeats too much to be formatted")

// Node is an element, or text if it has no Tag.
type Node struct {
	Tag  string `json:"tag,omitempty"`
	Text string `json:"text,omitempty"`
	// Href belongs to a link, Start to a numbered list, and Align to a table's cell.
	Href     string `json:"href,omitempty"`
	Start    string `json:"start,omitempty"`
	Align    string `json:"align,omitempty"`
	Children []Node `json:"children,omitempty"`
}

// Parse reads CommonMark, with GitHub's tables, strikethrough and bare links.
func Parse(content string) ([]Node, error) {
	if len(content) > MaxBytes {
		return nil, fault.Invalid("content is over %d KiB, too long to be formatted", MaxBytes>>10)
	}
	// Only goldmark's renderer resolves escapes and entities, so its HTML is read back in place of its syntax tree.
	var rendered boundedBuffer
	if err := dialect.Convert([]byte(content), &rendered); err != nil {
		return nil, errTooComplex
	}
	fragment, err := html.ParseFragment(&rendered.buffer, &html.Node{Type: html.ElementNode, Data: "div", DataAtom: atom.Div})
	if err != nil {
		return nil, errTooComplex
	}
	return convertAll(fragment, 0)
}

func convertAll(sources []*html.Node, depth int) ([]Node, error) {
	if depth > maxDepth {
		return nil, errTooComplex
	}
	var nodes []Node
	for _, source := range sources {
		children, err := convertAll(slices.Collect(source.ChildNodes()), depth+1)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, convert(source, children)...)
	}
	return nodes, nil
}

func convert(source *html.Node, children []Node) []Node {
	switch {
	case source.Type == html.TextNode:
		return []Node{{Text: source.Data}}
	case source.DataAtom == atom.A:
		return link(attribute(source, "href"), children)
	case source.DataAtom == atom.Img:
		// To load it would tell its host whatever the model has put in its address.
		label := []Node{{Text: strings.TrimSpace("Image " + attribute(source, "alt"))}}
		return link(attribute(source, "src"), label)
	}
	return []Node{{Tag: source.Data, Start: attribute(source, "start"), Align: attribute(source, "align"), Children: children}}
}

// link leaves the label alone if the address is not one to follow.
func link(address string, label []Node) []Node {
	parsed, err := url.Parse(address)
	if err != nil || !slices.Contains([]string{"http", "https", "mailto"}, parsed.Scheme) {
		return label
	}
	return []Node{{Tag: "a", Href: address, Children: label}}
}

func attribute(node *html.Node, name string) string {
	for _, a := range node.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.buffer.Len()+len(p) > maxRenderedBytes {
		return 0, errTooComplex
	}
	return b.buffer.Write(p)
}
