package chat

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/archive"
)

func TestAPinCountsThePromptThatWasSeenAndItsNotes(t *testing.T) {
	p, filler := NewPinner(nil), strings.Repeat("A line of instructions.\n", 1000)
	history := []Message{{Role: User, Text: "Hello"}}
	var added []int
	for turn := range 2 {
		before := p.Bytes()
		p.Pin(archive.Owner{}, append([]Message{{Role: System, Text: fmt.Sprintf("Turn %d\n%s", turn, filler)}}, history...), true)
		added = append(added, p.Bytes()-before)
		history = append(history, Message{Role: Assistant, Text: "Yes"}, Message{Role: User, Text: "Go on"})
	}
	require.Greater(t, added[0], len(filler))
	require.Greater(t, added[1], added[0]+len(filler)+len(noteHeading), "the second turn keeps the first one's prompt alive")
}

func TestAConversationKeepsItsDateUnderANewTemplate(t *testing.T) {
	dates := StoredDates{archive.Open(t.TempDir(), 1<<40, slog.Default()), archive.Owner{Tenant: strings.Repeat("a", 64), ModelHash: func() string { return "" }}}
	c := Conversation{Messages: []Message{{Role: User, Text: "Hello"}}, Dates: dates}
	renderOn := func(day int, c Conversation) string {
		template, err := NewTemplate(`{{ strftime_now("%d %b") }}{% for m in messages %} {{ m.content }}{% endfor %}`, nil, nil)
		require.NoError(t, err)
		template.now = func() time.Time { return time.Date(2026, 3, day, 12, 0, 0, 0, time.Local) }
		text, err := template.render("", c)
		require.NoError(t, err)
		require.NoError(t, dates.Archive.Flush(t.Context()))
		return text
	}
	opening := c
	for day := 1; day <= 3; day++ {
		require.Contains(t, renderOn(day, c), "01 Mar")
		c.Messages = append(c.Messages, Message{Role: Assistant, Text: "Yes"}, Message{Role: User, Text: "Go on"})
	}
	require.Contains(t, renderOn(4, opening), "04 Mar", "a new conversation that opens alike")
	require.Contains(t, renderOn(4, c), "01 Mar")
}
