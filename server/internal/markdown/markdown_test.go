package markdown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// outline writes an element as tag(children), with its attributes in brackets.
func outline(nodes []Node) string {
	var text string
	for _, node := range nodes {
		switch attributes := node.Href + node.Start + node.Align; {
		case node.Tag == "":
			text += strings.ReplaceAll(node.Text, "\n", "")
		case attributes == "":
			text += node.Tag + "(" + outline(node.Children) + ")"
		default:
			text += node.Tag + "[" + attributes + "](" + outline(node.Children) + ")"
		}
	}
	return text
}

func requireOutlines(t *testing.T, cases map[string]string) {
	t.Helper()
	for content, want := range cases {
		nodes, err := Parse(content)
		require.NoError(t, err, content)
		require.Equal(t, want, outline(nodes), content)
	}
}

func TestFormatting(t *testing.T) {
	requireOutlines(t, map[string]string{
		"":                              "",
		"# A\r\n**b** *c* ~~d~~ `e`":    "h1(A)p(strong(b) em(c) del(d) code(e))",
		"one\ntwo":                      "p(onebr()two)",
		"3. a\n4. b":                    "ol[3](li(a)li(b))",
		"```go\nif a < b && c {":        "pre(code(if a < b && c {))",
		`\*a\* &amp; b`:                 "p(*a* & b)",
		"a|b\n-|-:\n`1\\|2`|3":          "table(thead(tr(th(a)th[right](b)))tbody(tr(td(code(1|2))td[right](3))))",
		"[a](https://example.com?b&c)":  "p(a[https://example.com?b&c](a))",
		"See https://example.com/page.": "p(See a[https://example.com/page](https://example.com/page).)",
		"<me@example.com>":              "p(a[mailto:me@example.com](me@example.com))",
	})
}

func TestNothingRunsOrLoads(t *testing.T) {
	requireOutlines(t, map[string]string{
		"<script>ran=1</script>":           "p(<script>ran=1</script>)",
		"a <img src=x onerror=ran=1> b":    "p(a <img src=x onerror=ran=1> b)",
		"<!-- a --> List<T>":               "p(<!-- a --> List<T>)",
		"[a](javascript:ran=1)":            "p(a)",
		"[a](JaVa&#83;cript:ran=1)":        "p(a)",
		"[a](<java\tscript:ran=1>)":        "p(a)",
		"<javascript:ran=1>":               "p(javascript:ran=1)",
		"[a]\n\n[a]: data:image/png,x":     "p(a)",
		"[a](/models?reload=1) [b](//c/d)": "p(a b)",
		"![cat](https://example.com/c)":    "p(a[https://example.com/c](Image cat))",
		"![](data:image/png,x)":            "p(Image)",
	})
}

func TestWorkIsBounded(t *testing.T) {
	_, err := Parse(strings.Repeat("a", MaxBytes+1))
	require.ErrorContains(t, err, "over 64 KiB")
	for _, content := range []string{
		strings.Repeat(">", 100) + "a",
		strings.Repeat(">", 1000) + "a",
		"[a]: https://example.com/" + strings.Repeat("b", 4000) + "\n\n" + strings.Repeat("[a] ", 1000),
	} {
		_, err := Parse(content)
		require.ErrorIs(t, err, errTooComplex)
	}
	nodes, err := Parse(strings.Repeat("a|", 200) + "\n" + strings.Repeat("-|", 200) + strings.Repeat("\nb", 200))
	require.NoError(t, err)
	require.Equal(t, "p", nodes[0].Tag, "a table of mostly missing cells stays text")
}
