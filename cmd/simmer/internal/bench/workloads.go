package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"simmer/cmd/simmer/internal/api"
)

// A workload is a kind of traffic, at a scale.
type workload struct {
	name string
	// write fills a script in, and says what it holds.
	write func(*script) (about string)
	// metrics are those beyond the general ones.
	metrics []metric
	// charted is set where the requests are the turns of a session.
	charted bool
	scale   float64
	// clients is how many send at once. If it is 0, the workload does not let that be chosen, unless it plays traces.
	clients int
	// suffix is the =N that the name was given with.
	suffix string
}

func (w workload) label() string { return w.name + w.suffix }

var workloads = []workload{
	{name: "prefill", write: coldPrompt, metrics: []metric{coldPrefill("prompt")}},
	{name: "history", write: coldHistory, metrics: []metric{coldPrefill(cold), waitOf("edit", "First token after an edit")}},
	{name: "decode", write: oneStream},
	{name: "streams", write: streams, clients: 4, metrics: []metric{{"output", "Output, prefill included", perSecond, higher, outputRate}}},
	{name: "greedy", write: greedyStreams, clients: 1, metrics: []metric{{"output", "Output of all streams", perSecond, higher, outputRate}}},
	{name: "idle", write: idleConversations, metrics: []metric{{"idle_over_none", "Decode with ten idle over none", times, neither, decodeBesideIdle}}},
	{name: "questions", write: questions, metrics: []metric{waitOf(cold, "First token, cold")}},
	{name: "agents", write: subAgents, clients: 4, metrics: []metric{{"last_first_token", "Last first token", seconds, lower, func(r run) float64 { return quantile(r.waits(), 1) }}}},
	{name: "team", write: team, clients: 4, metrics: teamMetrics},
	{name: "conversations", write: conversations},
	{name: "edits", write: edits, metrics: []metric{waitOf("edit", "First token after an edit"), waitOf("trunk", "First token back on the trunk")}},
	{name: "compaction", write: compaction, metrics: []metric{waitOf("compacted", "First token after compaction")}},
	{name: "restart", write: restart, metrics: []metric{waitOf(cold, "First token, cold")}},
	{name: "rewrite", write: rewrite, metrics: rewriteMetrics},
	{name: "turns", write: func(s *script) string { return turns(s, false) }, metrics: sessionMetrics, charted: true},
	{name: "timestamp", write: func(s *script) string { return turns(s, true) }, metrics: sessionMetrics, charted: true},
	{name: tracesWorkload, write: traces, metrics: teamMetrics},
}

const (
	// defaultWorkloads takes minutes on a laptop, and fits a context of 8,192 tokens.
	defaultWorkloads = "questions,decode,agents,edits,restart,rewrite,turns:0.01"
	// tracesWorkload plays runOptions.Traces, and so is not among all.
	tracesWorkload = "traces"
	allWorkloads   = "prefill,history,decode,streams,greedy,idle,questions,agents,team,conversations,edits,compaction,restart,rewrite,turns:0.01,timestamp:0.01"
)

// parseWorkloads reads a list such as "decode,turns:0.1,team=16:0.5", and multiplies each scale by scale.
func parseWorkloads(list string, scale float64) (chosen []workload, err error) {
	if list == "all" {
		list = allWorkloads
	}
	for item := range strings.SplitSeq(list, ",") {
		name, given, scaled := strings.Cut(strings.TrimSpace(item), ":")
		name, clients, counted := strings.Cut(name, "=")
		i := slices.IndexFunc(workloads, func(w workload) bool { return w.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q: give all, or some of %s,%s", name, strings.ReplaceAll(allWorkloads, ":0.01", ""), tracesWorkload)
		}
		w := workloads[i]
		if counted {
			if err := w.setClients(clients); err != nil {
				return nil, fmt.Errorf("%s: %w", item, err)
			}
		}
		if w.scale = 1; scaled {
			if w.scale, err = parseScale(given); err != nil {
				return nil, fmt.Errorf("%s: %w", item, err)
			}
		}
		w.scale *= scale
		if w.scale > mostScale {
			return nil, fmt.Errorf("%s: with --scale, its scale is above %d", item, mostScale)
		}
		chosen = append(chosen, w)
	}
	return chosen, nil
}

const mostScale, mostClients = 100, api.MostConnections

func (w *workload) setClients(text string) (err error) {
	if w.clients == 0 && w.name != tracesWorkload {
		return fmt.Errorf("%s has one client: =N is for streams, greedy, agents, team and traces", w.name)
	}
	if w.clients, err = strconv.Atoi(text); err != nil || w.clients < 1 || w.clients > mostClients {
		return fmt.Errorf("the number of clients is a whole number from 1 to %d", mostClients)
	}
	w.suffix = "=" + text
	return nil
}

// parseScale reads a factor for the sizes of a workload.
func parseScale(text string) (float64, error) {
	scale, err := strconv.ParseFloat(text, 64)
	if err != nil || !(scale > 0 && scale <= mostScale) {
		return 0, fmt.Errorf("a scale is a number above 0 and up to %d, such as 0.5", mostScale)
	}
	return scale, nil
}

func coldPrompt(s *script) string {
	size := s.scaled(1000)
	s.send("prompt", shortReply, s.ask(s.system(size), question))
	return describe("a cold prompt of %d tokens", size)
}

// coldHistory is what a server meets when a session is resumed elsewhere. Checkpoints at its messages cost time, which the edit earns back.
func coldHistory(s *script) string {
	size, each := s.scaled(500), s.scaled(75)
	history := s.system(size)
	for range 10 {
		history = s.answer(s.ask(history, each), each)
	}
	s.turn(cold, history, 1)
	s.turn("edit", history[:1+2*5], 1)
	return describe("a cold history of 22 messages: a system prompt of %d tokens, 20 messages of %d and a question; then an edit of question 6", size, each)
}

// streamed is how many tokens are generated to time decoding.
func (s *script) streamed() int { return max(leastTimed, s.scaled(128)) }

func (s *script) shortPrompt() []message { return s.ask(s.system(question), question) }

func oneStream(s *script) string {
	s.send("stream", s.streamed(), s.shortPrompt())
	return describe("one stream of %d tokens", s.streamed())
}

func streams(s *script) string {
	size, prompts := s.scaled(500), make([][]message, s.clients)
	for i := range prompts {
		prompts[i] = s.ask(s.system(size), question)
	}
	s.send("stream", s.streamed(), prompts...)
	return describe("%d streams of %d tokens at once, on unrelated prompts of %d", s.clients, s.streamed(), size)
}

// greedyStreams is where a draft head shows: sampled at a high temperature, no token can be guessed.
func greedyStreams(s *script) string {
	size, reply := s.scaled(250), 2*s.streamed()
	var prompts [][]message
	var timed step
	for range s.clients {
		prompt := s.ask(s.system(size), question)
		prompts, timed.requests = append(prompts, prompt), append(timed.requests, request{role: "stream", messages: prompt, reply: reply, greedy: true})
	}
	s.send(setUp, 1, prompts...)
	s.steps = append(s.steps, timed)
	return describe("greedy replies of %d tokens, %d at once, on cached prompts of %d", reply, s.clients, size)
}

func idleConversations(s *script) string {
	size := s.scaled(500)
	s.send(alone, s.streamed(), s.shortPrompt())
	for range 10 {
		s.send(setUp, 1, s.ask(nil, size))
	}
	s.send("stream", s.streamed(), s.shortPrompt())
	return describe("one stream of %d tokens, before and after 10 conversations of %d are cached", s.streamed(), size)
}

func questions(s *script) string {
	size := s.scaled(2000)
	system := s.system(size)
	s.turn(cold, system, 1)
	for range 8 {
		s.turn("question", system, 1)
	}
	return describe("8 questions of 40 tokens on a system prompt of %d", size)
}

func subAgents(s *script) string {
	size := s.scaled(1500)
	system, prompts := s.system(size), make([][]message, s.clients)
	for i := range prompts {
		prompts[i] = s.ask(system, question)
	}
	s.send("agent", shortReply, prompts...)
	return describe("%d sub-agents at once on a cold shared prompt of %d tokens", s.clients, size)
}

func conversations(s *script) string {
	size, answer := s.scaled(1000), s.scaled(150)
	histories := slices.Repeat([][]message{s.system(size)}, 10)
	for _, role := range []string{setUp, "turn", "turn"} {
		for i := range histories {
			histories[i] = s.turn(role, histories[i], answer)
		}
	}
	return describe("10 conversations in turn on a system prompt of %d tokens, with answers of %d", size, answer)
}

func edits(s *script) string {
	size, answer := s.scaled(1000), s.scaled(200)
	trunk := s.system(size)
	// It is built turn by turn, so that a server can take its checkpoints.
	for range 6 {
		trunk = s.turn(setUp, trunk, answer)
	}
	trunk = trunk[:len(trunk)-1]
	for _, kept := range []int{3, 1} {
		s.turn("edit", trunk[:1+2*kept], 1)
		trunk = s.ask(s.answer(trunk, shortReply), question)
		s.send("trunk", shortReply, trunk)
	}
	return describe("edits of questions 4 and 2 of 6, each followed by a return to the trunk; a system prompt of %d tokens and answers of %d", size, answer)
}

func compaction(s *script) string {
	size, answer := s.scaled(2000), s.scaled(200)
	system := s.system(size)
	history := system
	for range 4 {
		history = s.turn(setUp, history, answer)
	}
	s.turn("summary", history, 1)
	s.send("title", shortReply, s.shortPrompt())
	history = s.turn("compacted", s.answer(s.ask(system, answer), shortReply), answer)
	s.turn("turn", history, 1)
	return describe("4 turns give way to a summary, with a title request between; a system prompt of %d tokens and answers of %d", size, answer)
}

func restart(s *script) string {
	history := s.answer(s.ask(s.system(s.scaled(3500)), s.scaled(250)), s.scaled(250))
	s.turn(cold, history, 1)
	s.steps = append(s.steps, step{restart: true})
	s.turn("restarted", history, 1)
	return describe("a question of 40 tokens on a conversation of %d, after a restart", s.scaled(4000))
}

// turns splits the scale between the number of turns and their sizes, so that the last prompt is about that share of 261,500 tokens.
func turns(s *script, stamped bool) string {
	s.scale = math.Sqrt(s.scale)
	n, size, in, out := max(2, s.scaled(100)), s.scaled(12000), s.scaled(2000), s.scaled(500)
	history := s.system(size)
	preamble, clock := history[0].Content, time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	for range n {
		if history = s.ask(history, in); stamped {
			clock = clock.Add(47 * time.Second)
			history[0].Content = "Current time: " + clock.Format(time.DateTime) + "\n" + preamble
		}
		s.send("turn", out, history)
		history = s.answer(history, out)
	}
	about := describe("%d turns of %d tokens in and %d out, on a preamble of %d", n, in, out, size)
	if stamped {
		about += " that starts with the time"
	}
	return about
}
