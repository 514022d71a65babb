package chat

// A preamble is the text of a turn with calls. Some templates drop it, or put it after the results. As a turn of its own it
// would teach the model to announce a call and stop, so it is written into the rendering where the model wrote it.

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// preambleMark and a number stand before the name of the first call of a turn whose text is still to be written.
var preambleMark = randomDigits()

const preambleDigits = 9

// adaptAndExecute returns the prompt's text for any conversation.
func (t *Template) adaptAndExecute(c Conversation, now time.Time) (string, error) {
	c = t.adapt(c)
	opening := t.abilities.preambleBefore
	if opening == "" {
		return t.execute(c, t.abilities, now)
	}
	var preambles []string
	for i, m := range c.Messages {
		if m.Text != "" && len(m.Calls) > 0 {
			m.Calls[0].Name = fmt.Sprintf("%s%0*d%s", preambleMark, preambleDigits, len(preambles), m.Calls[0].Name)
			preambles, c.Messages[i].Text = append(preambles, m.Text), ""
		}
	}
	rendered, err := t.execute(c, t.abilities, now)
	if err != nil || preambles == nil {
		return rendered, err
	}
	return writePreambles(rendered, opening, preambles), nil
}

// writePreambles puts each preamble before the opening of its marked call.
func writePreambles(rendered, opening string, preambles []string) string {
	separator := ""
	if strings.Contains(opening, "\n") || opening[0] == '{' {
		separator = "\n"
	}
	var written strings.Builder
	written.Grow(len(rendered))
	for {
		before, after, found := strings.Cut(rendered, preambleMark)
		if !found || len(after) < preambleDigits {
			return written.String() + rendered
		}
		// A name may be printed again, as in its result.
		if n, _ := strconv.Atoi(after[:preambleDigits]); n < len(preambles) && preambles[n] != "" {
			at := strings.LastIndex(before, opening)
			if at < 0 {
				at = len(before)
			}
			written.WriteString(before[:at])
			written.WriteString(preambles[n] + separator)
			before, preambles[n] = before[at:], ""
		}
		written.WriteString(before)
		rendered = after[preambleDigits:]
	}
}
