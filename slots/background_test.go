package slots

import (
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
)

func TestIdleWorkYieldsAndResumes(t *testing.T) {
	testkit.EachKind(t, func(t *testing.T, kind string) {
		r := newRig(t, newFake(kind, 8192), Options{RAMBytes: roomy})
		next, release := r.hold()
		r.Prepare(turns(words(1, 1000)), nil)
		next()
		urgent := turns(words(2, 100))
		done := r.send(t.Context(), urgent, oneToken())
		r.waitFor(func(s Stats) bool { return s.Waiting == 1 })
		require.Equal(t, urgent.Prompt[:100], next()[0].Tokens[:100], "only the batch that was under way comes first")
		release()
		require.NoError(t, (<-done).err)
		r.settle()
		require.Equal(t, 1001, r.Stats().IdleTokens)
		require.Equal(t, 101, r.Stats().PromptTokens)
		require.Equal(t, 1000, r.ask(turns(words(1, 1000), words(3, 10))).Cached)
	})
}

func TestIdleWorkForAForgottenPromptIsDropped(t *testing.T) {
	fake := newFake("dense", 8192)
	fake.withSequences(1)
	r := newRig(t, fake, Options{})
	first, second := turns(words(1, 1000)), turns(words(2, 1000))
	r.ask(first)
	r.ask(second)
	r.Prepare(turns(words(1, 1000), words(3, 29)), first.Prompt)
	r.Prepare(turns(words(2, 1000), words(3, 29)), second.Prompt)
	r.settle()
	require.Equal(t, 30, r.Stats().IdleTokens)
}

// interrupt sends a request while the coming batch is held, and waits for its answer.
func (r *rig) interrupt(next func() []llama.Span, release func(), request Request) {
	next()
	done := r.send(r.t.Context(), request, oneToken())
	r.waitFor(func(s Stats) bool { return s.Waiting == 1 })
	release()
	require.NoError(r.t, (<-done).err)
}

func TestIdleWorkDoesNotDisplaceALaterTurn(t *testing.T) {
	for name, room := range map[string]struct{ slots, cells, reuseChunk int }{
		"no slot": {1, 8192, 0}, "no cells": {4, 2048, 0}, "chunks": {1, 8192, 32},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.EachKind(t, func(t *testing.T, kind string) {
				fake := newFake(kind, room.cells)
				fake.withSequences(room.slots)
				r := newRig(t, fake, Options{})
				question, quoted := words(1, 1000), words(5, 100)
				r.ask(turns(question))
				// The client sends back another reply than the one that is being prepared.
				prepared, later := turns(question, words(2, 500), quoted), turns(question, quoted, words(3, 500))
				prepared.ReuseChunk = room.reuseChunk
				next, release := r.hold()
				r.Prepare(prepared, question)
				r.interrupt(next, release, later)
				r.settle()
				require.Equal(t, 1601, r.ask(turns(later.Prompt, words(4, 10))).Cached)
			})
		})
	}
}

func TestIdleWorkGoesOnInItsOwnShiftedSlot(t *testing.T) {
	fake := newFake("dense", 8192)
	fake.withSequences(2)
	r := newRig(t, fake, Options{RAMBytes: roomy})
	inChunks := func(messages ...[]llama.Token) Request {
		request := turns(messages...)
		request.ReuseChunk = 32
		return request
	}
	a, b := words(1, 500), words(2, 800)
	r.ask(inChunks(a, words(3, 600), b)) // too much to patch out
	shortened := inChunks(a, b, words(4, 4))
	require.Equal(t, 1300, (<-r.send(t.Context(), shortened, &script{reply: words(5, 20)})).Cached)

	next, release := r.hold()
	other := r.send(t.Context(), inChunks(words(6, 200)), oneToken())
	next()
	r.Prepare(inChunks(a, b, words(4, 4), words(7, 200)), shortened.Prompt)
	release()
	require.NoError(t, (<-other).err)
	r.settle()
	require.Equal(t, 201, r.Stats().IdleTokens)
}

func TestRecomputingForAnotherEngineResumesAfterARequest(t *testing.T) {
	fake := newFake("dense", 8192)
	fake.withSequences(1)
	r := newRig(t, fake, onDisk(t, 0, roomy))
	r.ask(conversation(1))
	var next func() []llama.Span
	var release func()
	r = r.restart(func(f *fakeEngine) {
		f.shape.Format = "fake 2"
		next, release = (&rig{t: t, fake: f}).hold()
	})
	r.interrupt(next, release, turns(words(2, 100)))
	r.settle()
	require.Equal(t, 1300, r.ask(conversation(1)).Cached)
}
