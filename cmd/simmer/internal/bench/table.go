package bench

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"golang.org/x/text/language"
	localized "golang.org/x/text/message"
)

// describe is Sprintf with commas in large numbers.
func describe(format string, args ...any) string {
	return localized.NewPrinter(language.English).Sprintf(format, args...)
}

// letter stands for a target in the table.
func letter(target int) string { return string(rune('A' + target)) }

func (r *results) heading() string {
	text := fmt.Sprintf("This machine: %s, %d threads, %s\n", r.Machine.CPU, r.Machine.Threads, r.Machine.System)
	for i, t := range r.Targets {
		facts := []string{t.Model}
		if t.Build != "" {
			facts = append(facts, "llama.cpp "+t.Build)
		}
		if t.Context > 0 {
			facts = append(facts, describe("context %d", t.Context))
		}
		text += fmt.Sprintf("%s: %s\n   %s\n", letter(i), printable(t.Source), printable(strings.Join(append(facts, t.Devices...), ", ")))
	}
	text += "Each figure is the median of the repeats, ± half of their range.\n"
	if len(r.Targets) > 1 {
		text += "A over B is how many times faster A is, with its range. Noise is the most that B differed from itself.\n"
	}
	return text
}

// printable drops what a terminal would act on from a server's words.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, text)
}

var trailingSpaces = regexp.MustCompile(` +\n`)

func (o *outcome) table(targets int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s: %s\n", o.Name, o.About)
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	row := func(cells []string) { _, _ = fmt.Fprintln(columns, "  "+strings.Join(cells, "\t")) }
	if len(o.Figures) > 0 {
		cells := []string{fmt.Sprintf("Repeats: %d", o.Repeats)}
		for i := range targets {
			cells = append(cells, letter(i))
		}
		for i := 1; i < targets; i++ {
			cells = append(cells, "A over "+letter(i), "Noise")
		}
		row(cells)
	}
	for _, f := range o.Figures {
		row(f.cells())
	}
	_ = columns.Flush()
	if slices.ContainsFunc(o.Runs, func(r run) bool { return r.LeastEstimated && r.Requests[0].Cached != nil }) {
		text.WriteString("  The least is estimated from characters, since the server does not tokenize these requests.\n")
	}
	if o.Skipped != "" {
		text.WriteString("  Skipped: " + o.Skipped + "\n")
	}
	if o.Error != "" {
		text.WriteString("  Failed: " + o.Error + "\n")
	}
	return trailingSpaces.ReplaceAllString(text.String(), "\n")
}

func (f figure) cells() []string {
	n := len(f.Targets)
	cells := make([]string, 1+n+2*(n-1))
	cells[0] = f.label
	for i, s := range f.Targets {
		cells[1+i] = f.Unit.withSpread(s)
	}
	for _, s := range f.Speedups {
		at := n + 2*s.Over - 1
		if cells[at] = threeDigits(s.Ratio.Median); s.Noise > 0 {
			cells[at] += fmt.Sprintf(" (%s to %s)", threeDigits(s.Ratio.Min), threeDigits(s.Ratio.Max))
			cells[at+1] = fmt.Sprintf("%.0f%%", 100*(s.Noise-1))
		}
	}
	return cells
}

func (u unit) withSpread(s *spread) string {
	if s == nil {
		return "-"
	}
	switch half := (s.Max - s.Min) / 2; {
	case u == share && half >= 0.0005:
		return fmt.Sprintf("%s ±%.1f", u.format(s.Median), 100*half)
	case u != share && half >= 0.005*s.Median && s.Median > 0:
		return fmt.Sprintf("%s ±%.0f%%", u.format(s.Median), 100*half/s.Median)
	}
	return u.format(s.Median)
}

func (u unit) format(value float64) string {
	switch {
	case u == seconds && value < 1:
		return threeDigits(1000*value) + " ms"
	case u == seconds:
		return threeDigits(value) + " s"
	case u == perSecond:
		return threeDigits(value) + " tokens/s"
	case u == share:
		return fmt.Sprintf("%.1f%%", 100*value)
	case u == count:
		return describe("%.0f", value)
	}
	return threeDigits(value)
}

func threeDigits(value float64) string {
	decimals := 2 - int(math.Log10(max(1, value)))
	return describe(fmt.Sprintf("%%.%df", max(0, decimals)), value)
}
