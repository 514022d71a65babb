package tests

import (
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

const (
	systemTokens = 3500
	turnTokens   = 250
)

// agent sends chat requests, and counts what was prefilled against the least that a perfect cache needs:
// each prompt less its longest common prefix with an earlier one.
type agent struct {
	*process
	mu               sync.Mutex
	sent             [][]int
	prefilled, least int
	texts            uint64
}

func (a *agent) text(tokens int) string {
	a.texts++
	return a.Text(a.texts, tokens)
}

func (a *agent) system() []object { return []object{message("system", a.text(systemTokens))} }

func (a *agent) ask(history []object) []object {
	return append(slices.Clone(history), message("user", a.text(turnTokens)))
}

// answered adds a reply that is not the model's, so that idle-time prefill cannot help.
func (a *agent) answered(messages []object) []object {
	a.send(messages, 4)
	return append(slices.Clone(messages), message("assistant", a.text(40)))
}

func (a *agent) converse(history []object, turns int) []object {
	for range turns {
		history = a.answered(a.ask(history))
	}
	return history
}

func (a *agent) send(messages []object, maxTokens int) string {
	request := object{"messages": messages, "max_tokens": maxTokens, "temperature": 0}
	tokens := a.PromptTokens(request)
	reply := a.Call(chatRoute, request)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.prefilled, a.least = a.prefilled+int(reply.Get("timings.prompt_n").Int()), a.least+max(1, len(tokens)-a.known(tokens))
	a.sent = append(a.sent, tokens)
	return reply.Get("choices.0.message.content").String()
}

func (a *agent) known(tokens []int) int {
	longest := 0
	for _, earlier := range a.sent {
		n := 0
		for n < min(len(tokens), len(earlier)) && tokens[n] == earlier[n] {
			n++
		}
		longest = max(longest, n)
	}
	return longest
}

// startCounting leaves the set-up out, where it would flatter the ratio.
func (a *agent) startCounting() { a.prefilled, a.least = 0, 0 }

func ownReplies(a *agent) {
	history := a.system()
	for turn := range 6 {
		history = a.ask(history)
		history = append(history, message("assistant", a.send(history, 200)))
		a.sent = append(a.sent, a.PromptTokens(object{"messages": history, "add_generation_prompt": false}))
		a.AwaitIdle()
		if turn == 0 {
			a.startCounting()
		}
	}
	require.Positive(a.T, a.Metric("simmer_idle_prefill_tokens_total"))
}

func nextTurnAfter(signal syscall.Signal, idle time.Duration) func(*agent) {
	return func(a *agent) {
		history := a.converse(a.system(), 3)
		time.Sleep(idle)
		a.process = a.restart(signal)
		a.startCounting()
		a.converse(history, 1)
	}
}

var workloads = []struct {
	name string
	run  func(*agent)
}{
	{"own replies", ownReplies},
	{"sub-agents", func(a *agent) {
		system := a.system()
		var running sync.WaitGroup
		for range 8 {
			messages := a.ask(system)
			running.Go(func() { a.send(messages, 16) })
		}
		running.Wait()
	}},
	{"conversations in turn", func(a *agent) {
		conversations := slices.Repeat([][]object{a.system()}, 10)
		for round := range 3 {
			for i := range conversations {
				conversations[i] = a.converse(conversations[i], 1)
			}
			if round == 0 {
				a.startCounting()
			}
		}
	}},
	{"edits", func(a *agent) {
		trunk := a.converse(a.system(), 8)
		a.startCounting()
		for _, userMessage := range []int{6, 1, 3} {
			a.converse(trunk[:1+2*userMessage], 1)
		}
		a.converse(trunk, 1)
	}},
	{"compaction", func(a *agent) {
		system := a.system()
		history := a.converse(system, 4)
		a.startCounting()
		a.converse(history, 1)
		a.converse(system, 2)
		a.converse([]object{message("system", a.text(60))}, 1)
		a.converse(system, 1)
	}},
	{"restart", nextTurnAfter(syscall.SIGTERM, 0)},
	{"crash", nextTurnAfter(syscall.SIGKILL, 6*time.Second)},
}

func runWorkload(t *testing.T, server *process, run func(*agent)) {
	a := &agent{process: server}
	run(a)
	ratio := float64(a.prefilled) / float64(a.least)
	t.Logf("prefilled %d, least %d: %.2f", a.prefilled, a.least, ratio)
	require.LessOrEqual(t, ratio, 1.02)
}

// No cache flag is set. One thread lets two run side by side.
func TestEachPrefixIsPrefilledOnce(t *testing.T) {
	for _, workload := range workloads {
		t.Run(workload.name, func(t *testing.T) {
			t.Parallel()
			testkit.EachKind(t, func(t *testing.T, kind string) { runWorkload(t, startSimmer(t, kind, "-t", "1"), workload.run) })
		})
	}
}

func TestRepliesArePreparedAsTheTemplateRewritesThem(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		t.Parallel()
		runWorkload(t, startSimmer(t, kind, "-t", "1", "--chat-template-file", "testdata/thinking.jinja"), ownReplies)
	})
}

func TestIdlePrefillCanBeTurnedOff(t *testing.T) {
	server := startSimmer(t, "dense", "--no-idle-prefill")
	server.Call(chatRoute, object{"messages": []object{message("user", "hi")}, "max_tokens": 20})
	server.AwaitIdle()
	require.Zero(t, server.Metric("simmer_idle_prefill_tokens_total"))
}

func TestAgentsThatAlternateStayInThePool(t *testing.T) {
	for _, kind := range []string{"dense", "hybrid"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			a := &agent{process: startSimmer(t, kind, "-t", "1", "-np", "2")}
			conversations := slices.Repeat([][]object{{message("system", a.text(500))}}, 6)
			for round := range 4 {
				for i := range conversations {
					conversations[i] = a.converse(conversations[i], 1)
					if a.AwaitIdle(); round > 0 {
						require.Equal(t, "pool", a.Call("/cache/requests", nil).Get("0.tier").String())
					}
				}
			}
		})
	}
}

func TestASmallRequestIsAnsweredBesideEndlessReplies(t *testing.T) {
	t.Parallel()
	server := startSimmer(t, "dense", "-t", "1", "-np", "2", "--spec-type", "none", "--context-shift")
	for seed := range uint64(2) {
		endless := server.Send("/completion", object{"prompt": server.Text(seed, 20), "ignore_eos": true, "stream": true})
		t.Cleanup(func() { _ = endless.Body.Close() })
	}
	require.Eventually(t, func() bool { return server.Metric("llamacpp:requests_processing") == 2 }, time.Minute, time.Millisecond)
	require.EqualValues(t, 8, server.Call("/completion", object{"prompt": "a", "n_predict": 8, "ignore_eos": true}).Get("tokens_predicted").Int())
	require.Equal(t, 1, server.Metric("simmer_pauses_total"))
}
