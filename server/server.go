// Package server puts models and their schedulers on HTTP, in llama-server's protocols.
package server

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/inflight"
	"simmer/server/internal/responses"
	"simmer/server/internal/resume"
	"simmer/server/internal/usage"
)

// Options are those of the server as a whole.
type Options struct {
	// APIKeys, if any, are required. Each has a cache of its own, and is an admin's.
	APIKeys []string
	// People have such keys too, with names and rights.
	People []Person
	// SharedCache makes all keys one tenant.
	SharedCache bool
	// AllowedHosts are public names under which a server without keys treats clients as its own, and not as guests.
	AllowedHosts []string
	CORS         CORS
	// MaxRequests is the most requests that run or wait at once; 0 takes the default.
	MaxRequests int
	Log         *slog.Logger
	// CacheDir is where the history and stored responses outlast the server, for models whose disk tier is there too. It may be empty.
	CacheDir string
	// DiskBudget is that of the disk tier in CacheDir, in bytes. The history takes at most a quarter as much.
	DiskBudget int64

	// Prefix goes before every route.
	Prefix string
	// StaticDir is a folder to serve at / in place of the chat page. NoUI serves neither.
	StaticDir string
	NoUI      bool
	// NoSlots refuses GET /slots, and PostProps accepts POST /props.
	NoSlots, PostProps bool

	// PredictRoute and HealthRoute are the paths that Vertex AI calls, or empty.
	PredictRoute, HealthRoute string

	// MaxModels is the most Sources that are loaded at once; 0 means no limit.
	MaxModels int
	// NoAutoload refuses requests for a Source that /models/load has not loaded.
	NoAutoload bool
}

// Server is an http.Handler. It answers 503 until it is given a model.
type Server struct {
	options      Options
	router       http.Handler
	explanations *explain.Log
	archive      *archive.Archive
	pinner       *chat.Pinner
	admission    admission
	keys         *keys
	guards       guards
	usage        usage.Ledger
	responses    *responses.API
	metrics      *metrics
	catalog      atomic.Pointer[catalog]
	// shelf is set before a catalog of several models.
	shelf   *shelf
	events  modelEvents
	streams *resume.Streams
	// open ends when the server begins to shut down.
	open  context.Context
	drain context.CancelFunc
	// retained holds a *retained for each model's name, file and adapters.
	retained sync.Map
	holdings *allHoldings
}

// New returns a server without a model.
func New(options Options) *Server {
	options.Log = cmp.Or(options.Log, slog.Default())
	s := &Server{options: options, metrics: newMetrics(), streams: resume.New()}
	s.keys = newKeys(options, &s.usage)
	s.guards = guards{hasKeys: options.HasKeys(), allowedHosts: options.AllowedHosts, listedOrigins: options.CORS.Origins}
	s.holdings = &allHoldings{catalog: &s.catalog, permitLoad: s.permitLoad, log: options.Log}
	s.openHistory()
	s.admission.maxRequests = int64(cmp.Or(options.MaxRequests, defaultMaxRequests))
	s.admission.budget = inflight.NewBudget(inflight.DefaultLimits)
	s.open, s.drain = context.WithCancel(context.Background())
	s.explanations.OnEntry = s.record
	s.router = s.routes()
	return s
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.router.ServeHTTP(w, r) }

// Drain ends what would never end by itself: the streams of /models/sse, and downloads.
func (s *Server) Drain() { s.drain() }

// SetKeys replaces Options.APIKeys and Options.People, and ends the requests of the keys that are gone.
// Only one goroutine may call it at a time.
func (s *Server) SetKeys(unnamed []string, people []Person) { s.keys.replace(unnamed, people) }

// SetModel starts serving a model, under any name. The model and its scheduler remain the caller's.
func (s *Server) SetModel(m Model) error { return s.setModel(m, m.Scheduler) }

func (s *Server) setModel(m Model, scheduler scheduler) error {
	only := &served{server: s}
	only.turns.Load = func(context.Context) error { return only.attach(m, scheduler) }
	only.turns.Changed = only.announce
	only.turns.Stop = func(context.Context) error { return nil }
	return s.serveOnly(context.Background(), only)
}

// Wait returns once the work that follows finished requests no longer uses a model.
func (s *Server) Wait() {
	for _, m := range s.catalog.Load().all() {
		if b := m.current(); b != nil {
			b.chatter.Wait()
		}
	}
	_ = s.flushHistory(context.Background()) // it fails only when its context ends
}

// record counts a request, and logs it without any of its text.
func (s *Server) record(e explain.Entry) {
	s.metrics.count(e)
	s.countCause(e)
	fields := []any{"prompt", e.PromptTokens, "cached", e.CachedTokens,
		"hit", fmt.Sprintf("%.1f%%", 100*float64(e.CachedTokens)/float64(e.PromptTokens)), "cause", e.Cause, "lost", e.LostTokens,
		"tier", e.Tier, "first_token", fmt.Sprintf("%.3fs", e.FirstTokenSeconds), "generated", e.GeneratedTokens}
	if s.catalog.Load().byName {
		fields = append(fields, "model", e.Model)
	}
	if e.Person != "" {
		fields = append(fields, "name", e.Person)
	}
	s.options.Log.Info("request", fields...)
}
