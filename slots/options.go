package slots

import (
	"log/slog"
	"time"

	"simmer/llama"
	"simmer/slots/internal/cache"
	"simmer/slots/internal/draft"
	"simmer/slots/internal/plan"
	"simmer/slots/internal/remote"
)

// Options sets the budgets of the tiers below the pool. The zero value keeps state in the pool alone.
type Options struct {
	RAMBytes int64
	// PinBytes is the memory for pinned prefixes, beside RAMBytes.
	PinBytes int64
	// Owners, if set, is shared with the schedulers of other models and other loads.
	Owners *Owners
	// Pinned, if set, is where the RAM tier gets its memory.
	Pinned llama.HostMemory
	// DiskBytes is the budget of the folder Dir, for all models and servers that use it with this budget.
	DiskBytes int64
	// DiskIsDefault means that nobody chose DiskBytes, and that it differs from one start to the next.
	DiskIsDefault bool
	Dir           string
	// Remote gets what RAM and disk hold, so without either it is only read.
	Remote Remote
	// Model identifies the weights on disk. The disk and remote tiers need it.
	Model ModelFiles
	// Mapped means that the engine reads weights from those files as it computes.
	Mapped bool
	// Adapters are all that requests may use, for recomputing what another engine version stored under them.
	Adapters []*llama.Adapter
	Drafting Drafting
	// CheckpointSpacing is the fewest tokens between the checkpoints that are planned for a prompt, but for its last.
	CheckpointSpacing int
	// NoIdleWork turns off Prepare, and the recomputing of what another engine version stored.
	NoIdleWork bool
	// OnDeviceLost, if set, is called when the engine has failed for good, hangs or has lost its weights. It must not block.
	OnDeviceLost func(error)
	Log          *slog.Logger

	hangTime time.Duration
}

// Owners remembers which tenant each namespace belongs to.
type Owners = cache.Owners

// NewOwners returns one that knows no namespace.
func NewOwners() *Owners { return cache.NewOwners() }

// Drafting sets up speculative decoding.
type Drafting = draft.Options

// Remote is an S3-compatible store through which servers share state. The zero value is none.
type Remote struct{ store *remote.Store }

// OpenRemote returns the store at s3://BUCKET/PREFIX. Its endpoint, region and
// credentials come from the AWS variables and files. Nothing is sent to it yet.
func OpenRemote(url string) (Remote, error) {
	store, err := remote.Open(url)
	return Remote{store}, err
}

// outlives reports whether some tier keeps state when the process ends.
func (o *Options) outlives() bool { return o.DiskBytes > 0 || o.Remote.store != nil }

func (o *Options) reportLoss(cause error) {
	if o.OnDeviceLost != nil {
		o.OnDeviceLost(cause)
	}
}

func (o *Options) openCache(shape llama.Shape, attached func()) *cache.Cache {
	return cache.Open(cache.Options{
		RAMBytes: o.RAMBytes, Pinned: o.Pinned, DiskBytes: o.DiskBytes, DiskIsDefault: o.DiskIsDefault, Dir: o.Dir, Remote: o.Remote.store,
		Model: o.Model.files, Layout: shape.Layout, Engine: shape.Format, Log: o.Log, Attached: attached, PinBytes: o.PinBytes, Owners: o.Owners,
	})
}

func (o *Options) planShape(shape llama.Shape) plan.Shape {
	return plan.Shape{
		PoolCells: shape.PoolSize, SequenceTokens: shape.SequenceSize, BatchTokens: shape.BatchSize, Slots: shape.Slots, Sequences: shape.Sequences,
		Window: shape.Window, Recurrent: shape.Recurrent, WholeState: shape.WholeState, CanShift: shape.CanShift, CanPatch: shape.CanPatch, Sliced: shape.Sliced,
		CacheBytes: max(o.RAMBytes, o.DiskBytes), CheckpointSpacing: o.CheckpointSpacing,
	}
}
