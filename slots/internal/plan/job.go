package plan

import (
	"cmp"
	"slices"
	"time"

	"simmer/slots/internal/prefix"
)

// State is where a job is on its way.
type State int

// A job has a sequence while it is Restoring, Prefilling or Decoding.
const (
	Queued State = iota
	// AwaitingPrefix waits for another job to prefill what the two share.
	AwaitingPrefix
	Restoring
	Prefilling
	Decoding
	// Preempted has had to give its sequence up.
	Preempted
	Ended
)

// Job is a prompt to bring into a sequence, and its reply. The fields up to Owner are as in slots.Request.
type Job struct {
	Namespace, Tenant string
	Share             Share
	Marks             []int
	Images            []Image
	NoCache           bool
	ReuseChunk        int
	FirstQuestion     Range
	Shift             *Shift
	MaxTokens         int
	Repeatable        bool
	// Adapters names the job's set of them.
	Adapters    string
	Note, Owner any

	// Tokens is the prompt, of PromptTokens, and what has been generated. Under an overlay, they and the marks are those of its base.
	Tokens       []Token
	PromptTokens int
	ArrivedAt    time.Time
	// Idle work prefills a prompt that is expected to come. Follows is the prompt before that, if any.
	Idle    bool
	Follows []Token
	// Pin is the namespace of a pinned prefix whose state may serve the job, or empty.
	Pin string
	// Score is the value of the job's state. If it is 0, it is worked out when the job starts.
	Score float64

	ID        int
	State     State
	Generated int
	Result    Result

	tenant   *tenant
	sequence *sequence
	due      time.Time
	// A job that reuses chunks has at most one of these: an overlay, or the sequence whose chunks it may move.
	overlay       *overlay
	nearestInPool *sequence
	// sinceBatch is the batch at which the job last began to wait or to run, and lastBatch the last that it was in.
	sinceBatch, lastBatch int
	// furthest is the most tokens that it has had decoded.
	furthest int
	// resumeLimit is the most tokens to take from the cache. A restore that cannot fit lowers it.
	resumeLimit int
	// waitedForRoom means that the engine has refused the job's state beside other jobs, since it last began.
	waitedForRoom bool
	// awaited is prefilling this job's first awaitedTokens.
	awaited       *Job
	awaitedTokens int
	// metNaN means that the job is being recomputed after a NaN, and has had no token since.
	metNaN                   bool
	begun                    bool
	admittedAt, firstTokenAt time.Time
}

// Image has Tokens from position At of a prompt, and takes Cells in the pool. Its file has Bytes.
type Image struct{ At, Tokens, Cells, Bytes int }

// Shift lets a reply go on past the end of the context, by forgetting some of what came before.
type Shift struct {
	// Keep is how many leading tokens stay, and Discard how many after those go: half of the rest if 0.
	Keep, Discard int
}

// Cells is the room that the job's tokens take.
func (j *Job) Cells() int {
	cells := len(j.Tokens)
	for _, image := range j.Images {
		cells += image.Cells - image.Tokens
	}
	if j.overlay != nil {
		cells += j.overlay.patchTokens
	}
	return cells
}

// Key is the job's tokens in its namespace.
func (j *Job) Key() prefix.Key { return prefix.Key{Namespace: j.Namespace, Tokens: j.Tokens} }

// remaining is what a running job has to decode before its next token.
func (j *Job) remaining() int { return len(j.Tokens) - len(j.sequence.tokens) }

// cacheable is the part of the tokens that the cache may supply. A request's last token is always decoded, since logits are not cached.
func (j *Job) cacheable() []Token {
	switch {
	case j.NoCache:
		return nil
	case j.Idle:
		return j.Tokens[:min(len(j.Tokens), j.resumeLimit)]
	case j.overlay != nil:
		return j.Tokens[:min(j.overlay.forkAt, j.resumeLimit)]
	}
	return j.Tokens[:min(len(j.Tokens)-1, j.resumeLimit)]
}

// lastMark is where the part of the prompt begins that the next turn may render differently.
func (j *Job) lastMark() int {
	if len(j.Marks) == 0 {
		return j.PromptTokens - 1
	}
	return j.Marks[len(j.Marks)-1]
}

// nextImage returns the index of the first image that does not end by pos, or -1.
func (j *Job) nextImage(pos int) int {
	return slices.IndexFunc(j.Images, func(image Image) bool { return image.At+image.Tokens > pos })
}

// outsideImages moves a position within an image to its start: an image is decoded whole or not at all.
func (j *Job) outsideImages(pos int) int {
	if i := j.nextImage(pos); i >= 0 {
		return min(pos, j.Images[i].At)
	}
	return pos
}

func byDue(a, b *Job) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.ID, b.ID)) }

// enqueue has a job wait that has no sequence. A request also stops idle work, which may hold what it needs.
func (w *World) enqueue(j *Job, state State, now time.Time) {
	j.State, j.sinceBatch = state, w.counters.Batches
	w.admitAtBatch = 0
	if j.Idle {
		w.idleWork = slices.Insert(w.idleWork, 0, j)
		return
	}
	at, _ := slices.BinarySearchFunc(w.waiting, j, byDue)
	w.waiting = slices.Insert(w.waiting, at, j)
	w.preemptIdleWork(now)
}

func (w *World) dequeue(j *Job) {
	isJob := func(other *Job) bool { return other == j }
	w.waiting = slices.DeleteFunc(w.waiting, isJob)
	w.idleWork = slices.DeleteFunc(w.idleWork, isJob)
	if w.favoured == j {
		w.favoured = nil
	}
	w.admitAtBatch = 0
}

func (w *World) requeue(j *Job, state State, now time.Time) {
	w.release(j, now)
	w.enqueue(j, state, now)
}

// release takes a job's sequence and slot from it. The sequence keeps its state.
func (w *World) release(j *Job, now time.Time) {
	s := j.sequence
	w.cleanups = append(w.cleanups, Release{Seq: s.id, Keep: len(s.tokens), Restoring: s.restore != nil})
	s.becomeIdle(now)
	j.sequence = nil
	w.running = slices.DeleteFunc(w.running, func(other *Job) bool { return other == j })
	if !j.Idle {
		w.slots[j.Result.Slot].job = nil
		j.tenant.running--
	}
	if j.NoCache {
		w.discard(s)
		w.cleanups = append(w.cleanups, ForgetDrafts{j.Result.Slot})
	}
	w.wakeAwaiting()
}

// end finishes a job. What it has computed stays cached.
func (w *World) end(j *Job, err error, now time.Time) {
	if s := j.sequence; s != nil {
		j.Result.Computed, j.Result.Tokens = len(s.tokens), j.Tokens[:len(s.tokens)]
		w.release(j, now)
		if !j.Idle {
			w.lastEndBatch = w.counters.Batches
		}
	}
	if j.overlay != nil {
		j.describeOverlay()
		w.discardPatched(j)
	}
	w.dequeue(j)
	if j.State = Ended; j.Idle {
		return
	}
	if !j.firstTokenAt.IsZero() {
		j.Result.GenerateTime = now.Sub(j.firstTokenAt)
		w.counters.PromptTime += j.Result.PromptTime
		w.counters.GenerateTime += j.Result.GenerateTime
	}
	w.leave(j)
	j.Result.Slot = max(0, j.Result.Slot)
	w.notices = append(w.notices, Notice{Owner: j.Owner, Ended: true, Result: j.Result, Err: err})
}

// wakeAwaiting queues the jobs again whose shared prefix has come, or no longer will.
func (w *World) wakeAwaiting() {
	for _, j := range w.waiting {
		if j.State != AwaitingPrefix {
			continue
		}
		if s := j.awaited.sequence; s == nil || s.restore == nil && len(s.tokens) >= j.awaitedTokens {
			j.State, j.awaited = Queued, nil
			w.admitAtBatch = 0
		}
	}
}
