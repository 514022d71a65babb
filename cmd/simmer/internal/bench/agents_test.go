package bench

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/trace"
)

const exampleTraces = "../../../../internal/trace/testdata"

func TestATeamSendsEachAgentsOwnRepliesBack(t *testing.T) {
	var mu sync.Mutex
	var last []gjson.Result
	// A reply is the question that it answers, so it shows whose it is.
	parrot := plainServer(t, oneModel, func(w http.ResponseWriter, body gjson.Result) {
		mu.Lock()
		defer mu.Unlock()
		if body.Get("messages.#").Int() == 10 {
			last = append(last, body.Get("messages.#.content"))
		}
		_, _ = fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\ndata: [DONE]\n\n", body.Get("messages.@reverse.0.content").Raw)
	})
	table, results, err := runOn(t, parrot, "team=3:0.1", runOptions{})
	require.NoError(t, err)
	require.Contains(t, table, "Turns a minute")
	require.Contains(t, table, "95th percentile")
	require.Equal(t, "[\"turn\",\"turn\",\"turn\",\"turn\"]", results.Get("workloads.0.runs.0.requests.#(agent==3)#.role").Raw)
	require.Len(t, last, 3)
	for _, contents := range last {
		for _, reply := range []int{4, 6, 8} {
			require.Equal(t, contents.Array()[reply-1].Str, contents.Array()[reply].Str)
		}
	}
}

func TestAgentsAreTimedFromTheFirstRequestToTheLastReply(t *testing.T) {
	r := run{Requests: []exchange{streamOf(1, 0.25, 20, 20), streamOf(2, 0.25, 20, 20), streamOf(90, 1, 1, 1)}}
	r.Requests[0].Agent, r.Requests[0].Seconds = 1, 6
	r.Requests[1].Agent, r.Requests[1].Wait, r.Requests[1].Seconds = 2, 1, 9
	r.Requests[2].Role, r.Requests[2].Seconds = setUp, 90
	require.InDelta(t, 12, turnsAMinute(r), 1e-6)
	require.InDelta(t, 4, outputRate(r), 1e-6)
	require.InDelta(t, 4, decodeRate(r.counted()), 1e-6, "each agent's stream is timed by itself")
}

func TestAScaledTraceKeepsItsShape(t *testing.T) {
	sessions, err := trace.Load(exampleTraces)
	require.NoError(t, err)
	chosen, err := parseWorkloads("traces=2:0.5", 1)
	require.NoError(t, err)
	b := &benchmark{tokensPerWord: 1, sessions: sessions}
	s, _ := b.write(chosen[0], 1)
	first, second := s.steps[0].agents[0], s.steps[0].agents[1]
	shape := func(turn agentTurn) (parts []string) {
		for _, m := range turn.messages {
			parts = append(parts, fmt.Sprint(m.Role, " ", len(strings.Fields(m.Content))))
		}
		return parts
	}
	require.Equal(t, []string{"system 20", "user 15", "assistant 4", "user 11"}, shape(first[1]))
	require.Equal(t, first[0].messages, first[1].messages[:2])
	require.Equal(t, []string{"system 20", "user 45"}, shape(first[2]), "the third turn rewrites the history")
	require.Equal(t, 1500*time.Millisecond, first[1].pause)
	require.Equal(t, 10, first[1].reply)
	require.Equal(t, first[0].messages[0], second[0].messages[0])
	require.NotEqual(t, first[0].messages[1], second[0].messages[1])
	again, _ := b.write(chosen[0], 2)
	require.NotEqual(t, first[0].messages[0], again.steps[0].agents[0][0].messages[0])
}

func TestAnAgentWaitsForItsSubAgents(t *testing.T) {
	server := plainServer(t, oneModel, answer)
	_, results, err := runOn(t, server, "traces:0.001", runOptions{Traces: exampleTraces})
	require.NoError(t, err)
	require.Equal(t, "[1,1,2,2,1]", results.Get("workloads.0.runs.0.requests.#.agent").Raw)

	_, _, err = runOn(t, server, "traces", runOptions{})
	require.ErrorContains(t, err, "--traces")
	_, _, err = runOn(t, server, "decode", runOptions{Traces: exampleTraces})
	require.ErrorContains(t, err, "--workloads")
}

func TestOnlyWorkloadsWithSeveralClientsTakeTheirNumber(t *testing.T) {
	chosen, err := parseWorkloads("streams=16:0.1,agents,history", 1)
	require.NoError(t, err)
	var sizes []int
	for _, w := range chosen {
		s, _ := (&benchmark{tokensPerWord: 1}).write(w, 1)
		sizes = append(sizes, len(s.steps[0].requests), len(s.steps[0].requests[0].messages))
	}
	require.Equal(t, []int{16, 2, 4, 2, 1, 22}, sizes)
	for list, cause := range map[string]string{"decode=2": "has one client", "team=0": "from 1 to", "team=x:1": "from 1 to"} {
		_, err := parseWorkloads(list, 1)
		require.ErrorContains(t, err, cause, list)
	}
}
