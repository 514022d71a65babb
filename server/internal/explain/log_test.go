package explain

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
)

func saying(tenant, text string) Request {
	return Request{
		Owner: archive.Owner{Tenant: tenant, Namespace: tenant}, Template: "t", Tokens: []int32{1}, Text: func([]int32) string { return "" },
		Conversation: chat.Conversation{Messages: []chat.Message{{Role: chat.User, Text: text}}},
	}
}

func TestTextThatRepeatsItselfCountsInFull(t *testing.T) {
	log := NewLog(nil)
	log.Add(saying("", strings.Repeat("a", 1<<20)))
	log.Wait()
	require.Greater(t, log.memory.Bytes(), 1<<20)
}

func TestAFloodLeavesOthersTheirHistory(t *testing.T) {
	for flood, nth := range map[string]func(i int) Request{
		"one key": func(i int) Request { return saying("bob", strconv.Itoa(i)) },
		"made-up guests": func(i int) Request {
			r := saying(strconv.Itoa(i), "")
			r.IsGuest = true
			return r
		},
	} {
		log := NewLog(nil)
		log.Add(saying("ann", "Hello"))
		for i := range maxRemembered + 1 {
			log.Add(nth(i))
		}
		log.Wait()
		require.Len(t, log.memory.recent("ann", "ann"), 1, flood)
		require.Len(t, log.Entries(archive.Owner{Tenant: "ann"}), 1, flood)
	}
}

func TestIDsGoOnWhileATenantHasEntries(t *testing.T) {
	log := NewLog(nil)
	log.Add(saying("ann", "Hello"))
	for i := range maxCounts + 1 {
		r := saying(strconv.Itoa(i), "")
		r.NoCache, r.IsGuest = true, true
		log.Add(r)
	}
	log.Add(saying("ann", "Again"))
	require.Equal(t, 2, log.Entries(archive.Owner{Tenant: "ann"})[0].ID)
	require.Less(t, log.counts.Count(archive.GuestShare), maxCounts)
}

func TestAGuestGetsNoShareOfItsOwnByListingOrErasing(t *testing.T) {
	a := archive.Open(t.TempDir(), 1<<40, slog.Default())
	before := NewLog(a)
	var guests []archive.Owner
	for _, letter := range []string{"a", "b"} {
		r := saying(strings.Repeat(letter, 64), letter)
		r.IsGuest, r.ModelHash = true, func() string { return "" }
		before.Add(r)
		guests = append(guests, r.Owner)
	}
	before.Wait()
	require.NoError(t, a.Flush(t.Context()))

	log := NewLog(a)
	require.NoError(t, log.Forget(guests[0].Tenant, guests[0].Namespace, func([]int32) bool { return false }))
	entries := log.Entries(guests[1])
	require.Len(t, entries, 1)
	require.Equal(t, "b", entries[0].Title)
	const share = archive.GuestShare
	require.Equal(t, []int{2, 2, 2}, []int{log.entries.Count(share), log.memory.Count(share), log.counts.Count(share)})
}

func TestTheHistoriesOfTwoServersAreMerged(t *testing.T) {
	dir, tenant := t.TempDir(), strings.Repeat("a", 64)
	open := func() *Log {
		log := NewLog(archive.Open(dir, 1<<40, slog.Default()))
		log.Entries(archive.Owner{Tenant: tenant})
		return log
	}
	say := func(log *Log, text string) {
		r := saying(tenant, text)
		r.Stable, r.ModelHash = 1, func() string { return "" }
		log.Add(r)
		log.Wait()
		require.NoError(t, log.archive.Flush(t.Context()))
	}
	first, second := open(), open()
	for range 2 {
		say(first, "Tides")
		say(second, "Rain")
	}
	for range 2 {
		var got [][3]any
		for _, e := range open().Entries(archive.Owner{Tenant: tenant}) {
			got = append(got, [3]any{e.ID, e.Conversation, e.Title})
		}
		require.Equal(t, [][3]any{{4, 2, "Rain"}, {3, 1, "Tides"}, {2, 2, "Rain"}, {1, 1, "Tides"}}, got)
	}
	third := open()
	say(third, "Rain")
	latest := third.Entries(archive.Owner{Tenant: tenant})[0]
	require.Equal(t, [2]int{5, 2}, [2]int{latest.ID, latest.Conversation})
}

func TestTitles(t *testing.T) {
	for text, want := range map[string]string{
		"  Why is\r\nthe sky blue? ": "Why is the sky blue?",
		"<b>bold</b> words":          "<b>bold</b> words",
		"<system-reminder>\nRules\n</system-reminder>\nFix the build": "Fix the build",
		"<environment_context>bash</environment_context>":             "<environment_context>bash</environment_context>",
		chat.MediaMarker + "What is this?":                            "[image] What is this?",
		strings.Repeat("words ", 40):                                  strings.Repeat("words ", 12) + "words…",
		strings.Repeat("字", 2000):                                     strings.Repeat("字", maxTitleRunes) + "…",
	} {
		r := saying("", text)
		require.Equal(t, want, newOutline(&r).title())
		require.Equal(t, want, Title(text))
	}
}

func TestRequestsWaitOnceExplanationsAreFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resumed, added := make(chan struct{}), make(chan struct{}, 2)
		log := NewLog(nil)
		log.OnEntry = func(Entry) { <-resumed }
		large := saying("", "")
		large.Reply, large.NoCache = strings.Repeat("a", maxBacklogBytes/2), true
		go func() {
			for range 2 {
				log.Add(large)
				added <- struct{}{}
			}
		}()
		synctest.Wait()
		require.Len(t, added, 1)
		close(resumed)
		synctest.Wait()
		require.Len(t, added, 2)
	})
}
