package tests

import (
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"

	"simmer/internal/testkit"
)

// markdownPages returns the text of each page, by its path in the checkout.
func markdownPages(t *testing.T, checkout fs.FS) map[string][]byte {
	t.Helper()
	names, err := fs.Glob(checkout, "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	pages := map[string][]byte{}
	for _, name := range append(names, "README.md", "CONTRIBUTING.md", "CHANGELOG.md") {
		pages[name], err = fs.ReadFile(checkout, name)
		require.NoError(t, err)
	}
	return pages
}

func linksAndAnchors(t *testing.T, page []byte) (links, anchors []string) {
	t.Helper()
	markdown := goldmark.New(goldmark.WithExtensions(extension.Table), goldmark.WithParserOptions(parser.WithAutoHeadingID()))
	require.NoError(t, ast.Walk(markdown.Parser().Parse(text.NewReader(page)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Link:
			links = append(links, string(node.Destination))
		case *ast.Image:
			links = append(links, string(node.Destination))
		case *ast.Heading:
			id, _ := node.AttributeString("id")
			anchors = append(anchors, string(id.([]byte)))
		}
		return ast.WalkContinue, nil
	}))
	return links, anchors
}

func TestTheManualIsShort(t *testing.T) {
	const mostWords = 12_000
	notCounted := []string{"CHANGELOG.md", "docs/flags.md", "docs/formats.md"}
	words := 0
	for name, page := range markdownPages(t, os.DirFS(testkit.Path(t, "."))) {
		if !slices.Contains(notCounted, name) {
			words += len(strings.Fields(string(page)))
		}
	}
	t.Logf("the manual has %d words", words)
	require.LessOrEqual(t, words, mostWords)
}

func TestTheManualsLinksResolve(t *testing.T) {
	checkout := os.DirFS(testkit.Path(t, "."))
	links, anchors := map[string][]string{}, map[string][]string{}
	for name, page := range markdownPages(t, checkout) {
		links[name], anchors[name] = linksAndAnchors(t, page)
	}
	for name := range links {
		for _, link := range links[name] {
			address, err := url.Parse(link)
			require.NoError(t, err, name)
			if address.IsAbs() {
				continue
			}
			target := name
			if address.Path != "" {
				target = path.Join(path.Dir(name), address.Path)
			}
			_, err = fs.Stat(checkout, target)
			if assert.NoError(t, err, "%s links to %s", name, link) && address.Fragment != "" {
				assert.Contains(t, anchors[target], address.Fragment, "%s links to %s", name, link)
			}
		}
	}
}

func TestTheManualHasThePagesThatCodeNames(t *testing.T) {
	checkout := os.DirFS(testkit.Path(t, "."))
	pages := markdownPages(t, checkout)
	pageName := regexp.MustCompile(`\bdocs/[\w-]+\.md\b`)
	notCode := []string{".git", "bin", "dist", "docs", "testdata", "third_party"}
	require.NoError(t, fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notCode, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		code, err := fs.ReadFile(checkout, name)
		for _, page := range pageName.FindAllString(string(code), -1) {
			assert.NotNil(t, pages[page], "%s names %s", name, page)
		}
		return err
	}))
}
