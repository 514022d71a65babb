package slots_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server"
	"simmer/slots"
)

// These benchmarks run all that is outside the engine, from a request's JSON to the disk, with a real vocabulary.

// BenchmarkPromptTokens sends one conversation cold, then its next turn, and then the turn after a restart.
func BenchmarkPromptTokens(b *testing.B) {
	eachTemplate(b, []string{"qwen3.5"}, []int{20_000, 60_000, 200_000}, func(s *stack, tokens int) {
		messages := s.conversation(0, tokens)
		var sent int
		s.measure("cold", 1, func() { sent = s.send(messages, false) })
		require.InEpsilon(s.b, tokens, sent, 0.1)
		s.reportHeld()
		const turns = 10
		s.measure("turn", turns, func() {
			for range turns {
				messages = s.nextTurn(messages)
				s.send(messages, true)
			}
		})
		s.stop()
		s.measure("restart", 1, func() {
			s.start()
			s.send(s.nextTurn(messages), true)
		})
	})
}

// BenchmarkConversations caches conversations of 2,000 tokens on one system prompt, takes a turn in 100 of them, and restarts.
func BenchmarkConversations(b *testing.B) {
	eachTemplate(b, []string{"qwen3.5"}, []int{100, 300, 1000}, func(s *stack, count int) {
		conversations := make([][]testkit.Object, count)
		for i := range conversations {
			conversations[i] = s.conversation(i, 2000)
		}
		s.measure("fill", 1, func() {
			for _, messages := range conversations {
				s.send(messages, false)
			}
		})
		s.reportHeld()
		const turns = 100
		s.measure("turn", turns, func() {
			for i := range turns {
				s.send(s.nextTurn(conversations[i*count/turns]), true)
			}
		})
		s.stop()
		s.measure("restart", 1, func() {
			s.start()
			s.send(s.nextTurn(conversations[0]), true)
		})
	})
}

// stack is a server and its scheduler, over an engine that costs nothing.
type stack struct {
	b         *testing.B
	dir       string
	model     server.Model
	handler   *server.Server
	source    []llama.Token
	emptyHeap uint64
}

// eachTemplate runs at each size with the model's own template and, if SIMMER_TEMPLATES has them, with the others.
func eachTemplate(b *testing.B, others []string, sizes []int, run func(s *stack, size int)) {
	path := testkit.Model(b, "trained")
	model, err := llama.Load(path, llama.ModelOptions{VocabOnly: true})
	require.NoError(b, err)
	defer model.Close()
	// Agents mostly read code.
	code, err := os.ReadFile(testkit.Path(b, "slots/scheduler.go"))
	require.NoError(b, err)
	source, err := model.Vocab().Tokenize(string(code), llama.TokenizeOptions{})
	require.NoError(b, err)

	for _, name := range append([]string{"own"}, others...) {
		template, err := os.ReadFile(filepath.Join(os.Getenv("SIMMER_TEMPLATES"), name+".jinja"))
		if name != "own" && err != nil {
			continue
		}
		for _, size := range sizes {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				s := &stack{b: b, dir: b.TempDir(), source: source}
				s.model = server.Model{Path: path, Model: model, ChatTemplate: string(template), Sampling: llama.DefaultSampling()}
				s.start()
				defer s.stop()
				run(s, size)
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func (s *stack) start() {
	logits := make([]float32, s.model.Model.Vocab().Size())
	// Every format's grammar takes this, as it would a real model's choice.
	opening, err := s.model.Model.Vocab().Tokenize("<", llama.TokenizeOptions{})
	require.NoError(s.b, err)
	logits[opening[0]] = 1
	s.model.Scheduler = slots.StartWithoutEngine(s.b, s.dir, logits)
	s.handler = server.New(server.Options{Log: slog.New(slog.DiscardHandler)})
	require.NoError(s.b, s.handler.SetModel(s.model))
}

func (s *stack) stop() {
	s.handler.Wait()
	require.NoError(s.b, s.model.Scheduler.Close(s.b.Context()))
}

// text returns about 100 tokens that no other label gives.
func (s *stack) text(label ...int) string {
	from := testkit.Rand(uint64(label[0])<<32 + uint64(label[1])).IntN(len(s.source) - 100)
	return fmt.Sprintln(label) + strings.TrimSpace(s.model.Model.Vocab().Text(s.source[from:from+85]))
}

// conversation has a system prompt of 1,000 tokens that all share, and then messages of 100.
func (s *stack) conversation(number, tokens int) []testkit.Object {
	messages := []testkit.Object{testkit.Message("system", s.model.Model.Vocab().Text(s.source[:1000]))}
	for i := range (tokens-1000)/100 | 1 {
		messages = append(messages, testkit.Message([]string{"user", "assistant"}[i%2], s.text(number, i)))
	}
	return messages
}

func (s *stack) nextTurn(messages []testkit.Object) []testkit.Object {
	return append(messages, testkit.Message("assistant", s.text(-1, len(messages))), testkit.Message("user", s.text(-2, len(messages))))
}

// post returns a route's reply, once its explanation and the preparation of the next turn are done too.
func (s *stack) post(route string, body []byte) string {
	reply := httptest.NewRecorder()
	s.handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, route, bytes.NewReader(body)))
	require.Equal(s.b, http.StatusOK, reply.Code, reply.Body)
	s.handler.Wait()
	return reply.Body.String()
}

// send returns the size of the prompt.
func (s *stack) send(messages []testkit.Object, warm bool) int {
	reply := s.post("/v1/chat/completions", encode(testkit.Object{"messages": messages, "max_tokens": 1, "temperature": 0}))
	if warm {
		require.Less(s.b, gjson.Get(reply, "timings.prompt_n").Int(), int64(500))
	}
	return int(gjson.Get(reply, "usage.prompt_tokens").Int())
}

// settle waits until all is on disk.
func (s *stack) settle() {
	for stats := s.model.Scheduler.Stats(); stats.IdleWork+stats.Unsaved > 0; stats = s.model.Scheduler.Stats() {
		time.Sleep(20 * time.Millisecond)
	}
}

// measure reports what each of n pieces of work costs the whole process, up to when all is on disk, and returns the milliseconds.
// It takes CPU time, which other processes disturb less than they do the clock.
func (s *stack) measure(name string, n int, work func()) float64 {
	before := s.memory()
	if s.emptyHeap == 0 {
		s.emptyHeap = before.HeapAlloc
	}
	began := s.cpuTime()
	work()
	s.settle()
	milliseconds := 1000 * (s.cpuTime() - began).Seconds() / float64(n)
	s.b.ReportMetric(milliseconds, name+"-cpu-ms")
	s.b.ReportMetric(float64(s.memory().TotalAlloc-before.TotalAlloc)/(1<<20)/float64(n), name+"-alloc-MiB")
	return milliseconds
}

// reportHeld reports the heap that is still in use of all that was allocated since the first measurement.
func (s *stack) reportHeld() {
	s.b.ReportMetric((float64(s.memory().HeapAlloc)-float64(s.emptyHeap))/(1<<20), "held-MiB")
}

func (s *stack) memory() (stats runtime.MemStats) {
	// The second collection empties sync.Pools.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func (s *stack) cpuTime() time.Duration {
	var usage syscall.Rusage
	require.NoError(s.b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
