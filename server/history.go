package server

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"path/filepath"

	"simmer/llama"
	"simmer/server/internal/archive"
	"simmer/server/internal/chat"
	"simmer/server/internal/explain"
	"simmer/server/internal/generate"
	"simmer/server/internal/responses"
	"simmer/server/internal/slotfile"
	"simmer/slots"
)

// openHistory makes the stores that outlast a model, and by the archive the server too.
func (s *Server) openHistory() {
	s.archive = archive.Open(s.options.CacheDir, s.options.DiskBudget, s.options.Log)
	s.explanations, s.responses, s.pinner = explain.NewLog(s.archive), responses.New(s.archive), chat.NewPinner(s.archive)
	s.explanations.OnForget = func(tenant, namespace string, erased func([]int32) bool) error {
		s.pinner.KeepOffDisk(tenant, namespace)
		return s.responses.Erase(tenant, namespace, erased)
	}
}

func (s *Server) flushHistory(ctx context.Context) error {
	s.explanations.Wait()
	return s.archive.Flush(ctx)
}

// historyOf is called each time that a model is loaded.
func (s *Server) historyOf(m Model, name string) generate.History {
	history := generate.History{
		Weights: name, Load: rand.Text(),
		Setup: explain.Setup{
			StabilizesVolatile: m.StabilizeVolatile, StabilizesTools: m.StabilizeTools,
			DropsReasoning: m.NoPreserveReasoning, RefusesCache: m.NoCachePrompt,
		},
	}
	if id, err := slotfile.Identify(llama.ModelFiles(m.Path)[0]); err == nil {
		history.Weights = hex.EncodeToString(id[:])
	}
	if m.Scheduler == nil || s.archive == nil {
		return history
	}
	// A model's text goes only where its prompts do, or clearing its folder would leave some behind.
	if dir, modelHash := m.Scheduler.Folder(); dir != "" && filepath.Clean(dir) == filepath.Clean(s.options.CacheDir) {
		history.Archive, history.ModelHash = s.archive, modelHash
	}
	return history
}

// ClearHistory removes a part of the history and the stored responses in a cache folder, and returns their bytes.
func ClearHistory(dir string, selection slots.Selection) (freed int64, err error) {
	return archive.Clear(dir, selection.Model, selection.Namespaces)
}

// HistoryBytes returns what ClearHistory would remove.
func HistoryBytes(dir string, selection slots.Selection) (int64, error) {
	return archive.Size(dir, selection.Model, selection.Namespaces)
}

// TrimHistory shrinks the history and the stored responses in a cache folder to what a server with that DiskBudget keeps.
func TrimHistory(dir string, diskBudget int64) error { return archive.Trim(dir, diskBudget) }
