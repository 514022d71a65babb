package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"simmer/internal/trace"
)

// A script is all that one run of a workload sends. It is written before the run, so every target gets requests of the same sizes.
type script struct {
	steps []step

	random        *rand.Rand
	scale         float64
	tokensPerWord float64
	clients       int
	sessions      []trace.Session
}

// A step is requests that are sent at once, agents that run side by side, or a restart of the server.
type step struct {
	requests []request
	agents   []agent
	restart  bool
}

func (s step) all() []request {
	all := slices.Clip(s.requests)
	for _, a := range s.agents {
		all = append(all, a.requests()...)
	}
	return all
}

type request struct {
	// role names the request in its workload. Those that only set the scene are left out of the general figures.
	role     string
	messages []message
	reply    int
	// greedy lets the model choose its best tokens, and natural its end too.
	greedy, natural bool
	// recorded, if set, is sent in place of messages.
	recorded *recordedRequest
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

const (
	setUp = "set-up"
	// question comes to 40 tokens with those that a template puts after it.
	question = 35
	// shortReply is for requests of which only the first token is timed.
	shortReply = 4
)

// words are each one token in common vocabularies.
var words = strings.Fields(`the file name value line error request server data list and of to in is for with not return format
	message path code type string object default method header response test run read write open close start end first last next
	new old time size count number text word page table key map set get add use make find call check build change move copy order
	point part group state case form field model system process result source target input output user class function`)

func (s *script) scaled(tokens int) int { return max(1, int(math.Round(float64(tokens)*s.scale))) }

// text returns random words that come to about that many tokens.
func (s *script) text(tokens int) string {
	chosen := make([]string, max(1, int(math.Round(float64(tokens)/s.tokensPerWord))))
	for i := range chosen {
		chosen[i] = words[s.random.IntN(len(words))]
	}
	return strings.Join(chosen, " ")
}

func (s *script) system(tokens int) []message { return []message{{"system", s.text(tokens)}} }

func (s *script) ask(history []message, tokens int) []message {
	return append(slices.Clip(history), message{"user", s.text(tokens)})
}

func (s *script) answer(history []message, tokens int) []message {
	return append(slices.Clip(history), message{"assistant", s.text(tokens)})
}

// send adds a step that sends the conversations at once.
func (s *script) send(role string, reply int, conversations ...[]message) {
	requests := make([]request, len(conversations))
	for i, messages := range conversations {
		requests[i] = request{role: role, messages: messages, reply: reply}
	}
	s.steps = append(s.steps, step{requests: requests})
}

// turn asks a question, and returns the history with an answer of that many tokens.
func (s *script) turn(role string, history []message, answer int) []message {
	history = s.ask(history, question)
	s.send(role, shortReply, history)
	return s.answer(history, answer)
}

// longest estimates the most context that one request needs.
func (s *script) longest() (most int) {
	const templateTokens = 5
	for _, step := range s.steps {
		for _, r := range step.all() {
			tokens := r.reply
			for _, m := range r.messages {
				tokens += templateTokens + int(float64(strings.Count(m.Content, " "))*s.tokensPerWord)
			}
			most = max(most, tokens)
		}
	}
	return most
}

func (s *script) restarts() bool {
	return slices.ContainsFunc(s.steps, func(st step) bool { return st.restart })
}
