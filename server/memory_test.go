package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/server/internal/inflight"
	"simmer/slots"
)

func liveBytes() int {
	// Pooled buffers survive one collection.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func storedBytes(s *Server) (sum int) {
	for _, bytes := range s.memoryByStore() {
		sum += bytes
	}
	return sum
}

// asked has the field that asks a route something. Responses refuses a prompt, so no one request suits all routes.
var asked = map[string]string{
	"/completion": `"prompt": "Hi"`, "/v1/completions": `"prompt": "Hi"`, "/v1/responses": `"input": "Hi"`,
	chatRoute: `"messages": [{"role": "user", "content": "Hi"}]`, "/v1/messages": `"messages": [{"role": "user", "content": "Hi"}]`,
}

func shortRequest(route string, fields ...string) string {
	return "{" + strings.Join(append(fields, asked[route], `"max_tokens": 1, "max_output_tokens": 1`), ", ") + "}"
}

// A store's bound holds only if all that the store keeps is counted.
func TestWhatRequestsLeaveBehindIsCounted(t *testing.T) {
	const fieldBytes, requests = 1 << 20, 4
	s, client := serveOn(t, Options{Log: slog.New(slog.DiscardHandler)}, unwrapped)
	uncounted := func() int {
		s.Wait()
		return liveBytes() - storedBytes(s)
	}
	for name, c := range map[string]struct{ route, fields string }{
		"a variable that the template names": {chatRoute, `"chat_template_kwargs": {"content": "%s"}`},
		"another variable":                   {"/v1/messages", `"chat_template_kwargs": {"unused": "%s"}`},
		"a schema":                           {chatRoute, `"json_schema": {"description": "%s"}`},
		"a grammar":                          {"/completion", `"grammar": "root ::= \"a\" # %s"`},
		"the name of a sampler":              {"/completion", `"samplers": ["top_k%s"]`},
		"a stored response's metadata":       {"/v1/responses", `"metadata": {"a": "%s"}`},
	} {
		client.Call(c.route, shortRequest(c.route))
		before := uncounted()
		for i := range requests {
			salt, large := fmt.Sprintf(`"cache_salt": "%s%d"`, name, i), fmt.Sprintf(c.fields, strings.Repeat(" ", fieldBytes))
			status, reply := client.Try(c.route, shortRequest(c.route, salt, large))
			require.Equal(t, http.StatusOK, status, "%s: %.300s", name, reply.Raw)
		}
		assert.Less(t, uncounted()-before, fieldBytes/2, name)
	}
}

// gated reports each request that reaches the scheduler, and lets none run until it is opened.
type gated struct {
	*slots.Scheduler
	arrived chan<- struct{}
	opened  <-chan struct{}
}

func (g gated) Run(ctx context.Context, r slots.Request, generator slots.Generator) (slots.Result, error) {
	g.arrived <- struct{}{}
	<-g.opened
	return g.Scheduler.Run(ctx, r, generator)
}

func TestARequestThatWaitsForTheModelLeavesItsTurnToOthers(t *testing.T) {
	arrived, opened, statuses := make(chan struct{}, len(asked)), make(chan struct{}), make(chan int, len(asked))
	s, client := serveOn(t, Options{Log: slog.New(slog.DiscardHandler)}, func(s *slots.Scheduler) scheduler { return gated{s, arrived, opened} })
	// Each request needs all the room for work.
	s.admission.budget = inflight.NewBudget(inflight.Limits{Held: 1 << 20, Work: 16})
	open := sync.OnceFunc(func() { close(opened) })
	defer open()
	for route := range asked {
		go func() {
			status, _ := client.Try(route, shortRequest(route))
			statuses <- status
		}()
		select {
		case <-arrived:
		case status := <-statuses:
			t.Fatalf("%s answered %d without the model", route, status)
		}
	}
	open()
	for range asked {
		assert.Equal(t, http.StatusOK, <-statuses)
	}
}

// A body's limit on JSON values does not see into strings, where a million of them took 600 MiB.
func TestTheArgumentsOfAllCallsShareABodysLimit(t *testing.T) {
	c := serve(t, "dense", withTools)
	arguments := `{"a":[` + strings.Repeat("{},", 200_000) + `{}]}`
	messages := []object{message("user", "Hi")}
	for range 3 {
		call := object{"id": "a", "function": object{"name": "f", "arguments": arguments}}
		messages = append(messages, object{"role": "assistant", "tool_calls": []object{call}}, object{"role": "tool", "tool_call_id": "a", "content": "done"})
	}
	const cause = "all calls' arguments has more than 524288 values"
	requireRefusal(c, chatRoute+"/input_tokens", object{"messages": messages}, http.StatusBadRequest, cause)
	_, reply := c.Try(chatRoute, object{"messages": messages})
	require.Contains(t, reply.Get("error.message").Str, cause)
	require.Equal(t, "exceed_context_size_error", reply.Get("error.type").Str)
}

func TestARecalledConversationCountsAsAPartOfItsRequest(t *testing.T) {
	s, client := serveOn(t, Options{Log: slog.New(slog.DiscardHandler)}, unwrapped)
	first := client.Call("/v1/responses", object{"input": strings.Repeat("the file ", 200), "max_output_tokens": 1})
	s.Wait()
	s.admission.budget = inflight.NewBudget(inflight.Limits{Held: 1000, Work: 1 << 20})
	status, reply := client.Try("/v1/responses", object{"input": "Hi", "max_output_tokens": 1, "previous_response_id": first.Get("id").String()})
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, reply.Get("error.message").String(), "requests in flight")
}
