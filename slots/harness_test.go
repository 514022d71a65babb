package slots

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/slots/internal/pool"
)

type engine = pool.Engine

// script generates given tokens, and keeps the logits that it was shown.
type script struct {
	reply  []llama.Token
	logits [][]float32
	// onToken may be nil.
	onToken func()
}

func (s *script) Begin(int) {}

func (s *script) Next(logits []float32) (llama.Token, bool, error) {
	s.logits = append(s.logits, slices.Clone(logits))
	if s.onToken != nil {
		s.onToken()
	}
	return s.reply[len(s.logits)-1], len(s.logits) < len(s.reply), nil
}

// rig is a scheduler on a fake engine.
type rig struct {
	*Scheduler
	t    *testing.T
	fake *fakeEngine
	log  *testkit.Log
}

const roomy = 64 << 20

// onDisk returns options with a new cache folder and model file.
func onDisk(t *testing.T, ram, disk int64) Options {
	dir := t.TempDir()
	model := filepath.Join(dir, "model.gguf")
	require.NoError(t, os.WriteFile(model, []byte("weights"), 0o600))
	files, err := OpenModel([]string{model})
	require.NoError(t, err)
	return Options{RAMBytes: ram, DiskBytes: disk, Dir: dir, Model: files}
}

func newRig(t *testing.T, fake *fakeEngine, options Options) *rig {
	return newRigOver(t, fake, fake, options)
}

// newRigOver takes an engine that wraps fake.
func newRigOver(t *testing.T, engine engine, fake *fakeEngine, options Options) *rig {
	log := &testkit.Log{}
	options.Log = slog.New(slog.NewTextHandler(log, nil))
	scheduler, err := start(engine, options)
	require.NoError(t, err)
	r := &rig{scheduler, t, fake, log}
	t.Cleanup(r.stop)
	return r
}

func (r *rig) stop() {
	select {
	case <-r.stopped:
	default:
		require.NoError(r.t, r.Close(context.Background()))
	}
}

// restart returns a rig on the same folder with an empty engine, after change has had its way with that.
func (r *rig) restart(change func(*fakeEngine)) *rig {
	r.stop()
	fake := &fakeEngine{shape: r.fake.shape, seqs: make([]fakeSeq, r.shape.Sequences)}
	if change != nil {
		change(fake)
	}
	return newRig(r.t, fake, r.options)
}

// ask runs a request for one token, and requires the answer of a cold run.
func (r *rig) ask(request Request) Result {
	r.t.Helper()
	reply := &script{reply: []llama.Token{1}}
	result, err := r.Run(r.t.Context(), request, reply)
	require.NoError(r.t, err)
	require.Equal(r.t, r.fake.cold(request.Prompt), reply.logits[0])
	return result
}

// send runs a request in the background.
func (r *rig) send(ctx context.Context, request Request, reply *script) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := r.Run(ctx, request, reply)
		done <- outcome{result, err}
	}()
	return done
}

type outcome struct {
	Result
	err error
}

func (r *rig) waitFor(condition func(Stats) bool) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return condition(r.Stats()) }, time.Minute, time.Millisecond)
}

func (r *rig) settle() {
	r.t.Helper()
	r.waitFor(func(s Stats) bool { return s.IdleWork+s.Unsaved == 0 })
}

// hold stops the engine before each batch. next returns the coming batch, which does not run until the next call or the release.
func (r *rig) hold() (next func() []llama.Span, release func()) {
	held, resumed := make(chan []llama.Span, 1), make(chan struct{})
	r.fake.onDecode(func(spans []llama.Span) error {
		held <- slices.Clone(spans)
		<-resumed
		return nil
	})
	release = sync.OnceFunc(func() {
		r.fake.onDecode(nil)
		close(resumed)
	})
	r.t.Cleanup(release)
	holding := false
	return func() []llama.Span {
		if holding {
			resumed <- struct{}{}
		}
		holding = true
		return <-held
	}, release
}

// words returns n tokens that depend on the seed alone.
func words(seed uint64, n int) []llama.Token { return testkit.Tokens(testkit.Rand(seed), n) }

// turns returns a request of these messages and a generation prompt of one token.
func turns(messages ...[]llama.Token) Request {
	var request Request
	for _, message := range messages {
		request.Prompt = append(request.Prompt, message...)
		request.Marks = append(request.Marks, len(request.Prompt))
	}
	request.Prompt = append(request.Prompt, 2)
	return request
}
