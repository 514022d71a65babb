package slots

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots/internal/prefix"
)

// conversation spans three blocks.
func conversation(seed uint64) Request { return turns(words(seed, 1000), words(seed+100, 300)) }

func itemFiles(t *testing.T, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "prompts", "items", "*", "*"))
	require.NoError(t, err)
	return files
}

func storedTokens(t *testing.T, dir string) (tokens int) {
	stored, err := ListStored(dir, Selection{})
	require.NoError(t, err)
	for _, s := range stored {
		tokens += s.Tokens
	}
	return tokens
}

func TestARestartIsWarmWithOrWithoutRAM(t *testing.T) {
	for _, ram := range []int64{0, roomy} {
		testkit.EachKind(t, func(t *testing.T, kind string) {
			r := newRig(t, newFake(kind, 8192), onDisk(t, ram, roomy))
			for i := range uint64(6) {
				r.ask(conversation(i))
			}
			r = r.restart(nil)
			for i := range uint64(6) {
				result := r.ask(conversation(i))
				require.Equal(t, 1300, result.Cached)
				require.Equal(t, TierDisk, result.Tier)
			}
		})
	}
}

func TestATurnStoresOnlyWhatItAdded(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	system := words(100, 1000)
	for i := range uint64(10) {
		r.ask(turns(system, words(i, 99)))
	}
	r.settle()
	require.Equal(t, 1000+10*100, storedTokens(t, r.options.Dir))
	r.ask(turns(system, words(3, 99), words(50, 70)))
	r.settle()
	require.Equal(t, 1000+10*100+71, storedTokens(t, r.options.Dir))
}

func TestTitlesDoNotPushOutALongConversation(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		const budget = 200 << 10
		for _, options := range []Options{{RAMBytes: budget}, onDisk(t, 0, budget)} {
			r := newRig(t, newFake(kind, 8192).withSequences(1), options)
			r.ask(conversation(1))
			for i := range uint64(40) {
				r.ask(turns(words(1000+i, 200)))
			}
			if options.DiskBytes > 0 {
				r = r.restart(nil)
			}
			result := r.ask(conversation(1))
			require.Equal(t, 1300, result.Cached)
			require.NotEqual(t, TierPool, result.Tier)
			require.Zero(t, r.ask(turns(words(1010, 200))).Cached, "the budget was too large for this test")
		}
	})
}

func TestSavingEndsWhenBothTiersAreFull(t *testing.T) {
	for _, ram := range []int64{0, 100 << 10} {
		r := newRig(t, newFake("dense", 8192), onDisk(t, ram, 200<<10))
		long := turns(words(1, 4000))
		r.ask(long)
		r.ask(long)
		r.ask(conversation(2))
		r.settle()
		require.Equal(t, 2560, r.restart(nil).ask(long).Cached)
	}
}

func TestWhatMissedAFailedDiskIsWrittenLater(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	obstacle := filepath.Join(r.options.Dir, "prompts", "items")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	r.ask(conversation(1))
	r.settle()
	require.NoError(t, os.Remove(obstacle))
	require.Equal(t, 1300, r.restart(nil).ask(conversation(1)).Cached)
}

func TestTheFolderOrItsIndexMayBeRemovedUnderAServer(t *testing.T) {
	for _, removed := range []string{"prompts", "prompts/index.db"} {
		r := newRig(t, newFake("hybrid", 8192), onDisk(t, roomy, roomy))
		r.ask(conversation(1))
		r.settle()
		require.NoError(t, os.RemoveAll(filepath.Join(r.options.Dir, removed)))
		r.ask(conversation(2))
		r.settle()
		require.Equal(t, 2*1301, storedTokens(t, r.options.Dir), removed)
		r = r.restart(nil)
		r.waitFor(func(s Stats) bool { return s.DiskBytes > 0 })
		require.Equal(t, 1300, r.ask(conversation(1)).Cached)
	}
}

func TestASlowTierIsPassedOver(t *testing.T) {
	fake := newFake("dense", 8192).withSequences(1)
	fake.importTime = 300 * time.Millisecond
	r := newRig(t, fake, Options{RAMBytes: roomy})
	r.ask(turns(words(1, 400)))
	r.ask(turns(words(2, 400)))
	require.Equal(t, 400, r.ask(turns(words(1, 400))).Cached, "the first restore measures the tier")
	require.Zero(t, r.ask(turns(words(2, 400))).Cached)
}

func TestDamageIsAMissAndOneLogLine(t *testing.T) {
	damages := map[string]func(data, other []byte) []byte{
		"flipped state":  func(data, _ []byte) []byte { data[len(data)-100] ^= 1; return data },
		"flipped header": func(data, _ []byte) []byte { data[len(data)/200] ^= 1; return data },
		"cut off":        func(data, _ []byte) []byte { return data[:len(data)/2] },
		"empty":          func(_, _ []byte) []byte { return nil },
		"foreign":        func(_, other []byte) []byte { return other },
		"later version":  func(data, _ []byte) []byte { data[8]++; return data },
	}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			testkit.EachKind(t, func(t *testing.T, kind string) {
				r := newRig(t, newFake(kind, 8192), onDisk(t, roomy, roomy))
				request := turns(words(1, 1300))
				r.ask(request)
				r.stop()
				files := itemFiles(t, r.options.Dir)
				second := slices.IndexFunc(files, func(file string) bool { return strings.Contains(string(read(t, file)), `"pos":512`) })
				other := read(t, files[(second+1)%len(files)])
				require.NoError(t, os.WriteFile(files[second], damage(read(t, files[second]), other), 0o600))

				r = r.restart(nil)
				require.LessOrEqual(t, r.ask(request).Cached, 512)
				require.Equal(t, 1, strings.Count(r.log.String(), "\n"), r.log.String())
				require.Equal(t, 1300, r.restart(nil).ask(request).Cached, "the block was written again")
			})
		})
	}
}

func read(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestALostOrDamagedIndexIsRebuilt(t *testing.T) {
	for name, damage := range map[string]func(index []byte) []byte{
		"empty":   func([]byte) []byte { return nil },
		"cut off": func(index []byte) []byte { return index[:len(index)/2] },
		"garbage": func(index []byte) []byte { return slices.Repeat([]byte("x"), len(index)) },
		"changed": func(index []byte) []byte { return []byte(strings.ReplaceAll(string(index), `"pos":512`, `"pos":513`)) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, newFake("hybrid", 8192), onDisk(t, roomy, roomy))
			r.ask(conversation(1))
			r.stop()
			index := filepath.Join(r.options.Dir, "prompts", "index.db")
			require.NoError(t, os.WriteFile(index, damage(read(t, index)), 0o600))
			r = r.restart(nil)
			r.waitFor(func(s Stats) bool { return s.DiskBytes > 0 })
			require.Equal(t, 1300, r.ask(conversation(1)).Cached)
		})
	}
}

func TestAnUnusableFolderLeavesRAMWorking(t *testing.T) {
	// Root may write anywhere, so a file stands where a folder must be.
	for _, blocked := range []string{"prompts", "prompts/items"} {
		options := onDisk(t, roomy, roomy)
		if blocked == "prompts" {
			require.NoError(t, os.WriteFile(filepath.Join(options.Dir, blocked), nil, 0o600))
		}
		r := newRig(t, newFake("dense", 8192), options)
		require.NoError(t, os.WriteFile(filepath.Join(options.Dir, blocked), nil, 0o600))
		for i := range uint64(6) {
			r.ask(conversation(i))
		}
		r.settle()
		require.Equal(t, TierRAM, r.ask(conversation(0)).Tier)
		require.Equal(t, 1, strings.Count(r.log.String(), "disk cache"), r.log.String())
	}
}

func TestOtherWeightsOrLayoutsGetNoHit(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	r.ask(conversation(1))
	r = r.restart(func(f *fakeEngine) { f.shape.Layout = "quantized" })
	require.Zero(t, r.ask(conversation(1)).Cached)
	r.stop()

	// The same name, size and time stamp.
	model := filepath.Join(r.options.Dir, "model.gguf")
	before, err := os.Stat(model)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(model, []byte("WEIGHTS"), 0o600))
	require.NoError(t, os.Chtimes(model, before.ModTime(), before.ModTime()))
	r.options.Model, err = OpenModel([]string{model})
	require.NoError(t, err)
	r = r.restart(nil)
	r.waitFor(func(s Stats) bool { return s.DiskBytes > 0 })
	require.Zero(t, r.ask(conversation(1)).Cached)
}

func TestAnotherEngineRecomputesStateFromItsTokens(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), onDisk(t, roomy, roomy))
		r.ask(conversation(1))
		r.ask(conversation(2))
		r = r.restart(func(f *fakeEngine) { f.shape.Format = "fake 2" })
		r.waitFor(func(s Stats) bool { return s.IdleTokens == 2*1301 })
		require.Equal(t, 1300, r.ask(conversation(1)).Cached)
		require.Equal(t, 1000, r.ask(turns(words(2, 1000), []llama.Token{7})).Cached)
		require.Zero(t, r.Stats().FromDisk)
	})
}

func TestAnotherEngineRecomputesStateUnderItsOwnAdapters(t *testing.T) {
	adapter, request := &llama.Adapter{}, conversation(1)
	request.Adapters = []llama.ScaledAdapter{{Adapter: adapter, Scale: 0.3}}
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	r.ask(request)
	r.ask(turns(words(2, 50)))
	// The longer conversation would come first, but its adapter is not loaded.
	r = r.restart(func(f *fakeEngine) { f.shape.Format = "fake 2" })
	r.waitFor(func(s Stats) bool { return s.IdleTokens >= 51 })
	require.Equal(t, 51, r.Stats().IdleTokens)

	r.options.Adapters = []*llama.Adapter{adapter}
	r = r.restart(func(f *fakeEngine) {
		f.shape.Format = "fake 3"
		f.beforeDecode = func(spans []llama.Span) error {
			if spans[0].Pos > 51 {
				assert.Equal(t, request.Adapters, f.adapters)
			}
			return nil
		}
	})
	r.waitFor(func(s Stats) bool { return s.IdleTokens >= 1301+51 })
	require.Equal(t, 1300, r.ask(request).Cached)
}

func TestServersShareAFolder(t *testing.T) {
	options := onDisk(t, roomy, roomy)
	first, second := newRig(t, newFake("hybrid", 8192), options), newRig(t, newFake("hybrid", 8192), options)
	first.ask(conversation(1))
	first.settle()
	require.Equal(t, 1300, second.ask(conversation(1)).Cached)

	first.ask(conversation(2))
	first.settle()
	second.ask(conversation(3))
	second.settle()
	require.Greater(t, second.cache.Known(prefix.Key{Tokens: conversation(2).Prompt}), 1300)
	_, err := ClearStored(options.Dir, Selection{})
	require.NoError(t, err)
	require.Zero(t, storedTokens(t, options.Dir))
	require.Zero(t, second.ask(conversation(2)).Cached)
	require.Equal(t, 1300, second.restart(nil).ask(conversation(2)).Cached)
}

func TestTheFolderIsPrivateAndWithinBudget(t *testing.T) {
	const budget = 300 << 10
	r := newRig(t, newFake("hybrid", 8192), onDisk(t, roomy, budget))
	for i := range uint64(10) {
		r.ask(conversation(i))
	}
	r.settle()
	var total int64
	require.NoError(t, filepath.Walk(filepath.Join(r.options.Dir, "prompts"), func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, path)
		if !info.IsDir() && strings.Contains(path, "items") {
			total += info.Size()
		}
		return nil
	}))
	require.LessOrEqual(t, total, int64(budget))
	require.Greater(t, total, int64(budget/2))
}

func TestVerifyRemovesDamage(t *testing.T) {
	r := newRig(t, newFake("dense", 8192), onDisk(t, roomy, roomy))
	r.ask(conversation(1))
	r.stop()
	require.NoError(t, os.Truncate(itemFiles(t, r.options.Dir)[0], 5000))
	for _, damaged := range []int{1, 0} {
		sound, damage, err := VerifyStored(r.options.Dir)
		require.NoError(t, err)
		require.Equal(t, 2, sound)
		require.Len(t, damage, damaged)
	}
}
