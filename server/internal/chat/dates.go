package chat

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"

	"simmer/server/internal/archive"
)

// maxDatesBytes is room for the dates of 16,384 conversations.
const maxDatesBytes = 4 << 20

// date returns the moment that a conversation's template sees. It stays as it was at the
// first turn, or midnight would cost every conversation its prefix.
func (t *Template) date(namespace string, c Conversation) time.Time {
	now := t.now()
	if len(c.Messages) == 0 {
		return now
	}
	turns := c.Messages[runOf(c.Messages, System):]
	// A greeting is the same in all of a client's conversations.
	if len(turns) > 1 && turns[0].Role == Assistant && len(turns[0].Calls) == 0 {
		turns = turns[1:]
	}
	firstReply := slices.IndexFunc(turns, func(m Message) bool { return m.Role == Assistant })
	opening := namespace + c.Messages[0].Text
	if len(turns) > 0 && firstReply != 0 {
		opening = namespace + turns[0].Text
	}
	key := sha256.Sum256([]byte(opening))
	date, known := t.knownDate(key, c.Dates)
	if firstReply >= 0 {
		// From its first reply on, a conversation is apart from later ones that open alike.
		reply := turns[firstReply]
		key = sha256.Sum256(fmt.Append([]byte(opening), reply.Text, reply.Calls))
		if own, ok := t.knownDate(key, c.Dates); ok {
			date, known = own, true
		}
	}
	if !known || firstReply < 0 && date.Format(time.DateOnly) != now.Format(time.DateOnly) {
		date = now
	}
	t.dates.Put(key, date)
	if t.showsDate() {
		c.Dates.Archive.Put(c.Dates.Owner, archive.Record{Kind: archive.Dates, Key: string(key[:]), Content: date})
	}
	return date
}

// StoredDates is a place for the dates of one owner's conversations.
type StoredDates struct {
	Archive *archive.Archive
	Owner   archive.Owner
}

func (t *Template) knownDate(key [sha256.Size]byte, stored StoredDates) (time.Time, bool) {
	date, known := t.dates.Get(key)
	if known || !t.showsDate() {
		return date, known
	}
	found, _ := archive.Find[time.Time](stored.Archive, archive.Dates, stored.Owner.Tenant, string(key[:])) // without it, the date is today's
	if found == nil {
		return date, false
	}
	t.dates.Put(key, found.Content.Local())
	return found.Content.Local(), true
}

func (t *Template) showsDate() bool {
	return slices.ContainsFunc([]string{"strftime_now", "date_string", "datetime"}, func(name string) bool { return strings.Contains(t.source, name) })
}

// addDates gives the date to templates that take it from a variable, and would else print one of their own.
func addDates(vars variables, now time.Time) {
	for name, layout := range map[string]string{"date_string": "02 Jan 2006", "datetime": "Jan 02 2006"} {
		if _, given := vars[name]; !given {
			vars[name] = jinja.NewString(now.Format(layout))
		}
	}
}
