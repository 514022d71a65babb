package chat

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/archive"
)

var someone = archive.Owner{Tenant: strings.Repeat("a", 64), Namespace: "a", ModelHash: func() string { return "" }}

// seenBy returns the texts that the model gets for a system prompt, and the user's and the assistant's in turn.
func seenBy(p *Pinner, owner archive.Owner, system string, turns ...string) (seen []string) {
	messages := []Message{{Role: System, Text: system}}
	for i, text := range turns {
		messages = append(messages, Message{Role: []Role{User, Assistant}[i%2], Text: text})
	}
	for _, m := range p.Pin(owner, messages, true) {
		seen = append(seen, m.Text)
	}
	return seen
}

func noted(text, line string) string { return text + paragraph + noteHeading + line }

func TestANewConversationGetsTheKnownPromptAndItsOwnTime(t *testing.T) {
	p := NewPinner(nil)
	at := func(clock string, turns ...string) []string {
		return seenBy(p, someone, "Be brief.\nNow: "+clock, turns...)
	}
	const known = "Be brief.\nNow: 9:00"
	require.Equal(t, []string{known, "A"}, at("9:00", "A"))
	require.Equal(t, []string{known, noted("B", "Now: 9:05")}, at("9:05", "B"))
	require.Equal(t, []string{known, noted("B", "Now: 9:05"), "Yes", "And?"}, at("9:05", "B", "Yes", "And?"))
	require.Equal(t, []string{known, noted("B", "Now: 9:05"), "Yes", "And?", "No", noted("So?", "Now: 9:00")}, at("9:00", "B", "Yes", "And?", "No", "So?"))
	require.Equal(t, []string{known, "A", "Yes", "And?"}, at("9:00", "A", "Yes", "And?"))
	require.Equal(t, []string{known, "Summary", "Yes", noted("And?", "Now: 9:30")}, at("9:30", "Summary", "Yes", "And?"))
	require.Equal(t, []string{known, "C"}, at("9:00", "C"))
}

func TestANewConversationSeesNothingOfAnotherButItsClock(t *testing.T) {
	p, salted := NewPinner(nil), someone
	salted.Namespace = "salted"
	const first = "Now: 9:00\nFolder: /work/job1\nUser: ann\nUse at most 3 tools."
	seenBy(p, someone, first, "A")
	later := strings.Replace(first, "9:00", "9:05", 1)
	for old, now := range map[string]string{"job1": "job2", "ann": "bob", "3 tools": "4 tools", "tools.": "tools.\nBe brief."} {
		system := strings.Replace(later, old, now, 1)
		require.Equal(t, []string{system, now}, seenBy(p, someone, system, now))
	}
	require.Equal(t, []string{later, "B"}, seenBy(p, salted, later, "B"))
	require.Equal(t, first, seenBy(p, someone, later, "B")[0], "the others have not taken its place")
}

func TestOnlyAPromptThatWasRunIsShared(t *testing.T) {
	p := NewPinner(nil)
	p.Pin(someone, []Message{{Role: System, Text: "Now: 9:00"}, {Role: User, Text: "Count this"}}, false)
	require.Equal(t, []string{"Now: 9:05", "B"}, seenBy(p, someone, "Now: 9:05", "B"))
}

func TestTheSharedPromptOutlastsARestartButNoErase(t *testing.T) {
	a := archive.Open(t.TempDir(), 1<<40, slog.Default())
	afterARestart := func(clock string) []string {
		defer func() { require.NoError(t, a.Flush(t.Context())) }()
		return seenBy(NewPinner(a), someone, "Now: "+clock, "At "+clock)
	}
	afterARestart("9:00")
	require.Equal(t, []string{"Now: 9:00", noted("At 9:05", "Now: 9:05")}, afterARestart("9:05"))
	_, err := a.Erase(someone.Tenant, someone.Namespace, func([]int32) bool { return false }, archive.Stabilized)
	require.NoError(t, err)
	require.Equal(t, []string{"Now: 9:10", "At 9:10"}, afterARestart("9:10"))
}
