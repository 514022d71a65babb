package generate

import "time"

// lineLimits end a completion of code between lines: before the words of a line that is indented too little,
// as an empty one is, or at the first line break once the time is up.
type lineLimits struct {
	minIndent int
	// maxMS counts from the first token. It is 0 or less for no limit.
	maxMS float64

	hasNewLine bool
	// indenting means that a new line has had nothing but its indent so far.
	indenting bool
	indent    int
}

// push returns the part of text that is within the limits, and whether the reply ends there.
func (l *lineLimits) push(text string, firstTokenAt time.Time) (kept string, end bool) {
	for i, char := range text {
		switch {
		case l.indenting && (char == ' ' || char == '\t'):
			l.indent++
		case l.indenting && l.indent < l.minIndent:
			return text[:i], true
		case char == '\n':
			l.hasNewLine, l.indenting, l.indent = true, true, 0
			end = l.maxMS > 0 && 1000*time.Since(firstTokenAt).Seconds() > l.maxMS
		default:
			l.indenting = false
		}
	}
	return text, end
}
