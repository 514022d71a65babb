package slots

import (
	"log/slog"
	"time"

	"simmer/llama"
	"simmer/slots/internal/tiers"
)

// Options sets the budgets of the tiers below the pool. The zero value keeps state in the pool alone.
type Options struct {
	RAMBytes int64
	// DiskBytes is the budget of the folder Dir, for all models and servers that use it.
	DiskBytes int64
	Dir       string
	// Remote gets what RAM and disk hold, so without either it is only read.
	Remote Remote
	// Model identifies the weights on disk. The disk and remote tiers need it.
	Model ModelFiles
	// Adapters are all that requests may use, for recomputing what another engine version stored under them.
	Adapters []*llama.Adapter
	Drafting Drafting
	// CheckpointSpacing is the fewest tokens between the checkpoints that are planned for a prompt, but for its last.
	CheckpointSpacing int
	// NoIdleWork turns off Prepare, and the recomputing of what another engine version stored.
	NoIdleWork bool
	// OnDeviceLost, if set, is called when the engine has failed for good or hangs. It must not block.
	OnDeviceLost func(error)
	Log          *slog.Logger

	hangTime time.Duration
}

func (s *Scheduler) openTiers() {
	s.cache = tiers.Open(tiers.Options{
		RAMBytes: s.options.RAMBytes, DiskBytes: s.options.DiskBytes, Dir: s.options.Dir, Remote: s.options.Remote.store,
		Model: s.options.Model.files, Layout: s.shape.Layout, Engine: s.shape.Format, Log: s.options.Log, Attached: s.signal,
	})
}
