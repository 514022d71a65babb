package server

import (
	"context"
	_ "embed"
	"log/slog"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"simmer/internal/testkit"
	"simmer/llama"
	"simmer/server/internal/grammar"
	"simmer/slots"
)

type object = testkit.Object

var message = testkit.Message

const chatRoute = "/v1/chat/completions"

// setup is what a test may change about its server.
type setup struct {
	Options
	Model
	context  llama.ContextOptions
	ramBytes int64
	// cacheDir turns the disk tier on.
	cacheDir string
	// loaded may change the setup once there is a model.
	loaded   func(*llama.Model)
	pinBytes int64
}

const testPinBytes = 64 << 20

//go:embed testdata/tools.jinja
var toolsTemplate string

// withTools gives the model a template with tools and reasoning, and room to stream a call while it is generated.
func withTools(s *setup) { s.ChatTemplate, s.context.Size = toolsTemplate, 16384 }

// script returns a value for a request's grammar field that makes the model write exactly text.
func script(text string) string { return "root ::= " + grammar.Literal(text) }

// serve runs a real model in this process, where the race detector sees it.
func serve(t *testing.T, name string, changes ...func(*setup)) testkit.Client {
	t.Helper()
	s := setup{
		Options{Log: slog.New(slog.DiscardHandler)},
		Model{Path: testkit.Model(t, name), Sampling: llama.DefaultSampling(), PingInterval: -1},
		llama.ContextOptions{Size: 4096},
		256 << 20,
		"",
		func(*llama.Model) {},
		testPinBytes,
	}
	if name != "trained" {
		s.context.Threads = 1
	}
	for _, change := range changes {
		change(&s)
	}
	model, err := llama.Load(s.Path, llama.ModelOptions{GPULayers: -1})
	require.NoError(t, err)
	pool, err := model.NewContext(s.context)
	require.NoError(t, err)
	s.Model.Model = model
	s.loaded(model)
	tiers := slots.Options{RAMBytes: s.ramBytes, PinBytes: s.pinBytes}
	if s.cacheDir != "" {
		tiers.Dir, tiers.DiskBytes, s.CacheDir = s.cacheDir, 256<<20, s.cacheDir
		s.DiskBudget = tiers.DiskBytes
		tiers.Model, err = slots.OpenModel([]string{s.Path})
		require.NoError(t, err)
	}
	s.Scheduler, err = slots.Start(pool, tiers)
	require.NoError(t, err)
	handler := New(s.Options)
	require.NoError(t, handler.SetModel(s.Model))
	web := httptest.NewServer(handler)
	t.Cleanup(func() {
		web.Close()
		handler.Wait()
		require.NoError(t, s.Scheduler.Close(context.Background()))
		pool.Close()
		model.Close()
	})
	return testkit.Client{T: t, URL: web.URL}
}
