package slots

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

// The samples hold the fake engine's state for sampleRequests, so neither may change.

// sampleRequests has a conversation, a fork inside one of its blocks, and its start in another namespace.
func sampleRequests() []Request {
	count := func(from llama.Token, n int) []llama.Token {
		tokens := make([]llama.Token, n)
		for i := range tokens {
			tokens[i] = from + llama.Token(i)
		}
		return tokens
	}
	system := count(1000, 300)
	requests := []Request{turns(system, count(2000, 300)), turns(system, append(count(2000, 100), count(3000, 100)...)), turns(system)}
	requests[2].Namespace = "other"
	return requests
}

func cacheSamples(t *testing.T) []string {
	r := newRig(t, newFake("hybrid", 8192), onDisk(t, roomy, roomy))
	for _, request := range sampleRequests() {
		r.ask(request)
		r.settle()
	}
	r.stop()
	require.NoError(t, os.Remove(filepath.Join(r.options.Dir, "prompts", "lock")))
	version := binary.LittleEndian.Uint32(read(t, itemFiles(t, r.options.Dir)[0])[8:])
	return testkit.StoredSamples(t, "cache", fmt.Sprint(version), filepath.Join(r.options.Dir, "prompts"))
}

// onSample returns options with a copy of a sample as the cache folder.
func onSample(t *testing.T, sample string) Options {
	options := onDisk(t, roomy, roomy)
	require.NoError(t, os.CopyFS(filepath.Join(options.Dir, "prompts"), os.DirFS(sample)))
	return options
}

func TestPromisedCacheFolders(t *testing.T) {
	for _, sample := range cacheSamples(t) {
		for _, index := range []string{"index", "no index"} {
			open := func(t *testing.T, format string) *rig {
				options, fake := onSample(t, sample), newFake("hybrid", 8192)
				if fake.shape.Format = format; index == "no index" {
					require.NoError(t, os.Remove(filepath.Join(options.Dir, "prompts", "index.db")))
				}
				r := newRig(t, fake, options)
				r.waitFor(func(s Stats) bool { return s.DiskBytes > 0 })
				return r
			}
			t.Run(filepath.Base(sample)+"/"+index+"/same engine", func(t *testing.T) {
				r := open(t, "fake 1")
				stranger := sampleRequests()[0]
				stranger.Namespace = "stranger"
				require.Zero(t, r.ask(stranger).Cached)
				for _, request := range sampleRequests() {
					result := r.ask(request)
					require.Equal(t, len(request.Prompt)-1, result.Cached)
					require.Equal(t, TierDisk, result.Tier)
				}
				require.Zero(t, r.Stats().IdleTokens)
				require.Empty(t, r.log.String())
			})
			t.Run(filepath.Base(sample)+"/"+index+"/later engine", func(t *testing.T) {
				r := open(t, "fake 2")
				const distinctTokens = 601 + 101 + 301
				r.waitFor(func(Stats) bool {
					stored, err := ListStored(r.options.Dir, Selection{})
					return err == nil && slices.ContainsFunc(stored, func(s Stored) bool { return s.Engine == "fake 2" && s.Tokens >= distinctTokens })
				})
				r.settle()
				for _, request := range sampleRequests() {
					require.Equal(t, len(request.Prompt)-1, r.ask(request).Cached)
				}
				require.Zero(t, r.Stats().FromDisk)
			})
		}
	}
}

func TestPromisedRemoteStores(t *testing.T) {
	b, fresh := newBucket(t), t.TempDir()
	b.seed("hybrid", sampleRequests()...)
	var version string
	for key, object := range b.objects {
		version, _, _ = strings.Cut(strings.TrimPrefix(key, "v"), "/")
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(fresh, key)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(fresh, key), object, 0o600))
	}
	for _, sample := range testkit.StoredSamples(t, "remote", version, fresh) {
		keys, err := fs.Glob(os.DirFS(sample), "*/*/*")
		require.NoError(t, err)
		for _, request := range sampleRequests() {
			b.edit(func(objects map[string][]byte) {
				clear(objects)
				for _, key := range keys {
					objects[key] = read(t, filepath.Join(sample, key))
				}
			})
			r := b.replica("hybrid")
			result := r.ask(request)
			r.stop()
			require.Equal(t, len(request.Prompt)-1, result.Cached, sample)
			require.Equal(t, TierRemote, result.Tier)
		}
	}
}
