package slots

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

func (r *rig) erase(opening []llama.Token) error {
	return r.Erase(r.t.Context(), "", Conversation{Openings: [][]llama.Token{opening}})
}

// spells reports whether a header or a page has a run of a message's tokens. A block may end within any one run.
func spells(data []byte, message []llama.Token) bool {
	const run = 8
	for tokens := range slices.Chunk(message[:min(len(message), 4*run)], run) {
		if list, _ := json.Marshal(tokens); len(tokens) == run && bytes.Contains(data, bytes.Trim(list, "[]")) {
			return true
		}
	}
	return false
}

func filesThatSpell(t *testing.T, dir string, message []llama.Token) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, file fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); spells(data, message) {
			paths = append(paths, path)
		}
		return nil // a file may be renamed meanwhile
	}))
	return paths
}

func (b *bucket) objectsThatSpell(message []llama.Token) (keys []string) {
	b.edit(func(objects map[string][]byte) {
		for key, object := range objects {
			if spells(object, message) {
				keys = append(keys, key)
			}
		}
	})
	return keys
}

func TestErasingTakesOneConversationOutOfEveryTier(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		for seed := range uint64(testkit.Size(3, 30)) {
			b, random := newBucket(t), testkit.Rand(seed)
			r := b.join(newFake(kind, 16384), b.options([]int64{roomy, 0}[seed%2], roomy))
			// Conversations part from one system prompt at any place, and each has two branches.
			system := words(0, 1200)
			var conversations [][][]llama.Token
			branches := func(c [][]llama.Token) []Request { return []Request{turns(c[0], c[1], c[2]), turns(c[0], c[1], c[3])} }
			for i := range uint64(4) {
				c := [][]llama.Token{system[:300+random.IntN(900)]}
				for j := range uint64(3) {
					c = append(c, words(1+3*i+j, 40+random.IntN(600)))
				}
				conversations = append(conversations, c)
				for _, request := range branches(c) {
					r.ask(request)
				}
			}
			random.Shuffle(len(conversations), func(i, j int) { conversations[i], conversations[j] = conversations[j], conversations[i] })
			for i, c := range conversations {
				if i%2 == 1 {
					r = r.restart(nil)
				}
				require.NoError(t, r.erase(slices.Concat(c[0], c[1])))
				for _, other := range conversations[i+1:] {
					for _, request := range branches(other) {
						require.Equal(t, len(request.Prompt)-1, r.ask(request).Cached, "seed %d", seed)
					}
				}
				r.settle()
				for _, message := range c[1:] {
					require.Empty(t, filesThatSpell(t, r.options.Dir, message), "seed %d", seed)
					require.Empty(t, b.objectsThatSpell(message), "seed %d", seed)
				}
			}
			require.Equal(t, []int64{0, 0}, []int64{r.Stats().RAMBytes, r.Stats().DiskBytes}, "seed %d", seed)
			require.Empty(t, b.objects, "seed %d", seed)
			require.NotContains(t, r.log.String(), "WARN")
			r.stop()
		}
	})
}

func TestErasingFindsWhatOtherReplicasUploaded(t *testing.T) {
	system, secret, branch := words(1, 600), words(2, 100), words(3, 40)
	b, other := newBucket(t), turns(system, words(4, 900))
	// The second takes over the first's pages, and the third's list the block with the secret.
	b.seed("dense", turns(system, secret, branch))
	b.seed("dense", turns(system, secret, words(5, 40)))
	b.seed("dense", other)
	stranger := turns(system, secret)
	stranger.Namespace = "another key"
	require.NoError(t, b.replica("dense").erase(slices.Concat(system, secret)))
	require.Empty(t, slices.Concat(b.objectsThatSpell(secret), b.objectsThatSpell(branch)))
	require.Equal(t, 512, b.replica("dense").ask(other).Cached)

	b.seed("dense", stranger)
	require.NoError(t, b.replica("dense").erase(slices.Concat(system, secret)))
	require.Equal(t, 700, b.replica("dense").ask(stranger).Cached)
}

func TestAnEraseThatTheStoreFailsIsAnErrorAndCanBeRepeated(t *testing.T) {
	for _, kind := range []string{"LIST", "GET items", "GET index", "DELETE index", "DELETE items"} {
		b, secret := newBucket(t), words(1, 1000)
		r := b.join(newFake("dense", 8192), b.options(roomy, roomy))
		r.ask(turns(secret))
		r.settle()
		b.fail(kind, func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, "AccessDenied") })
		require.ErrorContains(t, r.erase(secret), "AccessDenied", kind)
		require.Empty(t, filesThatSpell(t, r.options.Dir, secret), kind)
		b.fail("", nil)
		require.NoError(t, r.erase(secret))
		require.Empty(t, b.objects, kind)
	}
}

func TestErasingWaitsForAnUploadThatIsUnderWay(t *testing.T) {
	b, secret := newBucket(t), words(1, 400)
	r := b.replica("dense")
	sent, resumed := make(chan bool), make(chan bool)
	b.edit(func(map[string][]byte) {
		b.fault = func(kind string, _ http.ResponseWriter, _ *http.Request) bool {
			if kind == "PUT items" {
				sent <- true
				<-resumed
			}
			return false
		}
	})
	r.ask(turns(secret))
	<-sent
	erased := make(chan error)
	go func() { erased <- r.erase(secret) }()
	r.waitFor(func(s Stats) bool { return s.PoolTokens == 0 })
	close(resumed)
	require.NoError(t, <-erased)
	r.settle()
	require.Empty(t, b.objects)
}

func TestAnEraseIsNoSuccessWhileAnUnansweredUploadMayArrive(t *testing.T) {
	b, secret := newBucket(t), words(1, 400)
	r := b.replica("dense")
	b.fail("PUT items", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	r.ask(turns(secret))
	r.waitFor(func(s Stats) bool { return s.RemoteErrors > 0 })
	b.fail("", nil)
	require.ErrorContains(t, r.erase(secret), "may still arrive")
	require.Zero(t, r.ask(turns(secret)).Cached)
}

func TestWhatWasErasedIsNotRecomputedAfterAnUpgrade(t *testing.T) {
	system, secret := words(1, 600), words(2, 600)
	options := onDisk(t, roomy, roomy)
	options.NoIdleWork = true
	r, other := newRig(t, newFake("dense", 8192), options), turns(system, words(3, 600))
	r.ask(turns(system, secret))
	r.ask(other)
	upgrade := func(f *fakeEngine) { f.shape.Format = "fake 2" }
	r = r.restart(upgrade)
	require.NoError(t, r.erase(slices.Concat(system, secret)))
	require.Empty(t, filesThatSpell(t, options.Dir, secret))

	r.stop()
	r.options.NoIdleWork = false
	r = r.restart(upgrade)
	r.waitFor(func(s Stats) bool { return s.IdleTokens == len(other.Prompt) })
	require.Equal(t, 1200, r.ask(other).Cached)
	require.Equal(t, 600, r.ask(turns(system, secret)).Cached)
}

func TestErasingTakesTheFileThatAKilledServerWasWriting(t *testing.T) {
	r, secret := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy)), words(1, 100)
	r.ask(turns(secret))
	r.settle()
	items, err := filepath.Glob(filepath.Join(r.options.Dir, "prompts", "items", "*", "*"))
	require.NoError(t, err)
	item, err := os.ReadFile(items[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(r.options.Dir, "prompts", "tmp", "123"), item[:len(item)/2], 0o600))
	require.NoError(t, r.erase(secret))
	require.Empty(t, filesThatSpell(t, r.options.Dir, secret))
}

func TestRecordingASlotWaitsForNoWriteAndGuestsPushOutOnlyGuests(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	record := func(text string) SlotRecord {
		return SlotRecord{Bytes: 1 << 20, Encode: func() []byte { return []byte(text) }}
	}
	guest := func(i byte) (name SlotName) {
		name.Group.ID[0], name.Group.IsGuest = i, true
		return name
	}
	read := func(name SlotName) string {
		content, _, err := r.ReadSlotRecord(name)
		require.NoError(t, err)
		return string(content)
	}
	writing, resumed := make(chan bool), make(chan bool)
	r.RecordSlot(SlotName{}, SlotRecord{Encode: func() []byte {
		writing <- true
		<-resumed
		return []byte("first")
	}})
	<-writing
	r.RecordSlot(SlotName{}, record("second"))
	for i := range byte(200) {
		r.RecordSlot(guest(i), record("guest"))
	}
	queued := []string{read(SlotName{}), read(guest(0)), read(guest(199))}
	close(resumed)
	require.Equal(t, []string{"second", "", "guest"}, queued)
	r = r.restart(nil)
	require.Equal(t, queued, []string{read(SlotName{}), read(guest(0)), read(guest(199))})
}
