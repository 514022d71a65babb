package slots

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/llama"
)

// waitingJob queues a request on a scheduler that is not running.
func waitingJob(t *testing.T, s *Scheduler, request Request, arrival time.Duration) *job {
	j, err := newJob(t.Context(), request, oneToken(), s.shape)
	require.NoError(t, err)
	s.jobs++
	j.id, j.arrivedAt = s.jobs, time.Unix(0, 0).Add(arrival)
	s.queueRequest(j)
	return j
}

func TestTheQueueLetsCachedRequestsPassForABoundedTime(t *testing.T) {
	fake := newFake("dense", 8192)
	fake.shape.Sequences = 1
	r := newRig(t, fake, Options{RAMBytes: roomy})
	r.ask(turns(words(1, 3000)))
	r.settle()
	r.stop()
	r.rates.prefill = rate{units: 1000, seconds: 1}
	r.pool[0].job = &job{generator: oneToken()}

	cold := waitingJob(t, r.Scheduler, turns(words(2, 2000)), 0)
	alike := waitingJob(t, r.Scheduler, turns(words(3, 2000)), time.Millisecond)
	warm := waitingJob(t, r.Scheduler, turns(words(1, 3000), words(4, 40)), time.Second)
	late := waitingJob(t, r.Scheduler, turns(words(1, 3000), words(5, 40)), 3*time.Second)
	require.Equal(t, []*job{warm, cold, alike, late}, r.queue)
}

func TestChunksBesideStreamsAreShortUnlessThatWastesThePrefill(t *testing.T) {
	// settled returns the largest of the later batches of a long prompt, whose tokens cost ever more.
	settled := func(perBatch, perToken time.Duration) (largest int) {
		var cost chunkCost
		for pos := 0; pos < 30000; {
			size := cost.besideStreams(512)
			cost.decoded(size, pos, perBatch+time.Duration(size)*perToken*time.Duration(60000+pos)/60000)
			if pos += size; pos > 2000 {
				largest = max(largest, size)
			}
		}
		return largest
	}
	require.Equal(t, 512, settled(5*time.Millisecond, 100*time.Microsecond), "a fast GPU")
	require.Equal(t, 128, settled(5*time.Millisecond, 600*time.Microsecond), "a slow GPU")
	require.Equal(t, 64, settled(10*time.Millisecond, 5*time.Millisecond), "a CPU")
	require.Equal(t, 512, settled(2*time.Second, 500*time.Microsecond), "weights that are sent to a GPU for each batch")
}

// startStream begins a reply that outlasts the test.
func startStream(r *rig) {
	r.send(r.t.Context(), turns(words(1, 20)), &script{reply: words(2, 3000)})
	r.waitFor(func(s Stats) bool { return s.GeneratedTokens > 0 })
}

func TestALongPromptIsPrefilledInShortChunksBesideAStream(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), Options{})
	var sizes []int
	r.fake.onDecode(func(spans []llama.Span) error {
		if n := len(spans[len(spans)-1].Tokens); n > 20 {
			time.Sleep(time.Duration(n) * 2 * time.Millisecond)
			sizes = append(sizes, n)
		}
		time.Sleep(time.Millisecond)
		return nil
	})
	startStream(r)
	r.ask(turns(words(3, 240)))
	r.stop()
	require.Equal(t, []int{21, 127, 63}, sizes[:3])
}

// slowExports counts the exports that follow each other without a batch between them.
type slowExports struct {
	*fakeEngine
	run, longestRun, total int
}

func (s *slowExports) Decode(spans []llama.Span) error {
	s.run = 0
	time.Sleep(time.Millisecond)
	return s.fakeEngine.Decode(spans)
}

func (s *slowExports) Export(seq, from, to int, allocate llama.Allocator) ([]byte, error) {
	s.run, s.total = s.run+1, s.total+1
	s.longestRun = max(s.longestRun, s.run)
	time.Sleep(50 * time.Millisecond)
	return s.fakeEngine.Export(seq, from, to, allocate)
}

func TestAStreamGoesOnWhileASlotIsSavedForAnotherRequest(t *testing.T) {
	engine := &slowExports{fakeEngine: newFake("dense", 16384)}
	r := newRigOver(t, engine, engine.fakeEngine, Options{RAMBytes: roomy})
	startStream(r)
	r.ask(turns(words(3, 6000)))
	r.ask(turns(words(4, 20)))
	r.stop()
	require.GreaterOrEqual(t, engine.total, 12)
	require.Less(t, engine.longestRun, engine.total/2)
}
