package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Workload is a kind of traffic, at a scale.
type Workload struct {
	name string
	// write fills a script in, and says what it holds.
	write func(*script) (about string)
	// metrics are those beyond the general ones.
	metrics []metric
	// charted is set where the requests are the turns of a session.
	charted bool
	scale   float64
}

var workloads = []Workload{
	{name: "prefill", write: coldPrompt, metrics: []metric{{"cold_prefill", "Cold prefill", perSecond, higher, coldPrefillRate}}},
	{name: "decode", write: oneStream},
	{name: "streams", write: fourStreams},
	{name: "idle", write: idleConversations, metrics: []metric{{"idle_over_none", "Decode with ten idle over none", times, neither, decodeBesideIdle}}},
	{name: "questions", write: questions, metrics: []metric{waitOf(cold, "First token, cold")}},
	{name: "agents", write: subAgents, metrics: []metric{{"last_first_token", "Last first token", seconds, lower, func(r run) float64 { return quantile(r.waits(), 1) }}}},
	{name: "conversations", write: conversations},
	{name: "edits", write: edits, metrics: []metric{waitOf("edit", "First token after an edit"), waitOf("trunk", "First token back on the trunk")}},
	{name: "compaction", write: compaction, metrics: []metric{waitOf("compacted", "First token after compaction")}},
	{name: "restart", write: restart, metrics: []metric{waitOf(cold, "First token, cold")}},
	{name: "rewrite", write: rewrite, metrics: rewriteMetrics},
	{name: "turns", write: func(s *script) string { return turns(s, false) }, metrics: sessionMetrics, charted: true},
	{name: "timestamp", write: func(s *script) string { return turns(s, true) }, metrics: sessionMetrics, charted: true},
}

const (
	// DefaultWorkloads takes minutes on a laptop, and fits a context of 8,192 tokens.
	DefaultWorkloads = "questions,decode,agents,edits,restart,rewrite,turns:0.01"
	allWorkloads     = "prefill,decode,streams,idle,questions,agents,conversations,edits,compaction,restart,rewrite,turns:0.01,timestamp:0.01"
)

// ParseWorkloads reads a list such as "decode,turns:0.1", and multiplies each scale by scale.
func ParseWorkloads(list string, scale float64) (chosen []Workload, err error) {
	if list == "all" {
		list = allWorkloads
	}
	for item := range strings.SplitSeq(list, ",") {
		name, given, scaled := strings.Cut(strings.TrimSpace(item), ":")
		i := slices.IndexFunc(workloads, func(w Workload) bool { return w.name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q: give all, or some of %s", name, strings.ReplaceAll(allWorkloads, ":0.01", ""))
		}
		w := workloads[i]
		if w.scale = 1; scaled {
			if w.scale, err = ParseScale(given); err != nil {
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

const mostScale = 100

// ParseScale reads a factor for the sizes of a workload.
func ParseScale(text string) (float64, error) {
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

// streamed is how many tokens are generated to time decoding.
func (s *script) streamed() int { return max(leastTimed, s.scaled(128)) }

func (s *script) shortPrompt() []message { return s.ask(s.system(question), question) }

func oneStream(s *script) string {
	s.send("stream", s.streamed(), s.shortPrompt())
	return describe("one stream of %d tokens", s.streamed())
}

func fourStreams(s *script) string {
	size, prompts := s.scaled(500), make([][]message, 4)
	for i := range prompts {
		prompts[i] = s.ask(s.system(size), question)
	}
	s.send("stream", s.streamed(), prompts...)
	return describe("4 streams of %d tokens at once, on unrelated prompts of %d", s.streamed(), size)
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
	system, prompts := s.system(size), make([][]message, 4)
	for i := range prompts {
		prompts[i] = s.ask(system, question)
	}
	s.send("agent", shortReply, prompts...)
	return describe("4 sub-agents at once on a cold shared prompt of %d tokens", size)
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
