package output

import "strings"

// quoting follows Markdown far enough to tell whether the next character is in a code fence, or in a span of code.
// The parser and the grammar both follow it, so they agree on what is only an example. It keeps its states few.
type quoting struct {
	// mark is the backtick or tilde of the open fence, or else of the run of them that ends the text.
	mark rune
	run  int8
	// width is that of the open fence. Depth is 2 inside a fence that a model has nested in one of the same width.
	width, depth int8
	// place is that of the run, or of the next character.
	place place
	// span is the width of the open span. A stray backtick must not hide a call, so a span ends with its line.
	span int8
	// tagged says that the span has a tag in it, and so may quote a call of several lines. An empty line still ends it.
	tagged bool
}

type place int8

const (
	lineStart place = iota
	afterSpace
	afterPunctuation
	afterWord
)

const (
	minFence = 3
	// quotingAlphabet has the characters that matter, besides letters and digits.
	quotingAlphabet = "`~ \t\n().,<["
)

func isLetter(c rune) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }

func (q quoting) next(c rune) quoting {
	if q.run > 0 && c != q.mark {
		q = q.endRun(c)
	}
	switch {
	case q.depth > 0 && c == q.mark:
		q.run = min(q.run+1, q.width)
	case q.depth == 0 && (c == '`' || c == '~' && q.span == 0):
		q.mark, q.run = c, min(q.run+1, minFence+1)
	case c == '\n':
		if !q.tagged || q.place == lineStart {
			q.span, q.tagged = 0, false
		}
		q.place = lineStart
	case q.place == lineStart && (c == ' ' || c == '\t'):
	case q.depth > 0 || q.span > 0 || isLetter(c) || '0' <= c && c <= '9':
		q.place, q.tagged = afterWord, q.tagged || q.span > 0 && (c == '<' || c == '[')
	case c == ' ' || c == '\t' || c == '(':
		q.place = afterSpace
	default:
		q.place = afterPunctuation
	}
	return q
}

// endRun takes the character after a run. Models also open and close fences in the middle of a line.
func (q quoting) endRun(c rune) quoting {
	// Only two backticks are padded, as in `` `a` ``. Others before a space are spoken of.
	opensSpan := q.depth == 0 && q.mark == '`' && q.place != afterWord && (q.run == 2 || !strings.ContainsRune(whiteSpace+")", c))
	switch width := min(q.run, minFence); {
	case q.span == 1 || q.span == width:
		q.span, q.tagged = 0, false
	case q.span == 0 && opensSpan:
		q.span = width
	}
	switch {
	case q.run < max(minFence, q.width):
	case q.depth == 0:
		// Tildes also underline, as in a traceback's ~~~^^^.
		startsBlock := c == '\n' || isLetter(c)
		if q.place == lineStart && (q.mark == '`' || startsBlock) || q.place != afterWord && q.mark == '`' && startsBlock {
			q.depth, q.width, q.span, q.tagged = 1, q.run, 0, false
		}
	case q.place == lineStart && isLetter(c):
		q.depth = 2
	case q.place == lineStart || strings.ContainsRune(" \n.,<", c):
		q.depth--
	}
	if q.run, q.place = 0, afterWord; q.depth == 0 {
		q.mark, q.width = 0, 0
	}
	return q
}

// placeOf returns where c would stand if it came next, and false if it would be code.
func (q quoting) placeOf(c rune) (place, bool) {
	if q.run > 0 {
		q = q.endRun(c)
	}
	return q.place, q.depth == 0 && q.span == 0
}
