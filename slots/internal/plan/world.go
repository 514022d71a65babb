// Package plan has all of the scheduler's policy. It has no engine, clock, goroutine or I/O, so a run replays exactly.
//
// A World mirrors the KV pool and the jobs. Next looks at it and returns a Step, someone else carries that out, and
// Commit takes in what happened. Read next.go first.
//
// Invariants:
//   - Next changes nothing.
//   - A sequence's tokens are those whose decode has succeeded.
//   - A sequence is decoded only from a position where its whole state is that of a cold run,
//     unless the request opted into ReuseChunk or Shift.
//   - State leaves the pool only after the cache was offered it.
package plan

import (
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

// Token is negative for a part of an image.
type Token = int32

// Shape describes the pool, and what the cache can take from it.
type Shape struct {
	PoolCells, SequenceTokens, BatchTokens int
	// Slots is how many requests run at once. The further Sequences keep idle conversations.
	Slots, Sequences int
	// Layers that see a Window of so many tokens, and Recurrent ones, cannot be rewound, so they need checkpoints.
	// WholeState sequences have nothing but those.
	Window                int
	Recurrent, WholeState bool
	CanShift, CanPatch    bool
	// Sliced means that a sequence attends to its own cells only, as long as its batch has no run of another length.
	Sliced bool
	// CacheBytes is the budget of the largest tier.
	CacheBytes int64
	// CheckpointSpacing is the fewest tokens between the checkpoints of a prompt, but for its last.
	CheckpointSpacing int
}

func (s Shape) needsCheckpoints() bool { return s.Window > 0 || s.Recurrent }

// Cache answers questions about the tiers below the pool, from memory.
type Cache interface {
	Plan(prefix.Query) prefix.Restore
	// Known is how many of the key's tokens the cache has seen.
	Known(prefix.Key) int
	// Search offers a search what RAM and the disk have of a namespace.
	Search(namespace string, search *prefix.Search)
}

// World is all that policy knows. One goroutine uses it.
type World struct {
	shape    Shape
	cache    Cache
	costs    costs
	counters Counters

	sequences sequences
	slots     []slot
	tenants   map[string]*tenant
	// waiting has the requests without a slot, first due first. running has the jobs with a sequence, idle work too.
	waiting, running []*Job
	// idleWork waits until no request does, next first.
	idleWork []*Job
	tasks    []*Task
	lastID   int

	// cleanups are changes to the mirror that the engine and the cache have yet to follow.
	cleanups []Op
	notices  []Notice
	turns    turns
	// overflowed means that the engine found no room where the mirror shows some.
	overflowed bool
	// admitAtBatch spares the search of the queue, until something changes, when no request could start.
	admitAtBatch int
	// lastEndBatch is the batch at which a request last ended.
	lastEndBatch int
	// favoured is the request that another was preempted for.
	favoured *Job
	closing  bool

	memory stepMemory
}

// stepMemory is reused from step to step, so that one of streams allocates nothing.
type stepMemory struct {
	ops   []Op
	ready []*Job
	batch Decode
}

// NewWorld starts with an empty pool.
func NewWorld(shape Shape, cache Cache) *World {
	return &World{shape: shape, cache: cache, sequences: newSequences(shape.Sequences), slots: make([]slot, shape.Slots), tenants: map[string]*tenant{}}
}

// Task is work that needs the engine but no slot, such as an embedding.
type Task struct {
	// Cells is the room that it is known to need.
	Cells int
	Owner any
}

// Notice is news for the owner of a job or a task.
type Notice struct {
	Owner any
	// Ended is false when a job begins, which is once it is known how much of its prompt is cached.
	Ended  bool
	Result Result
	Err    error
}

// TakeNotices returns the news since the last call.
func (w *World) TakeNotices() []Notice {
	notices := w.notices
	w.notices = nil
	return notices
}

// Add queues a job.
func (w *World) Add(j *Job) {
	w.lastID++
	j.ID, j.resumeLimit, j.Result.Slot = w.lastID, w.shape.SequenceTokens, noSlot
	if !j.Idle {
		w.preemptIdleWork(j.ArrivedAt) // its sequence may be the one to go on from
	}
	w.seekChunks(j)
	if j.Idle {
		w.addIdleWork(j)
		return
	}
	j.tenant = w.join(j)
	// A request that must wait lets cheaper ones pass for as long as its own prefill will take, and no longer.
	if j.due = j.ArrivedAt; len(w.waiting) > 0 || w.requestsRunning() > 0 {
		j.due = j.due.Add(seconds(w.costs.prefill.of(len(j.Tokens) - w.route(j).End)))
	}
	w.enqueue(j, Queued, j.ArrivedAt)
	w.idleWork = slices.DeleteFunc(w.idleWork, j.covers)
}

// AddTask queues a task.
func (w *World) AddTask(task *Task) { w.tasks = append(w.tasks, task) }

// IsIdle reports whether there are no jobs.
func (w *World) IsIdle() bool { return len(w.waiting)+len(w.running)+len(w.idleWork) == 0 }

// EndIf ends the waiting and running jobs for which reason returns an error.
func (w *World) EndIf(reason func(*Job) error, now time.Time) {
	for _, jobs := range [...]*[]*Job{&w.waiting, &w.running} {
		for i := len(*jobs) - 1; i >= 0; i-- {
			if err := reason((*jobs)[i]); err != nil {
				w.end((*jobs)[i], err, now)
			}
		}
	}
}

// Forget drops the idle work and the idle sequences that match.
func (w *World) Forget(matches func(prefix.Key) bool, now time.Time) {
	w.preemptIdleWork(now)
	w.idleWork = slices.DeleteFunc(w.idleWork, func(j *Job) bool { return matches(j.Key()) })
	// A base has text that its request did not send.
	for _, j := range slices.Concat(w.waiting, w.running) {
		if j.overlay != nil && matches(j.Key()) {
			w.dropOverlay(j, now)
		}
	}
	for _, s := range w.sequences {
		if s.job == nil && matches(prefix.Key{Namespace: s.namespace, Tokens: s.tokens}) {
			if slot := w.slotShowing(s); slot != nil {
				slot.note = nil
			}
			w.discard(s)
		}
	}
}

// ForgetAll drops all state, and has the running jobs start again.
func (w *World) ForgetAll(now time.Time) {
	for _, s := range w.sequences {
		if s.job != nil {
			w.requeue(s.job, Queued, now)
		}
		w.discard(s)
	}
}

// Close ends every job and task with an error. The steps that remain save the pool.
func (w *World) Close(cause error, now time.Time) {
	w.closing = true
	w.EndIf(func(*Job) error { return cause }, now)
	for len(w.tasks) > 0 {
		w.endTask(cause)
	}
	w.idleWork = nil
}

func (w *World) endTask(err error) {
	w.notices = append(w.notices, Notice{Owner: w.tasks[0].Owner, Ended: true, Err: err})
	w.tasks = slices.Delete(w.tasks, 0, 1)
}

// discard empties a sequence without saving it.
func (w *World) discard(s *sequence) {
	w.sequences.clear(s)
	w.cleanups = append(w.cleanups, Clear{s.id})
}

func (w *World) requestsRunning() int {
	if w.runningIdleWork() != nil {
		return len(w.running) - 1
	}
	return len(w.running)
}
