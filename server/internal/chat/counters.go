package chat

// The library has no limits of its own, and a Go stack overflow cannot be recovered. So a template is rewritten to count its work.

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"
)

const (
	maxMacroDepth = 100
	// maxSteps bounds macro calls, loop iterations and the elements of ranges, together.
	maxSteps = 2_000_000
	// maxExtraSteps bounds what a long conversation adds to that.
	maxExtraSteps = 32_000_000
	// maxPrintedBytes counts what a macro prints again for each caller.
	maxPrintedBytes = 8 * maxTextBytes
	// maxValueBytes bounds a value that the template builds.
	maxValueBytes = maxTextBytes
	// maxBuiltBytes bounds all values together: a template that adds each tool to one string copies that every time.
	maxBuiltBytes = 4 << 30
)

const tagBody = `((?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^'"])*?)`

var (
	// statement matches a {% %} tag. Its groups are the opening delimiter, the keyword, the rest and the closing delimiter.
	statement = regexp.MustCompile(`(?s)(\{%[-+]?)\s*(\w+)` + tagBody + `([-+]?%\})`)
	// expression matches a {{ }} tag. Its groups are the delimiters and what is between them.
	expression = regexp.MustCompile(`(?s)(\{\{[-+]?)` + tagBody + `([-+]?\}\})`)
	// anyTag also matches the comments and raw blocks, in which a tag is none.
	anyTag = regexp.MustCompile(`(?s)\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}|` + statement.String() + `|` + expression.String())
	// growth matches the rest of a set statement that may build a value larger than its parts. Its group is the variable.
	growth = regexp.MustCompile(`(?s)^\s*([\w.]+)\s*=.*(?:[+~*]|join|replace)`)
)

func addCounters(source string) string {
	return anyTag.ReplaceAllStringFunc(source, func(tag string) string {
		switch tag[1] {
		case '%':
			return countStatement(tag)
		case '{':
			parts := expression.FindStringSubmatch(tag)
			// A literal is as the text between tags. The match ends early at the braces of a nested dict, and is then left alone.
			if code := quoted.ReplaceAllString(parts[2], ""); strings.TrimSpace(code) != "" && !strings.Contains(code, "{") {
				return parts[1] + " simmer_print((" + parts[2] + ")) " + parts[3]
			}
		}
		return tag
	})
}

var quoted = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`)

// countStatement adds a tag that prints nothing, and takes over the white space control on its side.
func countStatement(tag string) string {
	parts := statement.FindStringSubmatch(tag)
	open, keyword, rest, end := parts[1], parts[2], parts[3], parts[4]
	own := " " + keyword + rest
	followedBy := func(call string) string { return open + own + "%}{% set simmer_unused = " + call + " " + end }
	switch grown := growth.FindStringSubmatch(rest); {
	case keyword == "macro":
		return followedBy("simmer_enter()")
	case keyword == "endmacro":
		return open + " set simmer_unused = simmer_leave() %}{%" + own + end
	case keyword == "for" && strings.HasSuffix(strings.TrimSpace(rest), " recursive"):
		return followedBy("simmer_step(loop.depth)")
	case keyword == "for":
		return followedBy("simmer_step(0)")
	case keyword == "set" && grown != nil:
		return followedBy("simmer_build(" + grown[1] + ")")
	}
	return tag
}

type limits struct {
	maxSteps, steps, depth, printed, built int64
	// counted holds the numbers from 0 that ranges have had.
	counted []jinja.Value
}

func (l *limits) spend(steps, depth int64) error {
	l.steps, l.depth = l.steps+steps, l.depth+depth
	switch {
	case l.depth > maxMacroDepth:
		return fmt.Errorf("it was stopped at %d levels of recursion", maxMacroDepth)
	case l.steps > l.maxSteps:
		return fmt.Errorf("it was stopped after %d steps", l.maxSteps)
	}
	return nil
}

// step counts one turn of a loop, whose argument is its depth if it is recursive.
func (l *limits) step(args []jinja.Value) (jinja.Value, error) {
	depth := args[0].AsInt()
	return jinja.None(), cmp.Or(l.spend(1, depth), l.spend(0, -depth))
}

// print counts a value on its way to the output.
func (l *limits) print(args []jinja.Value) (jinja.Value, error) {
	if l.printed += valueBytes(args[0]); l.printed > maxPrintedBytes {
		return jinja.None(), fmt.Errorf("it was stopped after printing %d MiB", maxPrintedBytes>>20)
	}
	return args[0], nil
}

// build counts a value that was put together from others.
func (l *limits) build(args []jinja.Value) (jinja.Value, error) {
	size := valueBytes(args[0])
	if l.built += size; size > maxValueBytes || l.built > maxBuiltBytes {
		return jinja.None(), fmt.Errorf("it was stopped after building %d MiB of text", l.built>>20)
	}
	return jinja.None(), nil
}

func valueBytes(value jinja.Value) int64 {
	const itemBytes = 24
	switch {
	case value.IsString():
		return int64(len(value.AsString()))
	case value.IsList():
		return itemBytes * int64(value.AsList().Len())
	}
	return 0
}

// numbers is range(), with the bound of Jinja2's sandbox.
func (l *limits) numbers(args []jinja.Value) (jinja.Value, error) {
	shared, err := l.sharedNumbers(args)
	if err != nil {
		return shared, err
	}
	return jinja.NewList(slices.Clone(shared.AsList().Items)), nil
}

// sharedNumbers is range() for a loop's head, where nothing can change the list.
func (l *limits) sharedNumbers(args []jinja.Value) (jinja.Value, error) {
	const maxRange = 100_000
	start, stop, step := int64(0), args[0].AsInt(), int64(1)
	if len(args) > 1 {
		start, stop = stop, args[1].AsInt()
	}
	if len(args) > 2 {
		step = args[2].AsInt()
	}
	var numbers []jinja.Value
	if step == 1 && 0 <= start && start < stop && stop <= maxRange {
		// Some templates count the later messages for each one.
		for n := int64(len(l.counted)); n < stop; n++ {
			l.counted = append(l.counted, jinja.NewInt(n))
		}
		numbers, start = l.counted[start:stop], stop
	}
	for n := start; step >= 0 && n < stop || step < 0 && n > stop; n += step {
		if len(numbers) == maxRange {
			return jinja.None(), errors.New("it was stopped at a range that is too long")
		}
		numbers = append(numbers, jinja.NewInt(n))
	}
	return jinja.NewList(numbers), l.spend(int64(len(numbers)), 0)
}
