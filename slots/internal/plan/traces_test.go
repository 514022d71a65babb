package plan

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/trace"
)

// team replays recorded sessions, over and over, on the costs of a large GPU with 512 GB of RAM.
type team struct {
	*simulation
	waits []time.Duration
}

func replayTraces(t testing.TB, m machine, agents int, duration time.Duration) *team {
	folder := os.Getenv("SIMMER_TRACES")
	if folder == "" {
		t.Skip("SIMMER_TRACES does not name a folder of traces")
	}
	sessions, err := trace.Load(folder)
	require.NoError(t, err)
	s := &team{simulation: newSimulation(t, Shape{PoolCells: 400_000, Slots: 32, Sequences: 64, CacheBytes: 512e9}, m)}
	for agent := range agents {
		var again func()
		round := 0
		again = func() {
			round++
			s.play(sessions[(agent+round)%len(sessions)], 0, uint64(round*agents+agent), again)
		}
		s.after(time.Duration(agent)*time.Second, again)
	}
	end := s.now.Add(duration)
	s.runUntil(func() bool { s.batches = nil; return s.now.After(end) })
	slices.Sort(s.waits)
	return s
}

// play runs a session from one of its turns, and then calls done.
func (s *team) play(session trace.Session, turn int, salt uint64, done func()) {
	if turn == len(session.Turns) {
		done()
		return
	}
	recorded := session.Turns[turn]
	s.after(recorded.Pause, func() {
		s.send(&Job{Tokens: session.Prompt(turn, salt, 150_000)}, recorded.OutputTokens).then = func(c *client) {
			s.waits = append(s.waits, c.firstTokenAt.Sub(c.job.ArrivedAt))
			left := len(recorded.SubAgents) + 1
			goOn := func() {
				if left--; left == 0 {
					s.play(session, turn+1, salt, done)
				}
			}
			for _, subAgent := range recorded.SubAgents {
				s.play(subAgent, 0, salt, goOn)
			}
			goOn()
		}
	})
}

func TestThirtyTwoAgentsKeepASimulatedGPUComputing(t *testing.T) {
	s := replayTraces(t, largeGPU, 32, 30*time.Minute)
	require.Greater(t, s.counters.ImportedBytes, int64(100e9), "the pool was not under pressure")
	require.GreaterOrEqual(t, s.computing.Seconds()/s.busy.Seconds(), 0.9)
	require.LessOrEqual(t, s.longestPause, 250*time.Millisecond)
}

// All but the time of planning is simulated.
func BenchmarkSimulatedTeam(b *testing.B) {
	const duration = time.Hour
	for _, gigabytes := range []float64{10, 25, 50} {
		b.Run(fmt.Sprint(gigabytes, "GBps"), func(b *testing.B) {
			m := largeGPU
			m.bytesPerSecond = gigabytes * 1e9
			s := replayTraces(b, m, 32, duration)
			b.ReportMetric(float64(s.planning)/float64(s.steps), "ns/op")
			b.ReportMetric(float64(len(s.waits))/duration.Minutes(), "turns/min")
			b.ReportMetric(s.waits[len(s.waits)*95/100].Seconds(), "p95-wait-s")
			b.ReportMetric(100*s.computing.Seconds()/s.busy.Seconds(), "computing-%")
			b.ReportMetric(float64(s.longestPause.Milliseconds()), "longest-pause-ms")
			b.ReportMetric(float64(s.counters.Preemptions), "preemptions")
		})
	}
}

// BenchmarkPlanning keeps so many requests of 30,000 tokens, half of them shared, in a world where the pool takes about 25.
func BenchmarkPlanning(b *testing.B) {
	for _, jobs := range []int{64, 160, 640} {
		b.Run(fmt.Sprint(jobs, "jobs"), func(b *testing.B) {
			s := newSimulation(b, Shape{PoolCells: 400_000, Slots: 32, Sequences: 64, CacheBytes: 512e9}, largeGPU)
			system, sent := words(0, 15_000), 0
			var send func(*client)
			send = func(*client) {
				sent++
				j := chat(system, words(sent, 15_000))
				j.Tenant = fmt.Sprint(sent % 8)
				s.send(j, 100+sent%400).then = send
			}
			for range jobs {
				send(nil)
			}
			s.runBatches(10_000)
			b.ReportMetric(float64(s.planning)/float64(s.steps), "ns/op")
		})
	}
}
