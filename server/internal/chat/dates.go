package chat

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/ardanlabs/jinja"
)

// maxDates bounds the conversations whose date is remembered.
const maxDates = 1 << 14

// date returns the moment that a conversation's template sees. It stays as it was at the
// first turn, or midnight would cost every conversation its prefix.
func (t *Template) date(namespace string, c Conversation) time.Time {
	firstReply := slices.IndexFunc(c.Messages, func(m Message) bool { return m.Role == Assistant })
	firstQuestion := slices.IndexFunc(c.Messages, func(m Message) bool { return m.Role == User })
	now := t.now()
	if firstQuestion < 0 {
		return now
	}
	opening := namespace + c.Messages[firstQuestion].Text
	key := sha256.Sum256([]byte(opening))
	date, known := t.dates.Get(key)
	if firstReply >= 0 {
		// From its first reply on, a conversation is apart from later ones that open alike.
		reply := c.Messages[firstReply]
		key = sha256.Sum256(fmt.Append([]byte(opening), reply.Text, reply.Calls))
		if own, ok := t.dates.Get(key); ok {
			return own
		}
	}
	if !known || firstReply < 0 && date.Format(time.DateOnly) != now.Format(time.DateOnly) {
		date = now
	}
	t.dates.Add(key, date)
	return date
}

// addDates gives the date to templates that take it from a variable, and would else print one of their own.
func addDates(vars variables, now time.Time) {
	for name, layout := range map[string]string{"date_string": "02 Jan 2006", "datetime": "Jan 02 2006"} {
		if _, given := vars[name]; !given {
			vars[name] = jinja.NewString(now.Format(layout))
		}
	}
}
