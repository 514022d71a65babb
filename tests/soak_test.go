package tests

import (
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
)

// bySize picks the size of a test: small, unless SIMMER_SOAK is set.
func bySize(small, full int) int {
	if os.Getenv("SIMMER_SOAK") != "" {
		return full
	}
	return small
}

const (
	soakClients = 32
	soakPhases  = 10
	// longSoak is the number of requests after which memory must have levelled off.
	longSoak   = 10_000
	soakRAMMiB = 1
	soakPool   = 256
)

func TestSoak(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		requests := bySize(160, longSoak/10)
		if kind == "hybrid" { // it has both blocks and checkpoints
			requests = bySize(320, longSoak)
		}
		server := startSimmer(t, kind, "-t", "1", "-c", strconv.Itoa(soakPool), "-np", "6",
			"--cache-ram", strconv.Itoa(soakRAMMiB), "--cache-disk", "3")
		// One request touches the whole pool, and one opens the disk tier.
		server.Call("/completion", object{"prompt": testkit.Tokens(testkit.Rand(1), soakPool-1), "n_predict": 1, "cache_prompt": false})
		server.Call("/completion", object{"prompt": "the file", "n_predict": 1})
		measure := atRest
		if requests >= longSoak {
			measure = released
		}
		start := measure(server)

		crowd := newCrowd(server)
		var phases []usage
		for phase := range soakPhases {
			crowd.run(requests / soakPhases)
			require.False(t, t.Failed(), "%s", lastLines(server))
			if requests >= longSoak || phase == soakPhases-1 {
				phases = append(phases, measure(server))
				t.Logf("after %5d requests: %s", (phase+1)*requests/soakPhases, phases[len(phases)-1])
			}
		}
		t.Logf("at the start:         %s", start)
		t.Logf("%v; %d tokens prefilled, %d batches, %d pauses, %d CPU seconds", crowd.outcomes, server.Metric("llamacpp:prompt_tokens_total"),
			server.Metric("llamacpp:n_decode_total"), server.Metric("simmer_pauses_total"), server.Metric("process_cpu_seconds_total"))
		for _, tier := range []string{"pool", "ram", "disk"} {
			cached, evicted := server.Metric(`simmer_cached_tokens_total{tier="`+tier+`"}`), server.Metric(`simmer_evictions_total{tier="`+tier+`"}`)
			t.Logf("%s: %d tokens served, %d evictions", tier, cached, evicted)
			if requests >= longSoak {
				require.NotZero(t, cached*evicted, "the soak did not strain the %s tier", tier)
			}
		}

		requireReturnTo(server, start)
		if requests >= longSoak {
			t.Logf("the peak under load was %d MiB", server.figure("status", "VmHWM:", 0)>>10)
		}
		server.stop(syscall.SIGTERM)
		require.Zero(t, server.command.ProcessState.ExitCode(), lastLines(server))
		_, served, _ := strings.Cut(server.log.String(), "listening on")
		require.Empty(t, regexp.MustCompile("(WARN|ERROR).*").FindAllString(served, 10))

		cold, byLogprobs := startCold(t, kind), 0
		for _, answer := range crowd.sample {
			if answer.requireCold(cold) {
				byLogprobs++
			}
		}
		t.Logf("%d answers agree with cold runs, %d of them by log-probabilities", len(crowd.sample), byLogprobs)
		require.Greater(t, byLogprobs, len(crowd.sample)/3)
		if requests >= longSoak {
			requireLevelMemory(t, start, phases)
		}
	})
}

// startCold starts a server that remembers nothing.
func startCold(t *testing.T, kind string) *process {
	return startSimmer(t, kind, "-t", "1", "-c", "1024", "--no-cache-prompt", "--cache-ram", "0", "--cache-disk", "0")
}

func lastLines(p *process) string {
	log := p.log.String()
	return log[max(0, len(log)-4000):]
}

// crowd is the clients of a soak, and what they share.
type crowd struct {
	server  *process
	clients []*soakClient

	mu sync.Mutex
	// recent holds conversations for others to fork.
	recent   []conversation
	sample   []answer
	outcomes map[string]int
}

func newCrowd(server *process) *crowd {
	c := &crowd{server: server, outcomes: map[string]int{}}
	for i := range soakClients {
		c.clients = append(c.clients, &soakClient{crowd: c, random: testkit.Rand(uint64(i))})
	}
	return c
}

// run has the clients send so many requests between them, each as soon as its last one has ended.
func (c *crowd) run(requests int) {
	tickets := make(chan struct{}, requests)
	for range requests {
		tickets <- struct{}{}
	}
	close(tickets)
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: soakClients}, Timeout: hangTime}
	defer web.CloseIdleConnections()
	var clients sync.WaitGroup
	for _, client := range c.clients {
		clients.Go(func() {
			for range tickets {
				if err := client.takeTurn(web); err != nil {
					c.server.T.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
}

// hangTime is far more than any request needs, even on a busy machine.
const hangTime = 2 * time.Minute
