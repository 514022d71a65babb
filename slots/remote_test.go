package slots

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots/internal/remote"
)

func TestAnotherReplicaResumes(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		for name, budgets := range map[string][2]int64{"ram": {roomy, 0}, "disk": {0, roomy}, "both": {roomy, roomy}} {
			t.Run(name, func(t *testing.T) {
				b := newBucket(t)
				var messages [][]llama.Token
				known := 0
				// Each turn goes to a new server, and its predecessor is stopped at once.
				for turn, n := range []int{3000, 40, 700, 1, 256, 5000, 90} {
					messages = append(messages, words(uint64(turn), n))
					r := b.join(newFake(kind, 16384), b.options(budgets[0], budgets[1]))
					result := r.ask(turns(messages...))
					require.Equal(t, known, result.Cached, "turn %d", turn)
					if turn > 0 {
						require.Equal(t, TierRemote, result.Tier)
						require.Equal(t, known, r.Stats().FromRemote)
					}
					r.stop()
					require.NotContains(t, r.log.String(), "WARN")
					known += n
				}
			})
		}
	})
}

// Replicas cut blocks in different places, and write over each other's pages.
func TestForksAcrossReplicas(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b, random := newBucket(t), testkit.Rand(1)
		replicas := []*rig{b.replica(kind), b.replica(kind), b.replica(kind)}
		histories := [][][]llama.Token{{words(0, 1500)}}
		for i := range uint64(testkit.Size(12, 40)) {
			history := slices.Clone(histories[random.IntN(len(histories))])
			if last := &history[len(history)-1]; random.IntN(3) == 0 {
				*last = (*last)[:1+random.IntN(len(*last))]
			}
			history = append(history, words(i+1, 1+random.IntN(700)))
			histories = append(histories, history)
			r := replicas[random.IntN(len(replicas))]
			r.ask(turns(history...))
			r.settle()
			if request := turns(history...); len(request.Prompt) > remote.Stride {
				fresh := b.replica(kind)
				require.GreaterOrEqual(t, fresh.ask(request).Cached, len(request.Prompt)-1-16, "request %d", i)
				fresh.stop()
			}
		}
	})
}

func TestTheStoreGetsEachItemOnce(t *testing.T) {
	b := newBucket(t)
	first, second := turns(words(1, 10000)), turns(words(1, 10000), words(2, 100))
	r := b.join(newFake("dense", 16384), b.options(roomy, roomy))
	r.ask(first)
	r.settle()
	require.Equal(t, 20, b.count()["PUT items"])
	require.EqualValues(t, 10001*fakeCellBytes, r.Stats().UploadedBytes)

	r = r.restart(nil)
	require.Equal(t, TierDisk, r.ask(first).Tier)
	r.ask(second)
	r.settle()
	requests := b.count()
	require.Equal(t, []int{1, 1, 0}, []int{requests["PUT items"], requests["PUT index"], requests["GET items"]})

	other := b.replica("dense")
	other.ask(second)
	other.settle()
	requests = b.count()
	require.Equal(t, []int{0, 21}, []int{requests["PUT items"] + requests["PUT index"], requests["GET items"]})
	require.LessOrEqual(t, requests["GET index"], 1+8, "a probe, and one round")
	require.EqualValues(t, 10102*fakeCellBytes, other.Stats().FetchedBytes)
}

func TestObjectsInUseAreRenewedBeforeTheyExpire(t *testing.T) {
	b, request := newBucket(t), turns(words(1, 1000))
	b.seed("dense", request)
	b.edit(func(objects map[string][]byte) {
		for key, page := range objects {
			if strings.Contains(key, "index") {
				objects[key] = regexp.MustCompile(`"stored":\d+`).ReplaceAll(page, []byte(`"stored":1`))
			}
		}
	})
	for _, want := range []int{2 + 3, 0} {
		r := b.replica("dense")
		require.Equal(t, 1000, r.ask(request).Cached)
		r.stop()
		requests := b.count()
		require.Equal(t, want, requests["PUT items"]+requests["PUT index"])
	}
}

func TestReplicasThatDifferShareNothing(t *testing.T) {
	for name, change := range map[string]func(*testing.T, *fakeEngine, *Options, *Request){
		"engine":    func(_ *testing.T, f *fakeEngine, _ *Options, _ *Request) { f.shape.Format = "fake 2" },
		"layout":    func(_ *testing.T, f *fakeEngine, _ *Options, _ *Request) { f.shape.Layout = "other" },
		"namespace": func(_ *testing.T, _ *fakeEngine, _ *Options, r *Request) { r.Namespace = "other" },
		"model": func(t *testing.T, _ *fakeEngine, o *Options, _ *Request) {
			model := filepath.Join(o.Dir, "tuned.gguf")
			require.NoError(t, os.WriteFile(model, []byte("weighty"), 0o600))
			var err error
			o.Model, err = OpenModel([]string{model})
			require.NoError(t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, request := newBucket(t), turns(words(1, 1000))
			b.seed("hybrid", request)
			fake, options, changed := newFake("hybrid", 8192), b.options(roomy, 0), request
			change(t, fake, &options, &changed)
			stranger := b.join(fake, options)
			require.Zero(t, stranger.ask(changed).Cached)
			stranger.stop()
			require.Zero(t, b.count()["GET items"])
			require.Equal(t, 1000, b.replica("hybrid").ask(request).Cached, "nor do they displace each other")
		})
	}
}

func TestUncachedRequestsLeaveTheStoreAlone(t *testing.T) {
	b, request := newBucket(t), turns(words(1, 1000))
	r := b.replica("hybrid")
	b.count()
	request.NoCache = true
	r.ask(request)
	r.stop()
	require.Empty(t, b.count())
}

func TestErasedStateIsNotFetchedBack(t *testing.T) {
	b, request := newBucket(t), turns(words(1, 1000))
	b.seed("hybrid", request)
	r := b.replica("hybrid")
	require.Equal(t, 1000, r.ask(request).Cached)
	r.settle()
	require.NoError(t, r.erase(request.Prompt[:10]))
	require.Zero(t, r.ask(request).Cached)
}
