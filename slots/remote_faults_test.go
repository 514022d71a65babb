package slots

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots/internal/remote"
)

func TestDamageInTheStoreIsRecomputedAndRepaired(t *testing.T) {
	for name, damage := range map[string]func(object, other []byte) []byte{
		"missing":     func(_, _ []byte) []byte { return nil },
		"empty":       func(_, _ []byte) []byte { return []byte{} },
		"cut off":     func(object, _ []byte) []byte { return object[:len(object)-9] },
		"another's":   func(_, other []byte) []byte { return other },
		"flipped bit": func(object, _ []byte) []byte { return flip(object, len(object)-9) },
	} {
		for _, kind := range []string{"items", "index"} {
			t.Run(kind+" "+name, func(t *testing.T) {
				b, request := newBucket(t), turns(words(1, 600), words(2, 600))
				b.seed("hybrid", turns(words(3, 600), words(4, 600)))
				var other []byte
				b.edit(func(objects map[string][]byte) {
					other = objects[keysOf(objects, kind)[0]]
					clear(objects)
				})
				b.seed("hybrid", request)
				b.edit(func(objects map[string][]byte) {
					for _, key := range keysOf(objects, kind) {
						if objects[key] = damage(objects[key], other); objects[key] == nil {
							delete(objects, key)
						}
					}
				})
				r := b.replica("hybrid")
				if cached := r.ask(request).Cached; kind == "items" {
					require.Zero(t, cached)
					require.Equal(t, 1, r.Stats().RemoteErrors)
				}
				r.stop()
				require.NotContains(t, r.log.String(), "cannot")
				require.Equal(t, 1200, b.replica("hybrid").ask(request).Cached)
			})
		}
	}
}

func flip(object []byte, at int) []byte {
	object = bytes.Clone(object)
	object[at] ^= 1
	return object
}

func keysOf(objects map[string][]byte, kind string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(objects)), func(key string) bool { return !strings.Contains(key, kind) })
}

func TestEditedPagesGiveNoWrongAnswer(t *testing.T) {
	b, request := newBucket(t), turns(words(1, 300), words(2, 400))
	b.seed("hybrid", turns(words(1, 300), words(2, 100), words(3, 50)), request)
	sound := maps.Clone(b.objects)
	pieces := []string{"0", "1", "2", "9", "-", "-1", "512", "9223372036854775807", `,"shared":300`, `,"rest":[1]`, `{"pos":0},`, `{"parent":1,"pos":5,"bytes":1},`}
	for seed := range uint64(150) {
		b.edit(func(objects map[string][]byte) {
			maps.Copy(objects, sound)
			for _, key := range keysOf(sound, "index") {
				objects[key] = []byte(testkit.Splice(string(sound[key]), testkit.RandomEdits(seed, 1), pieces))
			}
		})
		r := b.replica("hybrid")
		r.ask(request)
		r.stop()
	}
}

func TestAFailingStoreDelaysOneRequest(t *testing.T) {
	trickle := func(w http.ResponseWriter, r *http.Request) {
		objectHeaders(w, 1<<20)
		for ; r.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
			_, _ = w.Write([]byte{0})
			w.(http.Flusher).Flush()
		}
	}
	for name, fault := range map[string]struct {
		which  string
		answer http.HandlerFunc
		cause  string
	}{
		"silent index":    {"GET index", hang, "too slow"},
		"silent items":    {"GET items", hang, "too slow"},
		"trickling items": {"GET items", trickle, "too slow"},
		"dropped":         {"GET", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "Connection closed"},
		"overloaded":      {"GET", func(w http.ResponseWriter, _ *http.Request) { refuse(w, 503, "SlowDown") }, "SlowDown"},
		"bucket removed":  {"GET", func(w http.ResponseWriter, _ *http.Request) { refuse(w, 404, "NoSuchBucket") }, "NoSuchBucket"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBucket(t)
			requests := []Request{turns(words(1, 300)), turns(words(2, 300)), turns(words(3, 300))}
			b.seed("dense", requests...)
			// With no tier of its own the server uploads nothing, and with slow batches it would always rather fetch.
			r := b.join(newFake("dense", 8192), b.options(0, 0))
			r.fake.onDecode(func([]llama.Span) error { time.Sleep(50 * time.Millisecond); return nil })
			b.fail(fault.which, func(w http.ResponseWriter, r *http.Request) {
				if fault.which != "GET" {
					b.fail("GET", hang) // or a probe might succeed between the requests
				}
				fault.answer(w, r)
			})
			require.Zero(t, r.ask(requests[0]).Cached)
			require.Zero(t, r.ask(requests[1]).Cached)
			require.Equal(t, 1, r.Stats().RemoteErrors)
			require.Contains(t, r.log.String(), fault.cause)

			b.fail("", nil)
			r.awaitLog("the remote cache is on", 2)
			require.Equal(t, TierRemote, r.ask(requests[2]).Tier)
		})
	}
}

func TestDecodingGoesOnWhileTheStoreIsAwaited(t *testing.T) {
	for _, which := range []string{"GET index", "GET items", "PUT"} {
		t.Run(which, func(t *testing.T) {
			b, stored := newBucket(t), turns(words(1, 600))
			b.seed("dense", stored)
			r := b.replica("dense")
			waiting, released := make(chan bool, 64), make(chan bool)
			b.fail(which, func(w http.ResponseWriter, _ *http.Request) {
				waiting <- true
				<-released
				refuse(w, http.StatusNotFound, "NoSuchKey")
			})
			held := r.send(t.Context(), turns(words(1, 600), words(2, 100)), &script{reply: words(3, 1)})
			<-waiting
			_, err := r.Run(t.Context(), turns(words(4, 10)), &script{reply: words(5, 400)})
			errors := r.Stats().RemoteErrors
			b.fail("", nil)
			close(released)
			require.NoError(t, err)
			require.Zero(t, errors, "the reply took until the store was given up on")
			require.NoError(t, (<-held).err)
		})
	}
}

func TestUploadsCatchUpAndDoNotStopReads(t *testing.T) {
	b, first, second := newBucket(t), turns(words(1, 600)), turns(words(1, 600), words(2, 600))
	b.seed("hybrid", first)
	b.fail("PUT index", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, "AccessDenied") })
	r := b.replica("hybrid")
	require.Equal(t, 600, r.ask(second).Cached)
	r.awaitLog("cannot write the remote cache", 1)
	require.NotZero(t, r.Stats().Unsaved)
	b.fail("", nil)
	r.settle()
	require.NotContains(t, r.log.String(), "cannot read")
	require.Equal(t, 1200, b.replica("hybrid").ask(second).Cached)
}

func TestAServerStartsAndStopsWithoutItsStore(t *testing.T) {
	b := newBucket(t)
	b.Close()
	r := newRig(t, newFake("hybrid", 8192), b.options(roomy, roomy))
	r.ask(turns(words(1, 600)))
	r.awaitLog("connection refused", 2)
	require.Equal(t, TierDisk, r.restart(nil).ask(turns(words(1, 600))).Tier)
}

func TestRequestsThatArriveDuringAFetchDoNotWaitForIt(t *testing.T) {
	system := words(2, 100)
	b, stored := newBucket(t), turns(system, words(1, 600))
	b.seed("dense", stored)
	r := b.replica("dense")
	// A restore may take as long as the last batch did.
	r.fake.onDecode(func([]llama.Span) error { time.Sleep(remote.Timeout + time.Second/2); return nil })
	r.ask(turns(system))
	r.settle()
	r.fake.onDecode(nil)
	waiting := make(chan bool, 8)
	b.fail("GET items", func(w http.ResponseWriter, r *http.Request) {
		waiting <- true
		hang(w, r)
	})
	r.send(t.Context(), stored, &script{reply: words(3, 1)})
	<-waiting
	require.Equal(t, len(system), r.ask(turns(system, words(4, 4))).Cached)
	require.Zero(t, r.Stats().RemoteErrors, "the reply took until the store was given up on")
}

// poisonedImports gives no numbers once it has imported anything, until it is wiped.
type poisonedImports struct {
	*fakeEngine
	poisoned bool
}

func (p *poisonedImports) Import(seq, from, to int, block []byte) error {
	p.poisoned = true
	return p.fakeEngine.Import(seq, from, to, block)
}

func (p *poisonedImports) Wipe() {
	p.poisoned = false
	p.fakeEngine.Wipe()
}

func (p *poisonedImports) Logits(span int) []float32 {
	if p.poisoned {
		return nanEngine{}.Logits(span)
	}
	return p.fakeEngine.Logits(span)
}

func TestStoredStateThatIsNotANumberFailsNoRequest(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		b, stored := newBucket(t), []Request{turns(words(1, 600)), turns(words(4, 600))}
		b.seed(kind, stored...)
		fake := newFake(kind, 8192)
		r := newRigOver(t, &poisonedImports{fakeEngine: fake}, fake, b.options(roomy, 0))
		r.awaitLog("the remote cache is on", 1)
		// With slow prefills, the server would always rather fetch.
		fake.onDecode(func(spans []llama.Span) error {
			if slices.ContainsFunc(spans, func(span llama.Span) bool { return len(span.Tokens) > 1 }) {
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		// A bystander streams until the stored requests are answered.
		bystander, answered := &script{reply: words(3, 1000)}, make(chan struct{})
		bystander.onToken = func() {
			select {
			case <-answered:
			case <-time.After(20 * time.Millisecond):
			}
		}
		other := turns(words(2, 10))
		other.NoCache = true
		done := r.send(t.Context(), other, bystander)
		for _, request := range stored {
			generated := r.Stats().GeneratedTokens
			r.waitFor(func(s Stats) bool { return s.GeneratedTokens > generated })
			require.Zero(t, r.ask(request).Cached, "what was recomputed is not reported as a hit")
		}
		close(answered)
		require.NoError(t, (<-done).err)
		require.Equal(t, fake.cold(slices.Concat(other.Prompt, bystander.reply[:999])), bystander.logits[999])
		r.stop()
		require.Equal(t, 2, strings.Count(r.log.String(), "emptying the pool"))
		require.NotZero(t, b.count()["PUT items"], "sound state takes its place")
	})
}
