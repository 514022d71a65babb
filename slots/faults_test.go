package slots

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"simmer/llama"
	"simmer/slots/internal/pool"
)

func reportingTo(lost chan error, options Options) Options {
	options.OnDeviceLost = func(cause error) { lost <- cause }
	return options
}

func TestALostDeviceIsReportedAndItsPoolNotStored(t *testing.T) {
	lost, broken := make(chan error, 1), errors.New("broken")
	fake := newFake("dense", 8192)
	fake.probeErr = broken
	r := newRig(t, fake, reportingTo(lost, onDisk(t, roomy, roomy)))
	r.ask(conversation(1))
	r.settle()
	r.fake.onDecode(func([]llama.Span) error { return broken })
	_, err := r.Run(t.Context(), conversation(2), &script{reply: []llama.Token{1}})
	require.ErrorIs(t, err, broken)
	require.ErrorIs(t, <-lost, broken)
	_, err = r.Run(t.Context(), conversation(1), &script{reply: []llama.Token{1}})
	require.ErrorIs(t, err, ErrClosed)

	require.NoError(t, r.Close(t.Context()))
	require.Equal(t, 1300, r.restart(nil).ask(conversation(1)).Cached)
}

func TestAHangIsReportedAndDoesNotHoldUpClose(t *testing.T) {
	lost := make(chan error, 100)
	r := newRig(t, newFake("dense", 8192), reportingTo(lost, Options{hangTime: 100 * time.Millisecond}))
	next, _ := r.hold()
	r.send(t.Context(), conversation(1), &script{reply: []llama.Token{1}})
	next()
	require.ErrorContains(t, <-lost, "has not answered")
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.Error(t, r.Close(ctx))
}

func TestAFaultInOneReplyHarmsNoOther(t *testing.T) {
	r := newRig(t, newFake("hybrid", 8192), Options{RAMBytes: roomy})
	_, err := r.Run(t.Context(), conversation(1), &script{reply: []llama.Token{1}, onToken: func() { panic("a bug") }})
	require.ErrorContains(t, err, "a bug")
	require.Equal(t, 1300, r.ask(conversation(1)).Cached)
}

type nanEngine struct{ *fakeEngine }

func (nanEngine) Logits(int) []float32 { return []float32{float32(math.NaN())} }

func TestStateThatGivesNoNumbersIsNeitherSampledNorKept(t *testing.T) {
	s, err := start(nanEngine{newFake("dense", 8192)}, Options{RAMBytes: roomy})
	require.NoError(t, err)
	reply := &script{reply: []llama.Token{1}}
	for range 2 {
		result, err := s.Run(t.Context(), conversation(1), reply)
		require.ErrorIs(t, err, pool.ErrNotFinite)
		require.Zero(t, result.Cached)
	}
	require.Empty(t, reply.logits)
	require.NoError(t, s.Close(t.Context()))
}

func TestATaskDoesNotWaitForAnEndlessReply(t *testing.T) {
	r := newRig(t, newFake("hybrid", 1024), Options{RAMBytes: roomy})
	request := turns(words(1, 900))
	request.Shift = &Shift{}
	ctx, leave := context.WithCancel(t.Context())
	done := r.send(ctx, request, &script{reply: words(2, 1<<22)})
	r.waitFor(func(s Stats) bool { return s.GeneratedTokens > 0 })
	require.NoError(t, r.runTask(t.Context(), 0, nil, func() (int, int, error) {
		if r.fake.free() < 1000 {
			return 0, 0, llama.ErrNoRoom
		}
		return 1, 1, nil
	}))
	generated := r.Stats().GeneratedTokens
	r.waitFor(func(s Stats) bool { return s.GeneratedTokens > generated })
	leave()
	require.ErrorIs(t, (<-done).err, context.Canceled)
}
