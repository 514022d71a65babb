package slots

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/llama"
)

// mappedRig serves a model of two parts, whose hash is known if disk is not 0. It returns the second part's path.
func mappedRig(t *testing.T, disk int64) (r *rig, part string, lost <-chan error) {
	options, reported := onDisk(t, roomy, disk), make(chan error, 1)
	part = filepath.Join(options.Dir, "part.gguf")
	require.NoError(t, os.WriteFile(part, []byte("more weights"), 0o600))
	var err error
	options.Model, err = OpenModel([]string{filepath.Join(options.Dir, "model.gguf"), part})
	require.NoError(t, err)
	options.Mapped, options.OnDeviceLost = true, func(cause error) { reported <- cause }
	r = newRig(t, newFake("hybrid", 8192), options)
	r.ask(conversation(1))
	r.settle()
	return r, part, reported
}

// overwrite keeps a file's inode and modification time.
func overwrite(t *testing.T, path, content string) {
	before, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	require.NoError(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
}

func renameOver(t *testing.T, path, content string) {
	require.NoError(t, os.WriteFile(path+".new", []byte(content), 0o600))
	require.NoError(t, os.Rename(path+".new", path))
}

// duringNextBatch calls change once, while the engine computes.
func (r *rig) duringNextBatch(change func()) {
	once := sync.OnceFunc(change)
	r.fake.onDecode(func([]llama.Span) error {
		once()
		return nil
	})
}

func TestOverwrittenWeightsComputeNothingThatIsKept(t *testing.T) {
	for _, when := range []string{"idle", "idle, and then renamed over", "in a batch"} {
		t.Run(when, func(t *testing.T) {
			r, part, lost := mappedRig(t, roomy)
			files := itemFiles(t, r.options.Dir)
			if change := func() { overwrite(t, part, "MORE WEIGHTS") }; when == "in a batch" {
				r.duringNextBatch(change)
			} else if change(); when != "idle" {
				renameOver(t, part, "more weights")
			}
			reply := oneToken()
			_, err := r.Run(t.Context(), turns(words(2, 50)), reply)
			require.Error(t, err)
			require.Empty(t, reply.logits)
			require.ErrorContains(t, <-lost, part+" was overwritten")
			require.NoError(t, r.Close(t.Context()))
			require.Equal(t, files, itemFiles(t, r.options.Dir))
		})
	}
}

func TestABatchIsComputedAgainIfItsWeightsChangedAndCameBack(t *testing.T) {
	r, part, _ := mappedRig(t, roomy)
	before := r.fake.decoded.Load()
	r.duringNextBatch(func() {
		overwrite(t, part, "MORE WEIGHTS")
		overwrite(t, part, "more weights")
	})
	r.ask(Request{Prompt: words(2, 50)})
	require.Greater(t, r.fake.decoded.Load()-before, int64(50))
}

func TestWeightsOutliveWhatLeavesTheirContentAlone(t *testing.T) {
	r, part, _ := mappedRig(t, roomy)
	for i, change := range []func(){
		func() { require.NoError(t, os.Chmod(part, 0o400)) },
		func() { require.NoError(t, os.Link(part, part+".link")) },
		func() { renameOver(t, part, "other weights") },
		func() { require.NoError(t, os.Remove(part+".link")) },
	} {
		change()
		require.Equal(t, 1300, r.ask(conversation(1)).Cached)
		r.ask(conversation(uint64(10 + i)))
		r.settle()
		require.Equal(t, (2+i)*1301, storedTokens(t, r.options.Dir))
	}
}

func TestWithoutAHashTouchedWeightsLoseTheirCache(t *testing.T) {
	r, part, _ := mappedRig(t, 0)
	overwrite(t, part, "MORE WEIGHTS")
	require.Zero(t, r.ask(conversation(1)).Cached)
	require.Equal(t, 1300, r.ask(conversation(1)).Cached)
}

func TestAModelThatIsReplacedAsItLoadsGetsNoHash(t *testing.T) {
	options := onDisk(t, roomy, roomy)
	model := filepath.Join(options.Dir, "model.gguf")
	require.NoError(t, options.Model.CheckNames())
	overwrite(t, model, "WEIGHTS")
	r := newRig(t, newFake("dense", 8192), options)
	r.ask(conversation(1))
	r.stop()
	require.Zero(t, storedTokens(t, options.Dir))

	renameOver(t, model, "weights")
	require.ErrorContains(t, options.Model.CheckNames(), "changed while it was being loaded")
}
