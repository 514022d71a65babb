package explain

import (
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"simmer/server/internal/chat"
)

func saying(tenant, text string) Request {
	return Request{
		Tenant: tenant, Namespace: tenant, Template: "t", Tokens: []int32{1}, Text: func([]int32) string { return "" },
		Conversation: chat.Conversation{Messages: []chat.Message{{Role: chat.User, Text: text}}},
	}
}

func TestTextThatRepeatsItselfCountsInFull(t *testing.T) {
	var log Log
	log.Add(saying("", strings.Repeat("a", 1<<20)))
	log.Wait()
	require.Greater(t, log.memory.bytes, 1<<20)
}

func TestTenantsAreForgottenOnlyAfterTheirEntries(t *testing.T) {
	var log Log
	for i := range 10 * maxEntries {
		r := saying(strings.Repeat("0", 60)+strconv.Itoa(i), "")
		r.NoCache = true
		log.Add(r)
	}
	log.Wait()
	require.LessOrEqual(t, log.counts.Bytes(), maxCountsBytes)
	_, counted := log.counts.Peek(log.entries[0].tenant)
	require.True(t, counted)
}

func TestRequestsWaitOnceExplanationsAreFarBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resumed, added := make(chan struct{}), make(chan struct{}, 2)
		log := Log{OnEntry: func(Entry) { <-resumed }}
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
