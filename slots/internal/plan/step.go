package plan

import (
	"time"

	"simmer/slots/internal/prefix"
)

// Step is what to do next. One without operations means that there is nothing to do.
type Step struct {
	Ops []Op
	// WakeAt is when there will be more to do even if nothing arrives, or zero.
	WakeAt time.Time
	// stalled means that no waiting job could start.
	stalled bool
}

// Op is one of the types below.
type Op interface {
	commit(w *World, outcome Outcome, now time.Time)
}

// Outcome is how an operation went.
type Outcome struct {
	Status  Status
	Err     error
	Elapsed time.Duration
	// Copies has the items that were imported or exported, in order.
	Copies []Copy
	// Reached is the position up to which the cache has an export's blocks.
	Reached int
	// Replies has one for each span of a batch.
	Replies []Reply
	// Inputs and Tokens are what a task has computed.
	Inputs, Tokens int
}

// Status classes an outcome.
type Status int

const (
	// OK may have used up a copy's budget, and left more.
	OK Status = iota
	// Complete is an export that has left nothing.
	Complete
	// NoRoom is in the pool, or for an export in the cache.
	NoRoom
	// Busy means that the cache will have room once the disk has caught up.
	Busy
	// Gone is an item that was evicted or damaged.
	Gone
	// Stale is a batch during which the weights were touched.
	Stale
	// NotFinite is a reply whose logits are no numbers.
	NotFinite
	// Failed has its cause in Err.
	Failed
)

// Copy is the move of one item between the pool and a tier.
type Copy struct {
	Bytes int
	Tier  Tier
	// InEngine is the time of the engine's part, and InTier that of reading it from the disk or the remote store.
	InEngine, InTier time.Duration
}

// Reply is what came of one span of a batch.
type Reply struct {
	Tokens []Token
	// Held is how many tokens the sequence has now, which is 0 if a draft could not be taken back.
	Held int
	DraftCount
	Source DraftSource
	// Done means that the reply has ended, with Err if that is set.
	Done   bool
	Status Status
	Err    error
}

// These operations bring the engine and the cache in line with a mirror that has already changed.
type (
	// Clear empties a sequence.
	Clear struct{ Seq int }
	// Release stops a sequence's restore, and drops what it has parked. It then holds Keep tokens.
	Release struct {
		Seq, Keep int
		Restoring bool
	}
	// Unpark appends the parked tokens before End.
	Unpark struct{ Seq, End int }
	// ForgetDrafts drops what the draft model has read for a slot.
	ForgetDrafts struct{ Slot int }
	// Distrust removes an item that the engine refused from the cache.
	Distrust struct {
		Item  *prefix.Item
		Cause error
	}
	// Wipe zeroes the pool, and removes the paths from the cache.
	Wipe struct{ Paths []prefix.Key }
)

// These change who has what.
type (
	// Place starts a job in a sequence, with Keep tokens of Source, which may be that sequence, then Chunks or Restore.
	Place struct {
		Job               *Job
		Seq, Source, Keep int
		Chunks            []Chunk
		Restore           prefix.Restore
		// FetchTime is how long the remote store may take.
		FetchTime time.Duration
		Score     float64
		route     route
	}
	// Evict empties an idle sequence.
	Evict struct{ Seq int }
	// Snapshot forks Source at Pos into the empty Seq. That stands for a checkpoint until it is exported.
	Snapshot struct{ Seq, Source, Pos int }
	// Splice takes the tokens from Keep to Chunk.From out of a full sequence.
	Splice struct {
		Seq, Keep int
		Chunk     Chunk
		// Moves is false if the rest is to be recomputed, and the engine has nothing to do.
		Moves bool
	}
	await struct {
		job, awaited *Job
		tokens       int
	}
	preempt     struct{ job, favoured *Job }
	drop        struct{ job *Job }
	dropOverlay struct{ job *Job }
)

// These copy state. An import or an export goes on until it has moved Bytes.
type (
	// Import goes on with a restore, and may Wait so long for the tiers.
	Import struct {
		Seq, Bytes int
		Wait       time.Duration
	}
	// Export offers the cache a sequence's blocks.
	Export struct {
		Seq, Bytes int
		prefix.Deposit
		// Checkpoint is to follow the blocks, if it is not nil.
		Checkpoint *Checkpoint
	}
	// Checkpoint offers the cache the window and recurrent state at the deposit's end, unless it has one at most Slack tokens before.
	Checkpoint struct {
		Seq, Slack int
		prefix.Deposit
	}
)

// These compute.
type (
	// Decode is a batch, and an Op by its pointer. Its jobs have the same adapters.
	Decode struct {
		Spans []Span
		// DraftRoom is how many drafted tokens may join it.
		DraftRoom int
		// streams and prefills count the kinds of span.
		streams, prefills int
	}
	// DecodeImage is a batch of one of a job's images.
	DecodeImage struct {
		Job        *Job
		Seq, Image int
	}
	// ApplyPatches computes a job's changes into its sequence, which has At tokens.
	// Base is the sequence that keeps those, or NoSequence. If it Forks, that is empty and gets them first.
	ApplyPatches struct {
		Job           *Job
		Seq, At, Base int
		Forks         bool
		Patches       []Patch
	}
	// RunTask runs the oldest task.
	RunTask struct{ Task *Task }
)

// NoSequence stands where there is none.
const NoSequence = -1

// Span is the tokens From to To of a job.
type Span struct {
	Job           *Job
	Seq, From, To int
}

// WantsLogits reports whether the job's next token follows the span.
func (s Span) WantsLogits() bool { return s.To == len(s.Job.Tokens) && !s.Job.Idle }

// Done is what came of a step.
type Done struct {
	// Outcomes has one for each operation.
	Outcomes []Outcome
	// Resumable has one for each sequence, unless the model needs no checkpoints.
	Resumable []Range
	At        time.Time
}
