package bench

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// An agent takes its turns at its own pace, whatever other agents do.
type agent []agentTurn

type agentTurn struct {
	// pause comes before the request, and stands for a tool or a person.
	pause time.Duration
	request
	// echo sends the server's own replies back, in place of the scripted ones.
	echo bool
	// subAgents run after the reply, and the agent waits for them.
	subAgents []agent
}

func (a agent) requests() (all []request) {
	for _, turn := range a {
		all = append(all, turn.request)
		for _, sub := range turn.subAgents {
			all = append(all, sub.requests()...)
		}
	}
	return all
}

// team has each agent's conversation cached before the clock starts, since the agents workload measures a cold start.
func team(s *script) string {
	const turns, leastPause, mostPause = 4, 100 * time.Millisecond, 500 * time.Millisecond
	size, result, reply := s.scaled(1000), s.scaled(200), max(leastTimed, s.scaled(100))
	system, tasks, agents := s.system(size), make([][]message, s.clients), make([]agent, s.clients)
	for i := range agents {
		tasks[i] = s.ask(system, result)
		history := s.answer(tasks[i], shortReply)
		for turn := range turns {
			history = s.ask(history, result)
			pause := leastPause + time.Duration(s.random.Int64N(int64(mostPause-leastPause)))
			agents[i] = append(agents[i], agentTurn{pause: pause, request: request{role: "turn", messages: history, reply: reply}, echo: turn > 0})
			history = s.answer(history, reply)
		}
	}
	// Replies this long overlap, so that a server gives each agent a slot.
	s.send(setUp, leastTimed, tasks...)
	s.steps = append(s.steps, step{agents: agents})
	return describe("a team of %d, each with %d turns of %d tokens in and %d out and pauses for tools, on a system prompt of %d", s.clients, turns, result, reply, size)
}

// agentsRun is a step of agents while it is played.
type agentsRun struct {
	target *target

	mu       sync.Mutex
	started  int
	sent     []request
	measured []exchange
}

// runAgents returns the requests in the order in which their replies ended.
func (t *target) runAgents(ctx context.Context, agents []agent) ([]request, []exchange, error) {
	r := &agentsRun{target: t}
	err := r.runAll(ctx, agents)
	return r.sent, r.measured, err
}

func (r *agentsRun) runAll(ctx context.Context, agents []agent) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, a := range agents {
		r.mu.Lock()
		r.started++
		number := r.started
		r.mu.Unlock()
		group.Go(func() error { return r.runOne(ctx, a, number) })
	}
	return group.Wait()
}

func (r *agentsRun) runOne(ctx context.Context, a agent, number int) error {
	var history []message
	for _, turn := range a {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(turn.pause):
		}
		if turn.echo {
			turn.messages = slices.Concat(history, turn.messages[len(history):])
		}
		route, body := r.target.encode(turn.request)
		e, err := r.target.stream(ctx, route, body)
		if err != nil {
			return err
		}
		e.Role, e.Agent = turn.role, number
		history = append(slices.Clip(turn.messages), message{"assistant", strings.ToValidUTF8(e.text, "")})
		r.mu.Lock()
		r.sent = append(r.sent, turn.request)
		r.measured = append(r.measured, e)
		r.mu.Unlock()
		if err := r.runAll(ctx, turn.subAgents); err != nil {
			return err
		}
	}
	return nil
}
