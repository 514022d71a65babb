package bench

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"simmer/internal/trace"
)

// longestPause keeps a person's absence from deciding the turns a minute.
const longestPause = 30 * time.Second

// traces deals the sessions out to the agents, and copies of them if there are more agents.
func traces(s *script) string {
	agents, run := make([]agent, cmp.Or(s.clients, len(s.sessions))), fmt.Sprint(s.random.Uint64())
	for i := range agents {
		agents[i] = s.tracedAgent(s.sessions[i%len(s.sessions)], run, uint64(i))
	}
	played := step{agents: agents}
	s.steps = append(s.steps, played)
	return describe("%d turns of recorded sessions, by a team of %d, with lengths and pauses multiplied by %g", len(played.all()), len(agents), s.scale)
}

func (s *script) tracedAgent(session trace.Session, run string, salt uint64) (a agent) {
	// Under a new name it has new text, which no earlier run has left in a cache.
	session.Name += run
	var previous []int32
	// A trace has no messages, but servers put checkpoints where they begin. So each earlier reply becomes one.
	var replies []span
	for i, turn := range session.Turns {
		prompt := session.Prompt(i, salt, len(words))
		if i > 0 {
			kept := commonPrefix(previous, prompt)
			replies = slices.DeleteFunc(replies, func(reply span) bool { return reply.to > kept || reply.to >= len(prompt) })
			// The last block changes with the template's ending, even if the turn only adds to the history.
			reply := span{len(previous), min(len(previous)+session.Turns[i-1].OutputTokens, len(prompt)-1)}
			if kept+2*session.BlockTokens >= len(previous) && reply.from <= reply.to {
				replies = append(replies, reply)
			}
		}
		next := agentTurn{
			pause:   time.Duration(float64(min(turn.Pause, longestPause)) * s.scale),
			request: request{role: "turn", messages: s.spell(prompt, session.PreambleTokens, replies), reply: max(shortReply, s.scaled(turn.OutputTokens))},
		}
		for _, sub := range turn.SubAgents {
			next.subAgents = append(next.subAgents, s.tracedAgent(sub, run, salt))
		}
		a, previous = append(a, next), prompt
	}
	return a
}

// span is a range of positions in a traced prompt.
type span struct{ from, to int }

// spell writes a prompt as messages. It takes words from evenly spaced positions, so prompts keep their common prefixes at any scale.
func (s *script) spell(prompt []int32, preamble int, replies []span) (messages []message) {
	stride, from := s.tokensPerWord/s.scale, 0
	add := func(role string, to int) {
		var chosen []string
		for i := math.Ceil(float64(from) / stride); int(i*stride) < to; i++ {
			chosen = append(chosen, words[prompt[int(i*stride)]])
		}
		messages = append(messages, message{role, cmp.Or(strings.Join(chosen, " "), words[0])})
		from = max(from, to)
	}
	add("system", min(preamble, len(prompt)))
	for _, reply := range replies {
		add("user", reply.from)
		add("assistant", reply.to)
	}
	add("user", len(prompt))
	return messages
}
